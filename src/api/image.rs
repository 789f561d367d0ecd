//! Images and samplers.

use super::prelude::*;
use crate::image::{ALIGNMENT, Format, Image, Layout, check_origin};

fn capability(
    runtime: &Runtime,
    agent: hsa_agent_t,
    geometry: hsa_ext_image_geometry_t,
    format: In<hsa_ext_image_format_t>,
) -> Result<u32> {
    let gpu = runtime.machine.agent(agent)?.as_gpu();
    ensure!(
        geometry.0 <= HSA_EXT_IMAGE_GEOMETRY_2DADEPTH.0,
        INVALID_ARGUMENT
    );
    let format = Format::find(format.get()?, geometry);
    Ok(gpu.and(format).map_or(0, |format| format.capability))
}

fn check_linear(layout: hsa_ext_image_data_layout_t) -> Result<()> {
    ensure!(layout == HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR, INVALID_ARGUMENT);
    Ok(())
}

/// `pitches` is absent for an opaque image.
fn lay_out(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: In<hsa_ext_image_descriptor_t>,
    access: hsa_access_permission_t,
    pitches: Option<[usize; 2]>,
) -> Result<Layout> {
    let gpu = runtime.machine.agent(agent)?.as_gpu();
    let descriptor = descriptor.get()?;
    ensure!(
        descriptor.geometry.0 <= HSA_EXT_IMAGE_GEOMETRY_2DADEPTH.0,
        INVALID_ARGUMENT
    );
    ensure!(
        matches!(
            access,
            HSA_ACCESS_PERMISSION_RO | HSA_ACCESS_PERMISSION_WO | HSA_ACCESS_PERMISSION_RW
        ),
        INVALID_ARGUMENT
    );
    let gpu = gpu.ok_or(hsa_status_t(
        HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED.0,
    ))?;
    Layout::new(
        &gpu.traits().images,
        &descriptor,
        pitches.unwrap_or_default(),
    )
}

fn data_info(layout: Layout) -> hsa_ext_image_data_info_t {
    hsa_ext_image_data_info_t {
        size: layout.bytes(),
        alignment: ALIGNMENT,
    }
}

fn create(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: In<hsa_ext_image_descriptor_t>,
    data: *const c_void,
    pitches: Option<[usize; 2]>,
    image: Out<hsa_ext_image_t>,
) -> Result<()> {
    // A descriptor is the same for every access.
    let layout = lay_out(
        runtime,
        agent,
        descriptor,
        HSA_ACCESS_PERMISSION_RW,
        pitches,
    )?;
    image.check()?;
    ensure!(!data.is_null(), INVALID_ARGUMENT);
    let Runtime {
        images, machine, ..
    } = runtime;
    let new = Image {
        layout,
        named_format: descriptor.get()?.format,
        address: data as usize,
        is_linear: true,
    };
    image.put(images.create(machine.gpu(agent)?, new)?)
}

fn image_of(runtime: &Runtime, agent: hsa_agent_t, image: hsa_ext_image_t) -> Result<Image> {
    runtime.machine.agent(agent)?;
    runtime.images.get(image)
}

/// Copies between a region of an image and the client's memory.
///
/// # Safety
/// `memory` must be null, or hold the region at these pitches.
unsafe fn exchange(
    runtime: &Runtime,
    image: Image,
    region: In<hsa_ext_image_region_t>,
    memory: *const c_void,
    pitches: [usize; 2],
    imports: bool,
) -> Result<()> {
    let region = region.get()?;
    ensure!(!memory.is_null(), INVALID_ARGUMENT);
    let inside = image.window(region.offset, region.range)?;
    let outside = image.in_memory(inside, memory as usize, pitches);
    let (to, from) = if imports {
        (inside, outside)
    } else {
        (outside, inside)
    };
    // SAFETY: the caller vouches for the memory, and the client did for the image's data.
    unsafe { to.copy_from(&runtime.copies, from) }
}

fn create_sampler(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: Result<hsa_ext_sampler_descriptor_v2_t>,
    sampler: Out<hsa_ext_sampler_t>,
) -> Result<()> {
    let Runtime {
        images, machine, ..
    } = runtime;
    let gpu = machine.gpu(agent)?;
    sampler.check()?;
    sampler.put(images.create_sampler(gpu, &descriptor?)?)
}

