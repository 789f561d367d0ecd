//! All that sysfs says about the machine, where start-up reads only what the runtime needs.

use std::collections::BTreeMap;

use super::topology::NODES;
use super::uapi::kfd::CacheType;
use super::{Node, Result, cpu, sysfs};

/// The text of a `properties` file.
pub struct Properties(String);

impl Properties {
    pub fn of_system() -> Result<Self> {
        sysfs::read(&format!("{NODES}/../system_properties")).map(Self)
    }

    /// Zero if it is missing.
    pub fn wide(&self, name: &str) -> u64 {
        sysfs::entries(&self.0)
            .find(|entry| entry.0 == name)
            .map_or(0, |entry| entry.1)
    }

    pub fn get(&self, name: &str) -> u32 {
        self.wide(name) as u32
    }

    /// A property whose numbers are separated by commas.
    pub fn list(&self, name: &str) -> impl Iterator<Item = u32> {
        let line = self.0.lines().find_map(|line| line.strip_prefix(name));
        line.unwrap_or("")
            .split(',')
            .map_while(|number| number.trim().parse().ok())
    }
}

impl Node {
    pub fn all_properties(&self) -> Result<Properties> {
        sysfs::read(&format!("{NODES}/{}/properties", self.sysfs_id)).map(Properties)
    }

    fn described(&self, folder: &str, count: u32) -> impl Iterator<Item = Properties> {
        let texts = self
            .entries(folder, count)
            .inspect_err(|error| log::warn!("{error}"));
        texts.into_iter().flatten().map(Properties)
    }

    pub fn memory_banks(&self) -> impl Iterator<Item = Properties> {
        self.described("mem_banks", self.properties.mem_banks_count)
    }

    /// The kernel leaves a CPU's caches out, so those are put into its format here.
    pub fn caches(&self) -> Vec<Properties> {
        if self.is_gpu() {
            return self
                .described("caches", self.properties.caches_count)
                .collect();
        }
        let apic_ids = apic_ids();
        let describe = |(cpu, folder): (u32, String)| cpu_cache(&folder, cpu, &apic_ids);
        cpu::cache_folders(self.sysfs_id)
            .into_iter()
            .filter_map(describe)
            .collect()
    }
}

/// By processor number. Only x86 has any.
fn apic_ids() -> BTreeMap<u32, u32> {
    let text = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let values = |key| {
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        fields.filter_map(move |(name, value)| {
            value.trim().parse().ok().filter(|_| name.trim() == key)
        })
    };
    values("processor").zip(values("apicid")).collect()
}

/// The cache in `folder`, if `cpu` is the first to share it.
fn cpu_cache(folder: &str, cpu: u32, apic_ids: &BTreeMap<u32, u32>) -> Option<Properties> {
    const MOST_SIBLINGS: u32 = 256;
    let read = |name: &str| sysfs::read(&format!("{folder}/{name}")).unwrap_or_default();
    let sharers = processors(&read("shared_cpu_list"));
    sharers.first().filter(|first| **first == cpu)?;
    let id = |cpu: &u32| *apic_ids.get(cpu).unwrap_or(cpu);
    let siblings: Vec<_> = (id(&cpu)..id(&cpu) + MOST_SIBLINGS)
        .map(|wanted| {
            if sharers.iter().any(|it| id(it) == wanted) {
                "1"
            } else {
                "0"
            }
        })
        .collect();
    let kind = match read("type").trim() {
        "Data" => CacheType::DATA,
        "Instruction" => CacheType::INSTRUCTION,
        _ => CacheType::DATA | CacheType::INSTRUCTION,
    };
    let copied = [
        ("level", "level"),
        ("cache_line_size", "coherency_line_size"),
        ("cache_lines_per_tag", "physical_line_partition"),
        ("association", "ways_of_associativity"),
    ];
    Some(Properties(format!(
        "{}processor_id_low {}\nsize {}\ntype {}\nsibling_map {}\n",
        copied
            .map(|(name, file)| format!("{name} {}\n", read(file).trim()))
            .concat(),
        id(&cpu),
        cpu::bytes(&read("size")).unwrap_or(0),
        (kind | CacheType::CPU).bits(),
        siblings.join(",")
    )))
}

/// Expands a list such as `0-3,8`.
fn processors(list: &str) -> Vec<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}
