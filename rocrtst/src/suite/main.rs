//! `rocrtst`: end-to-end tests of the HSA interface.

#[macro_use]
mod case;
mod cases;
mod runner;

use std::process::ExitCode;

use clap::Parser;
use libtest_mimic::{Arguments, Trial};

/// Test whichever libhsa-runtime64.so.1 the dynamic loader finds
#[derive(Parser)]
#[command(name = "rocrtst", version)]
struct Options {
    #[command(flatten)]
    runner: runner::Runner,
    /// Run one case in this process, without its simulator or variables, as for a debugger
    #[arg(long, value_name = "CASE")]
    in_process: Option<String>,
    #[command(flatten)]
    harness: Arguments,
}

fn main() -> ExitCode {
    let Options {
        runner,
        in_process,
        harness,
    } = Options::parse();
    let cases = cases::all();
    if let Some(name) = in_process {
        let Some(case) = cases.iter().find(|case| case.name == name) else {
            eprintln!("rocrtst: there is no case {name}; --list names them all");
            return ExitCode::FAILURE;
        };
        runner.run_in_process(case);
        return ExitCode::SUCCESS;
    }
    let trial = |case: case::Case| {
        let runner = runner.clone();
        Trial::ignorable_test(case.name.clone(), move || runner.run(&case))
    };
    libtest_mimic::run(&harness, cases.into_iter().map(trial).collect()).exit_code()
}
