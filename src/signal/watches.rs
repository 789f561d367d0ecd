//! The handlers that are waiting, grouped by their signal's event so that an interrupt concerns few.

use std::mem::ManuallyDrop;

use foldhash::HashMap;

use super::slot::Hold;
use super::waiting::{Handler, Waiting, Watch};
use super::{Condition, Groups, Signal};

/// A signal's group and address. It can be looked up after the signal's slot has gone.
type Place = (usize, usize);

fn place(signal: &Signal) -> Place {
    (signal.group(), signal.address())
}

struct Watched {
    /// One that is left when the pool is dropped goes with its slot.
    signal: ManuallyDrop<Hold<'static>>,
    waiting: Waiting,
    /// Those waiting, and those taken out to run.
    count: usize,
    /// The most to take out at once. It is cut when a handler changes the value under the rest, so
    /// that they are not all taken out and put back for each that runs.
    batch: usize,
    is_queued: bool,
}

#[derive(Default)]
pub struct Watches {
    groups: Vec<HashMap<usize, Watched>>,
    occupied: Groups,
    count: usize,
    signals: usize,
    registered: u64,
    /// The signals that were seen to have a handler due.
    queue: Vec<Place>,
    /// The signals of the latest registrations, which may have no handlers left.
    newest: [Option<Place>; 8],
}

impl Watched {
    /// Says whether the signal is newly found to have a handler due.
    #[inline]
    fn becomes_due(&mut self) -> bool {
        let found = !self.is_queued && self.waiting.has_due(self.signal.load());
        self.is_queued |= found;
        found
    }
}

impl Watches {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn signals(&self) -> usize {
        self.signals
    }

    pub fn occupied(&self) -> Groups {
        self.occupied
    }

    pub fn has_due(&self) -> bool {
        !self.queue.is_empty()
    }

    fn watched(&mut self, (group, signal): Place) -> Option<&mut Watched> {
        self.groups.get_mut(group)?.get_mut(&signal)
    }

    /// Says whether this is the signal's first handler.
    ///
    /// # Safety
    /// The signal's pool must exist whenever these watches are used.
    pub unsafe fn add(
        &mut self,
        signal: Hold<'static>,
        condition: Condition,
        handler: Handler,
    ) -> bool {
        let (group, address) = place(&signal);
        if self.groups.len() <= group {
            self.groups.resize_with(group + 1, HashMap::default);
        }
        let watched = self.groups[group]
            .entry(address)
            .or_insert_with(|| Watched {
                signal: ManuallyDrop::new(signal),
                waiting: Waiting::default(),
                count: 0,
                batch: usize::MAX,
                is_queued: false,
            });
        // SAFETY: the signal is held until each of its watches has come back to `finish`.
        let watch = unsafe { Watch::new(&watched.signal, condition, handler, self.registered) };
        watched.waiting.insert(watch);
        watched.count += 1;
        let is_first = watched.count == 1;
        self.count += 1;
        self.signals += usize::from(is_first);
        self.registered += 1;
        if !self.newest.contains(&Some((group, address))) {
            self.newest.rotate_right(1);
            self.newest[0] = Some((group, address));
        }
        self.occupied.insert(group);
        is_first
    }

    /// Queues the signal if it has a handler due.
    pub fn look_at(&mut self, signal: &Signal) {
        self.look_in(place(signal));
    }

    fn look_in(&mut self, place: Place) {
        if self.watched(place).is_some_and(|it| it.becomes_due()) {
            self.queue.push(place);
        }
    }

    /// Queues the signals in `groups` that have a handler due, and says whether any has handlers.
    pub fn look_over(&mut self, groups: Groups) -> bool {
        let mut any = false;
        for group in groups.iter().filter(|group| self.occupied.contains(*group)) {
            any = true;
            for (signal, watched) in &mut self.groups[group] {
                if watched.becomes_due() {
                    self.queue.push((group, *signal));
                }
            }
        }
        any
    }

    /// Whether a signal in the queue is not among the newest.
    pub fn has_old_due(&self) -> bool {
        let is_old = |place: &Place| !self.newest.contains(&Some(*place));
        self.queue.iter().any(is_old)
    }

    /// Each handler taken comes back by [`Self::put_back`] or [`Self::finish`].
    ///
    /// # Safety
    /// None may be used once the pool has gone.
    pub unsafe fn take_due(&mut self, due: &mut Vec<Watch>) {
        let groups = &mut self.groups;
        self.queue.retain(|(group, signal)| {
            groups[*group].get_mut(signal).is_some_and(|watched| {
                let before = due.len();
                watched
                    .waiting
                    .take_due(watched.signal.load(), watched.batch, due);
                // A full batch may have left some behind.
                watched.is_queued = due.len() - before == watched.batch;
                watched.batch = watched.batch.saturating_mul(2);
                watched.is_queued
            })
        });
    }

    fn running(&mut self, place: Place) -> &mut Watched {
        self.watched(place).expect("a running handler is counted")
    }

    /// # Safety
    /// The watch must have been taken from these.
    pub unsafe fn put_back(&mut self, watch: Watch, has_run: bool) {
        let place = place(watch.signal());
        let watched = self.running(place);
        watched.waiting.insert(watch);
        if !has_run {
            watched.batch = 1;
        }
        self.look_in(place);
    }

    /// Forgets a handler that has run. It is returned, to be dropped outside the lock, and with it the
    /// signal's hold if it was the last.
    ///
    /// # Safety
    /// As for [`Self::put_back`]. The hold must be dropped before the pool.
    pub unsafe fn finish(&mut self, watch: Watch) -> (Handler, Option<Hold<'static>>) {
        let (group, address) = place(watch.signal());
        self.count -= 1;
        let watched = self.running((group, address));
        watched.count -= 1;
        if watched.count > 0 {
            return (watch.into_handler(), None);
        }
        self.signals -= 1;
        let watched = self.groups[group].remove(&address);
        if self.groups[group].is_empty() {
            self.occupied.remove(group);
        }
        (
            watch.into_handler(),
            watched.map(|it| ManuallyDrop::into_inner(it.signal)),
        )
    }

    pub fn conditions(&self) -> impl Iterator<Item = (&Signal, Condition)> {
        (self.occupied.iter())
            .flat_map(|group| self.groups[group].values())
            .flat_map(|watched| watched.waiting.conditions())
    }

    pub fn newest_conditions(&self) -> impl Iterator<Item = (&Signal, Condition)> {
        let watched = |(group, signal): &Place| self.groups[*group].get(signal);
        (self.newest.iter().flatten().filter_map(watched))
            .flat_map(|watched| watched.waiting.conditions())
            .take(self.newest.len())
    }
}
