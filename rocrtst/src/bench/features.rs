//! Virtual and managed memory, sharing, blocking copies and images.

use rocrtst::*;

use crate::measure::{Sample, repeated};

pub fn virtual_memory() -> Sample {
    const SIZE: usize = 2 * MIB;
    let system = System::start();
    let pool = system.gpu.pool(COARSE);
    let access = hsa_amd_memory_access_desc_t {
        permissions: HSA_ACCESS_PERMISSION_RW,
        agent_handle: system.gpu,
    };
    // SAFETY: the call takes only numbers, and its output.
    let address = out(|it| unsafe { hsa_amd_vmem_address_reserve(it, SIZE, 0, 0) });
    // SAFETY: the addresses stay reserved, and nothing else uses them.
    repeated(10, || unsafe {
        let handle = out(|it| hsa_amd_vmem_handle_create(pool, SIZE, MEMORY_TYPE_PINNED, 0, it));
        hsa_amd_vmem_map(address, SIZE, 0, handle, 0).check();
        hsa_amd_vmem_set_access(address, SIZE, &access, 1).check();
        hsa_amd_vmem_unmap(address, SIZE).check();
        hsa_amd_vmem_handle_release(handle).check();
    })
}

pub fn managed_memory() -> Sample {
    let (system, flags) = (System::start(), HSA_AMD_VMEM_ADDRESS_NO_REGISTER.0.into());
    let mut access = hsa_amd_svm_attribute_pair_t {
        attribute: HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE.0.into(),
        value: system.gpu.handle,
    };
    // SAFETY: each range is used only between its reservation and its release.
    repeated(10, || unsafe {
        let pages = out(|it| hsa_amd_vmem_address_reserve_align(it, MIB, 0, 0, flags));
        hsa_amd_svm_attributes_set(pages, MIB, &mut access, 1).check();
        hsa_amd_vmem_address_free(pages, MIB).check();
    })
}

pub fn ipc() -> Sample {
    let system = System::start();
    let data = system.vram(8 * MIB);
    // SAFETY: the buffer outlives its handle and each attachment.
    repeated(1, || unsafe {
        let handle = out(|it| hsa_amd_ipc_memory_create(data.address, data.size, it));
        let attached = out(|it| hsa_amd_ipc_memory_attach(&handle, data.size, 0, null(), it));
        hsa_amd_ipc_memory_detach(attached).check();
    })
}

pub fn blocking_copy() -> Sample {
    let system = System::start();
    let (source, target) = (vec![1u8; 4 * KIB], system.vram(4 * KIB));
    // SAFETY: both buffers have that size.
    repeated(10, || unsafe {
        hsa_memory_copy(target.address, source.as_ptr().cast(), 4 * KIB).check()
    })
}

/// Runs `operation` on a description of a 64 by 64 image of words, and VRAM that holds one.
fn with_image(
    operation: impl Fn(&System, &hsa_ext_image_descriptor_t, &Buffer) -> Sample,
) -> Sample {
    let format = hsa_ext_image_format_t {
        channel_type: HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32.0,
        channel_order: HSA_EXT_IMAGE_CHANNEL_ORDER_R.0,
    };
    let descriptor = hsa_ext_image_descriptor_t {
        geometry: HSA_EXT_IMAGE_GEOMETRY_2D,
        width: 64,
        height: 64,
        depth: 0,
        array_size: 0,
        format,
    };
    let system = System::start();
    operation(&system, &descriptor, &system.vram(2 * MIB))
}

fn new_image(
    gpu: hsa_agent_t,
    descriptor: &hsa_ext_image_descriptor_t,
    data: &Buffer,
) -> hsa_ext_image_t {
    // SAFETY: the buffer is aligned and large enough for any layout of the image.
    out(|it| unsafe {
        hsa_ext_image_create(gpu, descriptor, data.address, HSA_ACCESS_PERMISSION_RW, it)
    })
}

pub fn image_lifetime() -> Sample {
    with_image(|system, descriptor, data| {
        // SAFETY: each image is destroyed once.
        repeated(10, || unsafe {
            hsa_ext_image_destroy(system.gpu, new_image(system.gpu, descriptor, data)).check()
        })
    })
}

pub fn image_import() -> Sample {
    with_image(|system, descriptor, data| {
        let (image, source) = (
            new_image(system.gpu, descriptor, data),
            system.host(64 * 64 * 4),
        );
        let region = hsa_ext_image_region_t {
            offset: hsa_dim3_t { x: 0, y: 0, z: 0 },
            range: hsa_dim3_t { x: 64, y: 64, z: 1 },
        };
        // SAFETY: the source has the size of the region.
        repeated(1, || unsafe {
            hsa_ext_image_import(system.gpu, source.address, 0, 0, image, &region).check()
        })
    })
}
