//! Copies that wait on the host, for the engines whose poll can pass before its signal is zero.

use std::sync::Arc;

use super::Copies;
use super::ring::SdmaRing;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::gpu::sdma::Encoder;
use crate::signal::{Condition, Signal};

impl Copies {
    /// Submits the packets that `encode` makes once each of `dependencies` has been zero.
    #[cold]
    pub(super) fn submit_after(
        &self,
        dependencies: &[Signal],
        gpu: GpuAgent,
        ring: &Arc<SdmaRing>,
        encode: impl FnOnce(&mut Encoder),
    ) -> Result<()> {
        gpu.check_running()?;
        let words = ring.encode(encode);
        let (machine, agent, ring) = (self.machine.clone(), gpu.agent.index, ring.clone());
        // Whoever lets go of this last submits the copy.
        let shared = Arc::new(move || ring.submit_encoded(machine.gpu_at(agent), &words));
        for dependency in dependencies.iter().filter(|signal| signal.load() != 0) {
            let mut share = Some(shared.clone());
            let handler = move |_| {
                // It fails only on a GPU that has stopped, which has been reported.
                let _ = share
                    .take()
                    .and_then(Arc::into_inner)
                    .map(|submit| submit());
                false
            };
            self.signals
                .watch(*dependency, Condition::ZERO, Box::new(handler))?;
        }
        Arc::into_inner(shared).map_or(Ok(()), |submit| submit())
    }
}
