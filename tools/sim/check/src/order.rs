//! What orders the work of queues: their packets, signals, and what the host has seen.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use kfdsim_gpu::Port;
use kfdsim_wave::Scope;

use crate::Checker;
use crate::clock::{Clock, Number};
use crate::kernel::Launch;
use crate::record::Record;

/// Where some work ran.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Origin {
    pub line: usize,
    pub gpu: usize,
    /// How far its writes go by themselves. Below the system, it also reads through its GPU's L2.
    pub reach: Scope,
    /// Its atomic stores can be told from plain ones.
    pub stores_show_scope: bool,
}

impl Origin {
    pub fn uses_l2(self) -> bool {
        self.reach < Scope::System
    }

    pub fn shares_l2(self, other: Self) -> bool {
        self.gpu == other.gpu && self.uses_l2() && other.uses_l2()
    }
}

/// A kernel, a copy or a signal.
#[derive(Clone)]
pub struct Work {
    pub origin: Origin,
    pub queue: u32,
    pub launch: Option<Arc<Launch>>,
}

/// The state of one queue. A later queue of the same GPU takes it over, which keeps clocks short.
#[derive(Default)]
pub struct Line {
    pub gpu: usize,
    pub port: Option<Weak<dyn Port>>,
    /// The last value that the queue took from its doorbell.
    pub rung: Option<u64>,
    /// For packets that have not begun: a doorbell's value, and all that the host knew when it rang.
    pub submissions: VecDeque<(u64, Arc<Clock>)>,
    /// What the next work starts with.
    pub start: Clock,
    /// That, and all of the queue's earlier work.
    pub end: Clock,
    /// A write of each work that has left in a cache what the host may read, and its address.
    pub cached_writes: VecDeque<(Record, u64)>,
}

#[derive(Default)]
pub struct Signal {
    pub clock: Clock,
    /// The low half of what a GPU last left in it.
    pub value: Option<u32>,
    /// Its client reads it through the runtime. The host is taken to see any other at once.
    pub is_clients: bool,
    pub is_exposed: bool,
    /// The runtime may read it for a copy, until it is zero.
    pub is_awaited: bool,
}

#[derive(Default)]
pub struct Order {
    pub host: Arc<Clock>,
    pub lines: Vec<Line>,
    works: Vec<Work>,
    pub running: BTreeSet<Number>,
    /// By the address of the value.
    pub signals: HashMap<u64, Signal>,
}

impl Order {
    pub fn work(&self, number: Number) -> &Work {
        &self.works[number as usize - 1]
    }

    pub fn start(&mut self, work: Work) -> Number {
        self.works.push(work);
        self.works.len() as Number
    }

    /// No earlier work can touch memory from now on.
    pub fn first_unfinished(&self) -> Number {
        let next = self.works.len() as Number + 1;
        self.running.first().copied().unwrap_or(next)
    }

    pub fn lines_of(&self, gpu: usize) -> Vec<usize> {
        Vec::from_iter((0..self.lines.len()).filter(|&line| self.lines[line].gpu == gpu))
    }

    /// What a flag that this work has written may vouch for. The work may still be running, and is
    /// taken to have made its own fences.
    pub fn vouched_by(&self, number: Number) -> Clock {
        let line = self.work(number).origin.line;
        let mut clock = self.lines[line].start.clone();
        clock.finish(line, number, Scope::System);
        clock.released()
    }
}

impl Line {
    /// Keeps `host` for the packets that have been submitted. A queue may begin them much later.
    fn note_submissions(&mut self, host: &Arc<Clock>) {
        let port = self.port.as_ref().and_then(Weak::upgrade);
        let waiting = port.and_then(|port| kfdsim_gpu::Queue::untaken(port.doorbell()));
        let last = self.submissions.back().map(|it| it.0);
        if let Some(rung) = waiting.max(self.rung).filter(|rung| Some(*rung) > last) {
            self.submissions.push_back((rung, host.clone()));
        }
    }
}

impl Checker {
    pub(crate) fn tell_host(&self, order: &mut Order, news: &Clock) {
        let mut clock = Clock::clone(&order.host);
        clock.join(news);
        if clock != *order.host {
            let before = std::mem::replace(&mut order.host, Arc::new(clock));
            let lines = order.lines.iter_mut();
            lines.for_each(|line| line.note_submissions(&before));
            self.host_changes.fetch_add(1, Relaxed);
        }
    }
}
