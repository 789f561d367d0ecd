//! A mistake, as the user reads it.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Overrun,
    UseAfterFree,
    Unwritten,
    SharedOverrun,
    Race,
    SharedRace,
    Barrier,
    Visibility,
}

impl Kind {
    pub const NAMES: [&str; 8] = [
        "overrun",
        "use-after-free",
        "unwritten",
        "shared-overrun",
        "race",
        "shared-race",
        "barrier",
        "visibility",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// One of the accesses, or of the arrivals at a barrier.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Side {
    pub action: String,
    /// `kernel`, `engine` or `host`.
    pub by: String,
    pub kernel: Option<String>,
    pub source: Vec<String>,
    /// The instruction's distance from the kernel's entry, in bytes.
    pub instruction: Option<i32>,
    pub workgroup: Option<[u32; 3]>,
    pub wave: Option<u32>,
    pub lane: Option<u32>,
    pub thread: Option<[u32; 3]>,
    pub gpu: Option<usize>,
    pub queue: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Location {
    /// `device`, `host`, `shared` or `unknown`.
    pub memory: String,
    pub address: u64,
    pub buffer: Option<Buffer>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Buffer {
    pub address: u64,
    pub size: u64,
    pub offset: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub message: String,
    pub access: Side,
    /// The earlier side.
    pub other: Option<Side>,
    pub location: Option<Location>,
    pub count: u64,
}

pub(crate) fn at(source: &[String]) -> String {
    match source {
        [] => String::new(),
        [only] => format!(" at {only}"),
        [inner, .., outer] => format!(" at {inner}, inlined at {outer}"),
    }
}

impl Finding {
    pub fn sides(&self) -> impl Iterator<Item = &Side> {
        std::iter::once(&self.access).chain(&self.other)
    }

    /// One line.
    pub fn summary(&self) -> String {
        let side = |it: &Side| {
            let who = it.kernel.as_ref().unwrap_or(&it.by);
            format!("{} by {who}{}", it.action, at(&it.source))
        };
        format!(
            "{}: {}",
            self.kind.name(),
            Vec::from_iter(self.sides().map(side)).join(", after ")
        )
    }

    /// Findings with the same text here are repeats of each other.
    pub fn identity(&self) -> String {
        let side = |it: &Side| format!("{} {} {:?} {:?}", it.action, it.by, it.kernel, it.source);
        let mut sides = Vec::from_iter(self.sides().map(side));
        sides.sort();
        format!("{} {} {sides:?}", self.kind.name(), self.message)
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} by ", self.action)?;
        match (&*self.by, &self.kernel) {
            (_, Some(name)) => write!(f, "kernel {name}")?,
            ("kernel", None) => write!(f, "a kernel that is in no loaded code object")?,
            ("engine", None) => write!(f, "a copy engine or a queue's firmware")?,
            _ => write!(f, "the host")?,
        }
        match self.instruction {
            Some(offset) if self.source.is_empty() => write!(f, " at offset {offset:#x}")?,
            _ => f.write_str(&at(&self.source))?,
        }
        let mut details = Vec::new();
        details.extend(self.workgroup.map(|it| format!("workgroup {it:?}")));
        details.extend(self.thread.map(|it| format!("thread {it:?}")));
        details.extend(self.wave.map(|it| format!("wave {it}")));
        details.extend(self.lane.map(|it| format!("lane {it}")));
        let queue = self.queue.zip(self.gpu);
        details.extend(queue.map(|(queue, gpu)| format!("queue {queue} of GPU {gpu}")));
        match details.is_empty() {
            true => Ok(()),
            false => write!(f, "\n      {}", details.join(", ")),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Some(Buffer {
            address,
            size,
            offset,
        }) = self.buffer
        else {
            return write!(f, "at {:#x}, in {} memory", self.address, self.memory);
        };
        match &*self.memory {
            "shared" => write!(f, "at offset {offset} of {size} bytes of shared memory"),
            "unknown" => write!(
                f,
                "at offset {offset} of the {size}-byte buffer at {address:#x}"
            ),
            memory => write!(
                f,
                "at offset {offset} of the {size}-byte {memory} buffer at {address:#x}"
            ),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}: {}\n    {}",
            self.kind.name(),
            self.message,
            self.access
        )?;
        self.other
            .iter()
            .try_for_each(|it| write!(f, "\n    earlier {it}"))?;
        self.location
            .iter()
            .try_for_each(|it| write!(f, "\n    {it}"))
    }
}
