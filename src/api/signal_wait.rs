//! Waiting for one signal, or for any or all of several.

use smallvec::SmallVec;

use super::prelude::*;
use super::signal_value::exists;
use crate::signal::{Condition, Patience, Signal, Wait};

const TIMED_OUT: u32 = u32::MAX;

type Few<T> = SmallVec<[T; 8]>;

/// The arrays of one call. Null and destroyed signals are left out.
struct Awaited<'call> {
    handles: &'call [hsa_signal_t],
    kinds: &'call [hsa_signal_condition_t],
    operands: &'call [Value],
    runtime: &'call Runtime,
}

impl<'call> Awaited<'call> {
    /// # Safety
    /// The signals must be as [`Signals::get`](crate::signal::Signals::get) needs, until a wait holds
    /// them.
    unsafe fn new(
        runtime: &'call Runtime,
        handles: &'call [hsa_signal_t],
        kinds: InArray<'call, hsa_signal_condition_t>,
        operands: InArray<'call, Value>,
    ) -> Result<Self> {
        let awaited = Self {
            handles,
            runtime,
            kinds: kinds.slice()?,
            operands: operands.slice()?,
        };
        ensure!(
            (0..handles.len()).all(|index| awaited.condition(index).is_known()),
            INVALID_ARGUMENT
        );
        Ok(awaited)
    }

    /// From the arrays of the vendor calls, which have no way to say why they are refused.
    ///
    /// # Safety
    /// As for [`Self::new`].
    unsafe fn listed(
        runtime: Result<&'call Runtime>,
        handles: InArray<'call, hsa_signal_t>,
        kinds: InArray<'call, hsa_signal_condition_t>,
        operands: InArray<'call, Value>,
    ) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::new(runtime.ok()?, handles.slice().ok()?, kinds, operands) }.ok()
    }

    fn condition(&self, index: usize) -> Condition {
        Condition {
            kind: self.kinds[index],
            operand: self.operands[index],
        }
    }

    /// The signals with their conditions, and the index of each in the call's arrays.
    fn live(&self) -> (Few<(&'call Signal, Condition)>, Few<usize>) {
        let live = |(index, handle): (usize, &hsa_signal_t)| {
            // SAFETY: the promise made to `new`.
            let signal = unsafe { self.runtime.signals.get(*handle) }.ok()?;
            Some(((signal, self.condition(index)), index))
        };
        self.handles.iter().enumerate().filter_map(live).unzip()
    }

    /// The index and value of the first signal that meets its condition.
    fn any(&self, patience: Patience) -> Option<(usize, Value)> {
        let (awaited, indices) = self.live();
        // SAFETY: the wait begins with them.
        let (found, value) = unsafe { Wait::on(&awaited, patience)?.for_any(&awaited) }?;
        Some((indices[found], value))
    }

    /// The value with which each signal met its condition, which they need not do at once.
    fn all(&self, patience: Patience) -> Option<Few<Value>> {
        let mut values = SmallVec::from_elem(0, self.handles.len());
        let (mut left, mut indices) = self.live();
        let mut wait = Wait::on(&left, patience)?;
        while !left.is_empty() {
            // SAFETY: they are those left of the ones that it began with.
            let (found, value) = unsafe { wait.for_any(&left) }?;
            for place in (found..left.len()).rev() {
                let (signal, condition) = left[place];
                let met = (place == found).then_some(value);
                if let Some(value) = met.or_else(|| signal.satisfying(condition)) {
                    values[indices.swap_remove(place)] = value;
                    left.swap_remove(place);
                }
            }
        }
        Some(values)
    }
}

