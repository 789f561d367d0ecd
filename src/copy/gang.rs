//! Copies that several engines share, and that end in one decrement.

use std::ops::Range;
use std::sync::Mutex;

use super::policy::SHADER;
use super::{Copies, Order, Transfer};
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::signal::{OwnedSignal, Signal};
use crate::thunk::lock;

/// The signals by which a gang's followers report to its leader. Each is free when it is zero.
#[derive(Default)]
pub(super) struct GangSignals(Mutex<Vec<OwnedSignal>>);

impl Copies {
    /// Splits a copy among engines.
    ///
    /// # Safety
    /// As for [`Self::submit`].
    pub(super) unsafe fn submit_to_gang(
        &self,
        gpu: GpuAgent,
        slots: Range<usize>,
        transfer: Transfer,
        order: Order,
    ) -> Result<()> {
        let Some(rings) = slots
            .map(|slot| self.ring(gpu, slot))
            .collect::<Option<Vec<_>>>()
        else {
            // SAFETY: the caller's promise.
            return unsafe { self.submit_to_slot(gpu, SHADER, transfer, order) };
        };
        let share = transfer.len().div_ceil(rings.len());
        // SAFETY: the caller's promise. The gang's signals go only to its rings, and last as long as they do.
        unsafe {
            self.submit_together(gpu, rings.len(), order, |member, order, followers| {
                let part = transfer.part(member * share, share);
                self.submit_linear(gpu, rings[member], part, order, followers)
            })
        }
    }

    /// Has the first member complete the order, after the others. Each of those followers takes its
    /// signal from 2 to 1, and the leader to 0.
    ///
    /// # Safety
    /// `submit` may only pass the gang's signals to engines, and must neither keep nor change them.
    pub(super) unsafe fn submit_together(
        &self,
        gpu: GpuAgent,
        members: usize,
        order: Order,
        submit: impl Fn(usize, Order, &[&Signal]) -> Result<()>,
    ) -> Result<()> {
        // Held throughout, so that two gangs never wait for each other on crossed rings.
        let mut spare = lock(&self.engines(gpu).gang_signals.0);
        // Only this lock's holder takes a signal from zero, so each that is counted stays idle.
        let is_idle = |signal: &&OwnedSignal| signal.load() == 0;
        for _ in spare.iter().filter(is_idle).count()..members - 1 {
            spare.push(self.signals.create_owned(0, false)?);
        }
        let idle = spare.iter().filter(is_idle).take(members - 1);
        let followers: Vec<&Signal> = idle.map(|signal| &**signal).collect();
        for (member, &completion) in (1..).zip(&followers) {
            completion.store_silently(2);
            submit(
                member,
                Order {
                    completion,
                    ..order
                },
                &[],
            )?;
        }
        submit(0, order, &followers)
    }
}
