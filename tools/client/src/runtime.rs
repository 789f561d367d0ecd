//! The runtime's lifetime.

use rocr_abi::*;

use crate::call::{list, released, those};
use crate::{Agent, Library, Result};

/// One reference to an initialised runtime.
#[non_exhaustive]
pub struct Runtime;

impl Runtime {
    pub fn start() -> Result<Self> {
        Library::runtime()?;
        // SAFETY: the call takes no arguments.
        unsafe { call!(hsa_init()) }.map(|()| Self)
    }

    /// The runtime that other code has started.
    ///
    /// # Safety
    /// It stays initialised for as long as the reference, or anything made from it, is in use.
    #[inline]
    pub unsafe fn running<'r>() -> &'r Self {
        static RUNNING: Runtime = Runtime;
        &RUNNING
    }

    pub fn agents(&self) -> Result<Vec<Agent<'_>>> {
        // SAFETY: `list` passes a visitor and its own context, and what it visits are agents.
        unsafe {
            list(
                |agent| Agent::from_raw(self, agent),
                |visit, items| call!(hsa_iterate_agents(visit, items)),
            )
        }
    }

    pub fn agents_of(&self, device: hsa_device_type_t) -> Result<Vec<Agent<'_>>> {
        those(self.agents()?, |agent| Ok(agent.device()? == device))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // SAFETY: this gives back the reference that `start` took, and nothing borrows it any longer.
        released(unsafe { call!(hsa_shut_down()) });
    }
}
