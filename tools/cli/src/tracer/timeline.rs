//! The trace file: a JSON array of Chrome trace events, which several processes add to.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::{is_own, lock};

const ENDING: &[u8] = b"\n]\n";
/// A process that is killed loses at most this many bytes of events, or nanoseconds before its last.
const MOST_BUFFERED: usize = 256 << 10;
const LONGEST_BUFFERED: u64 = 100_000_000;
/// Above every thread id, so the GPUs' tracks come after the threads.
const FIRST_DEVICE_TRACK: u32 = 1 << 23;

#[derive(Clone, Copy)]
pub enum Track {
    Caller,
    Device(u32),
}

struct Output {
    file: File,
    /// Events, each after a comma.
    buffer: Vec<u8>,
    flushed_at: u64,
    buffering: bool,
}

static OUTPUT: Mutex<Option<Output>> = Mutex::new(None);

/// Nanoseconds, on the clock of HSA's timestamps.
pub fn now() -> u64 {
    let time = nix::time::ClockId::CLOCK_BOOTTIME.now();
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}

impl Output {
    fn append(&self) -> std::io::Result<()> {
        self.file.lock()?;
        let end = self
            .file
            .metadata()?
            .len()
            .saturating_sub(ENDING.len() as u64);
        // The first event of all follows the bracket, and needs no comma.
        let events = &self.buffer[usize::from(end <= 1)..];
        let written = self.file.write_all_at(&[events, ENDING].concat(), end);
        if written.is_err() {
            self.file.set_len(end)?;
            self.file.write_all_at(ENDING, end)?;
        }
        self.file.unlock().and(written)
    }
}

fn flush_locked(slot: &mut Option<Output>) {
    let Some(output) = slot.as_mut().filter(|output| !output.buffer.is_empty()) else {
        return;
    };
    match output.append() {
        Ok(()) => {
            output.buffer.clear();
            output.flushed_at = now();
        }
        Err(error) => {
            eprintln!("rocr: the trace ends here, because it cannot be written: {error}");
            *slot = None;
        }
    }
}

pub fn flush() {
    if is_own() {
        flush_locked(&mut lock(&OUTPUT));
    }
}

/// Exit handlers that run later still make calls, and nothing runs after them.
pub fn stop_buffering() {
    lock(&OUTPUT)
        .iter_mut()
        .for_each(|output| output.buffering = false);
}

fn add(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) {
    let mut slot = lock(&OUTPUT);
    let Some(output) = slot.as_mut() else { return };
    output.buffer.extend(b",\n");
    write(&mut output.buffer).expect("a vector takes any write");
    if !output.buffering
        || output.buffer.len() > MOST_BUFFERED
        || now() - output.flushed_at > LONGEST_BUFFERED
    {
        flush_locked(&mut slot);
    }
}

fn label(kind: &str, track: u32, name: &str) {
    let event = json!({"ph": "M", "name": kind, "pid": std::process::id(), "tid": track, "args": {"name": name}});
    add(|buffer| write!(buffer, "{event}"));
}

pub fn open(path: &std::ffi::OsStr) -> bool {
    let opened = File::options().write(true).open(path);
    let Ok(file) =
        opened.inspect_err(|error| eprintln!("rocr: cannot add to the trace {path:?}: {error}"))
    else {
        return false;
    };
    *lock(&OUTPUT) = Some(Output {
        file,
        buffer: Vec::new(),
        flushed_at: now(),
        buffering: true,
    });
    label("process_name", 0, &crate::program_name());
    true
}

pub fn new_track(name: &str) -> Track {
    static NEXT: AtomicU32 = AtomicU32::new(FIRST_DEVICE_TRACK);
    let track = NEXT.fetch_add(1, Relaxed);
    label("thread_name", track, name);
    Track::Device(track)
}

pub fn record(
    track: Track,
    category: &str,
    name: &str,
    [start, end]: [u64; 2],
    details: Option<Value>,
) {
    if !is_own() {
        return;
    }
    let track = match track {
        Track::Caller => nix::unistd::gettid().as_raw() as u32,
        Track::Device(track) => track,
    };
    let (process, lasts) = (std::process::id(), end.saturating_sub(start));
    add(|buffer| {
        write!(
            buffer,
            r#"{{"ph":"X","cat":"{category}","pid":{process},"tid":{track},"ts":{}.{:03},"dur":{}.{:03},"name":"#,
            start / 1000,
            start % 1000,
            lasts / 1000,
            lasts % 1000
        )?;
        serde_json::to_writer(&mut *buffer, name)?;
        details
            .iter()
            .try_for_each(|details| write!(buffer, r#","args":{details}"#))?;
        write!(buffer, "}}")
    });
}

/// Records a moment that concerns the whole process.
pub fn mark(name: &str, at: u64, details: Value) {
    let (process, time) = (std::process::id(), at as f64 / 1000.0);
    let event = json!({"ph": "i", "s": "p", "cat": "fault", "pid": process, "tid": process, "ts": time, "name": name, "args": details});
    add(|buffer| write!(buffer, "{event}"));
}

/// Tracks for work that may overlap, since slices on one track must not.
pub struct Lanes {
    name: String,
    /// Each with the time at which its last slice ends.
    lanes: Vec<(Track, u64)>,
}

impl Lanes {
    pub fn new(name: String) -> Self {
        Self {
            name,
            lanes: Vec::new(),
        }
    }

    pub fn record(&mut self, category: &str, name: &str, span: [u64; 2], details: Value) {
        let free = self
            .lanes
            .iter()
            .position(|lane| lane.1 <= span[0])
            .unwrap_or(self.lanes.len());
        if free == self.lanes.len() {
            self.lanes.push((new_track(&self.name), 0));
        }
        self.lanes[free].1 = span[1];
        record(self.lanes[free].0, category, name, span, Some(details));
    }
}
