//! Compares the answers of every `get_info` call.

use crate::bench::{Machine, Runtime};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// The attributes whose answers are meant to differ.
const DELIBERATE: [&str; 4] = [
    // Stock leaves the last of the 64 bytes of a GPU's name and vendor unwritten.
    "GPU agent 0",
    "GPU agent 0x1",
    // Stock writes a pointer where the interface specifies the characters of the name.
    "CPU cache 0x1",
    "GPU cache 0x1",
];

/// The attributes that AMD added after stock, which it refuses.
const NEWER: [(&str, RangeInclusive<u32>); 4] = [
    ("queue", 2..=2),
    ("pool", 19..=19),
    ("system", 0x209..=0x20a),
    ("agent", 0xa119..=0xa120),
];

fn is_newer(subject: &str) -> bool {
    let named = |(kind, numbers): (&'static str, RangeInclusive<u32>)| {
        numbers.map(move |it| format!("{kind} {it:#x}"))
    };
    NEWER
        .into_iter()
        .flat_map(named)
        .any(|it| subject.ends_with(&it))
}

/// The object and attribute of a line of the sweep, whichever GPU it is about.
fn subject(line: &str) -> String {
    match line.split_once(": status").unwrap().0.split_once(": ") {
        Some((agent, attribute)) => format!(
            "{} {attribute}",
            if agent.starts_with("gfx") {
                "GPU"
            } else {
                "CPU"
            }
        ),
        None => line.split_once(':').unwrap().0.to_owned(),
    }
}

pub fn agree(machine: Machine) {
    let [stock, ours] = [Runtime::Stock, Runtime::Ours]
        .map(|runtime| crate::clean(machine.run(runtime, &["./attributes", "."])).output);
    assert_eq!(
        stock.lines().count(),
        ours.lines().count(),
        "the runtimes have different objects"
    );
    let differing: Vec<_> = stock
        .lines()
        .zip(ours.lines())
        .filter(|(stock, ours)| stock != ours)
        .filter(|(stock, _)| !(stock.ends_with(" 0x1001") && is_newer(&subject(stock))))
        .collect();
    let unexpected: Vec<_> = differing
        .iter()
        .filter(|lines| !DELIBERATE.contains(&subject(lines.0).as_str()))
        .take(20)
        .collect();
    assert!(
        unexpected.is_empty(),
        "attributes differ (stock, ours): {unexpected:#?}"
    );
    let subjects: BTreeSet<_> = differing.iter().map(|lines| subject(lines.0)).collect();
    assert_eq!(
        subjects.len(),
        DELIBERATE.len(),
        "only these still differ: {subjects:?}"
    );
}
