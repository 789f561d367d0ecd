//! The list syntaxes of `ROCR_VISIBLE_DEVICES` and `HSA_CU_MASK`.

use std::collections::BTreeMap;

/// The index that a token names, in C's syntax for numbers or as a prefix of one UUID.
fn select(token: &str, uuids: &[String]) -> Result<usize, String> {
    if token.starts_with('g') {
        let matches =
            |uuid: &&String| *uuid != "GPU-XX" && uuid.to_ascii_lowercase().starts_with(token);
        let found: Vec<_> = uuids
            .iter()
            .enumerate()
            .filter(|(_, uuid)| matches(uuid))
            .collect();
        return match found[..] {
            [(index, _)] if token.len() > "gpu-".len() => Ok(index),
            [] => Err("matches no GPU's UUID".to_owned()),
            _ => Err("is too short to tell the GPUs apart".to_owned()),
        };
    }
    let index = match (token.strip_prefix("0x"), token.starts_with('0')) {
        (Some(digits), _) => usize::from_str_radix(digits, 16),
        (None, true) => usize::from_str_radix(token, 8),
        (None, false) => token.parse(),
    };
    match index {
        Ok(index) if index < uuids.len() => Ok(index),
        Ok(_) => Err(format!("is out of range for {} GPUs", uuids.len())),
        Err(_) => Err("is neither an index nor a UUID".to_owned()),
    }
}

/// The GPUs that the list selects, in its order. The first bad token ends the list.
pub fn visible_gpus(list: &str, uuids: &[String]) -> Vec<usize> {
    let mut selected = Vec::new();
    let lowered = list.to_ascii_lowercase();
    let tokens = lowered.trim_end_matches([',', ' ']);
    // Both are customary ways to hide every GPU.
    if tokens.is_empty() || tokens == "-1" {
        return selected;
    }
    for token in tokens.split(',').map(str::trim) {
        let problem = match select(token, uuids) {
            Ok(index) if selected.contains(&index) => "is repeated".to_owned(),
            Ok(index) => {
                selected.push(index);
                continue;
            }
            Err(problem) => problem,
        };
        log::warn!("ROCR_VISIBLE_DEVICES={list:?} ends before {token:?}, which {problem}");
        break;
    }
    selected
}

/// Warns of a HIP mask that names a GPU by its index in the machine, where `selected` are left of `all`.
pub fn check_clients_masks(selected: usize, all: usize) {
    for name in [
        "HIP_VISIBLE_DEVICES",
        "CUDA_VISIBLE_DEVICES",
        "GPU_DEVICE_ORDINAL",
    ] {
        let list = std::env::var(name).unwrap_or_default();
        let first = list
            .split(',')
            .next()
            .and_then(|token| token.trim().parse().ok());
        if selected > 0 && first.is_some_and(|index: usize| (selected..all).contains(&index)) {
            return log::warn!(
                "{name}={list:?} selects no GPU: it counts among the {selected} that ROCR_VISIBLE_DEVICES leaves, from 0. Set only one of the two"
            );
        }
    }
}

/// The bit mask of a list such as `0-3,8`. Ids from `limit` on are dropped.
fn id_mask(list: &str, limit: u32) -> Option<Vec<u32>> {
    let mut mask = vec![0u32; limit.div_ceil(32) as usize];
    for item in list.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        if first > last {
            return None;
        }
        for id in (first..=last).take_while(|id| *id < limit) {
            let (word, bit) = (&mut mask[id as usize / 32], 1 << (id % 32));
            if *word & bit != 0 {
                return None;
            }
            *word |= bit;
        }
    }
    Some(mask)
}

fn hex_mask(digits: &str) -> Option<Vec<u32>> {
    let word = |chunk| u32::from_str_radix(str::from_utf8(chunk).ok()?, 16).ok();
    digits.as_bytes().rchunks(8).map(word).collect()
}

/// The CU mask of each GPU that the list names. The first bad set ends the list.
pub fn cu_masks(list: &str, gpus: u32, most_cus: u32) -> BTreeMap<usize, Vec<u32>> {
    let mut masks = BTreeMap::new();
    let bare: String = list
        .split_whitespace()
        .collect::<String>()
        .to_ascii_lowercase();
    for set in bare.split(';').filter(|set| !set.is_empty()) {
        let parsed = set.split_once(':').and_then(|(gpu_list, cu_list)| {
            let cus = cu_list
                .strip_prefix("0x")
                .map_or_else(|| id_mask(cu_list, most_cus), hex_mask)?;
            let named = id_mask(gpu_list, gpus)?;
            let named: Vec<_> = (0..gpus as usize)
                .filter(|gpu| named[gpu / 32] >> (gpu % 32) & 1 == 1)
                .collect();
            let valid = cus.iter().any(|word| *word != 0)
                && !named.iter().any(|gpu| masks.contains_key(gpu));
            valid.then_some((named, cus))
        });
        let Some((named, cus)) = parsed else {
            log::warn!(
                "HSA_CU_MASK={list:?} ends before {set:?}: a set is GPUS:CUS, such as 0:0-3,8 or 1:0xF0, \
                 with some CU and no id twice"
            );
            break;
        };
        masks.extend(named.into_iter().map(|gpu| (gpu, cus.clone())));
    }
    masks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_bad_token_ends_a_device_list() {
        let uuids = [
            "GPU-ab12000000000000",
            "GPU-ab34000000000000",
            "GPU-XX",
            "GPU-cd00000000000000",
        ];
        let uuids = uuids.map(String::from);
        for (list, expected) in [
            ("2,0", &[2, 0][..]),
            (" 1 , 0x3 ,", &[1, 3]),
            ("1,9,0", &[1]),
            ("0,0,1", &[0]),
            ("0,,1", &[0]),
            ("gpu-AB3,GPU-c", &[1, 3]),
            ("0,GPU-ab", &[0]),
            ("GPU-XX", &[]),
            ("-1", &[]),
            ("", &[]),
        ] {
            assert_eq!(visible_gpus(list, &uuids), expected, "{list:?}");
        }
    }

    #[test]
    fn the_first_bad_set_ends_a_mask_list() {
        let masks = |list: &str| cu_masks(list, 3, 64).into_iter().collect::<Vec<_>>();
        assert_eq!(
            masks("0:0-3, 8; 1:0XF0"),
            [(0, vec![0x10f, 0]), (1, vec![0xf0])]
        );
        assert_eq!(masks("0-1:0x100000001"), [(0, vec![1, 1]), (1, vec![1, 1])]);
        assert_eq!(masks("2:62-4000000000"), [(2, vec![0, 0xc000_0000])]);
        for bad in ["0:1", "1:3-2", "1:1,1", "1:0x0", "1", "1:é"] {
            assert_eq!(
                masks(&format!("0:0;{bad};2:0")),
                [(0, vec![1, 0])],
                "{bad:?}"
            );
        }
    }
}
