//! The handlers that are waiting, grouped by their signal's event so that an interrupt concerns few.

use std::sync::atomic::Ordering::SeqCst;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::slot::{CHANGED, LIVE, WATCHED};
use super::{Condition, POLLED, Signal};

/// Takes the value that met the condition, and says whether to go on watching.
pub type Handler = Box<dyn FnMut(i64) -> bool + Send>;

pub struct Watch {
    pub signal: Signal,
    pub condition: Condition,
    pub handler: Handler,
    /// Handlers that are due together run in the order of registration.
    pub order: u64,
}

#[derive(Default)]
struct Watched {
    waiting: SmallVec<[Watch; 1]>,
    /// Those waiting, and those taken out to run.
    count: usize,
}

/// A set of event indices, [`POLLED`] among them.
pub type Groups = u128;

#[derive(Default)]
pub struct Watches {
    groups: Vec<HashMap<Signal, Watched>>,
    occupied: Groups,
    count: usize,
    registered: u64,
    /// The signals of the latest registrations, which may have no handlers left.
    newest: [Option<Signal>; 8],
}

pub fn members(groups: Groups) -> impl Iterator<Item = usize> {
    let mut rest = groups;
    std::iter::from_fn(move || {
        let lowest = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
        rest &= rest - 1;
        Some(lowest)
    })
}

impl Watched {
    fn conditions(&self) -> impl Iterator<Item = (Signal, Condition)> {
        self.waiting
            .iter()
            .map(|watch| (watch.signal, watch.condition))
    }

    fn take_due(&mut self, signal: Signal, due: &mut Vec<Watch>) {
        let value = signal.load();
        while let Some(position) = self
            .waiting
            .iter()
            .rposition(|watch| watch.condition.holds(value))
        {
            due.push(self.waiting.swap_remove(position));
        }
    }
}

impl Watches {
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether searching a group takes noticeable time.
    pub fn is_crowded(&self) -> bool {
        self.count > 32 * POLLED
    }

    pub fn occupied(&self) -> Groups {
        self.occupied
    }

    pub fn add(&mut self, signal: Signal, condition: Condition, handler: Handler) {
        self.groups.resize_with(POLLED + 1, HashMap::default);
        let watched = self.groups[signal.event_index()].entry(signal).or_default();
        watched.waiting.push(Watch {
            signal,
            condition,
            handler,
            order: self.registered,
        });
        watched.count += 1;
        self.count += 1;
        self.registered += 1;
        if !self.newest.contains(&Some(signal)) {
            self.newest.rotate_right(1);
            self.newest[0] = Some(signal);
        }
        self.occupied |= 1 << signal.event_index();
        signal.slot().flags.fetch_or(WATCHED, SeqCst);
    }

    fn watched(&mut self, signal: Signal) -> Option<&mut Watched> {
        self.groups.get_mut(signal.event_index())?.get_mut(&signal)
    }

    pub fn take_due_of(&mut self, signal: Signal, due: &mut Vec<Watch>) {
        signal.slot().flags.fetch_and(!CHANGED, SeqCst);
        if let Some(watched) = self.watched(signal) {
            watched.take_due(signal, due);
        }
    }

    pub fn take_due_of_newest(&mut self, due: &mut Vec<Watch>) {
        for signal in self.newest.into_iter().flatten() {
            self.watched(signal)
                .into_iter()
                .for_each(|watched| watched.take_due(signal, due));
        }
    }

    pub fn take_due_in(&mut self, groups: Groups, due: &mut Vec<Watch>) {
        for group in members(groups & self.occupied) {
            self.groups[group]
                .iter_mut()
                .for_each(|(signal, watched)| watched.take_due(*signal, due));
        }
    }

    /// Puts back a handler that was taken out to run.
    pub fn resume(&mut self, watch: Watch) {
        self.watched(watch.signal)
            .expect("a running handler is counted")
            .waiting
            .push(watch);
    }

    /// Forgets a handler that has run. Says whether its signal is destroyed and now unused.
    pub fn finish(&mut self, signal: Signal) -> bool {
        self.count -= 1;
        let watched = self.watched(signal).expect("a running handler is counted");
        watched.count -= 1;
        if watched.count > 0 {
            return false;
        }
        let group = &mut self.groups[signal.event_index()];
        group.remove(&signal);
        if group.is_empty() {
            self.occupied &= !(1 << signal.event_index());
        }
        signal.slot().flags.fetch_and(!WATCHED, SeqCst) & LIVE == 0
    }

    pub fn forget(&mut self, signal: Signal) {
        self.newest = self.newest.map(|it| it.filter(|&it| it != signal));
    }

    pub fn conditions(&self) -> impl Iterator<Item = (Signal, Condition)> {
        members(self.occupied)
            .flat_map(|group| self.groups[group].values())
            .flat_map(Watched::conditions)
    }

    pub fn newest_conditions(&self) -> impl Iterator<Item = (Signal, Condition)> {
        let watched = |signal: &Signal| self.groups.get(signal.event_index())?.get(signal);
        self.newest
            .iter()
            .flatten()
            .filter_map(watched)
            .flat_map(Watched::conditions)
            .take(self.newest.len())
    }
}
