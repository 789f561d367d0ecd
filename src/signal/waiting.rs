//! The handlers that wait on one signal, ordered so that finding a due one costs log n.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included};

use super::{Condition, Signal};
use crate::abi::*;

/// Takes the value that met the condition, and says whether to go on watching.
pub type Handler = Box<dyn FnMut(i64) -> bool + Send>;

pub struct Watch {
    signal: &'static Signal,
    pub condition: Condition,
    handler: Handler,
    /// Handlers that are due together run in the order of registration.
    pub order: u64,
}

impl Watch {
    /// # Safety
    /// The signal must be held, and its pool must exist, for as long as the result is used.
    pub unsafe fn new(signal: &Signal, condition: Condition, handler: Handler, order: u64) -> Self {
        // SAFETY: the caller's promise.
        let signal = unsafe { signal.unbound() };
        Self {
            signal,
            condition,
            handler,
            order,
        }
    }

    pub fn into_handler(self) -> Handler {
        self.handler
    }

    pub fn signal(&self) -> &Signal {
        self.signal
    }

    /// Runs the handler if its condition holds, and says whether it wants to go on.
    pub fn run(&mut self) -> Option<bool> {
        self.signal
            .satisfying(self.condition)
            .map(&mut self.handler)
    }
}

/// The kind of condition, its operand, and the order.
type Key = (u32, i64, u64);

#[derive(Default)]
pub struct Waiting {
    /// Most signals have one handler, which is not worth a tree.
    lone: Option<Watch>,
    rest: BTreeMap<Key, Watch>,
}

/// The keys of the conditions that `value` meets.
fn ranges_met_by(value: i64) -> [(Bound<Key>, Bound<Key>); 5] {
    let lowest = |kind: hsa_signal_condition_t, operand| (kind.0, operand, 0);
    let highest = |kind: hsa_signal_condition_t, operand| (kind.0, operand, u64::MAX);
    let up_to = |kind, end| (Included(lowest(kind, i64::MIN)), end);
    let above = |kind| {
        (
            Excluded(highest(kind, value)),
            Included(highest(kind, i64::MAX)),
        )
    };
    let (equal, unequal) = (HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_NE);
    let at_least = HSA_SIGNAL_CONDITION_GTE;
    [
        (
            Included(lowest(equal, value)),
            Included(highest(equal, value)),
        ),
        up_to(unequal, Excluded(lowest(unequal, value))),
        above(unequal),
        above(HSA_SIGNAL_CONDITION_LT),
        up_to(at_least, Included(highest(at_least, value))),
    ]
}

impl Waiting {
    pub fn insert(&mut self, watch: Watch) {
        if self.lone.is_none() && self.rest.is_empty() {
            self.lone = Some(watch);
        } else {
            let Condition { kind, operand } = watch.condition;
            self.rest.insert((kind.0, operand, watch.order), watch);
        }
    }

    #[inline]
    pub fn has_due(&self, value: i64) -> bool {
        let is_occupied = |range| self.rest.range(range).next().is_some();
        self.lone.iter().any(|watch| watch.condition.holds(value))
            || !self.rest.is_empty() && ranges_met_by(value).into_iter().any(is_occupied)
    }

    /// Moves out up to `most` of those whose conditions `value` meets. `most` is not zero.
    pub fn take_due(&mut self, value: i64, most: usize, due: &mut Vec<Watch>) {
        let end = due.len().saturating_add(most);
        due.extend(self.lone.take_if(|watch| watch.condition.holds(value)));
        if !self.rest.is_empty() {
            for range in ranges_met_by(value) {
                let met = self.rest.extract_if(range, |_, _| true);
                due.extend(met.take(end - due.len()).map(|(_, watch)| watch));
            }
        }
    }

    pub fn conditions(&self) -> impl Iterator<Item = (&Signal, Condition)> {
        let watches = self.lone.iter().chain(self.rest.values());
        watches.map(|watch| (watch.signal, watch.condition))
    }
}
