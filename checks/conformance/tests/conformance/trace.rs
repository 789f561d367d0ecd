//! Reduces a trace to what a GPU can see, and finds where two of them differ.

use similar::{Algorithm, DiffTag, capture_diff_slices};
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub kind: String,
    fields: BTreeMap<String, String>,
}

/// The records of each queue that was given work, by the name of the trace's section.
pub type Sections = BTreeMap<String, Vec<Vec<Record>>>;

/// A queue, between its creation and the next queue that gets its id.
#[derive(Default)]
struct Queue {
    /// Its creation and its descriptor, which are repeated in each section that uses it.
    preamble: Vec<Record>,
    /// Changes of priority or mask since its last packet.
    pending: Vec<Record>,
    /// The section of its last packet, and its place there.
    place: Option<(String, usize)>,
}

/// Drops the addresses from a value, and keeps the kind of memory at each: `0x7f00<GTT>` gives `<GTT>`.
fn without_addresses(value: &str) -> String {
    value
        .split(',')
        .map(|item| item.find('<').map_or(item, |start| &item[start..]))
        .collect::<Vec<_>>()
        .join(",")
}

fn number(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

impl Record {
    fn parse(kind: &str, fields: &str) -> Record {
        let pairs = fields.split(' ').filter_map(|field| field.split_once('='));
        Record {
            kind: kind.to_owned(),
            fields: pairs
                .map(|(name, value)| (name.to_owned(), without_addresses(value)))
                .collect(),
        }
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.fields.insert(name.to_owned(), value.into());
    }

    /// Adds the record to its queue's list, without the numbers that the kernel chose.
    fn append_to(mut self, records: &mut Vec<Record>) {
        match self.kind.as_str() {
            "wave.touch" => {
                let dispatch = records
                    .iter_mut()
                    .rfind(|record| record.kind == "aql.dispatch")
                    .unwrap();
                let touched = dispatch
                    .fields
                    .entry(format!("{}s", self.fields["access"]))
                    .or_default();
                return touched.push_str(&self.fields["memory"]);
            }
            "sdma.trap" => {
                // The id is kept, and so differs, unless the packet before wrote it to a mailbox.
                let id = &self.fields["operands"];
                if let Some(fence) = records
                    .last_mut()
                    .filter(|last| last.kind == "sdma.fence" && last.fields["operands"] == *id)
                {
                    fence.set("operands", "event");
                    self.set("operands", "event");
                }
            }
            // The low bits name the queue's doorbell, which the simulator checks.
            "wave.interrupt" => self.set(
                "data",
                format!("{:#x}", number(&self.fields["data"]) & !0x3ff),
            ),
            "wave.halt" => {
                // The registers that debuggers read, less the bits that hold a parked program counter.
                let ttmps: Vec<u64> = self
                    .fields
                    .remove("ttmps")
                    .unwrap()
                    .split(',')
                    .map(number)
                    .collect();
                for (index, mask) in [
                    (6, !0),
                    (8, 0x8000_0000),
                    (11, 0xff80_007f),
                    (13, 0xfc80_0000),
                ] {
                    self.set(
                        &format!("ttmp{index}"),
                        format!("{:#x}", ttmps[index] & mask),
                    );
                }
            }
            _ => {}
        }
        records.push(self);
    }

    fn text(&self) -> String {
        self.fields
            .iter()
            .fold(self.kind.clone(), |text, (name, value)| {
                format!("{text} {name}={value}")
            })
    }
}

pub fn sections(trace: &str) -> Sections {
    let mut sections = Sections::new();
    let mut queues: HashMap<(&str, String), Queue> = HashMap::new();
    let mut section = "";
    for line in trace.lines() {
        let (process, record) = line.split_once(' ').unwrap();
        let (kind, rest) = record.split_once(' ').unwrap();
        if kind == "mark" {
            section = rest;
            sections.entry(section.to_owned()).or_default();

            continue;
        }
        let mut record = Record::parse(kind, rest);
        let Some(id) = record.fields.remove("queue") else {
            continue;
        };
        let queue = queues.entry((process, id)).or_default();
        if kind.starts_with("create.") {
            *queue = Queue {
                preamble: vec![record],
                ..Queue::default()
            };
            continue;
        }
        record.fields.remove("gpu");
        match kind {
            // Polling merges doorbells, so their number varies from run to run.
            "doorbell" => {}
            "descriptor" => queue.preamble.push(record),
            "update" | "cu_mask" => queue.pending.push(record),
            _ => {
                // A wave may still be reporting after the program has moved on to the next section.
                let is_packet = !kind.starts_with("wave.");
                if is_packet && queue.place.as_ref().is_none_or(|place| place.0 != section) {
                    let lists = sections.entry(section.to_owned()).or_default();
                    queue.place = Some((section.to_owned(), lists.len()));
                    lists.push(queue.preamble.clone());
                }
                let (section, place) = queue.place.as_ref().unwrap();
                let records = &mut sections.get_mut(section).unwrap()[*place];
                if kind.starts_with("aql.") || kind.starts_with("sdma.") {
                    records.append(&mut queue.pending);
                }
                record.append_to(records);
            }
        }
    }
    sections.remove("");
    sections.values_mut().for_each(|lists| lists.sort());
    sections
}

/// The mask of NUMA nodes that `address` was last bound to.
pub fn bound_nodes(trace: &str, address: &str) -> Option<u64> {
    let mut calls = trace
        .lines()
        .filter_map(|line| line.split_once(" mbind "))
        .map(|call| Record::parse("mbind", call.1));
    let call = calls.rfind(|call| {
        number(address).wrapping_sub(number(&call.fields["address"]))
            < number(&call.fields["length"])
    })?;
    Some(number(&call.fields["nodes"]))
}

/// Each difference as `differences.txt` would list it, with the section that has it.
pub fn differences(stock: &Sections, ours: &Sections) -> BTreeSet<(String, String)> {
    assert!(
        stock.keys().eq(ours.keys()),
        "the traces have different sections"
    );
    let mut found = BTreeSet::new();
    for (section, lists) in stock {
        let (stock, ours) = (lists.concat(), ours[section].concat());
        let kinds = |records: &[Record]| {
            records
                .iter()
                .map(|record| record.kind.clone())
                .collect::<Vec<_>>()
        };
        let mut note = |text: String| found.insert((text, section.clone()));
        for change in capture_diff_slices(Algorithm::Myers, &kinds(&stock), &kinds(&ours)) {
            let (old, new) = (&stock[change.old_range()], &ours[change.new_range()]);
            if change.tag() != DiffTag::Equal {
                old.iter()
                    .for_each(|record| _ = note(format!("only stock: {}", record.text())));
                new.iter()
                    .for_each(|record| _ = note(format!("only ours: {}", record.text())));
                continue;
            }
            for (old, new) in old.iter().zip(new) {
                for name in old
                    .fields
                    .keys()
                    .chain(new.fields.keys())
                    .filter(|name| old.fields.get(*name) != new.fields.get(*name))
                {
                    let [before, after] = [old, new]
                        .map(|record| record.fields.get(name).map_or("none", String::as_str));
                    note(format!("{} {name}: {before} -> {after}", old.kind));
                }
            }
        }
    }
    found
}

#[test]
fn only_what_a_gpu_can_see_makes_a_difference() {
    let stock = "1 create.sdma queue=0 gpu=0 ring=0x1000<GTT>\n1 create.compute queue=1 gpu=0 ring=0x9000<GTT>\n1 mark copy\n\
        1 doorbell queue=0 gpu=0 value=0x10\n1 sdma.gcr queue=0 gpu=0 header=0x111\n1 sdma.copy queue=0 gpu=0 to=0x2000<VRAM>\n\
        1 sdma.fence queue=0 gpu=0 operands=0x3\n1 sdma.trap queue=0 gpu=0 operands=0x3\n";
    let found = |ours: String| {
        differences(&sections(stock), &sections(&ours))
            .into_iter()
            .map(|found| found.0)
            .collect::<Vec<_>>()
    };
    let renumbered = stock
        .replace("0x2000", "0x5000")
        .replace("queue=0", "queue=7")
        .replace("0x3", "0x9")
        .replace("0x9000<GTT>", "0");
    assert!(found(renumbered).is_empty());
    assert_eq!(
        found(stock.replace("<VRAM>", "<GTT>")),
        ["sdma.copy to: <VRAM> -> <GTT>"]
    );
    assert_eq!(
        found(stock.replace("0x1000<GTT>", "0x1000<USERPTR>")),
        ["create.sdma ring: <GTT> -> <USERPTR>"]
    );
    assert_eq!(
        found(stock.replace("sdma.gcr", "doorbell")),
        ["only stock: sdma.gcr header=0x111"]
    );
    assert_eq!(found(stock.replacen("0x3", "0x4", 1)).len(), 2);
}
