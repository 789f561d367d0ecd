//! `rocr ps`.

use std::time::Duration;

use anyhow::Result;
use rocr::inspect::Size;
use serde_json::Value;

use crate::demangle::demangled;
use crate::process::Process;
use crate::{items, plain};

/// A packet's time counts from the first question that finds it, so a second one follows.
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

const NOTE: &str = "\nA packet's time counts from when rocr ps first saw it there, so it may have started much earlier.\n\
                    A wait's time counts from its start.\n";

fn has_work(queue: &Value) -> bool {
    queue["read"] != queue["written"] || items(&queue["kernels"]).next().is_some()
}

pub fn describe(id: u32) -> Result<Value> {
    let process = Process::new(id)?;
    let (name, mut report) = (process.name(), process.ask()?);
    if items(&report["queues"]).any(has_work) {
        std::thread::sleep(BETWEEN_LOOKS);
        // A process that has ended meanwhile leaves the first answer.
        report = process.ask().unwrap_or(report);
    }
    (report["process"], report["program"]) = (process.0.into(), name.into());
    Ok(report)
}

fn size(bytes: &Value) -> String {
    (bytes.as_u64()).map_or("an unknown amount".into(), |bytes| Size(bytes).to_string())
}

fn seen(packet: &Value) -> String {
    match packet["seen_seconds"].as_f64() {
        None => String::new(),
        Some(..0.1) => ", only just seen".into(),
        Some(seconds) => format!(", for at least {:.1} s", (seconds * 10.0).floor() / 10.0),
    }
}

fn signal(signal: &Value) -> String {
    let value = (signal["value"].as_i64()).map_or(String::new(), |value| format!(" (now {value})"));
    format!("signal {}{value}", plain(&signal["handle"]))
}

fn gpu_line(gpu: &Value) -> String {
    let state = match gpu["fault_address"].as_str() {
        Some(address) => format!("; stopped by a memory fault at {address}"),
        None if gpu["stopped"] == true => "; stopped by a reset".into(),
        None => String::new(),
    };
    let [total, free, scratch] =
        ["memory_bytes", "free_bytes", "scratch_bytes"].map(|key| size(&gpu[key]));
    let (node, name) = (&gpu["node"], plain(&gpu["name"]));
    format!("  Node {node}, {name}: {free} free of {total}, and {scratch} held as scratch{state}\n")
}

fn queue_lines(queue: &Value) -> String {
    let [written, read] = ["written", "read"].map(|key| queue[key].as_u64().unwrap_or(0));
    let flag = |key: &str, words| if queue[key] == true { words } else { "" };
    let heading = format!(
        "  Queue {} on node {}{}{}: {} of its {written} packets pending\n",
        queue["id"],
        queue["node"],
        flag("internal", ", the runtime's own"),
        flag("stopped", ", stopped"),
        written.saturating_sub(read),
    );
    let kernels = items(&queue["kernels"]).map(|it| {
        let state = match plain(&it["stage"]).as_str() {
            // Nothing is held up behind it.
            "launched" if read == written => "launched, and may have finished".into(),
            "launched" => format!("launched{}, and may have finished", seen(it)),
            stage => format!("{stage}{}", seen(it)),
        };
        let name = demangled(&plain(&it["name"]));
        let what = format!(
            "kernel {name}, grid {}, workgroup {}",
            it["grid"], it["workgroup"]
        );
        (it, state, what)
    });
    let barrier = Some(&queue["barrier"])
        .filter(|it| it.is_object())
        .map(|it| {
            let signals = items(&it["signals"]).map(|it| format!(", on {}", signal(it)));
            (
                it,
                format!("current{}", seen(it)),
                format!("barrier{}", String::from_iter(signals)),
            )
        });
    let mut packets = Vec::from_iter(kernels.chain(barrier));
    packets.sort_by_key(|(it, ..)| it["packet"].as_u64());
    let line = |(it, state, what): (&Value, String, String)| {
        format!("    Packet {} ({state}): {what}\n", it["packet"])
    };
    heading + &String::from_iter(packets.into_iter().map(line))
}

fn wait_line(wait: &Value) -> String {
    let others = match wait["other_signals"].as_u64() {
        Some(count @ 1..) => format!(", or for one of {count} more"),
        _ => String::new(),
    };
    let packet = wait["completed_by"]
        .as_object()
        .map_or(String::new(), |it| {
            format!(
                "; it belongs to packet {} of queue {}",
                it["packet"], it["queue"]
            )
        });
    format!(
        "  Thread {} has {} for {:.1} s, for {} to be {} {}{others}{packet}\n",
        wait["thread"],
        if wait["spins"] == true {
            "spun"
        } else {
            "slept"
        },
        wait["seconds"].as_f64().unwrap_or(0.0),
        signal(&wait["signal"]),
        plain(&wait["condition"]),
        wait["operand"],
    )
}

fn pool_line(pool: &Value) -> String {
    let [bytes, own, cached] =
        ["bytes", "runtime_bytes", "cached_bytes"].map(|key| size(&pool[key]));
    let (name, buffers) = (plain(&pool["pool"]), &pool["buffers"]);
    let plural = if buffers == 1 { "" } else { "s" };
    format!(
        "  In {name}: {bytes} in {buffers} buffer{plural}, {own} of the runtime's, {cached} cached\n"
    )
}

pub fn text(report: &Value) -> String {
    let section = |heading: &str, key: &str, line: fn(&Value) -> String| {
        let lines: String = items(&report[key]).map(line).collect();
        format!(
            "{heading}\n{}",
            if lines.is_empty() { "  None\n" } else { &lines }
        )
    };
    let program = plain(&report["program"]);
    [
        &format!(
            "Process {} ({})\n",
            report["process"],
            program.escape_debug()
        ),
        &section("GPUs", "gpus", gpu_line),
        &section("Queues", "queues", queue_lines),
        &section("Waits", "waits", wait_line),
        &section("Memory", "memory", pool_line),
        NOTE,
    ]
    .concat()
}
