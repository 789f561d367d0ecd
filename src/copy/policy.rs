//! Which engine makes a copy. All of it is pure.
//!
//! A GPU's copy queues are numbered slots. Clients name slot `n` by bit `n - 1` of an engine mask.

use crate::config::Config;
use crate::gpu::{EngineRoles, Traits};
use crate::thunk::{Link, NodeProperties, QueueKind};

/// A copy by kernel.
pub const SHADER: usize = 0;
/// Host to GPU.
pub const INBOUND: usize = 1;
/// GPU to host, and to peers over PCIe.
pub const OUTBOUND: usize = 2;
pub const FIRST_XGMI: usize = 3;
/// Smaller copies are not worth splitting across engines.
const LEAST_GANGED_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    roles: EngineRoles,
    ordinary_engines: usize,
    xgmi_engines: usize,
    /// Whether the kernel lets a queue choose its engine.
    can_pin: bool,
    pub use_sdma: bool,
    peer_sdma: bool,
    gang: bool,
    recommendations: bool,
    least_shader_bytes: usize,
}

/// How a GPU copies to one other GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeerRoute {
    /// The engine that the link recommends, as a mask, or zero.
    pub recommended: u32,
    pub over_xgmi: bool,
    slot: usize,
    gang: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Direction {
    HostToGpu,
    GpuToHost,
    WithinGpu,
    ToPeer(PeerRoute),
}

impl Policy {
    pub fn new(traits: &Traits, gpu: &NodeProperties, can_pin: bool, config: &Config) -> Self {
        // An engine mask has 32 bits.
        let ordinary_engines = gpu.num_sdma_engines.min(16) as usize;
        Self {
            roles: traits.sdma.engines,
            ordinary_engines,
            xgmi_engines: gpu.num_sdma_xgmi_engines.min(16) as usize,
            can_pin,
            use_sdma: ordinary_engines > 0 && config.sdma.unwrap_or(traits.sdma.on_by_default),
            peer_sdma: config.peer_sdma,
            gang: config.sdma_gang,
            recommendations: can_pin
                && traits.sdma.engines == EngineRoles::Recommended
                && config.recommended_engines,
            least_shader_bytes: config.force_sdma_size as usize,
        }
    }

    pub fn slots(&self) -> usize {
        FIRST_XGMI + self.xgmi_engines
    }

