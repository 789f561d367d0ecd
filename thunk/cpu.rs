//! What KFD's topology leaves out about CPUs: their names, caches and instructions.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use super::{Cache, sysfs};

/// Whether the CPU has AMD's MONITORX and MWAITX instructions.
pub fn has_mwaitx() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(0x8000_0001).ecx >> 29 & 1 == 1;
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The model name of the processor with this APIC id, or of the first.
///
/// The kernel writes `/proc/cpuinfo` one processor at a time, so stopping early saves the rest.
pub fn model_name(apic_id: Option<u32>) -> Option<String> {
    let lines = BufReader::with_capacity(512, File::open("/proc/cpuinfo").ok()?).lines();
    let mut name = None;
    lines.map_while(Result::ok).find_map(|line| {
        let (key, value) = line
            .split_once(':')
            .map(|(key, value)| (key.trim_end(), value.trim_start()))?;
        if key == "model name" {
            name = Some(value.to_owned());
        }
        let is_wanted = apic_id.is_none_or(|id| key == "apicid" && value.parse() == Ok(id));
        name.take_if(|_| is_wanted)
    })
}

/// The numbers of the entries of `folder` that are named `prefix` and a number.
fn numbered(folder: &str, prefix: &str) -> Vec<u32> {
    let mut numbers: Vec<u32> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| {
            entry
                .ok()?
                .file_name()
                .to_str()?
                .strip_prefix(prefix)?
                .parse()
                .ok()
        })
        .collect();
    numbers.sort_unstable();
    numbers
}

fn leading_number(text: &str) -> Option<(u32, &str)> {
    let end = text
        .find(|c: char| !c.is_ascii_digit())
        .unwrap_or(text.len());
    Some((text[..end].parse().ok()?, text[end..].trim()))
}

/// A size such as `32K`.
pub(super) fn bytes(size: &str) -> Option<u32> {
    let (number, unit) = leading_number(size)?;
    let scale = ["", "K", "M", "G"]
        .iter()
        .position(|known| *known == unit)?;
    Some(number.saturating_mul(1 << (10 * scale)))
}

/// The cache in `folder`, if it holds data alone and `cpu` is the first to share it.
fn data_cache(folder: &str, cpu: u32) -> Option<Cache> {
    let read = |name: &str| sysfs::read(&format!("{folder}/{name}")).ok();
    if read("type")?.trim() != "Data" || leading_number(&read("shared_cpu_list")?)?.0 != cpu {
        return None;
    }
    Some(Cache {
        level: leading_number(&read("level")?)?.0,
        size: bytes(&read("size")?)?,
        ..Cache::default()
    })
}

pub(super) fn data_caches(numa_node: u32) -> Vec<Cache> {
    let folders = cache_folders(numa_node);
    folders
        .iter()
        .filter_map(|(cpu, folder)| data_cache(folder, *cpu))
        .collect()
}

/// The folder of each cache of each of the node's processors.
pub(super) fn cache_folders(numa_node: u32) -> Vec<(u32, String)> {
    let mut root = format!("/sys/devices/system/node/node{numa_node}");
    let mut cpus = numbered(&root, "cpu");
    if cpus.is_empty() && numa_node == 0 {
        // A kernel without NUMA support has no node folders.
        root = "/sys/devices/system/cpu".to_owned();
        cpus = numbered(&root, "cpu");
    }
    let mut caches = Vec::new();
    for cpu in cpus {
        let folder = format!("{root}/cpu{cpu}/cache");
        let indices = numbered(&folder, "index").into_iter();
        caches.extend(indices.map(|index| (cpu, format!("{folder}/index{index}"))));
    }
    caches
}
