//! Topology trees captured from real machines.

use crate::chips::Chip;
use crate::layout::{caches, gpu_id, system_bank, vram_bank};
use crate::topology::{Node, Properties, write_tree};
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::{Path, PathBuf};

/// What an archive of `rocr check` says about its machine.
pub struct Unpacked {
    pub tree: PathBuf,
    pub kfd_minor: Option<u32>,
}

pub fn unpack(archive: &Path, folder: &Path) -> Result<Unpacked> {
    let not_one = || {
        format!(
            "{} is neither a folder nor an archive from `rocr check`",
            archive.display()
        )
    };
    fs::create_dir(folder)?;
    let mut tar = std::process::Command::new("tar");
    tar.args([
        "--extract",
        "--gzip",
        "--no-same-owner",
        "--strip-components=1",
        "--directory",
    ])
    .arg(folder);
    let input =
        fs::File::open(archive).with_context(|| format!("cannot read {}", archive.display()))?;
    ensure!(
        tar.stdin(input)
            .output()
            .context("cannot run tar")?
            .status
            .success(),
        not_one()
    );
    let machine = read(&folder.join("machine.txt")).with_context(not_one)?;
    Ok(Unpacked {
        tree: folder.join("topology"),
        kfd_minor: machine
            .lines()
            .find_map(|line| line.strip_prefix("driver 1.")?.parse().ok()),
    })
}

/// Makes `place` show the tree, and gives its nodes.
pub fn present(tree: &Path, place: &Path, system_memory: u64) -> Result<Vec<Node>> {
    let mut nodes = numbered(tree.join("nodes"))
        .map(|folder| read_node(&folder))
        .collect::<Result<Vec<_>>>()?;
    ensure!(
        !nodes.is_empty(),
        "{} has no nodes/0, so it is not a KFD topology tree",
        tree.display()
    );
    if tree.join("nodes/0/gpu_id").exists() {
        std::os::unix::fs::symlink(std::path::absolute(tree)?, place)?;
    } else {
        eprintln!(
            "kfdsim: {} is partial, so its GPU ids, memory banks and caches are made up",
            tree.display()
        );
        complete(&mut nodes, system_memory);
        write_tree(place, &nodes)?;
    }
    Ok(nodes)
}

/// Fills in a capture that has only the nodes' properties and some links.
fn complete(nodes: &mut [Node], system_memory: u64) {
    let count = nodes.len() as u64;
    let sockets = nodes
        .iter()
        .filter(|node| node.properties.get("simd_count") == 0)
        .count();
    for (index, node) in nodes.iter_mut().enumerate() {
        let gpu = node.properties.gpu();
        if gpu.compute_units == 0 {
            node.banks = vec![system_bank(system_memory / sockets.max(1) as u64)];
        } else {
            node.gpu_id = gpu_id(index);
            if let Some(whole) = Chip::nearest(gpu.version) {
                let vram_mib = whole.vram_mib * u64::from(gpu.xccs) / u64::from(whole.xccs);
                let chip = Chip {
                    compute_units: gpu.compute_units.min(4096),
                    vram_mib,
                    ..*whole
                };
                node.banks = vec![vram_bank(&chip, true)];
                node.caches = caches(&chip, node.properties.get("simd_id_base") as u32);
            }
        }
        for links in [&mut node.io_links, &mut node.p2p_links] {
            links.retain(|link| link.get("node_to") < count);
        }
        node.count_children();
    }
}

/// The folders `0`, `1` and so on under `parent`.
fn numbered(parent: PathBuf) -> impl Iterator<Item = PathBuf> {
    (0..)
        .map(move |index: u32| parent.join(index.to_string()))
        .take_while(|folder| folder.is_dir())
}

fn read_node(folder: &Path) -> Result<Node> {
    let children = |name| {
        numbered(folder.join(name))
            .map(|child| read_properties(&child))
            .collect::<Result<_>>()
    };
    let id_file = folder.join("gpu_id");
    let id = if id_file.exists() {
        read(&id_file)?
    } else {
        "0".to_owned()
    };
    Ok(Node {
        gpu_id: id
            .trim()
            .parse()
            .with_context(|| format!("{} holds no number", id_file.display()))?,
        properties: read_properties(folder)?,
        banks: children("mem_banks")?,
        io_links: children("io_links")?,
        p2p_links: children("p2p_links")?,
        ..Node::default()
    })
}

fn read_properties(folder: &Path) -> Result<Properties> {
    let pair = |line: &str| {
        let (name, value) = line.split_once(' ')?;
        Some((name.to_owned(), value.trim().parse().ok()?))
    };
    Ok(Properties(
        read(&folder.join("properties"))?
            .lines()
            .filter_map(pair)
            .collect(),
    ))
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
