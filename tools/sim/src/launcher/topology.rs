//! KFD's sysfs topology tree.

use crate::chips::Chip;
use anyhow::{Context, Result, ensure};
use kfdsim_gpu::target_name;
use kfdsim_machine::{DEVICE_NUMBERS, Gpu};
use rocr_uapi::kfd::{Capability, LinkFlags, heap_type};
use std::fmt;
use std::fs;
use std::path::Path;

/// The lines of a `properties` file, in order.
#[derive(Default)]
pub struct Properties(pub Vec<(String, u64)>);

impl Properties {
    /// A missing property reads as 0, as it does to a runtime.
    pub fn get(&self, name: &str) -> u64 {
        self.0
            .iter()
            .find(|entry| entry.0 == name)
            .map_or(0, |entry| entry.1)
    }

    /// Replaces values, and appends those that are new.
    pub fn update(&mut self, other: Properties) {
        for (name, value) in other.0 {
            match self.0.iter_mut().find(|entry| entry.0 == name) {
                Some(entry) => entry.1 = value,
                None => self.0.push((name, value)),
            }
        }
    }
}

impl fmt::Display for Properties {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|(name, value)| writeln!(out, "{name} {value}"))
    }
}

#[derive(Default)]
pub struct Node {
    pub gpu_id: u32,
    pub name: String,
    pub properties: Properties,
    pub banks: Vec<Properties>,
    /// Each with the number of compute units that share it.
    pub caches: Vec<(Properties, u32)>,
    pub io_links: Vec<Properties>,
    pub p2p_links: Vec<Properties>,
}

impl Node {
    pub fn count_children(&mut self) {
        let counts = [
            ("mem_banks_count", self.banks.len()),
            ("caches_count", self.caches.len()),
            ("io_links_count", self.io_links.len()),
            ("p2p_links_count", self.p2p_links.len()),
        ];
        self.properties.update(Properties(
            counts
                .map(|(name, count)| (name.to_owned(), count as u64))
                .into(),
        ));
    }

    /// What the driver and the device need to know, if this node is a GPU.
    pub fn gpu(&self) -> Result<Option<Gpu>> {
        if self.gpu_id == 0 {
            return Ok(None);
        }
        let gpu = self.properties.gpu();
        let chip = Chip::nearest(gpu.version).with_context(|| {
            format!(
                "{} is of no generation that kfdsim knows",
                target_name(gpu.version)
            )
        })?;
        ensure!(
            gpu.shader_engines >= gpu.xccs
                && (gpu.shader_engines..=4096).contains(&gpu.compute_units)
                && gpu.lds_bytes <= 1 << 19
                && (128..DEVICE_NUMBERS as u32).contains(&gpu.render_minor),
            "the properties of GPU {} are incomplete or out of range",
            self.gpu_id
        );
        let no_atomics = u64::from(LinkFlags::NO_ATOMICS_64_BIT.bits());
        let capability = Capability::from_bits_retain(self.properties.get("capability") as u32);
        Ok(Some(Gpu {
            gpu_id: self.gpu_id,
            family: chip.family,
            apu: chip.apu.into(),
            vram: self
                .banks
                .iter()
                .map(|bank| bank.get("size_in_bytes"))
                .sum(),
            large_bar: self
                .banks
                .iter()
                .all(|bank| bank.get("heap_type") == u64::from(heap_type::FB_PUBLIC))
                .into(),
            host_atomics: self
                .io_links
                .first()
                .is_none_or(|link| link.get("flags") & no_atomics == 0)
                .into(),
            svm: capability.contains(Capability::SVM_API).into(),
            capability2: self.properties.get("capability2"),
            ..gpu
        }))
    }
}

pub fn write_tree(tree: &Path, nodes: &[Node]) -> Result<()> {
    fs::create_dir_all(tree.join("nodes"))?;
    fs::write(tree.join("generation_id"), format!("{}\n", nodes.len()))?;
    fs::write(
        tree.join("system_properties"),
        "platform_oem 0\nplatform_id 0\nplatform_rev 2\n",
    )?;
    for (index, node) in nodes.iter().enumerate() {
        let folder = tree.join(format!("nodes/{index}"));
        fs::create_dir(&folder)?;
        fs::write(folder.join("gpu_id"), format!("{}\n", node.gpu_id))?;
        fs::write(folder.join("name"), format!("{}\n", node.name))?;
        fs::write(folder.join("properties"), node.properties.to_string())?;
        for (name, children) in [
            ("mem_banks", &node.banks),
            ("io_links", &node.io_links),
            ("p2p_links", &node.p2p_links),
        ] {
            write_children(
                &folder.join(name),
                children.iter().map(Properties::to_string),
            )?;
        }
        write_children(&folder.join("caches"), node.caches.iter().map(cache_text))?;
    }
    Ok(())
}

fn write_children(parent: &Path, texts: impl Iterator<Item = String>) -> Result<()> {
    fs::create_dir(parent)?;
    for (index, text) in texts.enumerate() {
        let folder = parent.join(index.to_string());
        fs::create_dir(&folder)?;
        fs::write(folder.join("properties"), text)?;
    }
    Ok(())
}

fn cache_text((properties, sharers): &(Properties, u32)) -> String {
    let siblings: Vec<_> = (0..sharers.next_multiple_of(32))
        .map(|unit| if unit < *sharers { "1" } else { "0" })
        .collect();
    format!("{properties}sibling_map {}\n", siblings.join(","))
}
