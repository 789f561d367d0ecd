//! Judges two runs of one program.

use crate::journal::{Entry, FITTED, place};
use crate::launch::{Run, Runs};

/// The least that must fit under our runtime, for each hundred bytes that fit under stock.
const FIT_PERCENT: u64 = 97;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Same,
    /// Ours finished, matched the model, and agreed with stock for as long as stock ran.
    StockFailed(String),
    Different(String),
}

impl Verdict {
    pub fn of(runs: &Runs) -> Self {
        let stock = failure("stock", &runs.stock);
        match failure("ours", &runs.ours).or_else(|| disagreement(runs)) {
            Some(how) => Self::Different(
                [how]
                    .into_iter()
                    .chain(stock)
                    .collect::<Vec<_>>()
                    .join("\n"),
            ),
            None => stock.map_or(Self::Same, Self::StockFailed),
        }
    }
}

fn failure(runtime: &str, run: &Run) -> Option<String> {
    let how = match run.status {
        None => "hung".into(),
        Some(status) if !status.success() => format!("ended with {status}"),
        _ if run.stderr.lines().any(|line| line.starts_with("kfdsim:")) => {
            "made the simulator report a problem".into()
        }
        _ if run.journal.unfinished().next().is_some() => "ended early".into(),
        _ => return None,
    };
    let places = run
        .journal
        .unfinished()
        .map(|place| format!("\n    in {place}"));
    let lines: Vec<_> = run
        .stderr
        .lines()
        .filter(|line| !line.is_empty() && !line.contains("RUST_BACKTRACE"))
        .collect();
    let printed = lines[lines.len().saturating_sub(6)..]
        .iter()
        .map(|line| format!("\n    | {line}"));
    Some(format!(
        "  {runtime} {how}{}",
        places.chain(printed).collect::<String>()
    ))
}

fn disagreement(Runs { stock, ours }: &Runs) -> Option<String> {
    stock.journal.actors.iter().find_map(|(actor, theirs)| {
        let ours = ours.journal.actors.get(actor).map_or(&[][..], |it| it);
        let differs = |at: &usize| !ours.get(*at).is_some_and(|it| agrees(&theirs[*at], it));
        let at = (0..theirs.len()).find(differs)?;
        Some(format!(
            "  in {}\n    stock: {}\n    ours:  {}",
            place(actor, &theirs[..at]),
            theirs[at].text,
            ours.get(at).map_or("nothing", |it| &it.text)
        ))
    })
}

fn agrees(stock: &Entry, ours: &Entry) -> bool {
    let fitted = |entry: &Entry| {
        let amount = entry.text.split(' ').next()?.parse::<u64>().ok();
        amount.filter(|_| entry.kind == FITTED)
    };
    match (fitted(stock), fitted(ours)) {
        (Some(stock), Some(ours)) => ours * 100 >= stock * FIT_PERCENT,
        _ => (&stock.kind, &stock.text) == (&ours.kind, &ours.text),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;
    use crate::journal::Journal;

    const GOOD: &str = "a step 1 x\nb step 1 y\na note 5\na fitted 100 bytes\nb end\na end\n";
    const CUT_SHORT: &str = "a step 1 x\na note 5\n";

    fn run(journal: &str, status: Option<i32>, stderr: &str) -> Run {
        Run {
            status: status.map(ExitStatus::from_raw),
            journal: Journal::read(journal),
            stderr: stderr.into(),
        }
    }

    fn ended(journal: &str) -> Run {
        run(journal, Some(0), "")
    }

    fn verdict(stock: Run, ours: Run) -> Verdict {
        Verdict::of(&Runs { stock, ours })
    }

    #[test]
    fn actors_may_interleave_and_a_little_less_may_fit() {
        let ours = "b step 1 y\nb end\na step 1 x\na note 5\na fitted 97 bytes\na end\n";
        assert_eq!(verdict(ended(GOOD), ended(ours)), Verdict::Same);
    }

    #[test]
    fn each_failure_of_ours_counts_whatever_stock_does() {
        let failures = || {
            [
                run(CUT_SHORT, None, ""),
                run(GOOD, None, ""),
                run(GOOD, Some(libc::SIGSEGV), ""),
                run(GOOD, Some(0), "kfdsim: a fault"),
                ended(CUT_SHORT),
            ]
        };
        for (stock, ours) in failures().into_iter().zip(failures()) {
            assert!(matches!(verdict(stock, ours), Verdict::Different(_)));
        }
        for failure in failures() {
            assert!(matches!(
                verdict(failure, ended(GOOD)),
                Verdict::StockFailed(_)
            ));
        }
    }

    #[test]
    fn a_difference_names_its_step() {
        for (stock, from, to) in [(GOOD, "100", "96"), (GOOD, "5", "6"), (CUT_SHORT, "5", "6")] {
            let verdict = verdict(ended(stock), ended(&GOOD.replace(from, to)));
            assert!(matches!(verdict, Verdict::Different(how) if how.contains("a, step 1 x")));
        }
    }
}
