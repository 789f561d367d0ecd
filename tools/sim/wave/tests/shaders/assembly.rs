//! Wraps a few lines of assembly in a kernel.

use kfdsim_wave::{Dispatch, Stop, Target};

use crate::gpu::Gpu;
use crate::toolchain::{Temporary, for_gpu};

/// Words of memory behind `s[4:5]`, each holding its own index plus this at first.
pub const DATA: u32 = 0xd000;
const DATA_WORDS: u32 = 1024;

pub struct Program {
    pub gpu: Gpu,
    pub dispatch: Dispatch,
    data: u64,
    output: u64,
}

impl Program {
    /// One wave that runs `body` with its lane number in v0, zero in v1 and a data address in
    /// `s[4:5]`. s30 and v30 keep what s4 and v1 were launched with.
    /// Its result is v1. `directives` go in the descriptor, and `appendix` after the code.
    pub fn with(target: Target, body: &str, directives: &str, appendix: &str) -> Self {
        let (lanes, all_lanes, accumulators) = match target.major() {
            9 if target.has_unified_registers() => {
                (64, "s_mov_b64 exec, -1", ".amdhsa_accum_offset 32")
            }
            9 => (64, "s_mov_b64 exec, -1", ""),
            _ => (32, "s_mov_b32 exec_lo, -1", ".amdhsa_wavefront_size32 1"),
        };
        let body = body.replace(';', "\n");
        let directives = directives.replace(';', "\n");
        let text = format!(
            ".text
            .globl main
            .protected main
            .p2align 8
            main:
                s_mov_b32 s30, s4
                v_mov_b32 v30, v1
                s_load_dwordx4 s[4:7], s[0:1], 0
                v_mov_b32 v1, 0
                v_lshlrev_b32 v31, 2, v0
            body:
                {body}
                {all_lanes}
                global_store_dword v31, v1, s[6:7]
                s_endpgm
                {appendix}
            .rodata
            .p2align 6
            .amdhsa_kernel main
                .amdhsa_user_sgpr_kernarg_segment_ptr 1
                .amdhsa_group_segment_fixed_size 1024
                .amdhsa_float_denorm_mode_32 3
                .amdhsa_next_free_vgpr 64
                .amdhsa_next_free_sgpr 32
                {accumulators}
                {directives}
            .end_amdhsa_kernel"
        );
        let source = Temporary::new("s");
        std::fs::write(&source.0, text).unwrap();
        let mut gpu = Gpu::load(target, &for_gpu(&source.0, target, ""));
        let (data, output) = (
            gpu.allocate(DATA..DATA + DATA_WORDS),
            gpu.allocate([0; 1024]),
        );
        let dispatch = gpu.dispatch("main", [lanes.into(), 1, 1], [lanes, 1, 1], &[data, output]);
        Self {
            gpu,
            dispatch,
            data,
            output,
        }
    }

    pub fn new(target: Target, body: &str) -> Self {
        Self::with(target, body, "", "")
    }

    /// The result of each work-item of a group.
    pub fn run(&self) -> Result<Vec<u32>, Stop> {
        kfdsim_wave::run(&self.gpu, &self.dispatch)?;
        Ok(self
            .gpu
            .read(self.output)
            .take(self.dispatch.workgroup[0].into())
            .collect())
    }

    pub fn data(&self) -> Vec<u32> {
        self.gpu.read(self.data).collect()
    }

    pub fn data_address(&self) -> u64 {
        self.data
    }
}
