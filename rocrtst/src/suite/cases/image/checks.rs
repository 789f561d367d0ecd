//! What must hold on any GPU with images.

use super::super::support::*;
use super::fixture::*;

const SHAPES: [(hsa_ext_image_geometry_t, [u32; 3]); 6] = [
    (HSA_EXT_IMAGE_GEOMETRY_1D, [70, 1, 1]),
    (HSA_EXT_IMAGE_GEOMETRY_1DB, [128, 1, 1]),
    (HSA_EXT_IMAGE_GEOMETRY_1DA, [70, 5, 1]),
    (HSA_EXT_IMAGE_GEOMETRY_2D, [70, 7, 1]),
    (HSA_EXT_IMAGE_GEOMETRY_2DA, [70, 7, 5]),
    (HSA_EXT_IMAGE_GEOMETRY_3D, [70, 7, 4]),
];

pub unsafe fn a_kernel_and_an_export_see_what_was_imported(fixture: &Fixture) {
    for (geometry, size) in SHAPES {
        let image = fixture.image(geometry, size, RGBA, UNORM8);
        let bytes = pattern(1, 4 * size.iter().product::<u32>() as usize);
        fixture.import(&image, &bytes);
        assert_close(&fixture.read(&image), &unorm(&bytes), 1e-6);
        assert_bytes(&fixture.export(&image, 4), &bytes);
    }
}

pub unsafe fn regions_change_nothing_around_them(fixture: &Fixture) {
    let size = [70, 7, 5];
    let [first, second] =
        [(); 2].map(|()| fixture.image(HSA_EXT_IMAGE_GEOMETRY_2DA, size, RGBA, UNORM8));
    let (gpu, mut expected, other) = (first.gpu, pattern(1, 9800), pattern(2, 9800));
    fixture.import(&first, &expected);
    fixture.import(&second, &other);
    let mut expect = |offset: [usize; 3], texel: &dyn Fn(usize, usize, usize) -> Vec<u8>| {
        for index in 0..3 * 2 * 2 {
            let [x, y, z] = [index % 3, index / 3 % 2, index / 6];
            let at = 4 * (offset[0] + x + 70 * (offset[1] + y + 7 * (offset[2] + z)));
            expected[at..][..4].copy_from_slice(&texel(x, y, z));
        }
    };
    let (range, pitched) = ([3, 2, 2], fixture.system.host_with(&other));
    hsa_ext_image_import(
        gpu,
        pitched.address,
        20,
        100,
        first.handle,
        &region([1, 2, 3], range),
    )
    .check();
    expect([1, 2, 3], &|x, y, z| {
        other[4 * x + 20 * y + 100 * z..][..4].to_vec()
    });
    hsa_ext_image_copy(
        gpu,
        second.handle,
        &dim([5, 1, 0]),
        first.handle,
        &dim([67, 5, 1]),
        &dim(range),
    )
    .check();
    expect([67, 5, 1], &|x, y, z| {
        other[4 * (5 + x + 70 * (1 + y + 7 * z))..][..4].to_vec()
    });
    let color: Color = [0.0, 1.0, 0.2, 7.0];
    hsa_ext_image_clear(
        gpu,
        first.handle,
        color.as_ptr().cast(),
        &region([30, 0, 0], range),
    )
    .check();
    expect([30, 0, 0], &|_, _, _| vec![0, 255, 51, 255]);
    assert_bytes(&fixture.export(&first, 4), &expected);
}

/// The smaller image is staged, and the larger pinned.
pub unsafe fn ordinary_memory_keeps_the_bytes_between_its_rows(fixture: &Fixture) {
    const PITCH: usize = 333;
    for rows in [9, 2100] {
        let size = [70, rows, 1];
        let (image, whole) = (
            fixture.image(FLAT, size, RGBA, UNORM8),
            region([0; 3], size),
        );
        let source = pattern(1, PITCH * rows as usize);
        let mut target = vec![7u8; source.len()];
        hsa_ext_image_import(
            image.gpu,
            source.as_ptr().cast(),
            PITCH,
            0,
            image.handle,
            &whole,
        )
        .check();
        hsa_ext_image_export(
            image.gpu,
            image.handle,
            target.as_mut_ptr().cast(),
            PITCH,
            0,
            &whole,
        )
        .check();
        let mut expected = source.clone();
        expected
            .chunks_mut(PITCH)
            .for_each(|row| row[280..].fill(7));
        assert_bytes(&target, &expected);
    }
}

