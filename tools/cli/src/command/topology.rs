//! `rocr topology`: the machine as programs see it, with the variables applied.

use anyhow::Result;
use rocrtst::*;
use serde_json::{Value, json};

use crate::{install, items, plain};

fn node(agent: hsa_agent_t) -> u32 {
    agent.info(HSA_AMD_AGENT_INFO_DRIVER_NODE_ID)
}

fn memory_bytes(agent: hsa_agent_t) -> usize {
    agent
        .global_pools()
        .first()
        .map_or(0, |pool| pool.info(HSA_AMD_MEMORY_POOL_INFO_SIZE))
}

fn describe_cpu(cpu: hsa_agent_t) -> Value {
    json!({
        "node": node(cpu),
        "product": cpu.text(HSA_AGENT_INFO_NAME),
        "threads": cpu.info::<u32>(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT),
        "memory_bytes": memory_bytes(cpu),
    })
}

fn describe_gpu((index, gpu): (usize, hsa_agent_t)) -> Value {
    let (domain, id): (u32, u32) = (
        gpu.info(HSA_AMD_AGENT_INFO_DOMAIN),
        gpu.info(HSA_AMD_AGENT_INFO_BDFID),
    );
    json!({
        "index": index,
        "node": node(gpu),
        "name": gpu.text(HSA_AGENT_INFO_NAME),
        "product": gpu.text(HSA_AMD_AGENT_INFO_PRODUCT_NAME),
        "isa": gpu.isas()[0].name(),
        "uuid": gpu.text(HSA_AMD_AGENT_INFO_UUID),
        "pci": format!("{domain:04x}:{:02x}:{:02x}.{}", id >> 8, id >> 3 & 31, id & 7),
        "compute_units": gpu.info::<u32>(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT),
        "memory_bytes": memory_bytes(gpu),
        "nearest_cpu_node": node(gpu.info(HSA_AMD_AGENT_INFO_NEAREST_CPU)),
    })
}

/// How `from` reaches the memory of `to`, if it can.
fn describe_link(from: hsa_agent_t, to: hsa_agent_t) -> Option<Value> {
    let pool = *to.global_pools().first()?;
    // SAFETY: `info` has room for either attribute, since there is one link at most.
    let ask = |attribute, value| unsafe {
        hsa_amd_agent_memory_pool_get_info(from, pool, attribute, value)
    };
    let hops: u32 = info(|value| ask(HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS, value));
    let link: hsa_amd_memory_pool_link_info_t =
        (hops > 0).then(|| info(|value| ask(HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, value)))?;
    let kind = match link.link_type {
        HSA_AMD_LINK_INFO_TYPE_XGMI => "xGMI",
        HSA_AMD_LINK_INFO_TYPE_PCIE => "PCIe",
        _ => "CPU interconnect",
    };
    Some(json!({
        "from_node": node(from),
        "to_node": node(to),
        "type": kind,
        "distance": link.numa_distance,
        "max_mb_per_second": (link.max_bandwidth > 0).then_some(link.max_bandwidth),
        "atomics": link.atomic_support_64bit,
    }))
}

pub fn describe() -> Result<Value> {
    install::start_runtime()?;
    let agents = agents();
    let links = agents
        .iter()
        .flat_map(|from| agents.iter().filter_map(|to| describe_link(*from, *to)));
    Ok(json!({
        "cpus": Vec::from_iter(agents_of(HSA_DEVICE_TYPE_CPU).into_iter().map(describe_cpu)),
        "gpus": Vec::from_iter(agents_of(HSA_DEVICE_TYPE_GPU).into_iter().enumerate().map(describe_gpu)),
        "links": Vec::from_iter(links),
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
