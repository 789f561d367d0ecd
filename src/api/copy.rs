//! Copying and filling memory.

use smallvec::SmallVec;

use super::prelude::*;
use crate::copy::{Ends, Order, Transfer};
use crate::gpu::rect::{Rect, Side};
use crate::signal::Signal;

/// # Safety
/// As for [`Transfer::new`], unless a pointer is null.
#[inline]
pub(super) unsafe fn transfer(
    dst: *mut c_void,
    src: *const c_void,
    len: usize,
) -> Result<Transfer> {
    ensure!(!dst.is_null() && !src.is_null(), INVALID_ARGUMENT);
    // SAFETY: the caller's promise.
    Ok(unsafe { Transfer::new(dst as usize, src as usize, len) })
}

#[inline]
fn ends(runtime: &Runtime, destination: hsa_agent_t, source: hsa_agent_t) -> Result<Ends<'_>> {
    Ok(Ends {
        destination: runtime.machine.agent(destination)?,
        source: runtime.machine.agent(source)?,
    })
}

/// # Safety
/// As for [`Signals::get`](crate::signal::Signals::get), of each.
#[inline(always)]
pub(super) unsafe fn live_signals<'a>(
    runtime: &'a Runtime,
    handles: &[hsa_signal_t],
) -> Result<SmallVec<[&'a Signal; 8]>> {
    let mut signals = SmallVec::new();
    for handle in handles {
        // SAFETY: the caller's promise.
        signals.push(unsafe { runtime.signals.get(*handle) }?);
    }
    Ok(signals)
}

/// Checks a copy's signals, and submits it unless it is empty.
///
/// # Safety
/// As for [`Signals::get`](crate::signal::Signals::get), of each signal.
#[inline]
unsafe fn ordered(
    runtime: &Runtime,
    dependencies: &[hsa_signal_t],
    completion: hsa_signal_t,
    is_empty: bool,
    submit: impl FnOnce(Order) -> Result<()>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let signals = unsafe { live_signals(runtime, dependencies) }?;
    let order = Order {
        dependencies: &signals,
        // SAFETY: the caller's promise.
        completion: unsafe { runtime.signals.get(completion) }?,
    };
    if is_empty { Ok(()) } else { submit(order) }
}

/// One side of a rectangular copy of `range`, which must fit in the rows and slices of `array`.
pub(super) fn side(
    array: hsa_pitched_ptr_t,
    offset: hsa_dim3_t,
    range: hsa_dim3_t,
) -> Result<Side> {
    let hsa_pitched_ptr_t { base, pitch, slice } = array;
    let end = |offset: u32, len: u32| offset as usize + len as usize;
    ensure!(
        !base.is_null() && (base as usize | pitch | slice).is_multiple_of(4),
        INVALID_ARGUMENT
    );
    ensure!(end(offset.x, range.x) <= pitch, INVALID_ARGUMENT);
    ensure!(
        if slice == 0 {
            range.z <= 1
        } else {
            end(offset.y, range.y) <= slice / pitch
        },
        INVALID_ARGUMENT
    );
    let parts = [(offset.x, 1), (offset.y, pitch), (offset.z, slice)];
    let start = parts
        .into_iter()
        .try_fold(base as usize, |sum, (index, stride)| {
            sum.checked_add(stride.checked_mul(index as usize)?)
        });
    Ok(Side {
        start: required(start)?,
        pitch,
        slice,
    })
}

