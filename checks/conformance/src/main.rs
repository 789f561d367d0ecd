//! `rocr-differential`: random valid programs, run under AMD's runtime ("stock") and under ours.

mod journal;
mod launch;
mod machine;
mod program;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use launch::Launcher;
use machine::Machine;
use verdict::Verdict;

/// Run seeded random programs, under the installed libhsa-runtime64 and under another
#[derive(Parser)]
#[command(name = "rocr-differential", version)]
struct Options {
    /// The folder that holds the other libhsa-runtime64.so.1
    #[arg(long, value_name = "DIR", required_unless_present = "in_process")]
    ours: Option<PathBuf>,
    /// The simulator, which makes the machine that each seed chooses
    #[arg(long, value_name = "PROGRAM", required_unless_present_any = ["in_process", "at_hand"])]
    kfdsim: Option<PathBuf>,
    /// Use this machine's own /dev/kfd, with smaller buffers
    #[arg(long, conflicts_with = "kfdsim")]
    at_hand: bool,
    /// The first seed [default: a random one]
    #[arg(long)]
    seed: Option<u32>,
    /// Run this many seeds
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// Start new seeds for this long
    #[arg(long, conflicts_with = "count")]
    minutes: Option<u32>,
    /// Leave these kinds of step out, to narrow a difference down
    #[arg(long, value_name = "KINDS", value_delimiter = ',',
        value_parser = PossibleValuesParser::new(program::kinds()))]
    without: Vec<String>,
    /// Call it a hang after this long without a step, times the load on each core if that is over 1
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    patience: u32,
    /// Run the seed's program in this process and print its steps, as for a debugger
    #[arg(long, requires = "seed")]
    in_process: bool,
    /// Be the process that a program shares memory and signals with
    #[arg(long, hide = true, requires = "in_process")]
    borrower: Option<u64>,
}

impl Options {
    /// The arguments that choose a seed's program.
    fn program(&self, seed: u32) -> Vec<String> {
        let without = self.without.iter().map(|kind| format!("--without={kind}"));
        [format!("--seed={seed}")]
            .into_iter()
            .chain(without)
            .chain(self.at_hand.then(|| "--at-hand".into()))
            .collect()
    }

    fn compare(&self) -> Result<ExitCode> {
        let ours = self.ours.as_ref().context("--ours is needed")?;
        let kfdsim = self.kfdsim.as_deref();
        let launcher = Launcher::new(kfdsim, ours, Duration::from_secs(self.patience.into()))?;
        let first = self.seed.unwrap_or_else(|| fastrand::u32(..1 << 31));
        let started = Instant::now();
        let goes_on = |seed: &u32| match self.minutes {
            Some(minutes) => started.elapsed().as_secs() < u64::from(minutes) * 60,
            None => seed - first < self.count,
        };
        let (mut same, mut stock_failed, mut different, mut steps) = (0, 0, 0, 0);
        for seed in (first..=u32::MAX).take_while(goes_on) {
            let (machine, program) = (Machine::of(seed, self.at_hand)?, self.program(seed));
            let runs = launcher.run_both(&machine, &program)?;
            steps += runs.ours.journal.steps();
            match Verdict::of(&runs) {
                Verdict::Same => {
                    same += 1;
                    println!("seed {seed}: same on {machine}");
                }
                Verdict::StockFailed(how) => {
                    stock_failed += 1;
                    println!("seed {seed}: only stock failed on {machine}\n{how}");
                }
                Verdict::Different(how) => {
                    different += 1;
                    println!("seed {seed}: DIFFERENT on {machine}\n{how}");
                    let (ours, program) = (ours.display(), program.join(" "));
                    let (option, prefix) =
                        kfdsim
                            .map(|it| it.display())
                            .map_or_else(Default::default, |it| {
                                (
                                    format!("--kfdsim {it} "),
                                    format!("{it} {} -- ", machine.options().join(" ")),
                                )
                            });
                    let this = std::env::args().next().unwrap_or_default();
                    println!(
                        "  replay: scripts/rocm-root -- {this} {option}--ours {ours} {program}"
                    );
                    println!(
                        "  ours alone: LD_LIBRARY_PATH={ours} {prefix}env {} {this} --in-process {program}",
                        machine.variables.join(" ")
                    );
                }
            }
        }
        println!(
            "{steps} steps from seed {first} in {} s: {same} programs the same, {stock_failed} where only stock failed, {different} different",
            started.elapsed().as_secs()
        );
        Ok(ExitCode::from(u8::from(different > 0)))
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(seed) = options.seed.filter(|_| options.in_process) {
        let machine = Machine::of(seed, options.at_hand).expect("the machine cannot be read");
        program::run(seed, machine, &options.without, options.borrower);
        return ExitCode::SUCCESS;
    }
    options.compare().unwrap_or_else(|error| {
        eprintln!("rocr-differential: {error:#}");
        ExitCode::from(2)
    })
}
