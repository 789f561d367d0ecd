//! Semaphores of graphics drivers. AMD's runtime has them only on Windows, since KFD's queues can
//! neither signal nor wait for a sync object. So each call checks its arguments and refuses.

use super::prelude::*;

fn refuse(semaphore: hsa_amd_external_semaphore_t) -> Result<()> {
    ensure!(semaphore.handle != 0, INVALID_ARGUMENT);
    Err(HSA_STATUS_ERROR_NOT_SUPPORTED)
}

entry_points!(
    /// On Linux this fails with `HSA_STATUS_ERROR_NOT_SUPPORTED`, as do the calls that take a semaphore.
    fn hsa_amd_external_semaphore_handle_open(
        agent: hsa_agent_t,
        desc: In<hsa_amd_external_semaphore_handle_descriptor_t>,
        out_sem: Out<hsa_amd_external_semaphore_t>,
    ) -> Result<()> {
        let machine = &current!()?.machine;
        desc.get().and(out_sem.check())?;
        machine.gpu(agent).and(Err(HSA_STATUS_ERROR_NOT_SUPPORTED))
    }

    fn hsa_amd_external_semaphore_handle_close(sem: hsa_amd_external_semaphore_t) -> Result<()> {
        current!().and(refuse(sem))
    }

    fn hsa_amd_queue_signal_external_semaphore(
        queue: *mut hsa_queue_t,
        sem: hsa_amd_external_semaphore_t,
        _value: u64,
    ) -> Result<()> {
        current!()?.queues.aql(queue as usize).and(refuse(sem))
    }

    fn hsa_amd_queue_wait_external_semaphore(
        queue: *mut hsa_queue_t,
        sem: hsa_amd_external_semaphore_t,
        _value: u64,
    ) -> Result<()> {
        current!()?.queues.aql(queue as usize).and(refuse(sem))
    }
);
