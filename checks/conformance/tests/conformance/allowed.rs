//! The checked-in list of differences between the two runtimes' traces.

use std::collections::BTreeSet;

const LIST: &str = include_str!("../../differences.txt");

/// Each listed difference, with the machines that it is listed for.
fn entries() -> Vec<(Vec<&'static str>, &'static str)> {
    let mut entries = Vec::new();
    for paragraph in LIST.split("\n\n") {
        let mut machines = Vec::new();
        for line in paragraph.lines().filter(|line| !line.starts_with('#')) {
            assert!(
                paragraph.starts_with("# "),
                "no reason is given for: {line}"
            );
            match line.strip_prefix("on ") {
                Some(names) => machines = names.split(' ').collect(),
                None => entries.push((machines.clone(), line)),
            }
        }
    }
    entries
}

pub fn on(machine: &str) -> BTreeSet<&'static str> {
    entries()
        .into_iter()
        .filter(|entry| entry.0.contains(&machine))
        .map(|entry| entry.1)
        .collect()
}

/// Whether a difference gives up a flush, a fence or a cache flag. No reason can excuse that.
fn weakens(difference: &str) -> bool {
    let flushes = ["pm4.acquire_mem", "sdma.gcr", "sdma.poll header=0x8 "];
    if let Some(record) = difference.strip_prefix("only stock: ") {
        return flushes.iter().any(|flush| record.starts_with(flush));
    }
    let Some((field, (stock, ours))) = difference
        .split_once(": ")
        .and_then(|parts| Some((parts.0, parts.1.split_once(" -> ")?)))
    else {
        return false;
    };
    let strength = |value| {
        ["0", "1", "none", "agent", "system"]
            .iter()
            .position(|&known| known == value)
    };
    let has = |value: &str, flag| value.split(['<', '|', '>']).any(|name| name == flag);
    match field.split_once(' ') {
        Some((_, "acquire" | "release" | "barrier")) => strength(ours) < strength(stock),
        Some(("sdma.gcr", _) | ("pm4.acquire_mem", "control" | "rest")) => true,
        // A null address has no flags to lose.
        _ => {
            ours.contains('<')
                && ["UNCACHED", "COHERENT", "EXT_COHERENT"]
                    .iter()
                    .any(|&flag| has(stock, flag) && !has(ours, flag))
        }
    }
}

#[test]
fn the_list_names_known_machines_and_weakens_nothing() {
    for (machines, difference) in entries() {
        assert!(
            !machines.is_empty() && machines.iter().all(|name| crate::NAMES.contains(name)),
            "bad machines for: {difference}"
        );
        assert!(
            !weakens(difference),
            "this weakens a flush, fence or cache flag: {difference}"
        );
    }
}

#[test]
fn weakening_is_recognised() {
    assert!(weakens("aql.dispatch release: system -> agent"));
    assert!(weakens(
        "sdma.copy to: <GTT|UNCACHED|COHERENT> -> <GTT|COHERENT>"
    ));
    assert!(weakens("only stock: sdma.poll header=0x8 operands=0x0"));
    assert!(!weakens("aql.pm4 acquire: none -> system"));
    assert!(!weakens(
        "sdma.copy to: <USERPTR|COHERENT> -> <GTT|UNCACHED|COHERENT>"
    ));
}
