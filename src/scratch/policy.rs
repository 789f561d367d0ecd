//! How much scratch a dispatch needs, and the registers that describe it. All of it is pure.

use crate::gpu::Traits;
use crate::thunk::NodeProperties;

const MAX_WAVES_FIELD: u64 = 0xfff;

/// The parts of a GPU that scratch is divided among. No count is zero.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    traits: &'static Traits,
    cus: u64,
    engines: u64,
    xccs: u64,
    slots_per_cu: u64,
}

/// What one dispatch asks for.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub wave_bytes: u64,
    waves_per_group: u64,
    /// Enough for any dispatch with this much for each wave.
    pub device_bytes: u64,
    /// Enough for this dispatch alone.
    pub dispatch_bytes: u64,
}

/// The fields of a queue's descriptor that firmware loads into registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    pub resource: [u32; 4],
    pub ring_size: u32,
    pub bytes_per_lane_of_64: u32,
}

impl Geometry {
    pub fn new(traits: &'static Traits, gpu: &NodeProperties) -> Self {
        let count = |count: u32| u64::from(count.clamp(1, u16::MAX.into()));
        Self {
            traits,
            cus: count(gpu.compute_units()),
            engines: count(gpu.shader_engines()),
            xccs: count(gpu.xccs()),
            slots_per_cu: count(gpu.max_slots_scratch_cu),
        }
    }

    pub fn most_wave_bytes(&self) -> u64 {
        self.traits.scratch.most_wave_bytes
    }

    /// The most that a queue can address: 4 GiB for each XCC.
    pub fn most_bytes(&self) -> u64 {
        self.xccs << 32
    }

    /// The size of the address range that all of a GPU's scratch comes from.
    pub fn pool_bytes(&self, bytes_per_thread: u32, queues: u32) -> u64 {
        let per_queue = (2048 * self.cus * u64::from(bytes_per_thread)).next_multiple_of(1 << 16);
        per_queue
            .saturating_mul(queues.into())
            .min(self.most_bytes())
    }

    fn engines_per_xcc(&self) -> u64 {
        (self.engines / self.xccs).max(1)
    }

    pub fn demand(
        &self,
        private_bytes: u32,
        grid: [u32; 3],
        group: [u32; 3],
        lanes: u64,
    ) -> Demand {
        let group = group.map(|size| u64::from(size.clamp(1, u16::MAX.into())));
        let group_size: u64 = group.iter().product();
        // More groups than this fill any GPU, and fewer keep the arithmetic in range.
        let groups = (0..3).fold(1, |groups: u64, axis| {
            (groups * u64::from(grid[axis].max(1)).div_ceil(group[axis])).min(u32::MAX.into())
        });
        // Where engines have unequal numbers of CUs, the larger ones take an extra group each round.
        let (rounds, odd_cus) = (groups / self.cus, self.cus % self.engines);
        let mut per_engine = (groups - rounds * odd_cus).div_ceil(self.engines)
            + if odd_cus > 0 { rounds } else { 0 };
        if self.traits.scratch.batches_small_groups
            && per_engine < 16
            && per_engine * group_size < 256
        {
            per_engine = 256u64.div_ceil(group_size).min(16);
        }
        let waves_per_group = group_size.div_ceil(lanes);
        let device_waves = self.cus.next_multiple_of(self.engines) * self.slots_per_cu;
        let dispatch_waves = (per_engine * self.engines)
            .saturating_mul(waves_per_group)
            .min(device_waves);
        let wave_bytes =
            (u64::from(private_bytes) * lanes).next_multiple_of(self.traits.scratch.granule);
        Demand {
            wave_bytes,
            waves_per_group,
            device_bytes: wave_bytes.saturating_mul(device_waves),
            dispatch_bytes: wave_bytes.saturating_mul(dispatch_waves),
        }
    }

    /// Ever smaller sizes to try when `bytes` do not fit. Each lets fewer waves run at once.
    pub fn reduced_sizes(&self, demand: Demand, bytes: u64) -> impl Iterator<Item = u64> {
        let (group, step) = (demand.waves_per_group, self.engines_per_xcc());
        let first = (bytes / demand.wave_bytes / self.cus).next_multiple_of(group);
        // Below a group for each CU, an engine still has room for whole groups among its CUs.
        let fewer = move |waves: &u64| {
            let below_a_group = *waves <= group && step < group && group.is_multiple_of(step);
            waves.checked_sub(if below_a_group { step } else { group })
        };
        let (cus, engines) = (self.cus, self.engines);
        std::iter::successors(Some(first), fewer)
            .take_while(move |waves_per_cu| waves_per_cu * cus / engines >= group)
            .map(move |waves_per_cu| (waves_per_cu * cus).saturating_mul(demand.wave_bytes))
    }

