//! The command line.

use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, value_parser};

use crate::Suite;

const AFTER_HELP: &str = "The exit status is 0 if no case fails, 1 if one does, \
    2 if the suite cannot run as asked, and 3 if there is no GPU.";

#[derive(Parser)]
pub struct Options {
    /// Run each case under this simulator, not on the machine's own /dev/kfd
    #[arg(long, value_name = "PROGRAM")]
    pub kfdsim: Option<PathBuf>,
    /// The GPUs to simulate, separated by commas
    #[arg(
        long,
        value_name = "NAMES",
        default_value = "gfx942",
        requires = "kfdsim",
        value_delimiter = ','
    )]
    pub gpu: Vec<String>,
    /// Run each case with the simulator's --check, and fail it on any finding
    #[arg(long, requires = "kfdsim")]
    pub check: bool,
    /// Test the GPU of this topology node, not the first GPU. CPUs are nodes too
    #[arg(long, value_name = "NUMBER")]
    pub node: Option<u32>,
    /// Choose cases by wildcards, as in 'copy.*:queue.*-*large*'
    #[arg(
        long = "gtest_filter",
        alias = "gtest-filter",
        value_name = "PATTERNS",
        allow_hyphen_values = true
    )]
    pub gtest_filter: Option<String>,
    /// Skip the cases that this file lists for the GPU, in lines of `GPU CASE REASON`
    #[arg(long, value_name = "FILE")]
    pub exclude: Vec<PathBuf>,
    /// Test AMD's library: expect the failures that it is known for, and skip the cases on our additions
    #[arg(long)]
    pub stock: bool,
    /// Without --kfdsim, also run the cases that can make the GPU fault and reset: those that mean
    /// to, and the expected failures of --stock
    #[arg(long)]
    pub faults: bool,
    /// Run the chosen cases this many times
    #[arg(long, alias = "gtest_repeat", value_name = "COUNT", default_value_t = 1, value_parser = value_parser!(u32).range(1..=10_000))]
    pub repeat: u32,
    /// Fail a case that takes longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = value_parser!(u32).range(1..))]
    pub time_limit: u32,
    /// Write the results to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Run one case in this process, without its simulator or variables, as for a debugger
    #[arg(long, value_name = "CASE")]
    pub in_process: Option<String>,
    /// Print the library, the driver's version and the GPUs that the cases would find
    #[arg(long, conflicts_with = "kfdsim")]
    pub describe_machine: bool,
    #[command(flatten)]
    pub harness: libtest_mimic::Arguments,
}

impl Options {
    /// kfdsim's options for a machine with at least `count` GPUs.
    pub fn gpus(&self, count: usize) -> Vec<String> {
        let names = self.gpu.iter().cycle().take(count.max(self.gpu.len()));
        vec!["--gpu".into(), names.cloned().collect::<Vec<_>>().join(",")]
    }

    pub fn of(suite: &Suite) -> Self {
        let library = suite.library;
        let mut command = Self::command()
            .name(suite.name)
            .version(env!("CARGO_PKG_VERSION"))
            .disable_version_flag(false)
            .about(format!("Test whichever {library} the dynamic loader finds"))
            .long_about(None)
            .help_template("{about}\n\n{usage-heading} {usage}\n\n{all-args}{after-help}")
            .after_help(AFTER_HELP)
            .mut_arg("test_threads", |it| {
                it.help(
                    "Run this many cases at once [default: 1, or with --kfdsim one for each core]",
                )
            });
        // These come with cargo's options, and mean nothing here.
        for unused in [
            "include_ignored",
            "ignored",
            "test",
            "bench",
            "nocapture",
            "show_output",
            "unstable_flags",
        ] {
            command = command.mut_arg(unused, |it| it.hide(true));
        }
        Self::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
    }
}
