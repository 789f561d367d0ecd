//! Images with levels, views of them, and the samplers that choose between them.

use super::super::support::*;
use super::fixture::*;
use super::tiled::seeded;

const INVALID: hsa_status_t = HSA_STATUS_ERROR_INVALID_ARGUMENT;
const BAD_FORMAT: hsa_status_t = hsa_status_t(HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED.0);
const NEAREST: u32 = HSA_EXT_SAMPLER_FILTER_MODE_NEAREST.0;
const BLEND: u32 = HSA_EXT_SAMPLER_FILTER_MODE_LINEAR.0;
const NO_FILTER: u32 = HSA_EXT_SAMPLER_FILTER_MODE_NONE.0;

fn with_levels(old: hsa_ext_image_descriptor_t, levels: u32) -> hsa_ext_image_descriptor_v2_t {
    hsa_ext_image_descriptor_v2_t {
        geometry: old.geometry,
        width: old.width,
        height: old.height,
        depth: old.depth,
        array_size: old.array_size,
        format: old.format,
        mipmap_levels: levels as usize,
    }
}

unsafe fn mipmap(
    fixture: &Fixture,
    described: hsa_ext_image_descriptor_v2_t,
    size: [u32; 3],
) -> Image {
    let gpu = fixture.system.gpu;
    let needs = out(|it| hsa_ext_image_data_get_info_v2(gpu, &described, RW, it));
    let data = Data::guarded(&fixture.system, needs);
    Image {
        handle: out(|it| hsa_ext_image_create_v2(gpu, &described, data.start(), RW, it)),
        gpu,
        geometry: described.geometry,
        size,
        data,
    }
}

unsafe fn view(image: &Image, level: u32, format: *const hsa_ext_image_descriptor_v2_t) -> Image {
    let layers = match image.geometry {
        HSA_EXT_IMAGE_GEOMETRY_1DA => 1,
        HSA_EXT_IMAGE_GEOMETRY_2DA => 2,
        _ => 3,
    };
    let halvings = |axis| if axis == layers { 0 } else { level };
    Image {
        handle: out(|it| {
            hsa_ext_image_mipmap_array_get_level(image.gpu, &image.handle, level, format, it)
        }),
        size: [0, 1, 2].map(|axis| (image.size[axis] >> halvings(axis)).max(1)),
        data: image.data.clone(),
        ..*image
    }
}

fn sampler(
    filter_mode: u32,
    mipmap_filter_mode: u32,
    max_anisotropy: u32,
) -> hsa_ext_sampler_descriptor_v3_t {
    hsa_ext_sampler_descriptor_v3_t {
        coordinate_mode: HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED.0,
        filter_mode,
        mipmap_filter_mode,
        address_modes: [HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE.0; 3],
        max_anisotropy,
    }
}

/// All are written before any is read, so that two which overlap are found.
unsafe fn assert_levels_are_apart(fixture: &Fixture, image: &Image, levels: u32, format: Integers) {
    let views: Vec<_> = (0..levels)
        .map(|level| view(image, level, null()))
        .collect();
    let bytes = |level, view: &Image| pattern(u64::from(level) + 1, view.texels() * format.bytes());
    for (level, view) in (0u32..).zip(&views) {
        fixture.import(view, &bytes(level, view));
    }
    for (level, view) in (0u32..).zip(&views) {
        let expected = bytes(level, view);
        format.assert_seen(&fixture.read_level(image, level, view.size), &expected);
        format.assert_seen(&fixture.read(view), &expected);
    }
    assert_bytes(&fixture.export(image, format.bytes()), &bytes(0, image));
    image.data.assert_nothing_spilled();
}

pub unsafe fn seeded_levels_keep_their_texels_within_their_memory(fixture: &Fixture) {
    for seed in 0..50 {
        let (described, size, format) = seeded(seed, 3000);
        let most = 1 + described
            .width
            .max(described.height)
            .max(described.depth)
            .ilog2();
        let levels = if seed % 3 == 0 {
            most.div_ceil(2)
        } else {
            most
        };
        let image = mipmap(fixture, with_levels(described, levels), size);
        assert_levels_are_apart(fixture, &image, levels, format);
    }
    // These have several levels before the tail, and a second layer that an overrun would reach.
    let (widest, layered) = (INTEGERS[4], HSA_EXT_IMAGE_GEOMETRY_2DA);
    for size in [[150, 60, 2], [60, 150, 2], [300, 9, 2]] {
        let described = with_levels(describe(layered, size, widest.order, widest.kind), 8);
        assert_levels_are_apart(fixture, &mipmap(fixture, described, size), 8, widest);
    }
}

