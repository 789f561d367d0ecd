//! Which GPU makes a copy between two agents, and which way it goes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::policy::{Direction, PeerRoute};
use super::ring::SdmaRing;
use super::{Copies, Transfer};
use crate::abi::*;
use crate::agent::{Agent, GpuAgent};
use crate::error::Result;

/// The agents that a copy goes to and comes from.
#[derive(Clone, Copy)]
pub struct Ends<'a> {
    pub destination: &'a Agent,
    pub source: &'a Agent,
}

impl Copies {
    /// The ends that a client has named, as `HSA_REV_COPY_DIR` wants them.
    #[inline]
    pub(super) fn oriented<'a>(&self, ends: Ends<'a>) -> Ends<'a> {
        match self.machine.config.reverse_copy_agents {
            true => Ends {
                destination: ends.source,
                source: ends.destination,
            },
            false => ends,
        }
    }

    /// A client may have no handle for the GPU that imported VRAM is on, and then names its own twice.
    #[inline]
    pub(super) fn with_real_owners<'a>(&'a self, ends: Ends<'a>, transfer: Transfer) -> Ends<'a> {
        if ends.source.index != ends.destination.index && !self.machine.config.discover_copy_agents
        {
            return ends;
        }
        let Some(copier) = ends.source.as_gpu().or(ends.destination.as_gpu()) else {
            return ends;
        };
        let owners = [transfer.destination(), transfer.source()]
            .into_iter()
            .filter_map(|address| self.memory.import_info(address));
        let peer = owners
            .map(|info| info.owner)
            .find(|owner| owner.gpu.is_some() && owner.index != copier.agent.index);
        peer.map_or(ends, |destination| Ends {
            destination,
            source: copier.agent,
        })
    }

    /// The GPU that makes a copy, which is the source if it can be, and which way it copies.
    #[inline]
    pub(super) fn direction<'a>(
        &self,
        Ends {
            destination,
            source,
        }: Ends<'a>,
    ) -> Option<(GpuAgent<'a>, Direction)> {
        Some(match (source.as_gpu(), destination.as_gpu()) {
            (None, to) => (to?, Direction::HostToGpu),
            (Some(from), None) => (from, Direction::GpuToHost),
            (Some(from), Some(_)) if source.index == destination.index => {
                (from, Direction::WithinGpu)
            }
            (Some(from), Some(_)) => (from, Direction::ToPeer(self.route(from, destination))),
        })
    }

    fn route(&self, from: GpuAgent, peer: &Agent) -> PeerRoute {
        let (engines, machine) = (self.engines(from), &self.machine);
        *engines.routes[peer.index].get_or_init(|| {
            let hive = from.properties().hive_id;
            let host_on_xgmi = machine
                .link(machine.first_cpu(), from.agent)
                .is_some_and(|link| link.is_xgmi());
            let (link, same_hive) = (
                machine.link(from.agent, peer),
                hive != 0 && hive == peer.properties().hive_id,
            );
            engines
                .policy
                .route(link.as_ref(), same_hive, host_on_xgmi, || {
                    engines.xgmi_peers.fetch_add(1, Relaxed)
                })
        })
    }

    fn between<'a>(&self, ends: Ends<'a>) -> Result<(GpuAgent<'a>, Direction)> {
        ensure!(
            ends.source.index != ends.destination.index,
            HSA_STATUS_ERROR_INVALID_AGENT
        );
        self.direction(ends).ok_or(HSA_STATUS_ERROR)
    }

    /// The engines that could make a copy and have nothing to do, as a mask.
    pub fn idle_engines(&self, ends: Ends) -> Result<u32> {
        let (gpu, direction) = self.between(ends)?;
        let engines = self.engines(gpu);
        let is_idle = |ring: &OnceLock<Option<Arc<SdmaRing>>>| {
            ring.get()
                .is_none_or(|ring| ring.as_ref().is_some_and(|ring| ring.is_idle()))
        };
        let idle = engines.rings[1..]
            .iter()
            .enumerate()
            .filter(|(_, ring)| is_idle(ring));
        Ok(idle.fold(0, |mask, (engine, _)| mask | 1 << engine)
            & engines.policy.permitted(direction))
    }

    pub fn preferred_engines(&self, ends: Ends) -> Result<u32> {
        let (gpu, direction) = self.between(ends)?;
        Ok(self.engines(gpu).policy.preferred(direction))
    }
}