pub unsafe fn a_copy_crosses_between_gpus(first: &Fixture, second: &Fixture) {
    let (size, bytes, origin) = ([70, 7, 1], pattern(1, 1960), dim([0; 3]));
    let [from, to] = [first, second].map(|it| it.image(FLAT, size, RGBA, UNORM8));
    first.import(&from, &bytes);
    hsa_ext_image_copy(to.gpu, from.handle, &origin, to.handle, &origin, &dim(size)).check();
    assert_bytes(&second.export(&to, 4), &bytes);
}

pub unsafe fn clears_and_kernels_agree_on_every_format(fixture: &Fixture) {
    let mut formats = 0;
    for (order, kind) in (0..18).flat_map(|order| (0..16).map(move |kind| (order, kind))) {
        let (order, kind) = (
            hsa_ext_image_channel_order_t(order),
            hsa_ext_image_channel_type_t(kind),
        );
        let format = describe(FLAT, [2, 1, 1], order, kind).format;
        let capability =
            out(|it| hsa_ext_image_get_capability(fixture.system.gpu, FLAT, &format, it));
        if capability & HSA_EXT_IMAGE_CAPABILITY_WRITE_ONLY.0 == 0 {
            continue;
        }
        formats += 1;
        // Read as floats, small integers are denormals, which copying leaves alone.
        let is_integer = (8..14).contains(&kind.0);
        let color: Color = if is_integer {
            [3, 50, 7, 100].map(f32::from_bits)
        } else {
            [0.2, 0.4, 0.6, 0.8]
        };
        let image = fixture.image(FLAT, [2, 1, 1], order, kind);
        hsa_ext_image_clear(
            image.gpu,
            image.handle,
            color.as_ptr().cast(),
            &region([1, 0, 0], [1; 3]),
        )
        .check();
        let source = fixture.system.host_with(color.as_bytes());
        fixture.run("write_row", 1, &[source.argument(), image.handle.handle]);
        let seen = fixture.read(&image);
        assert_eq!(seen[0], seen[1], "{format:?}");
        let component = if order == HSA_EXT_IMAGE_CHANNEL_ORDER_A {
            3
        } else {
            0
        };
        let error = (seen[0][component] - color[component]).abs();
        assert!(
            error <= if is_integer { 0.0 } else { 0.02 },
            "{format:?} gives {seen:?}"
        );
    }
    assert_eq!(formats, 83);
}

pub unsafe fn channel_orders_are_as_named(fixture: &Fixture) {
    for (order, expected) in [
        (HSA_EXT_IMAGE_CHANNEL_ORDER_BGRA, [30, 20, 10, 40]),
        (HSA_EXT_IMAGE_CHANNEL_ORDER_ARGB, [20, 30, 40, 10]),
        (HSA_EXT_IMAGE_CHANNEL_ORDER_RA, [10, 0, 0, 20]),
        (HSA_EXT_IMAGE_CHANNEL_ORDER_LUMINANCE, [10, 10, 10, 255]),
    ] {
        let image = fixture.image(FLAT, [1; 3], order, UNORM8);
        fixture.import(&image, &[10, 20, 30, 40]);
        assert_close(&fixture.read(&image), &unorm(&expected), 1e-6);
    }
}

pub unsafe fn a_copy_from_srgb_converts(fixture: &Fixture) {
    let [srgb, linear] = [HSA_EXT_IMAGE_CHANNEL_ORDER_SRGBA, RGBA]
        .map(|order| fixture.image(FLAT, [64, 1, 1], order, UNORM8));
    fixture.import(&srgb, &pattern(1, 256));
    let origin = dim([0; 3]);
    hsa_ext_image_copy(
        srgb.gpu,
        srgb.handle,
        &origin,
        linear.handle,
        &origin,
        &dim(srgb.size),
    )
    .check();
    assert_close(&fixture.read(&linear), &fixture.read(&srgb), 1.0 / 255.0);
}

