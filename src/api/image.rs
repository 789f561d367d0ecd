//! Images.

use super::prelude::*;
use crate::agent::GpuAgent;
use crate::image::{
    ALIGNMENT, Description, FORMAT_UNSUPPORTED, Format, Image, Layout, check_origin, in_memory,
};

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

fn one_level(old: In<hsa_ext_image_descriptor_t>) -> Result<hsa_ext_image_descriptor_v2_t> {
    let old = old.get()?;
    Ok(hsa_ext_image_descriptor_v2_t {
        geometry: old.geometry,
        width: old.width,
        height: old.height,
        depth: old.depth,
        array_size: old.array_size,
        format: old.format,
        mipmap_levels: 1,
    })
}

/// `pitches` is absent for an opaque image.
fn lay_out(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: Result<hsa_ext_image_descriptor_v2_t>,
    access: hsa_access_permission_t,
    pitches: Option<[usize; 2]>,
) -> Result<(GpuAgent<'_>, Description, Layout)> {
    let (gpu, descriptor) = (runtime.machine.agent(agent)?.as_gpu(), descriptor?);
    ensure!(descriptor.geometry.name().is_some(), INVALID_ARGUMENT);
    ensure!(
        matches!(
            access,
            HSA_ACCESS_PERMISSION_RO | HSA_ACCESS_PERMISSION_WO | HSA_ACCESS_PERMISSION_RW
        ),
        INVALID_ARGUMENT
    );
    let gpu = gpu.ok_or(FORMAT_UNSUPPORTED)?;
    let (traits, described) = (&gpu.traits().images, Description::new(&descriptor)?);
    let layout = match pitches {
        Some(pitches) => described.linear(traits, pitches),
        None => described.opaque(traits, runtime.machine.config.swizzle_3d_images),
    };
    Ok((gpu, described, layout?))
}

fn data_info((_, _, layout): (GpuAgent, Description, Layout)) -> hsa_ext_image_data_info_t {
    hsa_ext_image_data_info_t {
        size: layout.footprint.bytes,
        alignment: layout.alignment(),
    }
}

/// # Safety
/// `data` must be null, or as [`Images::create`](crate::image::Images::create) needs.
unsafe fn create(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: Result<hsa_ext_image_descriptor_v2_t>,
    data: *const c_void,
    pitches: Option<[usize; 2]>,
    image: Out<hsa_ext_image_t>,
) -> Result<()> {
    // A descriptor is the same for every access.
    let access = HSA_ACCESS_PERMISSION_RW;
    let (gpu, described, layout) = lay_out(runtime, agent, descriptor, access, pitches)?;
    ensure!(!data.is_null() && !image.is_null(), INVALID_ARGUMENT);
    // SAFETY: the caller's promise.
    image.put(unsafe { runtime.images.create(gpu, described, layout, data as usize) }?)
}

/// # Safety
/// As for [`create`], and `metadata` must be null, or all that its version has.
unsafe fn adopt(
    runtime: &Runtime,
    agent: hsa_agent_t,
    descriptor: Result<hsa_ext_image_descriptor_v2_t>,
    metadata: In<hsa_amd_image_descriptor_t>,
    data: *const c_void,
    image: Out<hsa_ext_image_t>,
) -> Result<()> {
    let (agent, address, named) = (runtime.machine.agent(agent)?, data as usize, descriptor?);
    ensure!(
        address != 0 && !image.is_null() && named.geometry.name().is_some(),
        INVALID_ARGUMENT
    );
    let gpu = agent.as_gpu().ok_or(FORMAT_UNSUPPORTED)?;
    ensure!(
        address.is_multiple_of(ALIGNMENT),
        HSA_STATUS_ERROR_INVALID_ALLOCATION
    );
    check_origin(gpu, metadata.get()?)?;
    // SAFETY: version 1 has a descriptor of eight words after its version and device.
    let [_, _, theirs @ ..] = unsafe { metadata.cast::<[u32; 10]>() }.get()?;
    let described = Description::new(&named)?;
    // SAFETY: the caller's promise.
    image.put(unsafe { runtime.images.adopt(gpu, described, address, theirs) }?)
}

