//! Batches of copies.

use super::copy::{live_signals, side, transfer};
use super::prelude::*;
use crate::copy::{Operation, Piece};
use crate::gpu::rect::Rect;
use crate::gpu::sdma::{Change, Comparison};

fn awaited(op: &hsa_amd_memory_copy_op_t) -> Result<Option<Comparison>> {
    let (wait, function) = (op.wait, op.wait.function.into());
    let is_used = function != HSA_AMD_MEMORY_COPY_WAIT_ALWAYS.0;
    ensure!(
        function <= HSA_AMD_MEMORY_COPY_WAIT_GT.0
            && is_sound(is_used, wait.scope, wait.reserved, wait.addr)
            && (is_used || wait.value | wait.mask == 0),
        INVALID_ARGUMENT,
        "a copy's wait is malformed: {wait:?}"
    );
    Ok(is_used.then_some(Comparison {
        address: wait.addr as usize,
        function: hsa_amd_memory_copy_wait_function_t(function),
        value: wait.value,
        mask: wait.mask,
    }))
}

fn changed(op: &hsa_amd_memory_copy_op_t) -> Result<Option<(usize, Change)>> {
    let signal = op.signal;
    let change = match hsa_amd_memory_copy_signal_op_t(signal.operation.into()) {
        HSA_AMD_MEMORY_COPY_SIGNAL_WRITE => Some(Change::Store(signal.data)),
        HSA_AMD_MEMORY_COPY_SIGNAL_ADD => Some(Change::Add(signal.data)),
        HSA_AMD_MEMORY_COPY_SIGNAL_SUB => Some(Change::Add(signal.data.wrapping_neg())),
        _ => None,
    };
    ensure!(
        is_sound(change.is_some(), signal.scope, signal.reserved, signal.addr)
            && (change.is_some() || (signal.operation, signal.data) == (0, 0)),
        INVALID_ARGUMENT,
        "what a copy is to write afterwards is malformed: {signal:?}"
    );
    Ok(change.map(|change| (signal.addr as usize, change)))
}

/// The fields that a wait and a write have in common.
fn is_sound(is_used: bool, scope: u16, reserved: u32, address: *mut c_void) -> bool {
    let widest = if is_used { HSA_FENCE_SCOPE_SYSTEM.0 } else { 0 };
    reserved == 0
        && u32::from(scope) <= widest
        && address.is_null() != is_used
        && address.cast::<u64>().is_aligned()
}

/// # Safety
/// `list` must be zero, or the address of a `T` for each of the operation's entries.
unsafe fn entry<T: Copy>(list: usize, index: usize) -> Result<T> {
    let list = list as *const T;
    // SAFETY: the caller's promise.
    Ok(unsafe { reads(&list, index + 1) }.slice()?[index])
}

/// # Safety
/// As for [`operation`], and `index` must be that of an entry, or zero if there are none.
unsafe fn piece(op: &hsa_amd_memory_copy_op_t, index: usize) -> Result<Piece> {
    let kind = hsa_amd_memory_copy_op_type_t(op.r#type.into());
    let (to, from, is_listed) = (op.dst as usize, op.src as usize, op.num_entries > 0);
    let is_one_swap = kind == HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP && !is_listed;
    ensure!(
        op.unused_size == if is_one_swap { op.size } else { 0 },
        INVALID_ARGUMENT,
        "a copy's second size must be zero, and a swap's must equal its first"
    );
    // SAFETY: the caller's promise covers each list and range.
    unsafe {
        let linear = || match is_listed {
            true => transfer(
                entry(to, index)?,
                entry(from, index)?,
                entry(op.size, index)?,
            ),
            false => transfer(op.dst, op.src, op.size),
        };
        match kind {
            HSA_AMD_MEMORY_COPY_OP_LINEAR => linear().map(Piece::Copy),
            HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP => linear().map(Piece::Swap),
            HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST if is_listed => {
                transfer(entry(to, index)?, op.src, op.size).map(Piece::Copy)
            }
            HSA_AMD_MEMORY_COPY_OP_RECT if is_listed => {
                let range: hsa_dim3_t = entry(op.size, index)?;
                let extent = [range.x, range.y, range.z].map(|len| len as usize);
                ensure!(!extent.contains(&0), INVALID_ARGUMENT);
                let side = |list| {
                    let end: hsa_amd_memory_copy_rect_ptr_t = entry(list, index)?;
                    side(end.pitched_ptr, end.offset, range)
                };
                Ok(Piece::Rect(Box::new(Rect {
                    destination: side(to)?,
                    source: side(from)?,
                    extent,
                })))
            }
            HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRC
            | HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_DST
            | HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST => {
                log::info!("this GPU's engines cannot take a copy's addresses from memory");
                Err(INVALID_ARGUMENT)
            }
            _ => Err(INVALID_ARGUMENT),
        }
    }
}

/// # Safety
/// The lists must be as the declaration says. The ranges, words and signal that it names must be
/// kept for the copy until it completes.
unsafe fn operation<'a>(
    runtime: &'a Runtime,
    op: &hsa_amd_memory_copy_op_t,
) -> Result<Operation<'a>> {
    ensure!(
        op.version == HSA_AMD_MEMORY_COPY_OP_VERSION && op.reserved1 == [0],
        INVALID_ARGUMENT,
        "a copy's version is unknown, or its reserved word is not zero"
    );
    let mut operation = Operation {
        // SAFETY: the caller's promise.
        completion: unsafe { runtime.signals.get(op.completion_signal) }?,
        source: runtime.machine.agent(op.src_agent)?,
        pieces: Default::default(),
        awaited: awaited(op)?,
        changed: changed(op)?,
    };
    let is_broadcast = u32::from(op.r#type) == HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST.0;
    for index in 0..op.num_entries.max(1).into() {
        // SAFETY: the caller's promise.
        let piece = unsafe { piece(op, index) }?;
        let destination = runtime.machine.agent(match op.num_entries {
            0 => op.dst_agent,
            // SAFETY: as above.
            _ => unsafe { entry(op.dst_agent.handle as usize, index) }?,
        })?;
        ensure!(
            operation.source.gpu.is_some() || destination.gpu.is_some() && !is_broadcast,
            HSA_STATUS_ERROR_INVALID_AGENT,
            "one end of a batch's copy must be a GPU, and so must the source of a broadcast"
        );
        if piece.is_empty() {
            ensure!(op.num_entries == 0 || is_broadcast, INVALID_ARGUMENT);
        } else {
            operation.pieces.push((destination, piece));
        }
    }
    Ok(operation)
}

entry_points!(
    /// Once every dependency is 0, runs the operations in any order, and each that is not empty
    /// decrements its signal. If one is malformed, none runs.
    fn hsa_amd_memory_async_batch_copy(
        #[reads(num_copy_ops)] copy_ops: *const hsa_amd_memory_copy_op_t,
        num_copy_ops: u32,
        num_dep_signals: u32,
        #[reads(num_dep_signals)] dep_signals: *const hsa_signal_t,
    ) -> Result<()> {
        let runtime = current!()?;
        ensure!(num_copy_ops > 0, INVALID_ARGUMENT);
        let mut operations = Vec::with_capacity(copy_ops.slice()?.len());
        // SAFETY: the client keeps all that it names until the copies complete.
        unsafe {
            let dependencies = live_signals(runtime, dep_signals.list()?)?;
            for op in copy_ops.slice()? {
                operations.push(operation(runtime, op)?);
            }
            runtime.copies.submit_batch(&operations, &dependencies)
        }
    }
);
