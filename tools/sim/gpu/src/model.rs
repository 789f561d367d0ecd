//! What differs from one GPU to another.

use kfdsim_wave::Target;

#[derive(Clone, Copy, Debug)]
pub struct Model {
    /// 90402 is gfx942.
    pub version: u32,
    pub xccs: u32,
    /// Over all XCCs.
    pub shader_engines: u32,
    pub lds_bytes: u32,
    /// The version of the packet processor's firmware.
    pub firmware: u32,
    /// The link to the host has PCIe atomics.
    pub host_atomics: bool,
    /// Kernels complete without running.
    pub retire_only: bool,
}

impl Model {
    pub fn major(&self) -> u32 {
        self.version / 10000
    }

    /// Its instruction set, if the interpreter has it.
    pub(crate) fn target(&self) -> Option<Target> {
        Target::from_version(self.major(), self.version / 100 % 100, self.version % 100)
    }

    /// Otherwise a preempted wave only pauses.
    pub fn can_save_waves(&self) -> bool {
        self.target().is_some_and(Target::can_save_waves)
    }
}

pub fn target_name(version: u32) -> String {
    format!(
        "gfx{}{}{:x}",
        version / 10000,
        version / 100 % 100,
        version % 100
    )
}
