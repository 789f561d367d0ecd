//! Instruction set architectures and their wavefronts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::agent::check_profile;
use super::prelude::*;
use crate::gpu::Isa;
use crate::tools::file_holding;

const ISA_TAG: u64 = 0x4953_0000_0000;
/// A wavefront's handle is this and its size.
const WAVEFRONT_TAG: u64 = 0x5746_0000_0000;

pub const LARGEST_GROUP: u16 = 1024;
pub const LARGEST_GRID: hsa_dim3_t = hsa_dim3_t {
    x: i32::MAX as u32,
    y: u16::MAX as u32,
    z: u16::MAX as u32,
};
pub const FBARRIERS: u32 = 32;

pub fn handle(isa: Isa) -> hsa_isa_t {
    hsa_isa_t {
        handle: ISA_TAG | isa.number() as u64,
    }
}

fn find(isa: hsa_isa_t) -> Result<Isa> {
    Isa::by_number((isa.handle ^ ISA_TAG) as usize).ok_or(HSA_STATUS_ERROR_INVALID_ISA)
}

/// Up to ROCm 6.3, AMD's HIP and OpenCL refuse a GPU with two ISAs. Later ones read only the first.
///
/// # Safety
/// The callback's library must stay loaded.
unsafe fn wants_one_isa(callback: *const c_void) -> bool {
    // SAFETY: the caller's promise.
    unsafe { file_holding(callback) }.is_some_and(|path| {
        let name = Path::new(OsStr::from_bytes(path.as_bytes())).file_name();
        [&b"libamdhip64"[..], b"libamdocl64"]
            .iter()
            .any(|client| name.is_some_and(|name| name.as_bytes().starts_with(client)))
    })
}

/// # Safety
/// The client must have asked `value` of this ISA, since it makes room by the lengths of its names.
unsafe fn put_info(isa: Isa, value: Answer<hsa_isa_info_t>) -> Result<()> {
    answer!(match value {
        HSA_ISA_INFO_NAME_LENGTH => value.put(isa.to_string().len() as u32 + 1),
        HSA_ISA_INFO_NAME => {
            // SAFETY: the caller has room for the length that `NAME_LENGTH` gives.
            unsafe { value.put_unsized(format!("{isa}\0").as_bytes()) }
        }
        HSA_ISA_INFO_CALL_CONVENTION_COUNT => value.put(1u32),
        HSA_ISA_INFO_CALL_CONVENTION_INFO_WAVEFRONT_SIZE => value.put(64u32),
        HSA_ISA_INFO_CALL_CONVENTION_INFO_WAVEFRONTS_PER_COMPUTE_UNIT => value.put(40u32),
        HSA_ISA_INFO_MACHINE_MODELS => value.put([false, true]),
        HSA_ISA_INFO_PROFILES => value.put([true, false]),
        HSA_ISA_INFO_DEFAULT_FLOAT_ROUNDING_MODES
        | HSA_ISA_INFO_BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => value.put([false, false, true]),
        HSA_ISA_INFO_FAST_F16_OPERATION => value.put(true),
        HSA_ISA_INFO_WORKGROUP_MAX_DIM => value.put([LARGEST_GROUP; 3]),
        HSA_ISA_INFO_WORKGROUP_MAX_SIZE => value.put(u32::from(LARGEST_GROUP)),
        HSA_ISA_INFO_GRID_MAX_DIM => value.put(LARGEST_GRID),
        HSA_ISA_INFO_GRID_MAX_SIZE => value.put(u64::MAX),
        HSA_ISA_INFO_FBARRIER_MAX_SIZE => value.put(FBARRIERS),
        _ => Err(INVALID_ARGUMENT),
    })
}

entry_points!(
    /// Takes a name such as `amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-`.
    fn hsa_isa_from_name(name: Text, isa: Out<hsa_isa_t>) -> Result<()> {
        current!()?;
        isa.check()?;
        let found = Isa::by_name(&String::from_utf8_lossy(name.text()?));
        isa.put(handle(found.ok_or(HSA_STATUS_ERROR_INVALID_ISA_NAME)?))
    }

    /// Visits a GPU's own ISA, then that of its generic target if it has one.
    fn hsa_agent_iterate_isas(
        agent: hsa_agent_t,
        #[visits(data)] callback: Option<
            unsafe extern "C" fn(isa: hsa_isa_t, data: *mut c_void) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        let own = current!()?
            .machine
            .agent(agent)?
            .gpu
            .as_ref()
            .map(|gpu| gpu.isa);
        // SAFETY: the client keeps its callback during the call.
        let wants_one = |callback| unsafe { wants_one_isa(callback) };
        let generic = own
            .and_then(Isa::generic)
            .filter(|_| !callback.address().is_some_and(wants_one));
        callback.visit(own.into_iter().chain(generic).map(handle))
    }

    fn hsa_isa_get_info(
        isa: hsa_isa_t,
        attribute: hsa_isa_info_t,
        index: u32,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        current!()?;
        let isa = find(isa)?;
        value.check()?;
        ensure!(index == 0, HSA_STATUS_ERROR_INVALID_INDEX);
        // SAFETY: the client names both.
        unsafe { put_info(isa, value) }
    }

    fn hsa_isa_get_info_alt(
        isa: hsa_isa_t,
        attribute: hsa_isa_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        current!()?;
        // SAFETY: the client names both.
        unsafe { put_info(find(isa)?, value) }
    }

    fn hsa_isa_get_exception_policies(
        isa: hsa_isa_t,
        profile: hsa_profile_t,
        mask: Out<u16>,
    ) -> Result<()> {
        current!()?;
        find(isa).and(check_profile(profile))?;
        mask.put(0)
    }

    fn hsa_isa_get_round_method(
        isa: hsa_isa_t,
        fp_type: hsa_fp_type_t,
        flush_mode: hsa_flush_mode_t,
        round_method: Out<hsa_round_method_t>,
    ) -> Result<()> {
        current!()?;
        find(isa).and(required(fp_type.name().and(flush_mode.name())))?;
        round_method.put(HSA_ROUND_METHOD_SINGLE)
    }

    fn hsa_isa_iterate_wavefronts(
        isa: hsa_isa_t,
        #[visits(data)] callback: Option<
            unsafe extern "C" fn(wavefront: hsa_wavefront_t, data: *mut c_void) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        current!()?;
        let size = find(isa)?.processor.traits.wavefront_size;
        callback.visit([hsa_wavefront_t {
            handle: WAVEFRONT_TAG | u64::from(size),
        }])
    }

    fn hsa_wavefront_get_info(
        wavefront: hsa_wavefront_t,
        attribute: hsa_wavefront_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        current!()?;
        let size = wavefront.handle ^ WAVEFRONT_TAG;
        ensure!(size == 32 || size == 64, HSA_STATUS_ERROR_INVALID_WAVEFRONT);
        answer!(match value {
            HSA_WAVEFRONT_INFO_SIZE => value.put(size as u32),
            _ => Err(INVALID_ARGUMENT),
        })
    }

    fn hsa_isa_compatible(
        code_object_isa: hsa_isa_t,
        agent_isa: hsa_isa_t,
        result: Out<bool>,
    ) -> Result<()> {
        current!()?;
        result.put(find(code_object_isa)?.runs_on(find(agent_isa)?))
    }
);