atomic_entry_points!(
    /// Returns the value that met the condition, or the latest one after `timeout_hint` nanoseconds.
    /// An active wait spins. A blocked one spins briefly and then sleeps.
    fn [hsa_signal_wait_relaxed, hsa_signal_wait_scacquire, hsa_signal_wait_acquire](
        #[exists] signal: hsa_signal_t,
        condition: hsa_signal_condition_t,
        compare_value: hsa_signal_value_t,
        timeout_hint: u64,
        wait_state_hint: hsa_wait_state_t
    ) -> Value {
        let condition = Condition { kind: condition, operand: compare_value };
        signal.wait(condition, || Patience::new(timeout_hint, wait_state_hint))
    }

    /// The two arrays have an entry for each signal of the group.
    fn [hsa_signal_group_wait_any_relaxed, hsa_signal_group_wait_any_scacquire](
        signal_group: hsa_signal_group_t,
        conditions: *const hsa_signal_condition_t,
        compare_values: *const hsa_signal_value_t,
        wait_state_hint: hsa_wait_state_t,
        signal: Out<hsa_signal_t>,
        value: Out<hsa_signal_value_t>
    ) -> Result<()> {
        let group = current!()?.signal_groups.get(signal_group.handle);
        let group = group.ok_or(HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP)?;
        signal.check()?;
        // SAFETY: the client's arrays have an entry for each signal.
        let (kinds, operands) = unsafe {
            (reads(&conditions, group.len()), reads(&compare_values, group.len()))
        };
        // SAFETY: the client keeps its signals until it is waiting.
        let awaited = unsafe { Awaited::new(current!()?, &group, kinds, operands) }?;
        let (index, found) = required(awaited.any(Patience::new(u64::MAX, wait_state_hint)))?;
        value.offer(found);
        signal.put(group[index])
    }
);

entry_points!(
    fn hsa_signal_group_create(
        num_signals: u32,
        #[reads(num_signals)] signals: *const hsa_signal_t,
        num_consumers: u32,
        #[reads(num_consumers)] consumers: *const hsa_agent_t,
        signal_group: Out<hsa_signal_group_t>,
    ) -> Result<()> {
        let runtime = current!()?;
        signal_group.check()?;
        ensure!(num_signals > 0, INVALID_ARGUMENT);
        let signals = signals.slice()?;
        signals
            .iter()
            // SAFETY: the client keeps its signals during the call.
            .try_for_each(|signal| unsafe { runtime.signals.get(*signal) }.map(drop))?;
        runtime.machine.gpu_set(consumers.slice()?)?;
        signal_group.put(hsa_signal_group_t {
            handle: runtime.signal_groups.insert(signals)?,
        })
    }

    fn hsa_signal_group_destroy(signal_group: hsa_signal_group_t) -> Result<()> {
        current!()?
            .signal_groups
            .remove(signal_group.handle)
            .map(drop)
            .ok_or(HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP)
    }

    /// Returns the index of a signal that meets its condition, or `UINT32_MAX` if none does in time.
    /// Null signals are skipped.
    fn hsa_amd_signal_wait_any(
        signal_count: u32,
        #[reads(signal_count)] signals: *mut hsa_signal_t,
        #[reads(signal_count)] conds: *mut hsa_signal_condition_t,
        #[reads(signal_count)] values: *mut hsa_signal_value_t,
        timeout_hint: u64,
        wait_hint: hsa_wait_state_t,
        satisfying_value: Out<hsa_signal_value_t>,
    ) -> u32 {
        // SAFETY: the client keeps its signals until it is waiting.
        let found = unsafe { Awaited::listed(current!(), signals, conds, values) }
            .and_then(|awaited| awaited.any(Patience::new(timeout_hint, wait_hint)));
        found
            .inspect(|(_, value)| satisfying_value.offer(*value))
            .map_or(TIMED_OUT, |(index, _)| index as u32)
    }

    /// Returns 0 once every signal has met its condition, or `UINT32_MAX` if time runs out first.
    /// Null signals are skipped.
    fn hsa_amd_signal_wait_all(
        signal_count: u32,
        #[reads(signal_count)] signals: *mut hsa_signal_t,
        #[reads(signal_count)] conds: *mut hsa_signal_condition_t,
        #[reads(signal_count)] values: *mut hsa_signal_value_t,
        timeout_hint: u64,
        wait_hint: hsa_wait_state_t,
        #[writes(signal_count)] satisfying_values: *mut hsa_signal_value_t,
    ) -> u32 {
        // SAFETY: the client keeps its signals until it is waiting.
        let found = unsafe { Awaited::listed(current!(), signals, conds, values) }
            .and_then(|awaited| awaited.all(Patience::new(timeout_hint, wait_hint)));
        found.map_or(TIMED_OUT, |values| {
            // The array is optional.
            let _ = satisfying_values.put_all(&values);
            0
        })
    }
);
