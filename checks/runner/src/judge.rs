//! Decides whether a case can run here, runs it, and judges how it ended.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::case::{Case, FIGURE, OnStock, SKIPPED};
use crate::child::{Ended, Launch};
use crate::machine::{Gpu, Machine, NODE_VARIABLE, VISIBLE_VARIABLE, visible_list};
use crate::options::Options;
use crate::select::Exclusions;
use crate::wanted;

/// The time limit of a case that AMD's library is expected to hang in, or may.
const HANG_SECONDS: u32 = 5;

pub enum Verdict {
    Passed { figures: Vec<String> },
    Skipped { reason: String },
    Failed { how: String, printed: String },
    FailedAsExpected { reason: String, printed: String },
}

pub struct Judge {
    pub options: Options,
    /// Its first GPU is the one under test.
    pub machine: Machine,
    pub exclusions: Exclusions,
}

impl Judge {
    pub fn run(&self, case: &Case) -> Verdict {
        if let Some(reason) = self.reason_to_skip(case) {
            return Verdict::Skipped { reason };
        }
        match self.launch(case) {
            Ok(ended) => self.against_expectation(case, self.verdict(case, ended)),
            Err(error) => Verdict::Failed {
                how: format!("did not start: {error:#}"),
                printed: String::new(),
            },
        }
    }

    fn expectation(&self, case: &Case) -> Option<(OnStock, &'static str)> {
        case.on_stock.filter(|_| self.options.stock)
    }

    fn time_limit(&self, case: &Case) -> u32 {
        match self.expectation(case) {
            Some((OnStock::Hangs | OnStock::MayFail, _)) => {
                self.options.time_limit.min(HANG_SECONDS)
            }
            _ => self.options.time_limit,
        }
    }

    fn against_expectation(&self, case: &Case, verdict: Verdict) -> Verdict {
        match (self.expectation(case), verdict) {
            (Some((_, reason)), Verdict::Failed { how, printed }) => Verdict::FailedAsExpected {
                reason: format!("expected failure: stock {reason}; the case {how}"),
                printed,
            },
            (Some((OnStock::Fails | OnStock::Hangs, reason)), Verdict::Passed { .. }) => {
                Verdict::Failed {
                    how: format!("passed unexpectedly: its mark says that stock {reason}"),
                    printed: String::new(),
                }
            }
            (_, verdict) => verdict,
        }
    }

    fn reason_to_skip(&self, case: &Case) -> Option<String> {
        let options = &self.options;
        let real = options.kfdsim.is_none();
        if let Some(reason) = self
            .exclusions
            .reason(&self.machine.gpus[0].name, &case.name)
        {
            Some(reason.into())
        } else if let Some((OnStock::Skipped, reason)) = self.expectation(case) {
            Some(format!("tests an addition of ours: stock {reason}"))
        } else if let Some(reason) = case.needs_hardware.filter(|_| self.machine.is_simulated) {
            Some(format!("needs a real GPU: kfdsim {reason}"))
        } else if let Some(reason) = case
            .unchecked
            .or_else(|| beyond_checking(case))
            .filter(|_| options.check)
        {
            Some(format!("is not for --check: it {reason}"))
        } else if case.no_driver && (real || Path::new("/dev/kfd").exists()) {
            Some("needs a machine without /dev/kfd".into())
        } else if let Some(purpose) = case.needs_imitation.filter(|_| real) {
            Some(format!("needs --kfdsim, {purpose}"))
        } else if real && let Err(lack) = self.gpus_for(case) {
            Some(lack)
        } else if real && case.gpus > self.machine.gpus.len() {
            Some(format!("needs {} GPUs", case.gpus))
        } else if real && case.faults && !options.faults {
            Some("needs --faults".into())
        } else if let Some((_, reason)) = self.expectation(case).filter(|_| real && !options.faults)
        {
            // A library that goes wrong can take the GPU with it.
            Some(format!("needs --faults: stock {reason}"))
        } else {
            None
        }
    }