pub unsafe fn a_linear_image_is_the_clients_own_array(fixture: &Fixture) {
    const PITCH: usize = 1024;
    let size = [70, 7, 1];
    if isa_name(&fixture.system).starts_with("gfx101") {
        skip("needs a GPU that takes a row pitch");
    }
    let (gpu, descriptor) = (fixture.system.gpu, describe(FLAT, size, RGBA, UNORM8));
    let needs = out(|it| {
        hsa_ext_image_data_get_info_with_layout(gpu, &descriptor, RW, LINEAR, PITCH, 0, it)
    });
    assert_eq!((needs.size, needs.alignment), (7 * PITCH, 256));
    let data = fixture.system.host_with(&pattern(1, needs.size));
    let handle = out(|it| {
        hsa_ext_image_create_with_layout(gpu, &descriptor, data.address, RW, LINEAR, PITCH, 0, it)
    });
    let image = Image {
        handle,
        gpu,
        geometry: FLAT,
        size,
        data: Data::plain(data),
    };
    let mut expected = image.data.buffer.bytes().to_vec();
    let texels: Vec<u8> = expected
        .chunks(PITCH)
        .flat_map(|row| &row[..280])
        .copied()
        .collect();
    assert_close(&fixture.read(&image), &unorm(&texels), 1e-6);
    fixture.import(&image, &[9; 7 * 280]);
    expected
        .chunks_mut(PITCH)
        .for_each(|row| row[..280].fill(9));
    assert_bytes(image.data.buffer.bytes(), &expected);
}

pub unsafe fn samplers_filter_and_wrap(fixture: &Fixture) {
    let image = fixture.image(FLAT, [4, 2, 1], HSA_EXT_IMAGE_CHANNEL_ORDER_R, FLOAT);
    fixture.import(&image, [1f32, 2., 3., 4., 11., 12., 13., 14.].as_bytes());
    let (nearest, linear) = (
        HSA_EXT_SAMPLER_FILTER_MODE_NEAREST,
        HSA_EXT_SAMPLER_FILTER_MODE_LINEAR,
    );
    for (normalised, filter, address, [x, y], expected) in [
        (
            false,
            nearest,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE,
            [9.0, 0.5],
            4.0,
        ),
        (
            false,
            nearest,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_BORDER,
            [-0.5, 0.5],
            0.0,
        ),
        (
            false,
            linear,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE,
            [1.75, 1.0],
            7.25,
        ),
        (
            true,
            nearest,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT,
            [1.375, -0.25],
            12.0,
        ),
        (
            true,
            nearest,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_MIRRORED_REPEAT,
            [1.375, -0.25],
            3.0,
        ),
        (
            true,
            linear,
            HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT,
            [0.0, 0.25],
            2.5,
        ),
    ] {
        let descriptor = hsa_ext_sampler_descriptor_t {
            coordinate_mode: normalised.into(),
            filter_mode: filter.0,
            address_mode: address.0,
        };
        let sampler = out(|it| hsa_ext_sampler_create(image.gpu, &descriptor, it));
        let point = fixture.system.host_with([x, y, 0f32, 0.0].as_bytes());
        fixture.run(
            "sample",
            1,
            &[point.argument(), image.handle.handle, sampler.handle],
        );
        assert_eq!(colors(&point)[0][0], expected, "{descriptor:?}");
        hsa_ext_sampler_destroy(image.gpu, sampler).check();
    }
}