    /// Describes `bytes` of scratch at `address`. All three are zero for a queue with none.
    pub fn registers(&self, address: usize, bytes: u64, wave_bytes: u64) -> Registers {
        /// Reads each lane's word as it is, with the lane's number added to the index.
        const PER_LANE_WORDS: u32 = 0xfac | 1 << 23;
        let (swizzle, format) = (self.traits.scratch.swizzle, self.traits.scratch.format);
        let records = u32::try_from(bytes / self.xccs).unwrap_or(u32::MAX);
        let most = (self.cus * self.slots_per_cu).min(MAX_WAVES_FIELD);
        let waves = bytes.checked_div(wave_bytes).unwrap_or(0);
        let waves = if self.traits.scratch.counts_waves_per_engine {
            (waves / self.engines).min(most)
        } else {
            // The hardware divides the count evenly among an XCC's engines.
            let waves = (waves / self.xccs).min(most);
            waves - waves % self.engines_per_xcc()
        };
        Registers {
            resource: [
                address as u32,
                (address >> 32) as u32 | swizzle,
                records,
                PER_LANE_WORDS | format,
            ],
            ring_size: (wave_bytes / self.traits.scratch.granule) as u32 * 0x1000 + waves as u32,
            bytes_per_lane_of_64: (wave_bytes / 64) as u32,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::gpu::families::{GFX11, GFX90A, GFX94, GFX103};

    const fn geometry(traits: &'static Traits, cus: u64, engines: u64, xccs: u64) -> Geometry {
        Geometry {
            traits,
            cus,
            engines,
            xccs,
            slots_per_cu: 32,
        }
    }

    const MI210: Geometry = geometry(&GFX90A, 104, 8, 1);
    const MI300X: Geometry = geometry(&GFX94, 304, 32, 8);
    const NAVI21: Geometry = geometry(&GFX103, 80, 4, 1);
    const NAVI31: Geometry = geometry(&GFX11, 96, 6, 1);

    #[test]
    fn worked_examples() {
        for (gpu, private, lanes, grid, group, whole_device, bytes, ring_size) in [
            (MI210, 100, 64, 1 << 20, 256, true, 23_855_104, 0x7d00),
            (MI210, 4096, 64, 1024, 256, false, 8_388_608, 0x10_0020),
            (MI300X, 1024, 64, 1 << 20, 1024, true, 671_088_640, 0x4_0500),
            (NAVI31, 100, 32, 64, 64, true, 10_223_616, 0xd200),
        ] {
            let demand = gpu.demand(private, [grid, 1, 1], [group, 1, 1], lanes);
            assert_eq!(
                if whole_device {
                    demand.device_bytes
                } else {
                    demand.dispatch_bytes
                },
                bytes
            );
            assert_eq!(
                gpu.registers(0, bytes, demand.wave_bytes).ring_size,
                ring_size
            );
        }
    }

    #[test]
    fn occupancy_falls_by_groups_and_then_by_engines() {
        let waves_per_cu = |gpu: Geometry, private, group| {
            let demand = gpu.demand(private, [u32::MAX, 1, 1], [group, 1, 1], 64);
            let sizes = gpu.reduced_sizes(demand, demand.dispatch_bytes);
            sizes
                .map(|bytes| bytes / demand.wave_bytes / gpu.cus)
                .collect::<Vec<_>>()
        };
        assert_eq!(waves_per_cu(MI300X, 65536, 1024), [48, 32, 16, 12, 8, 4]);
        assert_eq!(waves_per_cu(MI210, 16384, 384), [36, 30, 24, 18, 12, 6]);
        assert_eq!(
            MI300X.registers(0, 5_100_273_664, 65536 * 64).ring_size & 0xfff,
            152
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn no_packet_overflows_the_arithmetic(private in 1..=u32::MAX, grid: [u32; 3], group: [u32; 3]) {
            for gpu in [MI210, MI300X, NAVI21, NAVI31] {
                let demand = gpu.demand(private, grid, group, 64);
                prop_assert!(demand.dispatch_bytes <= demand.device_bytes);
                prop_assert!(gpu.reduced_sizes(demand, demand.dispatch_bytes).take(100).all(|bytes| bytes > 0));
            }
        }

        #[test]
        fn every_size_runs_a_whole_group_on_each_engine_within_its_memory(
            gpu in prop::sample::select(vec![MI210, MI300X, NAVI21, NAVI31]),
            private in 1..131_000u32,
            grid in 1..1u32 << 24,
            group in 1..=1024u32,
        ) {
            let demand = gpu.demand(private, [grid, 1, 1], [group, 1, 1], gpu.traits.wavefront_size.into());
            let reduced = gpu.reduced_sizes(demand, demand.dispatch_bytes);
            for bytes in [demand.device_bytes, demand.dispatch_bytes].into_iter().chain(reduced) {
                let ring_size = u64::from(gpu.registers(0, bytes, demand.wave_bytes).ring_size);
                let copies = if gpu.traits.scratch.counts_waves_per_engine { gpu.engines } else { gpu.xccs };
                let waves = (ring_size & MAX_WAVES_FIELD) * copies;
                prop_assert_eq!((ring_size >> 12) * gpu.traits.scratch.granule, demand.wave_bytes);
                prop_assert!(waves * demand.wave_bytes <= bytes);
                prop_assert!(waves.is_multiple_of(gpu.engines) && waves / gpu.engines >= demand.waves_per_group);
            }
        }
    }
}