/// # Safety
/// No kernel may use the image again.
unsafe fn destroy(runtime: &Runtime, agent: hsa_agent_t, image: hsa_ext_image_t) -> Result<()> {
    image_of(runtime, agent, image)?;
    // SAFETY: the caller's promise.
    unsafe { runtime.images.destroy(image.handle) }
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
    let (inside, texels) = image.region(region.offset, region.range)?;
    let outside = in_memory(texels, memory as usize, pitches);
    let (to, from) = if imports {
        (inside, outside)
    } else {
        (outside, inside)
    };
    // SAFETY: the caller vouches for the memory, and the client did for the image's data.
    unsafe { runtime.copies.copy_texels(to, from, texels) }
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
            one_level(image_descriptor),
            access_permission,
            None,
        )?))
    }

    /// The memory that an image needs for all its levels.
    fn hsa_ext_image_data_get_info_v2(
        agent: hsa_agent_t,
        image_descriptor: In<hsa_ext_image_descriptor_v2_t>,
        access_permission: hsa_access_permission_t,
        image_data_info: Out<hsa_ext_image_data_info_t>,
    ) -> Result<()> {
        let laid_out = lay_out(
            current!()?,
            agent,
            image_descriptor.get(),
            access_permission,
            None,
        );
        image_data_info.put(data_info(laid_out?))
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
            one_level(image_descriptor),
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
        // SAFETY: the client keeps the data for as long as it uses the image.
        unsafe {
            create(
                current!()?,
                agent,
                one_level(image_descriptor),
                image_data,
                None,
                image,
            )
        }
    }

    /// Import, export, copy and clear reach the first level. The others need views.
    fn hsa_ext_image_create_v2(
        agent: hsa_agent_t,
        image_descriptor: In<hsa_ext_image_descriptor_v2_t>,
        image_data: *const c_void,
        _access_permission: hsa_access_permission_t,
        image: Out<hsa_ext_image_t>,
    ) -> Result<()> {
        // SAFETY: the client keeps the data for as long as it uses the image.
        unsafe {
            create(
                current!()?,
                agent,
                image_descriptor.get(),
                image_data,
                None,
                image,
            )
        }
    }

    /// Makes a view of one level, to be destroyed like any image. Of `image_descriptor`, which may be
    /// null, only the format is read. Its texels must be of the same size as the image's.
    fn hsa_ext_image_mipmap_array_get_level(
        agent: hsa_agent_t,
        mipmapped_array: In<hsa_ext_image_t>,
        mip_level: u32,
        image_descriptor: In<hsa_ext_image_descriptor_v2_t>,
        level_image_out: Out<hsa_ext_image_t>,
    ) -> Result<()> {
        let runtime = current!()?;
        runtime.machine.gpu(agent)?;
        level_image_out.check()?;
        let image = runtime.images.get(mipmapped_array.get()?)?;
        let format = image_descriptor.get().ok().map(|named| named.format);
        level_image_out.put(runtime.images.view(image, mip_level, format)?)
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
        // SAFETY: the client keeps the data for as long as it uses the image.
        unsafe {
            create(
                current!()?,
                agent,
                one_level(image_descriptor),
                image_data,
                pitches,
                image,
            )
        }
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
        let (runtime, named) = (current!()?, one_level(image_descriptor));
        // SAFETY: the client passes whole metadata, and keeps the data for as long as it uses the image.
        unsafe { adopt(runtime, agent, named, image_layout, image_data, image) }
    }

    /// The same, with levels. Without `image_layout` it makes an opaque image.
    fn hsa_amd_image_create_v2(
        agent: hsa_agent_t,
        image_descriptor: In<hsa_ext_image_descriptor_v2_t>,
        image_layout: In<hsa_amd_image_descriptor_t>,
        image_data: *const c_void,
        _access_permission: hsa_access_permission_t,
        image: Out<hsa_ext_image_t>,
    ) -> Result<()> {
        let (runtime, named) = (current!()?, image_descriptor.get());
        if image_layout.get().is_err() {
            // SAFETY: the client keeps the data for as long as it uses the image.
            return unsafe { create(runtime, agent, named, image_data, None, image) };
        }
        // SAFETY: the client passes whole metadata, and keeps the data for as long as it uses the image.
        unsafe { adopt(runtime, agent, named, image_layout, image_data, image) }
    }

    fn hsa_ext_image_destroy(agent: hsa_agent_t, image: hsa_ext_image_t) -> Result<()> {
        // SAFETY: the client has finished with it.
        unsafe { destroy(current!()?, agent, image) }
    }

    /// Either call destroys any image or view.
    fn hsa_ext_image_destroy_v2(agent: hsa_agent_t, image: hsa_ext_image_t) -> Result<()> {
        // SAFETY: the client has finished with it.
        unsafe { destroy(current!()?, agent, image) }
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
        let count = if image.described().named_format.channel_order
            == HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH.0
        {
            1
        } else {
            4
        };
        // SAFETY: the client passed that many components.
        let component = |index| unsafe { data.cast::<u32>().add(index).read_unaligned() };
        let texel = image
            .described()
            .format
            .encode(&(0..count).map(component).collect::<Vec<_>>());
        let (place, texels) = image.region(region.offset, region.range)?;
        // SAFETY: the client vouched for the image's data when it made the image.
        unsafe { current!()?.copies.fill_texels(place, texels, &texel) }
    }
);
