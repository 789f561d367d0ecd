//! Batches of copies and of signals.

use zerocopy::FromZeros;

use crate::*;

/// One copy, as an operation of a batch.
pub fn copy_operation(
    to: Place,
    from: Place,
    size: usize,
    done: &Signal,
) -> hsa_amd_memory_copy_op_t {
    hsa_amd_memory_copy_op_t {
        version: HSA_AMD_MEMORY_COPY_OP_VERSION,
        completion_signal: **done,
        src: from.0,
        src_agent: from.1,
        dst: to.0,
        dst_agent: to.1,
        size,
        ..FromZeros::new_zeroed()
    }
}

/// The lists of an operation that has several entries.
#[derive(Default)]
pub struct Entries {
    destinations: Vec<*mut c_void>,
    agents: Vec<hsa_agent_t>,
    sources: Vec<*mut c_void>,
    sizes: Vec<usize>,
}

impl Entries {
    /// Each entry has a destination, a source and a size.
    pub fn new(entries: impl IntoIterator<Item = (Place, *mut c_void, usize)>) -> Self {
        let mut lists = Self::default();
        for ((to, agent), from, size) in entries {
            lists.destinations.push(to);
            lists.agents.push(agent);
            lists.sources.push(from);
            lists.sizes.push(size);
        }
        lists
    }

    /// It points into the lists. A broadcast has the first entry's source and size.
    pub fn operation(
        &self,
        kind: hsa_amd_memory_copy_op_type_t,
        source: hsa_agent_t,
        done: &Signal,
    ) -> hsa_amd_memory_copy_op_t {
        let (from, size) = match kind {
            HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST => (self.sources[0], self.sizes[0]),
            _ => (context(&self.sources[0]), context(&self.sizes[0]) as usize),
        };
        let handle = self.agents.as_ptr() as u64;
        let to = (
            self.destinations.as_ptr().cast_mut().cast(),
            hsa_agent_t { handle },
        );
        hsa_amd_memory_copy_op_t {
            r#type: kind.0 as u16,
            num_entries: self.sizes.len() as u16,
            ..copy_operation(to, (from, source), size, done)
        }
    }
}

/// # Safety
/// All that the operations name stays until they have completed.
#[inline]
pub unsafe fn start_batch(
    operations: &[hsa_amd_memory_copy_op_t],
    after: &[hsa_signal_t],
) -> hsa_status_t {
    let counts = [operations.len(), after.len()].map(|it| it as u32);
    // SAFETY: the caller's promise.
    unsafe {
        hsa_amd_memory_async_batch_copy(array(operations), counts[0], counts[1], array(after))
    }
}

/// Signals that were made as a batch, whose own handle is gone already.
#[track_caller]
pub fn signal_batch(
    pool: hsa_amd_memory_pool_t,
    values: &[i64],
    attributes: u64,
) -> Result<Vec<Signal>, hsa_status_t> {
    let (count, mut batch) = (values.len() as u32, FromZeros::new_zeroed());
    let mut signals = vec![hsa_signal_t::new_zeroed(); values.len()];
    let (values, first) = (array(values), signals.as_mut_ptr());
    // SAFETY: both arrays have that length.
    unsafe {
        match hsa_amd_signal_batch_create(
            count,
            values,
            0,
            null(),
            attributes,
            pool,
            &mut batch,
            first,
        ) {
            HSA_STATUS_SUCCESS => hsa_amd_signal_batch_destroy(batch).check(),
            status => return Err(status),
        }
    }
    Ok(signals.into_iter().map(Signal::adopt).collect())
}
