//! The table of results, in Markdown.

use crate::catalogue::{Operation, Unit};
use crate::measure::Sample;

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
fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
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
        let [stock, ours] = values.map(|[_, median, _]| quantity(median, operation.unit));
        if operation.unit != Unit::Time {
            return row([operation.name, &stock, &ours, "", "", "", ""]);
        }
        let ratio = values[0][1] / values[1][1];
        self.ratios.push((operation.name, ratio));
        let spreads = values.map(|[low, median, high]| 100.0 * (high - low) / median);
        let spread = format!("{:.0}%", spreads[0].max(spreads[1]));
        let ioctls = samples.map(|side| figure(quartiles(side.iter().map(|it| it.ioctls))[1]));
        row([
            operation.name,
            &stock,
            &ours,
            &(figure(ratio) + "x"),
            &spread,
            &ioctls[0],
            &ioctls[1],
        ]);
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
