//! Runs a suite's cases, each in a process of its own, on this machine's GPUs or under kfdsim.

pub mod case;
mod child;
pub mod driver;
mod judge;
mod machine;
mod options;
mod report;
mod select;
pub mod support;
mod wanted;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use libtest_mimic::{Arguments, Trial};

use case::Case;
use judge::Judge;
use machine::Machine;
use options::Options;
use report::Report;
use select::{Exclusions, GtestFilter};

pub use machine::chosen_node;

const SOME_FAILED: u8 = 1;
/// As clap's status for a bad option.
const CANNOT_RUN: u8 = 2;
const NO_GPU: u8 = 3;

pub struct Suite {
    pub name: &'static str,
    /// The library under test, by the name that the dynamic loader is asked for.
    pub library: &'static str,
    pub cases: Vec<Case>,
}

impl Suite {
    pub fn main(self) -> ExitCode {
        let status = self.run(Options::of(&self)).unwrap_or_else(|error| {
            eprintln!("{}: {error:#}", self.name);
            CANNOT_RUN
        });
        status.into()
    }

    fn run(&self, options: Options) -> Result<u8> {
        if options.describe_machine {
            Machine::describe(self.library);
            return Ok(0);
        }
        if let Some(name) = &options.in_process {
            let case = self.cases.iter().find(|case| case.name == *name);
            let case = case.with_context(|| format!("there is no case {name}; see --list"))?;
            child::run_here(case);
            return Ok(0);
        }
        let chosen = self.chosen(&options);
        if options.harness.list {
            let trials = chosen.iter().map(|case| inert(case)).collect();
            let _ = libtest_mimic::run(&options.harness, trials);
            return Ok(0);
        }
        ensure!(!chosen.is_empty(), "no case matches; see --list");
        let exclusions = Exclusions::read(&options.exclude)?;
        let report = Report::new(self.name, options.junit.as_deref())?;
        let mut machine = Machine::probe(&options)?;
        if machine.gpus.is_empty() {
            let why = machine.why_no_gpu();
            eprintln!("{}: {why}", self.name);
            report.fail_whole_run(why)?;
            return Ok(NO_GPU);
        }
        let Some(gpu) = machine.gpu(options.node).cloned() else {
            bail!("--node must name a GPU: {}", machine.list_gpus());
        };
        machine.gpus.sort_by_key(|it| *it != gpu);
        let library = machine.library.clone().map_err(anyhow::Error::msg)?;
        let subject = format!("{library} on {gpu}");
        eprintln!("{}: testing {subject}", self.name);

        let judge = Judge {
            exclusions,
            machine,
            options,
        };
        run_all(&chosen, Arc::new(judge), Arc::new(report), &subject)
    }

    fn chosen(&self, options: &Options) -> Vec<&Case> {
        let gtest = GtestFilter::new(options.gtest_filter.as_deref().unwrap_or("*"));
        let wanted = |case: &&Case| {
            gtest.admits(&case.name) && !options.harness.is_filtered_out(&inert(case))
        };
        self.cases.iter().filter(wanted).collect()
    }
}

/// A trial that is only listed or matched against filters.
fn inert(case: &Case) -> Trial {
    Trial::test(&case.name, || Ok(()))
}

fn run_all(cases: &[&Case], judge: Arc<Judge>, report: Arc<Report>, subject: &str) -> Result<u8> {
    let options = &judge.options;
    let is_real = options.kfdsim.is_none();
    let total = cases.len() * options.repeat as usize;
    let trial = |(index, case): (usize, &&Case)| {
        let (case, judge, report) = ((*case).clone(), judge.clone(), report.clone());
        let name = case.name.clone();
        let run = move || {
            let outcome = report.record(&case.name, || judge.run(&case));
            // A real GPU's failure can stop the machine before the summary is printed.
            if let Some(failure) = outcome.as_ref().err().filter(|_| is_real) {
                eprintln!("\n{}", failure.message().unwrap_or_default());
            }
            outcome
        };
        Trial::ignorable_test(name, run).with_kind(format!("{}/{total}", index + 1))
    };
    let trials = cases.iter().cycle().take(total).enumerate().map(trial);
    // Cases on one real GPU would take each other's memory and queues.
    let alone = is_real.then_some(1);
    let harness = Arguments {
        filter: None,
        skip: Vec::new(),
        test_threads: options.harness.test_threads.or(alone),
        ..options.harness.clone()
    };
    let conclusion = libtest_mimic::run(&harness, trials.collect());
    report.finish(subject)?;
    Ok(if conclusion.has_failed() {
        SOME_FAILED
    } else {
        0
    })
}
