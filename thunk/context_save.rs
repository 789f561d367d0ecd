//! The size of the area where a preempted queue's waves are saved. The kernel checks it exactly.

use super::NodeProperties;

const PAGE: u32 = 4096;

/// Sizes in bytes, each for one XCC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub control_stack: u32,
    /// The control stack and the saved registers and LDS.
    pub area: u32,
    pub debugger: u32,
    pub xccs: u32,
}

impl Layout {
    pub fn total(&self) -> usize {
        (self.area as usize + self.debugger as usize) * self.xccs as usize
    }

    /// The layouts that a kernel may expect for this GPU, the likeliest first.
    ///
    /// Kernels that do not state the sizes disagree about the registers of some GPUs.
    pub fn candidates(gpu: &NodeProperties) -> Vec<Self> {
        let mut layouts: Vec<Self> = gpu
            .traits()
            .queues
            .vector_register_bytes
            .iter()
            .map(|&bytes| Self::new(gpu, bytes))
            .collect();
        layouts.dedup();
        layouts
    }

    fn new(gpu: &NodeProperties, vector_register_bytes: u32) -> Self {
        /// The header, and a word that ends the stack.
        const STACK_OVERHEAD: u64 = 48;
        let traits = &gpu.traits().queues;
        let units = u64::from(gpu.compute_units() / gpu.xccs());
        let most_waves = traits
            .most_waves_per_engine
            .map_or(u64::MAX, |waves| waves * u64::from(gpu.shader_engines()));
        let waves = (units * traits.waves_per_unit).min(most_waves);
        let pages = |bytes: u64| bytes.next_multiple_of(PAGE.into());
        let stack = pages(STACK_OVERHEAD + waves * traits.control_stack_per_wave)
            .min(traits.largest_control_stack.unwrap_or(u64::MAX));
        let lds = u64::from(gpu.lds_size_in_kb) << 10;
        let others = traits.scalar_register_bytes + traits.hardware_register_bytes;
        let per_unit = u64::from(vector_register_bytes + others) + lds;
        let stated_or = |stated: u32, computed: u64| match stated {
            0 => u32::try_from(computed).unwrap_or(u32::MAX),
            _ => stated,
        };
        Self {
            control_stack: stated_or(gpu.ctl_stack_size, stack),
            area: stated_or(
                gpu.cwsr_size,
                stack + pages(units.saturating_mul(per_unit) & (u64::MAX >> 2)),
            ),
            debugger: stated_or(0, (waves * 32).next_multiple_of(64)),
            xccs: gpu.xccs(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpu(
        version: u32,
        units: u32,
        engines: u32,
        xccs: u32,
        lds_size_in_kb: u32,
    ) -> NodeProperties {
        NodeProperties {
            gfx_target_version: version,
            simd_count: units * 4,
            simd_per_cu: 4,
            array_count: engines,
            simd_arrays_per_engine: 1,
            num_xcc: xccs,
            lds_size_in_kb,
            ..Default::default()
        }
    }

    #[test]
    fn sizes_follow_the_kernels_formula() {
        for (gpu, control_stack, area, debugger, total) in [
            (
                gpu(90402, 304, 32, 8, 64),
                0x3000,
                0x162_1000,
                0xbe00,
                0xb16_7000,
            ),
            (
                gpu(90500, 256, 32, 8, 160),
                0x3000,
                0x15a_3000,
                0xa000,
                0xad6_8000,
            ),
            (
                gpu(100300, 80, 4, 1, 64),
                0x7000,
                0x1a9_7000,
                0x14000,
                0x1aa_b000,
            ),
            (
                gpu(100102, 20, 1, 1, 64),
                0x2000,
                0x6a_6000,
                0x5000,
                0x6a_b000,
            ),
            (
                gpu(110002, 32, 2, 1, 64),
                0x4000,
                0xaa_4000,
                0x8000,
                0xaa_c000,
            ),
        ] {
            let expected = Layout {
                control_stack,
                area,
                debugger,
                xccs: gpu.num_xcc,
            };
            assert_eq!(Layout::candidates(&gpu), [expected]);
            assert_eq!(expected.total(), total);
        }
    }

    #[test]
    fn gfx1151_has_two_sizes_unless_the_kernel_states_one() {
        let mut halo = gpu(110501, 40, 2, 1, 64);
        let areas = |gpu: &_| {
            Layout::candidates(gpu)
                .iter()
                .map(|layout| layout.area)
                .collect::<Vec<_>>()
        };
        assert_eq!(areas(&halo), [0x124_c000, 0xd4_c000]);
        halo.cwsr_size = 0x123_4000;
        assert_eq!(areas(&halo), [0x123_4000]);
    }
}