    /// Those that the case sees of the machine at hand, or what that lacks.
    fn gpus_for(&self, case: &Case) -> Result<Vec<Gpu>, String> {
        let options = case.machine.filter(|_| !case.any_machine);
        wanted::gpus_for(options.unwrap_or_default(), &self.machine)
    }

    fn launch(&self, case: &Case) -> Result<Ended> {
        let options = &self.options;
        let mut machine: Vec<_> = match case.machine {
            Some(words) => words.split_whitespace().map(String::from).collect(),
            None => options.gpus(case.gpus),
        };
        machine.extend(options.check.then(|| "--check".into()));
        let mut launch = Launch::new(options, (!case.no_driver).then_some(machine))?;
        if case.traced {
            launch.trace();
        }
        let usual_machine = case.machine.is_none() && case.gpus <= self.machine.gpus.len();
        if (options.kfdsim.is_none() || usual_machine)
            && let Ok(gpus) = self.gpus_for(case)
        {
            launch.set(NODE_VARIABLE, gpus[0].node.to_string());
            if options.node.is_some() || gpus != self.machine.gpus {
                launch.set(VISIBLE_VARIABLE, visible_list(&gpus));
            }
        }
        for (name, value) in &case.environment {
            launch.set(name, value);
        }
        let limit = Duration::from_secs(self.time_limit(case).into());
        launch.run(&["--in-process", &case.name], limit)
    }

    fn verdict(&self, case: &Case, ended: Ended) -> Verdict {
        if ended
            .status
            .is_some_and(|status| status.code() == Some(SKIPPED))
        {
            return Verdict::Skipped {
                // The library may have spoken first.
                reason: ended.stderr.lines().last().unwrap_or_default().into(),
            };
        }
        if let Some(how) = self.failure(case, &ended) {
            return Verdict::Failed {
                how,
                printed: ended.stderr,
            };
        }
        let figures = ended
            .stdout
            .lines()
            .filter_map(|line| line.strip_prefix(FIGURE));
        Verdict::Passed {
            figures: figures.map(String::from).collect(),
        }
    }

    fn failure(&self, case: &Case, Ended { status, stderr, .. }: &Ended) -> Option<String> {
        let Some(status) = status else {
            return Some(format!("took more than {} seconds", self.time_limit(case)));
        };
        let ended_well = if case.aborts {
            status.signal() == Some(libc::SIGABRT)
        } else {
            status.success()
        };
        if !ended_well {
            Some(format!("ended with {status}"))
        } else if !case.faults && stderr.lines().any(|line| line.starts_with("kfdsim:")) {
            Some("made the simulator report a problem".into())
        } else if case.prints.is_some_and(|check| !check(stderr)) {
            Some("did not print what it should".into())
        } else {
            None
        }
    }
}

fn beyond_checking(case: &Case) -> Option<&'static str> {
    let words = Vec::from_iter(case.machine?.split_whitespace());
    let minor = |pair: &[&str]| pair[1].strip_prefix("1.")?.parse::<u32>().ok();
    let is_old = words
        .windows(2)
        .any(|pair| pair[0] == "--kfd-version" && minor(pair) < Some(13));
    (is_old || words.contains(&"--retire-only")).then_some("needs a machine that cannot be checked")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    /// The tests of the whole runner have only kfdsim to run on.
    #[test]
    fn a_case_that_needs_hardware_is_skipped_only_on_the_simulator() {
        let mut case = Case::default();
        case.needs_hardware("has no unicorns");
        let is_skipped = |is_simulated| {
            let machine = Machine::from_description("gpu 1 gfx942", is_simulated);
            let judge = Judge {
                options: Options::parse_from(["suite"]),
                machine,
                exclusions: Exclusions::default(),
            };
            judge.reason_to_skip(&case).is_some()
        };
        assert_eq!([false, true].map(is_skipped), [false, true]);
    }
}