    pub fn queue_for(&self, slot: usize) -> QueueKind<'static> {
        if slot >= FIRST_XGMI {
            let engine = (self.ordinary_engines + slot - FIRST_XGMI) as u32;
            return if self.recommendations {
                QueueKind::SdmaOnEngine(engine)
            } else {
                QueueKind::SdmaXgmi
            };
        }
        if !self.can_pin || self.xgmi_engines == 0 || self.roles == EngineRoles::Alike {
            return QueueKind::Sdma;
        }
        let swapped = self.roles == EngineRoles::Recommended && self.ordinary_engines == 2;
        let second = (slot == OUTBOUND) != swapped && self.ordinary_engines > 1;
        QueueKind::SdmaOnEngine(second.into())
    }

    /// Whether the inbound queue must exist first, so that it gets the first engine.
    pub fn inbound_comes_first(&self) -> bool {
        self.roles == EngineRoles::FirstIsInbound
    }

    /// `earlier_peers` counts the xGMI peers that already have a route.
    pub fn route(
        &self,
        link: Option<&Link>,
        same_hive: bool,
        host_on_xgmi: bool,
        earlier_peers: impl FnOnce() -> usize,
    ) -> PeerRoute {
        let xgmi = link.filter(|link| link.is_xgmi());
        let mask = xgmi
            .filter(|_| self.recommendations)
            .map_or(0, |link| link.recommended_sdma_engine_id_mask);
        let recommended = match mask.count_ones() {
            1 if (mask.ilog2() as usize) < self.slots() - 1 => mask,
            // With six xGMI engines there is one peer too many, which takes an ordinary engine.
            2.. if self.xgmi_engines == 6 && self.ordinary_engines > 0 => {
                1 << (self.ordinary_engines.min(2) - 1)
            }
            _ => 0,
        };
        let over_xgmi = same_hive && self.xgmi_engines > 0;
        let lanes = xgmi.map_or(1, |link| match link.weight {
            15 => link
                .max_bandwidth
                .checked_div(link.min_bandwidth)
                .unwrap_or(1) as usize,
            13 | 41 if host_on_xgmi => 2,
            _ => 1,
        });
        let engines = if self.xgmi_engines > 0 {
            self.xgmi_engines
        } else {
            self.ordinary_engines.min(2)
        };
        let gang = if self.gang && recommended == 0 {
            lanes.min(engines).max(1)
        } else {
            1
        };
        let slot = match recommended {
            0 if over_xgmi => FIRST_XGMI + earlier_peers() % self.xgmi_engines,
            0 => OUTBOUND,
            _ => recommended.ilog2() as usize + 1,
        };
        PeerRoute {
            recommended,
            over_xgmi,
            slot,
            gang,
        }
    }

    /// The consecutive slots that share a copy.
    #[inline]
    pub fn choose(&self, direction: Direction, bytes: usize) -> std::ops::Range<usize> {
        let slot = match direction {
            Direction::HostToGpu => INBOUND,
            Direction::GpuToHost => OUTBOUND,
            Direction::WithinGpu if bytes < self.least_shader_bytes => OUTBOUND,
            Direction::WithinGpu => SHADER,
            Direction::ToPeer(_) if !self.peer_sdma => SHADER,
            Direction::ToPeer(route)
                if route.gang > 1 && self.use_sdma && bytes >= LEAST_GANGED_BYTES =>
            {
                let first = if self.xgmi_engines > 0 {
                    FIRST_XGMI
                } else {
                    INBOUND
                };
                return first..first + route.gang;
            }
            Direction::ToPeer(route) => route.slot,
        };
        slot..slot + 1
    }

    /// The engines that a client may ask for, as a mask.
    pub fn permitted(&self, direction: Direction) -> u32 {
        let ordinary = if self.ordinary_engines > 1 {
            0b11
        } else {
            0b01
        };
        let xgmi = ((1 << self.xgmi_engines) - 1) << (FIRST_XGMI - 1);
        match direction {
            Direction::ToPeer(route)
                if route.over_xgmi && !(self.recommendations && self.xgmi_engines == 6) =>
            {
                xgmi
            }
            Direction::GpuToHost | Direction::ToPeer(_)
                if self.roles == EngineRoles::FirstIsInbound && ordinary > 1 =>
            {
                0b10 | xgmi
            }
            _ => ordinary | xgmi,
        }
    }

    pub fn preferred(&self, direction: Direction) -> u32 {
        match direction {
            Direction::ToPeer(route) => route.recommended,
            Direction::HostToGpu if self.roles == EngineRoles::Recommended => 0b001,
            Direction::GpuToHost if self.roles == EngineRoles::Recommended => {
                self.permitted(direction) & 0b110
            }
            _ => 0,
        }
    }

    /// The slot for a copy that a client wants on `engine`, if it may go there.
    pub fn slot_for(&self, direction: Direction, engine: u32, force_sdma: bool) -> Option<usize> {
        let slot = engine
            .is_power_of_two()
            .then(|| engine.ilog2() as usize + 1)
            .filter(|slot| *slot < self.slots())?;
        // Clients name the outbound queue as the second engine even where the first serves both.
        let permitted = self.permitted(direction);
        let permitted = permitted | (permitted & 1) << 1;
        match direction {
            _ if !self.use_sdma => Some(SHADER),
            Direction::ToPeer(_) if !self.peer_sdma => Some(SHADER),
            _ if permitted & engine == 0 => None,
            Direction::WithinGpu if !force_sdma => Some(SHADER),
            _ => Some(slot),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::thunk::uapi::kfd::link_type;

    fn policy(chip: &str, ordinary: u32, xgmi: u32, can_pin: bool) -> Policy {
        let gpu = NodeProperties {
            num_sdma_engines: ordinary,
            num_sdma_xgmi_engines: xgmi,
            ..Default::default()
        };
        Policy::new(
            crate::gpu::Processor::by_name(chip).unwrap().traits,
            &gpu,
            can_pin,
            &Config::default(),
        )
    }

    fn peer(policy: &Policy, mask: u32, lanes: u32) -> Direction {
        let link = Link {
            r#type: link_type::XGMI,
            weight: 15,
            min_bandwidth: 1000,
            max_bandwidth: 1000 * lanes,
            recommended_sdma_engine_id_mask: mask,
            ..Default::default()
        };
        Direction::ToPeer(policy.route(Some(&link), true, false, || 9))
    }

    fn pinned(policy: Policy, slot: usize) -> Option<u32> {
        if let QueueKind::SdmaOnEngine(engine) = policy.queue_for(slot) {
            Some(engine)
        } else {
            None
        }
    }

    #[test]
    fn each_host_direction_has_its_own_engine_where_the_kernel_allows() {
        for (policy, engines) in [
            (policy("gfx942", 2, 14, true), [Some(1), Some(0)]),
            (policy("gfx90a", 2, 3, true), [Some(0), Some(1)]),
            (policy("gfx942", 2, 14, false), [None, None]),
            (policy("gfx908", 2, 6, true), [None, None]),
            (policy("gfx1100", 2, 0, true), [None, None]),
        ] {
            assert_eq!(
                [INBOUND, OUTBOUND].map(|slot| pinned(policy, slot)),
                engines,
                "{policy:?}"
            );
        }
    }

    #[test]
    fn a_recommended_engine_beats_a_gang() {
        let mi300 = policy("gfx942", 2, 14, true);
        assert_eq!(mi300.choose(peer(&mi300, 0x10, 4), 1 << 20), 5..6);
        assert_eq!(pinned(mi300, 5), Some(4));
        let six = policy("gfx942", 2, 6, true);
        assert_eq!(six.preferred(peer(&six, 0xc, 1)), 0x2);
        let mi250 = policy("gfx90a", 2, 3, true);
        assert_eq!(
            [4095, 4096].map(|bytes| mi250.choose(peer(&mi250, 0x10, 4), bytes)),
            [3..4, 3..6]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn every_choice_and_every_advertised_engine_is_a_slot_that_exists(
            chip in prop::sample::select(vec!["gfx906", "gfx90a", "gfx942", "gfx1100"]),
            (ordinary, xgmi, can_pin) in (0..20u32, 0..20u32, any::<bool>()),
            (mask, lanes, bytes) in ((0..32u32).prop_map(|bit| 1 << bit), 0..20u32, 1..1usize << 22),
        ) {
            let policy = policy(chip, ordinary, xgmi, can_pin);
            let peers = [0, mask, mask | 1].map(|mask| peer(&policy, mask, lanes));
            for direction in [Direction::HostToGpu, Direction::GpuToHost, Direction::WithinGpu].into_iter().chain(peers) {
                let slots = policy.choose(direction, bytes);
                prop_assert!(!slots.is_empty() && slots.end <= policy.slots());
                for engine in (0..32).map(|bit| 1 << bit).filter(|engine| policy.permitted(direction) & engine != 0) {
                    prop_assert!(policy.slot_for(direction, engine, true).is_some_and(|slot| slot < policy.slots()));
                }
            }
        }
    }
}
