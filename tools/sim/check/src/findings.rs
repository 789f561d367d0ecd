//! Prints each finding once, and counts its repeats in a file that all processes share.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;

use crate::finding::{Location, Side};
use crate::order::Work;
use crate::record::Record;
use crate::{Checker, Finding, Kind, Suppressions};

pub const SUPPRESSIONS: &str = "suppressions";
/// It has a [`Finding`] in each line. The counts of those with one identity add up.
pub const FINDINGS: &str = "findings";

/// A kind of mistake, and a sentence about it.
pub type Problem = (Kind, &'static str);

/// One side of a problem.
#[derive(Clone, Copy)]
pub enum Party {
    Gpu(&'static str, Record),
    Host(&'static str),
}

/// A side without what differs between repeats: its action, its kernel and its instruction.
type Site = (&'static str, u64, i32);

#[derive(Default)]
struct Seen {
    by_site: foldhash::HashMap<(Problem, Site, Option<Site>), Option<usize>>,
    by_identity: HashMap<String, usize>,
    /// Each with the count that has yet to be written.
    all: Vec<Finding>,
}

pub struct Findings {
    suppressions: Suppressions,
    file: File,
    say: fn(&str),
    seen: Mutex<Seen>,
}

impl Findings {
    pub fn open(folder: &Path, say: fn(&str)) -> io::Result<Self> {
        let rules = std::fs::read_to_string(folder.join(SUPPRESSIONS))?;
        Ok(Self {
            suppressions: rules.parse().map_err(io::Error::other)?,
            file: File::options().append(true).open(folder.join(FINDINGS))?,
            say,
            seen: Mutex::default(),
        })
    }

    fn write(&self, finding: &mut Finding) {
        let line = serde_json::to_string(finding).expect("a finding is plain data") + "\n";
        if let Err(error) = (&self.file).write_all(line.as_bytes()) {
            (self.say)(&format!("cannot record a finding: {error}"));
        }
        finding.count = 0;
    }

    pub fn write_counts(&self) {
        let all = &mut self.seen.lock().unwrap().all;
        let repeated = all.iter_mut().filter(|finding| finding.count != 0);
        repeated.for_each(|finding| self.write(finding));
    }

    fn add(&self, seen: &mut Seen, finding: Finding) -> Option<usize> {
        if self.suppressions.cover(&finding) {
            return None;
        }
        let index = seen.by_identity.entry(finding.identity());
        Some(*index.or_insert_with(|| {
            (self.say)(&finding.to_string());
            seen.all.push(finding);
            seen.all.len() - 1
        }))
    }
}

fn describe(party: Party, work: Option<&Work>) -> Side {
    let (Party::Gpu(action, _) | Party::Host(action)) = party;
    let mut side = Side {
        action: action.to_owned(),
        by: "host".to_owned(),
        ..Side::default()
    };
    if let (Party::Gpu(_, record), Some(work)) = (party, work) {
        side.by = "engine".to_owned();
        (side.gpu, side.queue) = (Some(work.origin.gpu), Some(work.queue));
        work.launch
            .iter()
            .for_each(|it| it.describe(record, &mut side));
    }
    side
}

impl Checker {
    #[cold]
    pub(crate) fn report(
        &self,
        problem: Problem,
        (access, other): (Party, Option<Party>),
        location: impl FnOnce() -> Option<Location>,
    ) {
        let with_work = |party| match party {
            Party::Gpu(_, record) => (party, Some(self.order().work(record.work).clone())),
            Party::Host(_) => (party, None),
        };
        let (access, other) = (with_work(access), other.map(with_work));
        let site = |(party, work): &(Party, Option<Work>)| match *party {
            Party::Host(action) => (action, 1, 0),
            Party::Gpu(action, record) => {
                let launch = work.as_ref().and_then(|it| it.launch.as_ref());
                (action, launch.map_or(0, |it| it.identity()), record.site)
            }
        };
        let key = (problem, site(&access), other.as_ref().map(site));
        let seen = &mut *self.findings.seen.lock().unwrap();
        let is_new = !seen.by_site.contains_key(&key);
        if is_new {
            let side = |(party, work): &(Party, Option<Work>)| describe(*party, work.as_ref());
            let finding = Finding {
                kind: problem.0,
                message: problem.1.to_owned(),
                access: side(&access),
                other: other.as_ref().map(side),
                location: location(),
                count: 0,
            };
            let index = self.findings.add(seen, finding);
            seen.by_site.insert(key, index);
        }
        if let Some(index) = seen.by_site[&key] {
            seen.all[index].count += 1;
            // The process may not outlive its mistake.
            if is_new {
                self.findings.write(&mut seen.all[index]);
            }
        }
    }
}

/// What all processes have written to the file in `folder`, each finding once.
pub fn gather(folder: &Path) -> io::Result<Vec<Finding>> {
    let (mut all, mut indices) = (Vec::<Finding>::new(), HashMap::new());
    let file = io::BufReader::new(File::open(folder.join(FINDINGS))?);
    for finding in serde_json::Deserializer::from_reader(file).into_iter::<Finding>() {
        let finding = finding?;
        let index = *indices.entry(finding.identity()).or_insert(all.len());
        match all.get_mut(index) {
            Some(first) => first.count += finding.count,
            None => all.push(finding),
        }
    }
    Ok(all)
}
