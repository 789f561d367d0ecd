//! Samplers.

use std::cell::Cell;

use super::prelude::*;
use super::table::Slot;

/// The layout that AMD's later headers give `hsa_ext_sampler_descriptor_v2_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct WithMipmapFilter([u32; 3], [u32; 3]);

thread_local! {
    /// Where the export of `hsa_ext_sampler_create_v2` returns to. Tools come between it and the body.
    static CALLER: Cell<usize> = const { Cell::new(0) };
}

type CreateV2 = unsafe extern "C" fn(hsa_agent_t, *const c_void, *mut c_void) -> hsa_status_t;

/// # Safety
/// As for [`hsa_ext_sampler_create_v2`], whose arguments it passes on.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[unsafe(naked)]
#[unsafe(export_name = "hsa_ext_sampler_create_v2")]
pub unsafe extern "C" fn export_that_sees_its_caller() {
    // The return address becomes a fourth argument.
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("mov rcx, [rsp]", "jmp {}", sym call_slot);
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!("mov x3, x30", "b {}", sym call_slot);
}

/// # Safety
/// As for [`hsa_ext_sampler_create_v2`].
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
#[unsafe(export_name = "hsa_ext_sampler_create_v2")]
pub unsafe extern "C" fn export_that_sees_its_caller(
    agent: hsa_agent_t,
    descriptor: *const c_void,
    sampler: *mut c_void,
) -> hsa_status_t {
    // SAFETY: the caller's promise.
    unsafe { call_slot(agent, descriptor, sampler, 0) }
}

/// # Safety
/// As for [`hsa_ext_sampler_create_v2`].
unsafe extern "C" fn call_slot(
    agent: hsa_agent_t,
    descriptor: *const c_void,
    sampler: *mut c_void,
    caller: usize,
) -> hsa_status_t {
    let slot = const { Slot::of("hsa_ext_sampler_create_v2").unwrap() };
    let outer = CALLER.replace(caller);
    // SAFETY: the slot holds the body or a tool's function of its type.
    let status = unsafe {
        std::mem::transmute::<*mut c_void, CreateV2>(slot.get())(agent, descriptor, sampler)
    };
    CALLER.set(outer);
    status
}

fn isotropic(
    [coordinate_mode, filter_mode, mipmap_filter_mode]: [u32; 3],
    address_modes: [u32; 3],
) -> hsa_ext_sampler_descriptor_v3_t {
    hsa_ext_sampler_descriptor_v3_t {
        coordinate_mode,
        filter_mode,
        mipmap_filter_mode,
        address_modes,
        max_anisotropy: 0,
    }
}

const NO_FILTER: u32 = HSA_EXT_SAMPLER_FILTER_MODE_NONE.0;

/// # Safety
/// The descriptor must have the layout that the settings give, or else that its caller's names imply.
unsafe fn read_either_layout(
    runtime: &Runtime,
    descriptor: In<hsa_ext_sampler_descriptor_v2_t>,
) -> Result<hsa_ext_sampler_descriptor_v3_t> {
    let (old, vintages) = (descriptor.get()?, &runtime.images.vintages);
    let has_filter = match runtime.machine.config.sampler_has_mipmap_filter {
        Some(told) => told,
        None => vintages.has_mipmap_filter(descriptor.address(), CALLER.get())?,
    };
    if has_filter {
        // SAFETY: the caller's promise.
        let WithMipmapFilter(modes, address_modes) = unsafe { descriptor.cast() }.get()?;
        return Ok(isotropic(modes, address_modes));
    }
    let modes = [old.coordinate_mode, old.filter_mode, NO_FILTER];
    Ok(isotropic(modes, old.address_modes))
}

fn create(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: Result<hsa_ext_sampler_descriptor_v3_t>,
    sampler: Out<hsa_ext_sampler_t>,
) -> Result<()> {
    let gpu = runtime.machine.gpu(agent)?;
    sampler.check()?;
    sampler.put(runtime.images.create_sampler(gpu, &descriptor?)?)
}

entry_points!(
    fn hsa_ext_sampler_create(
        agent: hsa_agent_t,
        sampler_descriptor: In<hsa_ext_sampler_descriptor_t>,
        sampler: Out<hsa_ext_sampler_t>,
    ) -> Result<()> {
        let widened = sampler_descriptor.get().map(|old| {
            let modes = [old.coordinate_mode, old.filter_mode, NO_FILTER];
            isotropic(modes, [old.address_mode; 3])
        });
        create(current!()?, agent, widened, sampler)
    }

    /// It also takes the later layout of its descriptor, from a program that was built with that.
    fn hsa_ext_sampler_create_v2(
        agent: hsa_agent_t,
        sampler_descriptor: In<hsa_ext_sampler_descriptor_v2_t>,
        sampler: Out<hsa_ext_sampler_t>,
    ) -> Result<()> {
        let runtime = current!()?;
        // SAFETY: a client passes the structure of its own header.
        let descriptor = unsafe { read_either_layout(runtime, sampler_descriptor) };
        create(runtime, agent, descriptor, sampler)
    }

    fn hsa_ext_sampler_create_v3(
        agent: hsa_agent_t,
        sampler_descriptor: In<hsa_ext_sampler_descriptor_v3_t>,
        sampler: Out<hsa_ext_sampler_t>,
    ) -> Result<()> {
        create(current!()?, agent, sampler_descriptor.get(), sampler)
    }

    fn hsa_ext_sampler_destroy(agent: hsa_agent_t, sampler: hsa_ext_sampler_t) -> Result<()> {
        current!()?.machine.agent(agent)?;
        // SAFETY: the client has finished with it.
        unsafe { current!()?.images.destroy(sampler.handle) }
    }
);