pub unsafe fn impossible_images_are_refused(fixture: &Fixture) {
    let mut needs = FromZeros::new_zeroed();
    let gpu = fixture.system.gpu;
    let mut status = |descriptor| hsa_ext_image_data_get_info(gpu, &descriptor, RW, &mut needs).0;
    assert_eq!(
        status(describe(FLAT, [16385, 1, 1], RGBA, UNORM8)),
        HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED.0
    );
    let unsupported = describe(FLAT, [1; 3], HSA_EXT_IMAGE_CHANNEL_ORDER_RGB, FLOAT);
    assert_eq!(
        status(unsupported),
        HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED.0
    );
    let pitched = hsa_ext_image_data_get_info_with_layout(
        gpu,
        &describe(FLAT, [64, 2, 1], RGBA, UNORM8),
        RW,
        LINEAR,
        256,
        4096,
        &mut needs,
    );
    assert_eq!(pitched.0, HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED.0);
    let [bytes, floats] = [UNORM8, FLOAT].map(|kind| fixture.image(FLAT, [1; 3], RGBA, kind));
    let origin = dim([0; 3]);
    hsa_ext_image_copy(
        gpu,
        bytes.handle,
        &origin,
        floats.handle,
        &origin,
        &dim([1; 3]),
    )
    .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

pub unsafe fn descriptors_are_those_of_amds_runtime(fixture: &Fixture) {
    let name = isa_name(&fixture.system);
    let [second, third, fifth] = match &name[..5] {
        "gfx90" => [0x00a0_007a, 0x0001_8045, 0x1f_e000],
        "gfx10" if name.starts_with("gfx103") => [0x4380_007a, 0x8001_8011, 0xff],
        "gfx11" => [0x42a0_007a, 0x0001_8011, 0xff],
        "gfx12" => [0x4054_007a, 0x0001_8011, 0xff],
        _ => skip("has no record of this GPU's descriptors"),
    };
    let (gpu, descriptor) = (fixture.system.gpu, describe(FLAT, [70, 7, 1], RGBA, UNORM8));
    let address = std::ptr::without_provenance(0x7abc_1234_5600);
    let image = out(|it| {
        hsa_ext_image_create_with_layout(gpu, &descriptor, address, RW, LINEAR, 1024, 0, it)
    });
    let expected = [
        0xbc12_3456,
        second,
        third,
        0x9000_0fac,
        fifth,
        0,
        0,
        0,
        2,
        8,
        70,
        0,
    ];
    assert_eq!(words(image), expected);
    hsa_ext_image_destroy(gpu, image).check();
}

pub unsafe fn each_axis_of_a_sampler_has_its_own_mode(fixture: &Fixture) {
    let image = fixture.image(FLAT, [4, 2, 1], HSA_EXT_IMAGE_CHANNEL_ORDER_R, FLOAT);
    fixture.import(&image, [1f32, 2., 3., 4., 11., 12., 13., 14.].as_bytes());
    let (repeat, clamp) = (
        HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT.0,
        HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE.0,
    );
    for (address_modes, expected) in [
        ([repeat, clamp, clamp], 12.0),
        ([clamp, repeat, clamp], 4.0),
    ] {
        let descriptor = hsa_ext_sampler_descriptor_v2_t {
            coordinate_mode: HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED.0,
            filter_mode: HSA_EXT_SAMPLER_FILTER_MODE_NEAREST.0,
            address_modes,
        };
        let sampler = out(|it| hsa_ext_sampler_create_v2(image.gpu, &descriptor, it));
        let point = fixture
            .system
            .host_with([1.375f32, 1.25, 0.0, 0.0].as_bytes());
        fixture.run(
            "sample",
            1,
            &[point.argument(), image.handle.handle, sampler.handle],
        );
        assert_eq!(colors(&point)[0][0], expected);
        hsa_ext_sampler_destroy(image.gpu, sampler).check();
    }
}

pub unsafe fn the_stated_limit_and_capability_hold(fixture: &Fixture) {
    let gpu = fixture.system.gpu;
    let [width, _]: [u32; 2] = info(|it| {
        hsa_amd_image_get_info_max_dim(gpu, HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS, it)
    });
    let [widest, too_wide] =
        [width, width + 1].map(|width| describe(FLAT, [width, 1, 1], RGBA, UNORM8));
    let needs = |shape| hsa_ext_image_data_get_info(gpu, shape, RW, &mut FromZeros::new_zeroed());
    needs(&widest).check();
    needs(&too_wide).is(hsa_status_t(HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED.0));
    let capability =
        |format| out(|it| hsa_ext_image_get_capability_with_layout(gpu, FLAT, format, LINEAR, it));
    assert_ne!(
        capability(&widest.format) & HSA_EXT_IMAGE_CAPABILITY_READ_WRITE.0,
        0
    );
    let packed = describe(
        FLAT,
        [1; 3],
        RGBA,
        HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_565,
    );
    assert_eq!(capability(&packed.format), 0);
}
