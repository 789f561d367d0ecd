//! `rocr-bench`: the host-side cost of HSA operations, under two runtimes side by side.

mod catalogue;
mod chart;
mod features;
mod hip;
mod measure;
mod newer;
mod operations;
mod report;
mod sampler;
mod scaling;
mod waiting;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;

use catalogue::{Operation, TABLES};
use measure::Sample;
use sampler::Sampler;

const TIME_LIMIT_SECONDS: u32 = 60;

/// Compare the installed libhsa-runtime64 with another, each operation in fresh processes
#[derive(Parser)]
#[command(name = "rocr-bench", version)]
struct Options {
    /// The folder that holds the other libhsa-runtime64.so.1
    #[arg(long, value_name = "DIR", required_unless_present_any = ["in_process", "alone", "serve"])]
    ours: Option<PathBuf>,
    /// Measure only the runtime in this folder, and go on past an operation that fails
    #[arg(long, value_name = "DIR", conflicts_with = "ours")]
    alone: Option<PathBuf>,
    /// The folder with kernels-1.hsaco and kernels-2000.hsaco, which scripts/bench builds.
    /// Without it and --kfdsim, the operations that need either are left out
    #[arg(long, value_name = "DIR")]
    objects: Option<PathBuf>,
    /// Run under this simulator, not on the machine's own /dev/kfd
    #[arg(long, value_name = "PROGRAM")]
    kfdsim: Option<PathBuf>,
    /// Have the simulator run this release of Linux's own driver
    #[arg(long, value_name = "RELEASE", requires = "kfdsim")]
    linux: Option<String>,
    /// Take samples on request, as the guest of --linux does
    #[arg(long, hide = true)]
    serve: bool,
    /// Draw the ratios of all but the scaling and waiting tables in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Report the median of this many processes
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Measure the operation with exactly this name once, in this process, as for a profiler
    #[arg(long, value_name = "NAME")]
    in_process: Option<String>,
    /// Measure only the tables of these names, by commas, or else the operations whose names contain it
    filter: Option<String>,
}

impl Options {
    fn sampler(&self) -> Sampler {
        Sampler::new(
            self.kfdsim.clone(),
            self.linux.clone(),
            self.objects.clone(),
        )
    }

    /// The operations to measure on the runtime in `ours`.
    fn chosen(&self, ours: &Path) -> Result<Vec<(&'static str, &'static Operation)>> {
        ensure!(
            ours.join("libhsa-runtime64.so.1").exists(),
            "{} has no libhsa-runtime64.so.1",
            ours.display()
        );
        let filter = self.filter.as_deref().unwrap_or_default().to_lowercase();
        let names_a_table = TABLES.iter().any(|table| table.0.to_lowercase() == filter);
        let is_simulated = self.objects.is_some() && self.kfdsim.is_some();
        let chosen: Vec<_> = TABLES
            .iter()
            .flat_map(|(table, operations)| operations.iter().map(move |it| (*table, it)))
            .filter(|(table, it)| {
                let is_table = filter
                    .split(',')
                    .any(|word| word.trim() == table.to_lowercase());
                is_table || !names_a_table && it.name.to_lowercase().contains(&filter)
            })
            .filter(|(_, it)| is_simulated || !it.simulated_only)
            .collect();
        ensure!(
            !chosen.is_empty(),
            "no operation has {filter:?} in its name"
        );
        Ok(chosen)
    }

    fn measure_alone(&self, library: &Path) -> Result<()> {
        let (mut sampler, mut failures) = (self.sampler(), 0);
        for (_, operation) in self.chosen(library)? {
            let samples = (0..self.rounds).map(|_| sampler.sample(operation, Some(library)));
            match samples.collect::<Result<Vec<_>>>() {
                Ok(samples) => report::print_alone(operation, &samples),
                Err(error) => {
                    println!("{}: {error}", operation.name);
                    failures += 1;
                }
            }
        }
        ensure!(failures == 0, "{failures} operations failed");
        Ok(())
    }

    /// Stock's samples, and then ours.
    fn both_sides(
        &self,
        sampler: &mut Sampler,
        operation: &Operation,
        ours: &Path,
    ) -> Result<[Vec<Sample>; 2]> {
        let mut samples = [Vec::new(), Vec::new()];
        for round in 0..usize::from(self.rounds) {
            // Taking turns to go first cancels any drift in the machine's speed.
            for side in [round % 2, 1 - round % 2] {
                samples[side].push(sampler.sample(operation, [None, Some(ours)][side])?);
            }
        }
        Ok(samples)
    }

    fn compare(&self, ours: &Path) -> Result<()> {
        let chosen = self.chosen(ours)?;
        let (mut sampler, mut charted, mut failures) = (self.sampler(), Vec::new(), 0);
        for table in chosen.chunk_by(|a, b| a.0 == b.0) {
            let mut report = report::Report::start(table[0].0);
            for (_, operation) in table {
                match self.both_sides(&mut sampler, operation, ours) {
                    Ok(samples) => report.add(operation, samples),
                    Err(error) => {
                        eprintln!("{}: {error}", operation.name);
                        failures += 1;
                    }
                }
            }
            charted.extend(
                report
                    .finish()
                    .into_iter()
                    .filter(|_| table[0].0 != "Scaling"),
            );
        }
        ensure!(failures == 0, "{failures} operations failed");
        let draw = |file: &PathBuf| {
            std::fs::write(file, chart::svg(&charted))
                .with_context(|| format!("cannot write {}", file.display()))
        };
        self.chart.iter().try_for_each(draw)
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.serve {
        return options.sampler().serve();
    }
    if let Some(library) = &options.alone {
        return options.measure_alone(library);
    }
    let Some(name) = &options.in_process else {
        return options.compare(options.ours.as_deref().context("--ours is needed")?);
    };
    let operation = TABLES
        .iter()
        .flat_map(|table| table.1)
        .find(|it| it.name == name)
        .context("there is no such operation")?;
    // SAFETY: `alarm` has no preconditions.
    unsafe { libc::alarm(TIME_LIMIT_SECONDS) };
    rocrtst::library();
    let Sample {
        value,
        ioctls,
        each,
    } = (operation.measure)(&options.objects.clone().unwrap_or_default());
    println!("{value} {ioctls}");
    each.iter().for_each(|value| println!("{value}"));
    Ok(())
}
