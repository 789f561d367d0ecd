//! Which GPU can map which memory, as `kfd_mem_attach` decides.

use super::memory::Object;
use super::{Device, Outcome, Process, refuse, require};
use libc::EINVAL;
use rocr_uapi::kfd::AllocFlags;

/// The interface version of the first kernels that give an APU system memory when it asks for VRAM.
const APUS_USE_GTT: u16 = 16;

impl Process {
    pub(super) fn vram_is_gtt(&self, device: &Device) -> bool {
        device.gpu.apu != 0 && self.is_at_least(APUS_USE_GTT)
    }

    /// `holder` is the GPU that the object was made or imported on.
    pub(super) fn attach(&self, device: &Device, holder: &Device, object: &Object) -> Outcome {
        let owner = &self.devices[object.owner];
        let (near, far) = (&device.gpu, &owner.gpu);
        if self.settings.iommu != 0 && holder.gpu.card != far.card && holder.gpu.card != near.card {
            self.log.report(&format!(
                "GPU {}'s memory was imported on GPU {} and mapped to GPU {}, which the kernel does as if it were a doorbell",
                owner.index, holder.index, device.index
            ));
            return Err(refuse(
                EINVAL,
                "an import from another card was mapped to a peer",
            ));
        }
        let reaches = if object.flags.contains(AllocFlags::VRAM) {
            self.reaches_vram(device, object.owner)
        } else {
            // Registers are reached over PCIe even within a hive.
            let registers = AllocFlags::DOORBELL | AllocFlags::MMIO_REMAP;
            !object.flags.intersects(registers) || self.reaches_card(device, owner)
        };
        require(reaches, EINVAL, "this GPU cannot reach its peer's memory")
    }

    fn reaches_card(&self, device: &Device, owner: &Device) -> bool {
        let over_pcie = self.settings.p2p != 0 && owner.gpu.large_bar != 0;
        device.gpu.card == owner.gpu.card || self.vram_is_gtt(device) || over_pcie
    }

    pub(super) fn reaches_vram(&self, device: &Device, owner: usize) -> bool {
        let owner = &self.devices[owner];
        let over_xgmi = owner.gpu.hive_id != 0 && owner.gpu.hive_id == device.gpu.hive_id;
        self.vram_is_gtt(owner) || over_xgmi || self.reaches_card(device, owner)
    }
}