entry_points!(
    /// Copies between any two of VRAM and host memory, and returns when it is done.
    fn hsa_memory_copy(dst: *mut c_void, src: *const c_void, size: usize) -> Result<()> {
        let copies = &current!()?.copies;
        // SAFETY: the client keeps both ranges for the copy until it completes.
        let transfer = unsafe { transfer(dst, src, size) }?;
        if size == 0 {
            return Ok(());
        }
        copies.copy(transfer)
    }

    /// Sets `count` 32-bit words of memory that the runtime allocated.
    fn hsa_amd_memory_fill(ptr: *mut c_void, value: u32, count: usize) -> Result<()> {
        let copies = &current!()?.copies;
        ensure!(
            !ptr.is_null() && ptr.cast::<u32>().is_aligned(),
            INVALID_ARGUMENT
        );
        if count == 0 {
            Ok(())
        } else {
            // SAFETY: the client asks for these aligned words to be written.
            unsafe { copies.fill(ptr as usize, value, count) }
        }
    }

    /// Copies once every dependency is 0, and then decrements `completion_signal`. A copy of no
    /// bytes does neither.
    fn hsa_amd_memory_async_copy(
        dst: *mut c_void,
        dst_agent: hsa_agent_t,
        src: *const c_void,
        src_agent: hsa_agent_t,
        size: usize,
        num_dep_signals: u32,
        #[reads(num_dep_signals)] dep_signals: *const hsa_signal_t,
        completion_signal: hsa_signal_t,
    ) -> Result<()> {
        let runtime = current!()?;
        // SAFETY: the client keeps both ranges for the copy until it completes.
        let transfer = unsafe { transfer(dst, src, size) }?;
        let dependencies = dep_signals.list()?;
        let ends = ends(runtime, dst_agent, src_agent)?;
        // SAFETY: the client keeps its signals until the copy completes.
        let submit = |order: Order| unsafe { runtime.copies.submit(ends, transfer, order) };
        // SAFETY: the client keeps its signals during the call.
        unsafe { ordered(runtime, dependencies, completion_signal, size == 0, submit) }
    }

    /// As `hsa_amd_memory_async_copy`, on one engine. Within a GPU, a kernel copies unless
    /// `force_copy_on_sdma` is set.
    fn hsa_amd_memory_async_copy_on_engine(
        dst: *mut c_void,
        dst_agent: hsa_agent_t,
        src: *const c_void,
        src_agent: hsa_agent_t,
        size: usize,
        num_dep_signals: u32,
        #[reads(num_dep_signals)] dep_signals: *const hsa_signal_t,
        completion_signal: hsa_signal_t,
        engine_id: hsa_amd_sdma_engine_id_t,
        force_copy_on_sdma: bool,
    ) -> Result<()> {
        let runtime = current!()?;
        // SAFETY: the client keeps both ranges for the copy until it completes.
        let transfer = unsafe { transfer(dst, src, size) }?;
        let dependencies = dep_signals.list()?;
        let ends = ends(runtime, dst_agent, src_agent)?;
        let submit = |order: Order| {
            // SAFETY: the client keeps its signals until the copy completes.
            unsafe {
                runtime.copies.submit_on_engine(
                    ends,
                    transfer,
                    order,
                    engine_id.0,
                    force_copy_on_sdma,
                )
            }
        };
        // SAFETY: the client keeps its signals during the call.
        unsafe { ordered(runtime, dependencies, completion_signal, size == 0, submit) }
    }

    /// Copies a box of `range->x` bytes by rows by slices. Bases, pitches and slices are multiples of 4.
    fn hsa_amd_memory_async_copy_rect(
        dst: In<hsa_pitched_ptr_t>,
        dst_offset: In<hsa_dim3_t>,
        src: In<hsa_pitched_ptr_t>,
        src_offset: In<hsa_dim3_t>,
        range: In<hsa_dim3_t>,
        copy_agent: hsa_agent_t,
        dir: hsa_amd_copy_direction_t,
        num_dep_signals: u32,
        #[reads(num_dep_signals)] dep_signals: *const hsa_signal_t,
        completion_signal: hsa_signal_t,
    ) -> Result<()> {
        let (runtime, range, dependencies) = (current!()?, range.get()?, dep_signals.list()?);
        let (dst, dst_offset, src, src_offset) =
            (dst.get()?, dst_offset.get()?, src.get()?, src_offset.get()?);
        ensure!(dir != hsaHostToHost, INVALID_ARGUMENT);
        let (gpu, extent) = (
            runtime.machine.gpu(copy_agent)?,
            [range.x, range.y, range.z].map(|len| len as usize),
        );
        let submit = |order: Order| {
            let rect = Rect {
                destination: side(dst, dst_offset, range)?,
                source: side(src, src_offset, range)?,
                extent,
            };
            // SAFETY: the client keeps both ranges and its signals until the copy completes.
            unsafe {
                runtime
                    .copies
                    .submit_rect(gpu, dir == hsaHostToDevice, &rect, order)
            }
        };
        // SAFETY: the client keeps its signals during the call.
        unsafe {
            ordered(
                runtime,
                dependencies,
                completion_signal,
                extent.contains(&0),
                submit,
            )
        }
    }

    /// Gives the idle engines that could make such a copy, as a mask of `hsa_amd_sdma_engine_id_t`.
    fn hsa_amd_memory_copy_engine_status(
        dst_agent: hsa_agent_t,
        src_agent: hsa_agent_t,
        engine_ids_mask: Out<u32>,
    ) -> Result<()> {
        let runtime = current!()?;
        let idle = runtime
            .copies
            .idle_engines(ends(runtime, dst_agent, src_agent)?)?;
        engine_ids_mask.put(idle)?;
        ensure!(idle != 0, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        Ok(())
    }

    /// Gives the engines that are fastest for such a copy, or 0 if all are alike.
    fn hsa_amd_memory_get_preferred_copy_engine(
        dst_agent: hsa_agent_t,
        src_agent: hsa_agent_t,
        recommended_ids_mask: Out<u32>,
    ) -> Result<()> {
        let runtime = current!()?;
        recommended_ids_mask.put(
            runtime
                .copies
                .preferred_engines(ends(runtime, dst_agent, src_agent)?)?,
        )
    }
);