pub unsafe fn one_level_is_a_plain_image(fixture: &Fixture) {
    let (gpu, size) = (fixture.system.gpu, [70, 7, 1]);
    let (old, plain) = (
        describe(FLAT, size, RGBA, UNORM8),
        fixture.image(FLAT, size, RGBA, UNORM8),
    );
    let (start, needs) = (
        plain.data.start(),
        out(|it| hsa_ext_image_data_get_info(gpu, &old, RW, it)),
    );
    for new in [0, 1].map(|levels| with_levels(old, levels)) {
        let same = out(|it| hsa_ext_image_data_get_info_v2(gpu, &new, RW, it));
        assert_eq!((same.size, same.alignment), (needs.size, needs.alignment));
        for image in [
            out(|it| hsa_ext_image_create_v2(gpu, &new, start, RW, it)),
            out(|it| hsa_amd_image_create_v2(gpu, &new, null(), start, RW, it)),
        ] {
            assert_eq!(words(image), words(plain.handle));
            hsa_ext_image_destroy_v2(gpu, image).check();
            hsa_ext_image_destroy_v2(gpu, image).is(INVALID);
        }
    }
    let linear =
        out(|it| hsa_ext_image_create_with_layout(gpu, &old, start, RW, LINEAR, 512, 0, it));
    hsa_ext_image_destroy_v2(gpu, linear).check();
}

pub unsafe fn views_are_cleared_copied_and_reformatted(fixture: &Fixture) {
    let (gpu, size) = (fixture.system.gpu, [40, 20, 1]);
    let image = mipmap(
        fixture,
        with_levels(describe(FLAT, size, RGBA, UNORM8), 3),
        size,
    );
    let [second, third] = [1, 2].map(|level| view(&image, level, null()));
    let (color, corner): (Color, _) = ([0.0, 1.0, 0.2, 0.4], dim([0; 3]));
    fixture.import(&image, &pattern(1, 3200));
    hsa_ext_image_clear(
        gpu,
        second.handle,
        color.as_ptr().cast(),
        &region([0; 3], second.size),
    )
    .check();
    hsa_ext_image_copy(
        gpu,
        second.handle,
        &dim([3, 2, 0]),
        third.handle,
        &corner,
        &dim(third.size),
    )
    .check();
    let swapped = with_levels(
        describe(FLAT, third.size, HSA_EXT_IMAGE_CHANNEL_ORDER_BGRA, UNORM8),
        1,
    );
    let seen = fixture.read(&view(&image, 2, &swapped));
    assert_close(&seen, &[[0.2, 1.0, 0.0, 0.4]; 50], 1e-6);
    assert_bytes(&fixture.export(&image, 4), &pattern(1, 3200));
}

pub unsafe fn a_drivers_levels_are_used(fixture: &Fixture) {
    let (gpu, size, format) = (fixture.system.gpu, [90, 40, 1], INTEGERS[2]);
    let described = with_levels(describe(FLAT, size, format.order, format.kind), 5);
    let model = mipmap(fixture, described, size);
    let metadata = super::foreign::metadata_of(gpu, model.handle);
    let create = |described: hsa_ext_image_descriptor_v2_t, image| {
        hsa_amd_image_create_v2(
            gpu,
            &described,
            metadata.as_ptr().cast(),
            model.data.start(),
            RW,
            image,
        )
    };
    let too_many = hsa_ext_image_descriptor_v2_t {
        mipmap_levels: 6,
        ..described
    };
    create(too_many, &mut FromZeros::new_zeroed()).is(INVALID);
    let image = Image {
        handle: out(|it| create(described, it)),
        data: model.data.clone(),
        ..model
    };
    assert_levels_are_apart(fixture, &image, 5, format);
    let [ours, theirs] = [&image, &model].map(|it| fixture.export(&view(it, 3, null()), 4));
    assert_bytes(&ours, &theirs);
}

pub unsafe fn a_sampler_chooses_and_blends_levels(fixture: &Fixture) {
    if isa_name(&fixture.system).starts_with("gfx90a") {
        skip("needs a GPU that samples at a level of detail");
    }
    let (gpu, size) = (fixture.system.gpu, [8, 8, 1]);
    let described = describe(FLAT, size, HSA_EXT_IMAGE_CHANNEL_ORDER_R, FLOAT);
    let image = mipmap(fixture, with_levels(described, 3), size);
    for (level, value) in (0..).zip([10f32, 20.0, 40.0]) {
        let view = view(&image, level, null());
        fixture.import(&view, vec![value; view.texels()].as_bytes());
    }
    let details = [0.0, 0.75, 1.25, 9.0];
    for (between_levels, expected) in [
        (NO_FILTER, [10.0; 4]),
        (NEAREST, [10.0, 20.0, 20.0, 40.0]),
        (BLEND, [10.0, 17.5, 25.0, 40.0]),
    ] {
        let handle =
            out(|it| hsa_ext_sampler_create_v3(gpu, &sampler(BLEND, between_levels, 0), it));
        let points = details.map(|detail| [0.5f32, 0.5, detail, 0.0]);
        let points = fixture.system.host_with(points.as_bytes());
        fixture.run(
            "sample_level",
            4,
            &[points.argument(), image.handle.handle, handle.handle],
        );
        assert!(colors(&points).iter().map(|color| color[0]).eq(expected));
        hsa_ext_sampler_destroy(gpu, handle).check();
    }
}