entry_points!(
    fn hsa_ext_image_get_capability(
        agent: hsa_agent_t,
        geometry: hsa_ext_image_geometry_t,
        image_format: In<hsa_ext_image_format_t>,
        capability_mask: Out<u32>,
    ) -> Result<()> {
        capability_mask.put(capability(current!()?, agent, geometry, image_format)?)
    }

    fn hsa_ext_image_get_capability_with_layout(
        agent: hsa_agent_t,
        geometry: hsa_ext_image_geometry_t,
        image_format: In<hsa_ext_image_format_t>,
        image_data_layout: hsa_ext_image_data_layout_t,
        capability_mask: Out<u32>,
    ) -> Result<()> {
        current!().and(check_linear(image_data_layout))?;
        capability_mask.put(capability(current!()?, agent, geometry, image_format)?)
    }

    fn hsa_ext_image_data_get_info(
        agent: hsa_agent_t,
        image_descriptor: In<hsa_ext_image_descriptor_t>,
        access_permission: hsa_access_permission_t,
        image_data_info: Out<hsa_ext_image_data_info_t>,
    ) -> Result<()> {
        image_data_info.put(data_info(lay_out(
            current!()?,
            agent,
            image_descriptor,
            access_permission,
            None,
        )?))
    }

    /// A pitch of 0 asks for the least that the GPU can use.
    fn hsa_ext_image_data_get_info_with_layout(
        agent: hsa_agent_t,
        image_descriptor: In<hsa_ext_image_descriptor_t>,
        access_permission: hsa_access_permission_t,
        image_data_layout: hsa_ext_image_data_layout_t,
        image_data_row_pitch: usize,
        image_data_slice_pitch: usize,
        image_data_info: Out<hsa_ext_image_data_info_t>,
    ) -> Result<()> {
        current!().and(check_linear(image_data_layout))?;
        let pitches = Some([image_data_row_pitch, image_data_slice_pitch]);
        image_data_info.put(data_info(lay_out(
            current!()?,
            agent,
            image_descriptor,
            access_permission,
            pitches,
        )?))
    }

    fn hsa_ext_image_create(
        agent: hsa_agent_t,
        image_descriptor: In<hsa_ext_image_descriptor_t>,
        image_data: *const c_void,
        _access_permission: hsa_access_permission_t,
        image: Out<hsa_ext_image_t>,
    ) -> Result<()> {
        create(
            current!()?,
            agent,
            image_descriptor,
            image_data,
            None,
            image,
        )
    }

    fn hsa_ext_image_create_with_layout(
        agent: hsa_agent_t,
        image_descriptor: In<hsa_ext_image_descriptor_t>,
        image_data: *const c_void,
        _access_permission: hsa_access_permission_t,
        image_data_layout: hsa_ext_image_data_layout_t,
        image_data_row_pitch: usize,
        image_data_slice_pitch: usize,
        image: Out<hsa_ext_image_t>,
    ) -> Result<()> {
        current!().and(check_linear(image_data_layout))?;
        let pitches = Some([image_data_row_pitch, image_data_slice_pitch]);
        create(
            current!()?,
            agent,
            image_descriptor,
            image_data,
            pitches,
            image,
        )
    }

    /// Makes an image of a buffer from `hsa_amd_interop_map_buffer`. `image_layout` is its metadata.
    fn hsa_amd_image_create(
        agent: hsa_agent_t,
        image_descriptor: In<hsa_ext_image_descriptor_t>,
        image_layout: In<hsa_amd_image_descriptor_t>,
        image_data: *const c_void,
        _access_permission: hsa_access_permission_t,
        image: Out<hsa_ext_image_t>,
    ) -> Result<()> {
        let Runtime {
            images, machine, ..
        } = current!()?;
        let (agent, address) = (machine.agent(agent)?, image_data as usize);
        let named = image_descriptor.get()?;
        ensure!(
            address != 0 && !image.is_null() && named.geometry.name().is_some(),
            INVALID_ARGUMENT
        );
        let gpu = agent.as_gpu().ok_or(hsa_status_t(
            HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED.0,
        ))?;
        ensure!(
            address.is_multiple_of(ALIGNMENT),
            HSA_STATUS_ERROR_INVALID_ALLOCATION
        );
        check_origin(gpu, image_layout.get()?)?;
        // SAFETY: version 1 has a descriptor of eight words after its version and device.
        let [_, _, theirs @ ..] = unsafe { image_layout.cast::<[u32; 10]>() }.get()?;
        image.put(images.adopt(gpu, &named, address, theirs)?)
    }

    fn hsa_ext_image_destroy(agent: hsa_agent_t, image: hsa_ext_image_t) -> Result<()> {
        image_of(current!()?, agent, image)?;
        current!()?.images.destroy(image.handle)
    }

    /// The formats must be the same, except that sRGBA and 8-bit RGBA are converted.
    fn hsa_ext_image_copy(
        agent: hsa_agent_t,
        src_image: hsa_ext_image_t,
        src_offset: In<hsa_dim3_t>,
        dst_image: hsa_ext_image_t,
        dst_offset: In<hsa_dim3_t>,
        range: In<hsa_dim3_t>,
    ) -> Result<()> {
        let (source, destination) = (
            image_of(current!()?, agent, src_image)?,
            image_of(current!()?, agent, dst_image)?,
        );
        let (from, range) = ((&source, src_offset.get()?), range.get()?);
        // SAFETY: the client vouched for each image's data when it made the image.
        unsafe { destination.copy_from(&current!()?.copies, dst_offset.get()?, from, range) }
    }

    fn hsa_ext_image_import(
        agent: hsa_agent_t,
        src_memory: *const c_void,
        src_row_pitch: usize,
        src_slice_pitch: usize,
        dst_image: hsa_ext_image_t,
        image_region: In<hsa_ext_image_region_t>,
    ) -> Result<()> {
        let (runtime, image) = (current!()?, image_of(current!()?, agent, dst_image)?);
        // SAFETY: the client passes memory that holds the region.
        unsafe {
            exchange(
                runtime,
                image,
                image_region,
                src_memory,
                [src_row_pitch, src_slice_pitch],
                true,
            )
        }
    }

    fn hsa_ext_image_export(
        agent: hsa_agent_t,
        src_image: hsa_ext_image_t,
        dst_memory: *mut c_void,
        dst_row_pitch: usize,
        dst_slice_pitch: usize,
        image_region: In<hsa_ext_image_region_t>,
    ) -> Result<()> {
        let (runtime, image) = (current!()?, image_of(current!()?, agent, src_image)?);
        // SAFETY: the client passes memory that holds the region.
        unsafe {
            exchange(
                runtime,
                image,
                image_region,
                dst_memory,
                [dst_row_pitch, dst_slice_pitch],
                false,
            )
        }
    }

    /// `data` is four floats or integers, as the format is read; for a depth image, one float.
    fn hsa_ext_image_clear(
        agent: hsa_agent_t,
        image: hsa_ext_image_t,
        data: *const c_void,
        image_region: In<hsa_ext_image_region_t>,
    ) -> Result<()> {
        let (image, region) = (image_of(current!()?, agent, image)?, image_region.get()?);
        ensure!(!data.is_null(), INVALID_ARGUMENT);
        let count = if image.named_format.channel_order == HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH.0 {
            1
        } else {
            4
        };
        // SAFETY: the client passed that many components.
        let component = |index| unsafe { data.cast::<u32>().add(index).read_unaligned() };
        let texel = image
            .layout
            .format
            .encode(&(0..count).map(component).collect::<Vec<_>>());
        let window = image.window(region.offset, region.range)?;
        // SAFETY: the client vouched for the image's data when it made the image.
        unsafe { window.fill(&current!()?.copies, &texel) }
    }

    fn hsa_ext_sampler_create(
        agent: hsa_agent_t,
        sampler_descriptor: In<hsa_ext_sampler_descriptor_t>,
        sampler: Out<hsa_ext_sampler_t>,
    ) -> Result<()> {
        let widen = |old: hsa_ext_sampler_descriptor_t| hsa_ext_sampler_descriptor_v2_t {
            coordinate_mode: old.coordinate_mode,
            filter_mode: old.filter_mode,
            address_modes: [old.address_mode; 3],
        };
        create_sampler(
            current!()?,
            agent,
            sampler_descriptor.get().map(widen),
            sampler,
        )
    }

    fn hsa_ext_sampler_create_v2(
        agent: hsa_agent_t,
        sampler_descriptor: In<hsa_ext_sampler_descriptor_v2_t>,
        sampler: Out<hsa_ext_sampler_t>,
    ) -> Result<()> {
        create_sampler(current!()?, agent, sampler_descriptor.get(), sampler)
    }

    fn hsa_ext_sampler_destroy(agent: hsa_agent_t, sampler: hsa_ext_sampler_t) -> Result<()> {
        current!()?.machine.agent(agent)?;
        current!()?.images.destroy(sampler.handle)
    }
);
