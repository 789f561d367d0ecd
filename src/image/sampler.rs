//! The words that a kernel finds behind a sampler's handle.

use crate::abi::*;
use crate::error::Result;
use crate::gpu::ImageTraits;

const MOST_ANISOTROPY: u32 = 16;

pub fn descriptor(
    gpu: &ImageTraits,
    sampler: &hsa_ext_sampler_descriptor_v3_t,
) -> Result<[u32; 8]> {
    let unknown = |what| {
        explained!(
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "a sampler has an unknown {what}: {sampler:?}"
        )
    };
    let mut modes = match hsa_ext_sampler_coordinate_mode_t(sampler.coordinate_mode) {
        HSA_EXT_SAMPLER_COORDINATE_MODE_UNNORMALIZED => 1 << 15,
        HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED => 0,
        _ => return Err(unknown("coordinate mode")),
    };
    for (axis, mode) in sampler.address_modes.into_iter().enumerate() {
        let clamp = match hsa_ext_sampler_addressing_mode_t(mode) {
            HSA_EXT_SAMPLER_ADDRESSING_MODE_UNDEFINED | HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT => 0,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT => 1,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE => 2,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_BORDER => 6,
            _ => return Err(unknown("address mode")),
        };
        modes |= clamp << (3 * axis);
    }
    let ratio = sampler.max_anisotropy.clamp(1, MOST_ANISOTROPY).ilog2();
    let (filter, ratio) = match hsa_ext_sampler_filter_mode_t(sampler.filter_mode) {
        HSA_EXT_SAMPLER_FILTER_MODE_NEAREST => (0, 0),
        HSA_EXT_SAMPLER_FILTER_MODE_LINEAR if ratio == 0 => (1, 0),
        HSA_EXT_SAMPLER_FILTER_MODE_LINEAR => (3, ratio),
        _ => return Err(unknown("filter")),
    };
    let between_levels = match hsa_ext_sampler_filter_mode_t(sampler.mipmap_filter_mode) {
        HSA_EXT_SAMPLER_FILTER_MODE_NONE => 0,
        HSA_EXT_SAMPLER_FILTER_MODE_NEAREST => 1,
        HSA_EXT_SAMPLER_FILTER_MODE_LINEAR => 2,
        _ => return Err(unknown("mipmap filter")),
    };
    let filters = filter << 20 | filter << 22 | between_levels << 26;
    let max_lod = 0xfff << gpu.max_lod_shift;
    Ok([modes | ratio << 9, max_lod, filters, 0, 0, 0, 0, 0])
}
