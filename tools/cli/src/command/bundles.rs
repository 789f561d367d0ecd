//! The GPU targets in clang's offload bundles, of which a program has one for each source file.

use std::collections::BTreeSet;
use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use ruzstd::decoding::StreamingDecoder;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
/// Far beyond any real bundle's, and short of what would exhaust memory.
const MOST_ENTRIES: u64 = 1 << 12;
const LONGEST_ID: u64 = 1 << 10;
const LARGEST_WINDOW: u64 = 1 << 31;

/// As `--offload-arch` takes them.
pub type Targets = BTreeSet<String>;

pub fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(PLAIN) || bytes.starts_with(COMPRESSED)
}

/// A little-endian number of `width` bytes.
fn number(input: &mut impl Read, width: usize) -> Result<u64> {
    let mut bytes = [0; 8];
    let read = input.read_exact(&mut bytes[..width]);
    read.context("an offload bundle is truncated or corrupt")?;
    Ok(u64::from_le_bytes(bytes))
}

/// An id is a kind, a triple and a target, as in `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`.
fn target_in(id: &str) -> Option<String> {
    let (_, rest) = id.split_once("-amd-amdhsa-")?;
    let target = rest.strip_prefix("unknown").unwrap_or(rest);
    Some(target.trim_start_matches('-').to_owned())
}

/// The targets in a bundle's table, and where the last of its objects ends.
fn read_table(mut input: impl Read) -> Result<(Targets, u64)> {
    let mut magic = [0; PLAIN.len()];
    ensure!(
        input.read_exact(&mut magic).is_ok() && magic == PLAIN,
        "a compressed offload bundle is truncated or corrupt"
    );
    let count = number(&mut input, 8)?;
    ensure!(
        count <= MOST_ENTRIES,
        "an offload bundle claims {count} entries"
    );
    let (mut targets, mut end) = (Targets::new(), PLAIN.len() as u64 + 8);
    for _ in 0..count {
        let [offset, size, id_len] = [(); 3].map(|()| number(&mut input, 8));
        let (offset, size, id_len) = (offset?, size?, id_len?);
        ensure!(
            id_len <= LONGEST_ID,
            "an offload bundle has an id of {id_len} bytes"
        );
        let mut id = vec![0; id_len as usize];
        input
            .read_exact(&mut id)
            .context("an offload bundle is truncated")?;
        targets.extend(target_in(&id.escape_ascii().to_string()).filter(|_| size > 0));
        end = end.max(offset.saturating_add(size));
    }
    Ok((targets, end))
}

/// Only the table is decompressed, as far as the method allows.
fn read_compressed(bundle: &[u8]) -> Result<(Targets, u64)> {
    let input = &mut &bundle[COMPRESSED.len()..];
    let (version, method) = (number(input, 2)?, number(input, 2)?);
    // The widths of its own size, which the first version lacks, and of its contents' size.
    let widths = match version {
        1 => [0, 4],
        2 => [4, 4],
        3 => [8, 8],
        _ => bail!("a compressed offload bundle is version {version}, and 1 to 3 are known"),
    };
    let len = number(input, widths[0])?;
    let (_contents_len, _hash) = (number(input, widths[1])?, number(input, 8)?);
    let (targets, _) = match method {
        0 => read_table(flate2::bufread::ZlibDecoder::new(input))?,
        1 => read_table(
            StreamingDecoder::new_with_max_window_size(input, LARGEST_WINDOW)
                .context("a compressed offload bundle is corrupt")?,
        )?,
        _ => bail!("an offload bundle is compressed by method {method}, which is not known"),
    };
    Ok((targets, len))
}

/// The targets of each bundle in `bytes`, which has them one after another with padding between.
pub fn targets_of_each(bytes: &[u8]) -> Result<Vec<Targets>> {
    let (mut all, mut rest) = (Vec::new(), bytes);
    while let Some(start) = (0..rest.len()).find(|at| is_bundle(&rest[*at..])) {
        rest = &rest[start..];
        let (targets, len) = match rest.starts_with(PLAIN) {
            true => read_table(rest)?,
            false => read_compressed(rest)?,
        };
        all.push(targets);
        // One that does not give its length is followed by whatever next looks like a bundle.
        let after = rest.get(len.max(1) as usize..);
        rest = after.context("an offload bundle is truncated")?;
    }
    Ok(all)
}
