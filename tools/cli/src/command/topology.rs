//! `rocr topology`: the machine as programs see it, with the variables applied.

use anyhow::{Context, Result};
use rocr_abi::*;
use rocr_client::Agent;
use serde_json::{Value, json};

use crate::{install, items, plain};

fn memory_bytes(agent: Agent) -> Result<usize> {
    Ok(agent
        .global_pools()?
        .first()
        .map_or(Ok(0), |pool| pool.size())?)
}

fn describe_cpu(cpu: Agent) -> Result<Value> {
    Ok(json!({
        "node": cpu.node()?,
        "product": cpu.name()?,
        "threads": cpu.compute_units()?,
        "memory_bytes": memory_bytes(cpu)?,
    }))
}

fn describe_gpu((index, gpu): (usize, Agent)) -> Result<Value> {
    let (domain, id) = (gpu.pci_domain()?, gpu.pci_id()?);
    Ok(json!({
        "index": index,
        "node": gpu.node()?,
        "name": gpu.name()?,
        "product": gpu.product()?,
        "isa": gpu.isas()?.first().context("a GPU has no ISA")?.name()?,
        "uuid": gpu.uuid()?,
        "pci": format!("{domain:04x}:{:02x}:{:02x}.{}", id >> 8, id >> 3 & 31, id & 7),
        "compute_units": gpu.compute_units()?,
        "memory_bytes": memory_bytes(gpu)?,
        "nearest_cpu_node": gpu.nearest_cpu()?.node()?,
    }))
}

/// How `from` reaches the memory of `to`, if it can.
fn describe_link(from: Agent, to: Agent) -> Result<Option<Value>> {
    let Some(&pool) = to.global_pools()?.first() else {
        return Ok(None);
    };
    let Some(&link) = from.links_to(pool)?.first() else {
        return Ok(None);
    };
    let kind = match link.link_type {
        HSA_AMD_LINK_INFO_TYPE_XGMI => "xGMI",
        HSA_AMD_LINK_INFO_TYPE_PCIE => "PCIe",
        _ => "CPU interconnect",
    };
    Ok(Some(json!({
        "from_node": from.node()?,
        "to_node": to.node()?,
        "type": kind,
        "distance": link.numa_distance,
        "max_mb_per_second": (link.max_bandwidth > 0).then_some(link.max_bandwidth),
        "atomics": link.atomic_support_64bit,
    })))
}

pub fn describe() -> Result<Value> {
    let runtime = install::start_runtime()?;
    let agents = runtime.agents()?;
    let cpus = runtime.agents_of(HSA_DEVICE_TYPE_CPU)?.into_iter();
    let gpus = runtime.agents_of(HSA_DEVICE_TYPE_GPU)?.into_iter();
    let links = agents.iter().flat_map(|from| {
        agents
            .iter()
            .filter_map(|to| describe_link(*from, *to).transpose())
    });
    Ok(json!({
        "cpus": cpus.map(describe_cpu).collect::<Result<Value>>()?,
        "gpus": gpus.enumerate().map(describe_gpu).collect::<Result<Value>>()?,
        "links": links.collect::<Result<Value>>()?,
    }))
}

fn gibibytes(agent: &Value) -> String {
    format!(
        "{:.1} GiB",
        agent["memory_bytes"].as_f64().unwrap_or(0.0) / f64::from(1 << 30)
    )
}

pub fn summary_of_gpu(gpu: &Value) -> String {
    let [name, product, units] = ["name", "product", "compute_units"].map(|key| plain(&gpu[key]));
    format!("{name} ({product}), {units} CUs, {}", gibibytes(gpu))
}

/// A line for each kind of link that leaves a node, so that 64 GPUs do not take 4,000 lines.
fn links_of(agent: &Value, links: &Value) -> String {
    let mut kinds = std::collections::BTreeMap::<String, Vec<String>>::new();
    for link in items(links).filter(|link| link["from_node"] == agent["node"]) {
        let speed = link["max_mb_per_second"]
            .as_f64()
            .map_or(String::new(), |speed| {
                format!(", {:.0} GB/s", speed / 1000.0)
            });
        let atomics = if link["atomics"] == true {
            ""
        } else {
            ", no atomics"
        };
        let kind = format!(
            "{}, distance {}{speed}{atomics}",
            plain(&link["type"]),
            link["distance"]
        );
        kinds
            .entry(kind)
            .or_default()
            .push(link["to_node"].to_string());
    }
    kinds
        .iter()
        .map(|(kind, nodes)| format!("    to node {}: {kind}\n", nodes.join(", ")))
        .collect()
}

pub fn text(report: &Value) -> String {
    let links = |agent| links_of(agent, &report["links"]);
    let cpus = items(&report["cpus"]).map(|cpu| {
        format!(
            "Node {}: CPU, {}, {} threads, {}\n{}",
            cpu["node"],
            plain(&cpu["product"]),
            cpu["threads"],
            gibibytes(cpu),
            links(cpu)
        )
    });
    let gpus = items(&report["gpus"]).map(|gpu| {
        let [isa, pci, uuid] = ["isa", "pci", "uuid"].map(|key| plain(&gpu[key]));
        format!(
            "Node {}: GPU {}, {}\n    {isa}, PCI {pci}, {uuid}\n{}",
            gpu["node"],
            gpu["index"],
            summary_of_gpu(gpu),
            links(gpu)
        )
    });
    let none = items(&report["gpus"])
        .next()
        .is_none()
        .then(|| "No GPU is usable; `rocr doctor` says why.\n".to_owned());
    cpus.chain(gpus).chain(none).collect()
}
