//! Compares what the two runtimes say to bad arguments, for every export that returns a status.

use crate::bench::{Machine, Runtime};
use std::collections::{BTreeMap, BTreeSet};

const CALLS: &str = include_str!("../../calls.txt");
const DIFFERENCES: &str = include_str!("../../statuses.txt");
const SUCCESS: &str = "0";
const CRASH: &str = "crash";
const ABSENT: &str = "absent";
const NOT_INITIALIZED: &str = "0x100b";
/// The chance, in 256, that a pair of bad arguments is tried.
const PAIR_RATE: u8 = 24;
const SEED: u64 = 0x9e37_79b9_7f4a_7c15;

struct Trial {
    function: &'static str,
    /// The place and the value of each bad argument. Absent for a call before `hsa_init`.
    bad: Option<Vec<(usize, &'static str)>>,
    line: String,
}

impl Trial {
    fn name(&self) -> String {
        let Some(bad) = &self.bad else {
            return format!("{} before hsa_init", self.function);
        };
        let bad = bad
            .iter()
            .map(|(place, value)| format!(" {}={value}", place + 1));
        format!("{}{}", self.function, bad.collect::<String>())
    }
}

fn entries(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Each function, and for each argument its good value and then its bad ones.
fn functions() -> Vec<(&'static str, Vec<Vec<&'static str>>)> {
    let names: BTreeMap<_, _> = entries(CALLS)
        .filter_map(|line| line.split_once(" = "))
        .collect();
    let values = |word| names.get(word).unwrap_or(&word).split('/').collect();
    let parse = |line: &'static str| {
        let mut words = line.split(' ');
        (words.next().unwrap(), words.map(values).collect())
    };
    entries(CALLS)
        .filter(|line| !line.contains(" = "))
        .map(parse)
        .collect()
}

fn trials() -> Vec<Trial> {
    let mut state = SEED;
    let mut is_chosen = || {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        ((state >> 56) as u8) < PAIR_RATE
    };
    let (mut early, mut trials) = (Vec::new(), Vec::new());
    for (function, arguments) in functions() {
        if function != "hsa_init" {
            let line = format!("?{function}{}", " junk".repeat(arguments.len()));
            early.push(Trial {
                function,
                bad: None,
                line,
            });
        }
        let singles: Vec<(usize, &str)> = (arguments.iter().enumerate())
            .flat_map(|(place, values)| values[1..].iter().map(move |value| (place, *value)))
            .collect();
        let pairs = singles.iter().flat_map(|&one| {
            let later = singles.iter().filter(move |other| other.0 > one.0);
            later.map(move |&other| vec![one, other])
        });
        // These leave the runtime unfit for the next call.
        let is_alone = function == "hsa_shut_down"
            || function.contains("_pcs_") && !function.contains("iterate");
        let singles = singles.iter().map(|&single| vec![single]);
        for bad in [Vec::new()]
            .into_iter()
            .chain(singles)
            .chain(pairs.filter(|_| is_chosen()))
        {
            let mut words: Vec<_> = arguments.iter().map(|values| values[0]).collect();
            bad.iter().for_each(|&(place, value)| words[place] = value);
            let line = format!(
                "{}{function} {}",
                if is_alone { "!" } else { "" },
                words.join(" ")
            );
            let line = line.trim_end().to_owned();
            trials.push(Trial {
                function,
                bad: Some(bad),
                line,
            });
        }
    }
    early.extend(trials);
    early
}

pub fn agree(machine: Machine) {
    let (trials, list) = (
        trials(),
        tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
    );
    std::fs::write(
        &list,
        trials
            .iter()
            .map(|it| format!("{}\n", it.line))
            .collect::<String>(),
    )
    .unwrap();
    let [stock, ours] = [Runtime::Stock, Runtime::Ours].map(|runtime| {
        let output = machine
            .run(runtime, &["./calls", ".", list.path().to_str().unwrap()])
            .output;
        assert_eq!(output.lines().count(), trials.len());
        output.lines().map(String::from).collect::<Vec<_>>()
    });
    let listed: BTreeSet<_> = entries(DIFFERENCES).map(String::from).collect();
    let mut found = BTreeSet::new();
    // What this runtime says to each bad argument alone, and whether stock says the same.
    let mut alone = BTreeMap::new();
    for (trial, (stock, ours)) in trials.iter().zip(stock.iter().zip(&ours)) {
        let is_refusal = ours.starts_with("0x");
        let mut agrees =
            stock == ours && (is_refusal || ours == SUCCESS) || stock == CRASH && is_refusal;
        // With nothing to compare with, a good call must succeed and a bad one must not.
        agrees |= stock == ABSENT
            && match trial.bad.as_deref() {
                None => ours == NOT_INITIALIZED,
                Some([]) => ours == SUCCESS,
                Some(_) => is_refusal,
            };
        match trial.bad.as_deref() {
            Some(&[single]) => drop(alone.insert((trial.function, single), (ours, stock == ours))),
            // HSA does not say which of two faults is reported.
            Some(&[one, other]) => {
                let [one, other] = [one, other].map(|single| alone[&(trial.function, single)]);
                agrees |= [one.0, other.0].contains(&ours)
                    && (is_refusal && stock != SUCCESS || !one.1 || !other.1);
            }
            _ => {}
        }
        if !agrees {
            found.insert(format!("{}: {stock} -> {ours}", trial.name()));
        }
        // Stock's own thread may meet the bad value before the call returns.
        let if_it_had_returned = format!("{}: {SUCCESS} -> {ours}", trial.name());
        found.extend(
            listed
                .get(&if_it_had_returned)
                .filter(|_| stock == CRASH)
                .cloned(),
        );
    }
    let lines = |set: BTreeSet<String>| Vec::from_iter(set).join("\n");
    let crashes = stock.iter().filter(|it| *it == CRASH).count();
    println!(
        "{} calls: stock crashes in {crashes}, and {} others differ",
        trials.len(),
        found.len()
    );
    assert!(
        found == listed,
        "statuses.txt lacks:\n{}\nand lists these, which are gone:\n{}",
        lines(&found - &listed),
        lines(&listed - &found)
    );
}

#[test]
fn every_export_that_returns_a_status_is_swept() {
    let interface = rocr_headers::model::Interface::read().unwrap();
    let exports = interface.functions.iter().filter(|function| {
        let result = function.signature.result.as_deref();
        function.linkage == rocr_headers::model::Linkage::Exported
            && matches!(result, Some(rocr_headers::model::Type::Named(name)) if name == "hsa_status_t")
    });
    let exports: BTreeSet<_> = exports.map(|function| function.name.as_str()).collect();
    assert_eq!(
        exports,
        functions().iter().map(|function| function.0).collect()
    );
}
