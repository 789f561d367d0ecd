//! The totals that `rocr run --summary` prints.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;

use crate::{lock, timeline};

/// The rows of a table after which the rest become one.
const MOST_ROWS: usize = 20;

#[derive(Clone, Copy)]
pub enum Table {
    Kernels,
    Copies,
    Calls,
}

const HEADINGS: [&str; 3] = ["Kernel", "Copy", "Call"];

#[derive(Clone, Copy, Default)]
struct Total {
    count: u64,
    nanoseconds: u64,
    longest: u64,
    bytes: usize,
}

impl Total {
    fn plus(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            nanoseconds: self.nanoseconds.saturating_add(other.nanoseconds),
            longest: self.longest.max(other.longest),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }

    fn row(self, name: &str) -> String {
        let [total, mean, longest] = [
            self.nanoseconds,
            self.nanoseconds / self.count,
            self.longest,
        ]
        .map(|time| format!("{:.2?}", Duration::from_nanos(time)).replace('µ', "u"));
        let bytes = match self.bytes {
            0 => String::new(),
            bytes => format!(", {bytes} bytes"),
        };
        let (count, name) = (self.count, name.escape_debug());
        format!("{total:>10} {count:>9} {mean:>10} {longest:>10}  {name}{bytes}\n")
    }
}

struct Summary {
    since: u64,
    tables: [BTreeMap<String, Total>; 3],
}

static SUMMARY: Mutex<Option<Summary>> = Mutex::new(None);

/// Starts from nothing.
pub fn start() {
    *lock(&SUMMARY) = Some(Summary {
        since: timeline::now(),
        tables: Default::default(),
    });
}

pub fn add(table: Table, name: &str, [start, end]: [u64; 2], bytes: usize) {
    let nanoseconds = end.saturating_sub(start);
    let one = Total {
        count: 1,
        nanoseconds,
        longest: nanoseconds,
        bytes,
    };
    if crate::is_own()
        && let Some(summary) = &mut *lock(&SUMMARY)
    {
        let table = &mut summary.tables[table as usize];
        match table.get_mut(name) {
            Some(total) => *total = total.plus(one),
            None => _ = table.insert(name.to_owned(), one),
        }
    }
}

fn text_of(heading: &str, table: BTreeMap<String, Total>) -> String {
    let mut rows = Vec::from_iter(table);
    rows.sort_by_key(|(_, total)| std::cmp::Reverse(total.nanoseconds));
    if rows.len() > MOST_ROWS + 1 {
        let name = format!("({} others)", rows.len() - MOST_ROWS);
        let rest = rows.drain(MOST_ROWS..).map(|(_, total)| total);
        let rest = rest.fold(Total::default(), Total::plus);
        rows.push((name, rest));
    }
    let rows: String = rows.iter().map(|(name, total)| total.row(name)).collect();
    format!("\n     Total     Count       Mean    Longest  {heading}\n{rows}")
}

/// Prints the totals since the last time, if they are wanted and there are any.
pub fn print(occasion: &str) {
    let Some(Summary { since, tables }) = lock(&SUMMARY).take() else {
        return;
    };
    start();
    let tables = HEADINGS.into_iter().zip(tables);
    let tables: String = (tables.filter(|(_, table)| !table.is_empty()))
        .map(|(heading, table)| text_of(heading, table))
        .collect();
    if !tables.is_empty() {
        let text = format!(
            "rocr: summary of {} (process {}), for the {:.2} s before {occasion}\n{tables}",
            crate::program_name().escape_debug(),
            std::process::id(),
            Duration::from_nanos(timeline::now() - since).as_secs_f64(),
        );
        // One write keeps processes' summaries apart, and there is nowhere to report its failure.
        let _ = std::io::stderr().write_all(text.as_bytes());
    }
}
