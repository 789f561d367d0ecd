//! The table of results, in Markdown.

use crate::catalogue::{Operation, Unit};
use crate::measure::{Sample, percentile};

pub struct Report {
    /// Stock's time over ours, for each timed operation.
    ratios: Vec<(&'static str, f64)>,
}

fn row([name, stock, ours, ratio, spread, stock_ioctls, our_ioctls]: [&str; 7]) {
    println!(
        "| {name:<46} | {stock:>9} | {ours:>9} | {ratio:>7} | {spread:>6} | {stock_ioctls:>12} | {our_ioctls:>10} |"
    );
}

/// The lower quartile, the median and the upper quartile.
fn quartiles(values: impl Iterator<Item = f64> + Clone) -> [f64; 3] {
    [25, 50, 75].map(|percent| percentile(values.clone(), percent))
}

/// The gap between the quartiles, in percent of the median.
fn spread([low, median, high]: [f64; 3]) -> f64 {
    100.0 * (high - low) / median
}

/// Prints a row of times, stock's first, and returns their ratio.
fn timed_row(name: &str, times: [f64; 2], spreads: [f64; 2], ioctls: &[String; 2]) -> f64 {
    let [stock, ours] = times.map(|time| quantity(time, Unit::Time));
    let ratio = times[0] / times[1];
    let spread = format!("{:.0}%", spreads[0].max(spreads[1]));
    let factor = figure(ratio) + "x";
    row([
        name, &stock, &ours, &factor, &spread, &ioctls[0], &ioctls[1],
    ]);
    ratio
}

/// A number with about three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    if value < 0.005 {
        "0".into()
    } else {
        format!("{value:.decimals$}")
    }
}

fn quantity(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Time if value >= 1e6 => figure(value / 1e6) + " ms",
        Unit::Time if value >= 1e3 => figure(value / 1e3) + " us",
        Unit::Time => figure(value) + " ns",
        Unit::ShareOfCore => figure(value * 100.0) + " %",
        Unit::Kib => figure(value / 1024.0) + " MiB",
    }
}

/// The line of a runtime that is compared with no other.
pub fn print_alone(operation: &Operation, samples: &[Sample]) {
    let [_, median, _] = quartiles(samples.iter().map(|it| it.value));
    println!(
        "{:<46} {:>9}",
        operation.name,
        quantity(median, operation.unit)
    );
}

impl Report {
    pub fn start(title: &str) -> Self {
        println!("### {title}\n");
        row([
            "Operation",
            "Stock",
            "Ours",
            "Ratio",
            "Spread",
            "Stock ioctls",
            "Our ioctls",
        ]);
        row(["---", "---:", "---:", "---:", "---:", "---:", "---:"]);
        Self { ratios: Vec::new() }
    }

    /// `samples` holds stock's and then ours.
    pub fn add(&mut self, operation: &Operation, samples: [Vec<Sample>; 2]) {
        let values = samples
            .each_ref()
            .map(|side| quartiles(side.iter().map(|it| it.value)));
        let medians = values.map(|[_, median, _]| median);
        let ioctls = (samples.each_ref())
            .map(|side| figure(percentile(side.iter().map(|it| it.ioctls), 50)));
        if operation.unit != Unit::Time {
            let [stock, ours] = medians.map(|median| quantity(median, operation.unit));
            row([operation.name, &stock, &ours, "", "", "", ""]);
        } else if samples[0][0].each.is_empty() {
            let ratio = timed_row(operation.name, medians, values.map(spread), &ioctls);
            self.ratios.push((operation.name, ratio));
        } else {
            // Each figure is of all the processes' operations, and its spread is among the processes.
            for (percent, label) in [(50, "median"), (99, "99%")] {
                let of = |samples: &[Sample]| {
                    percentile(samples.iter().flat_map(|it| it.each.clone()), percent)
                };
                let sides = samples.each_ref();
                let spreads = sides.map(|side| spread(quartiles(side.chunks(1).map(of))));
                let name = format!("{}, {label}", operation.name);
                timed_row(&name, sides.map(|side| of(side)), spreads, &ioctls);
            }
        }
    }

    pub fn finish(self) -> Vec<(&'static str, f64)> {
        let count = self.ratios.len();
        if count > 0 {
            let mean = (self.ratios.iter().map(|it| it.1.ln()).sum::<f64>() / count as f64).exp();
            let slower = self.ratios.iter().filter(|it| it.1 < 1.0).count();
            println!(
                "\nGeometric mean of {count} timed operations: {}x. Slower than stock: {slower}.\n",
                figure(mean)
            );
        }
        self.ratios
    }
}
