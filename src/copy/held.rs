//! Copies that wait on the host, for the engines whose poll can pass before its signal is zero.

use std::sync::Arc;

use super::Copies;
use super::ring::SdmaRing;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::gpu::sdma::Encoder;
use crate::signal::Signal;

impl Copies {
    /// Submits the packets that `encode` makes once each of `dependencies` has been zero.
    ///
    /// # Safety
    /// As for [`SdmaRing::submit`].
    #[cold]
    pub(super) unsafe fn submit_after(
        &self,
        dependencies: &[&Signal],
        gpu: GpuAgent,
        ring: &Arc<SdmaRing>,
        encode: impl FnOnce(&mut Encoder),
    ) -> Result<()> {
        gpu.check_running()?;
        let words = ring.encode(encode);
        let (machine, agent, ring) = (self.machine.clone(), gpu.agent.index, ring.clone());
        // SAFETY: the caller's promise.
        let submit = move || unsafe { ring.submit_encoded(machine.gpu_at(agent), &words) };
        self.signals.after(dependencies, submit)
    }
}
