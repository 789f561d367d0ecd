//! The accesses by which running kernels order each other: flags and counters.

use std::sync::atomic::Ordering::Relaxed;

use kfdsim_wave::{Operation, Scope, Touch, lanes_of};

use super::{GlobalMemory, Visit};
use crate::PAGE;
use crate::cache::Caching;
use crate::kernel::Step;
use crate::knowledge::Node;
use crate::record::{Record, flag, words};
use crate::shadow::index_of;

/// The instruction's record, with its flags.
pub fn classify(step: &mut Step, touch: &Touch) -> Record {
    let just_released = std::mem::take(&mut step.group.waves[step.wave].just_released);
    let is_unmarked = touch.operation == Operation::Store && !step.kernel.origin.stores_show_scope;
    let mut flags = match (touch.operation, touch.scope) {
        (Operation::Atomic { compares: true, .. }, _) => {
            flag::ATOMIC | flag::GROUP_ATOMIC | flag::COMPARES
        }
        (Operation::Atomic { .. }, _) | (_, Scope::Agent | Scope::System) => {
            flag::ATOMIC | flag::GROUP_ATOMIC
        }
        (_, Scope::Group) => flag::GROUP_ATOMIC,
        // Where nothing marks an atomic store, one thread's store right after a release is taken for one.
        _ if is_unmarked && just_released && touch.global.is_power_of_two() => flag::ATOMIC,
        _ => 0,
    };
    let may_be_flag = touch.operation != Operation::Load && (flags != 0 || is_unmarked);
    if may_be_flag && (step.group.has_released || touch.global.is_power_of_two()) {
        flags |= flag::SIGNALS;
        step.kernel.publish(step.group);
    }
    step.own.with(flags)
}

/// An atomic is about to change a word that `write` wrote last, and passes on what that vouched for.
pub(super) fn pass_on(visit: &mut Visit, write: Record, word: u64) {
    let kernel = visit.step.kernel;
    if !write.has(flag::SIGNALS) {
        return;
    }
    if write.work != kernel.number {
        if !visit.others.has_finished(write.work) {
            kernel.gain(|order| order.vouched_by(write.work));
        }
        return;
    }
    let (writer, links) = (
        Node::Group(write.group()),
        &mut *kernel.links.lock().unwrap(),
    );
    if links.has(writer) {
        links.add(
            Node::Word(visit.frame.host + word % PAGE),
            [(writer, write.time())],
        );
    }
}

/// Adds an atomic's own release to its word.
pub(super) fn count(visit: &mut Visit, own: Record, word: u64) {
    if visit.step.group.has_released {
        let links = &mut *visit.step.kernel.links.lock().unwrap();
        links.add(
            Node::Word(visit.frame.host + word % PAGE),
            [(Node::Group(own.group()), own.time())],
        );
    }
}

impl GlobalMemory<'_> {
    /// An atomic load or an atomic with a result has been made.
    pub fn observe(&mut self, step: &mut Step, touch: &Touch) {
        let (kernel, mut last) = (step.kernel, None);
        for address in lanes_of(touch.global).map(|lane| touch.addresses[lane]) {
            let Some(frame) = self
                .frames
                .known(address)
                .filter(|_| last.replace(address) != Some(address))
            else {
                continue;
            };
            if frame.caching == Caching::Bypassed {
                // The host may have written it.
                let changes = Some(kernel.station.checker.host_changes.load(Relaxed));
                if std::mem::replace(&mut self.host_changes, changes) != changes {
                    kernel.gain(|order| (*order.host).clone());
                }
            }
            let page = frame.page.lock().unwrap();
            for (word, _) in words(address, (touch.bytes as u64).min(PAGE - address % PAGE)) {
                let write = page.writes.get(index_of(word));
                if write.work != kernel.number {
                    if write.has(flag::SIGNALS) && !self.others.has_finished(write.work) {
                        kernel.gain(|order| order.vouched_by(write.work));
                    }
                    continue;
                }
                let links = kernel.links.lock().unwrap();
                let writer = (Node::Group(write.group()), write.time());
                let writer =
                    (write.has(flag::SIGNALS) && !write.shares_wave(step.own)).then_some(writer);
                let counter = (Node::Word(frame.host + word % PAGE), 0);
                for link in writer
                    .into_iter()
                    .chain([counter])
                    .filter(|it| links.has(it.0))
                {
                    step.group.knowledge.observe(link);
                    step.group.has_observed = true;
                }
            }
        }
    }
}