/// Only the descriptor shows it, since a kernel's samples have no slant.
pub unsafe fn anisotropy_is_rounded_down_and_needs_a_linear_filter(fixture: &Fixture) {
    let gpu = fixture.system.gpu;
    for (filter, asked, ratio_and_filters) in [
        (BLEND, 0, (1, 0b0101)),
        (BLEND, 1, (1, 0b0101)),
        (BLEND, 3, (2, 0b1111)),
        (BLEND, 8, (8, 0b1111)),
        (BLEND, u32::MAX, (16, 0b1111)),
        (NEAREST, 16, (1, 0)),
    ] {
        let handle =
            out(|it| hsa_ext_sampler_create_v3(gpu, &sampler(filter, NO_FILTER, asked), it));
        let [modes, _, filters] = *(handle.handle as *const [u32; 3]);
        assert_eq!((1 << (modes >> 9 & 7), filters >> 20), ratio_and_filters);
        hsa_ext_sampler_destroy(gpu, handle).check();
    }
}

pub unsafe fn impossible_levels_are_refused(fixture: &Fixture) {
    let (gpu, size) = (fixture.system.gpu, [64, 33, 1]);
    let flat = |levels| with_levels(describe(FLAT, size, RGBA, UNORM8), levels);
    let (image, mut unused) = (mipmap(fixture, flat(7), size), FromZeros::new_zeroed());
    let start = image.data.start();
    let [buffer, layers] = [
        (HSA_EXT_IMAGE_GEOMETRY_1DB, size),
        (HSA_EXT_IMAGE_GEOMETRY_2DA, [1, 1, 64]),
    ]
    .map(|(geometry, size)| with_levels(describe(geometry, size, RGBA, UNORM8), 2));
    for bad in [&flat(8), &buffer, &layers, null()] {
        hsa_ext_image_data_get_info_v2(gpu, bad, RW, &mut FromZeros::new_zeroed()).is(INVALID);
        hsa_ext_image_create_v2(gpu, bad, start, RW, &mut unused).is(INVALID);
        hsa_amd_image_create_v2(gpu, bad, null(), start, RW, &mut unused).is(INVALID);
    }
    hsa_ext_image_create_v2(gpu, &flat(7), start.add(256), RW, &mut unused).is(INVALID);
    let wider = with_levels(describe(FLAT, size, RGBA, FLOAT), 1);
    let mut level = |image, level, format| {
        hsa_ext_image_mipmap_array_get_level(gpu, image, level, format, &mut unused)
    };
    level(&image.handle, 7, null()).is(INVALID);
    level(&image.handle, 1, &wider).is(BAD_FORMAT);
    level(null(), 0, null()).is(INVALID);
    let (second, color) = (view(&image, 1, null()), [0f32; 4]);
    hsa_ext_image_clear(
        gpu,
        second.handle,
        color.as_ptr().cast(),
        &region([0; 3], [32, 17, 1]),
    )
    .is(INVALID);
    for bad in [
        &sampler(NO_FILTER, NEAREST, 0),
        &sampler(BLEND, 3, 0),
        null(),
    ] {
        hsa_ext_sampler_create_v3(gpu, bad, &mut FromZeros::new_zeroed()).is(INVALID);
    }
}

/// Each descriptor and each transfer needs memory, which without the caches comes from the driver.
pub unsafe fn a_failing_driver_leaves_images_usable(fixture: &Fixture) {
    let (gpu, size, bytes) = (fixture.system.gpu, [20, 20, 1], pattern(1, 1600));
    let described = with_levels(describe(FLAT, size, RGBA, UNORM8), 2);
    let (image, mut unused) = (
        mipmap(fixture, described, size),
        hsa_ext_image_t::new_zeroed(),
    );
    let (start, metadata) = (
        image.data.start(),
        super::foreign::metadata_of(gpu, image.handle),
    );
    let statuses = while_failing("ALLOC_MEMORY_OF_GPU", || {
        [
            hsa_ext_image_create_v2(gpu, &described, start, RW, &mut unused),
            hsa_amd_image_create_v2(
                gpu,
                &described,
                metadata.as_ptr().cast(),
                start,
                RW,
                &mut unused,
            ),
            hsa_ext_image_mipmap_array_get_level(gpu, &image.handle, 1, null(), &mut unused),
            hsa_ext_sampler_create_v3(gpu, &sampler(BLEND, BLEND, 4), &mut FromZeros::new_zeroed()),
            hsa_ext_image_import(
                gpu,
                bytes.as_ptr().cast(),
                0,
                0,
                image.handle,
                &region([0; 3], size),
            ),
        ]
    });
    assert_eq!(
        (statuses, unused.handle),
        ([HSA_STATUS_ERROR_OUT_OF_RESOURCES; 5], 0)
    );
    fixture.import(&image, &bytes);
    assert_bytes(&fixture.export(&image, 4), &bytes);
    let level = out(|it| hsa_ext_image_mipmap_array_get_level(gpu, &image.handle, 1, null(), it));
    while_failing("FREE_MEMORY_OF_GPU", || {
        hsa_ext_image_destroy_v2(gpu, level)
    })
    .check();
    hsa_ext_image_destroy_v2(gpu, level).is(INVALID);
}
