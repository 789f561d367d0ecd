//! Opaque images of many shapes, which get every tiling.

use super::super::support::*;
use super::fixture::*;

/// A shape and a format of each size of texel, for each seed. It has at most `most_texels`.
pub fn seeded(seed: u64, most_texels: u32) -> (hsa_ext_image_descriptor_t, [u32; 3], Integers) {
    let geometry = hsa_ext_image_geometry_t(seed as u32 % 5);
    let axes = [1, 2, 3, 2, 3][geometry.0 as usize];
    let format = INTEGERS[seed as usize / 5 % INTEGERS.len()];
    let mut numbers = random(seed).map(|number| (number >> 32) as u32);
    let mut side = |most: u32| {
        let power = 2 << (numbers.next().unwrap() % (most.ilog2() + 1));
        (power / 2 + numbers.next().unwrap() % (power / 2)).min(most)
    };
    let mut size = [1; 3];
    for axis in (0..axes).map(|turn| (turn + seed as usize / 25) % axes) {
        size[axis] = side((most_texels / size.iter().product::<u32>()).min(600));
    }
    (
        describe(geometry, size, format.order, format.kind),
        size,
        format,
    )
}

unsafe fn assert_round_trip(fixture: &Fixture, image: &Image, format: Integers, seed: u64) {
    let bytes = pattern(seed, image.texels() * format.bytes());
    fixture.import(image, &bytes);
    format.assert_seen(&fixture.read(image), &bytes);
    assert_bytes(&fixture.export(image, format.bytes()), &bytes);
    image.data.assert_nothing_spilled();
}

pub unsafe fn seeded_shapes_keep_their_texels_within_their_memory(fixture: &Fixture) {
    for seed in 0..50 {
        let (described, size, format) = seeded(seed, 4000);
        let image = fixture.image(described.geometry, size, format.order, format.kind);
        assert_round_trip(fixture, &image, format, seed);
    }
    // These fill several of the largest blocks.
    let widest = INTEGERS[4];
    for (geometry, size) in [
        (FLAT, [250, 130, 1]),
        (HSA_EXT_IMAGE_GEOMETRY_3D, [40, 30, 30]),
    ] {
        let image = fixture.image(geometry, size, widest.order, widest.kind);
        assert_round_trip(fixture, &image, widest, 1);
    }
}

pub unsafe fn copies_cross_between_tilings_and_geometries(fixture: &Fixture) {
    let (gpu, size, bytes) = (fixture.system.gpu, [64, 9, 1], pattern(1, 4 * 64 * 9));
    let described = describe(FLAT, size, RGBA, UNORM8);
    let data = Data::plain(fixture.system.vram(bytes.len()));
    let linear = Image {
        handle: out(|it| {
            hsa_ext_image_create_with_layout(gpu, &described, data.start(), RW, LINEAR, 256, 0, it)
        }),
        gpu,
        geometry: FLAT,
        size,
        data,
    };
    let [first, last] = [(); 2].map(|()| fixture.image(FLAT, size, RGBA, UNORM8));
    let volume = fixture.image(HSA_EXT_IMAGE_GEOMETRY_3D, [70, 20, 3], RGBA, UNORM8);
    fixture.import(&first, &bytes);
    let (corner, inside) = (dim([0; 3]), dim([5, 7, 2]));
    for (from, from_offset, to, to_offset) in [
        (&first, corner, &linear, corner),
        (&linear, corner, &volume, inside),
        (&volume, inside, &last, corner),
    ] {
        hsa_ext_image_copy(
            gpu,
            from.handle,
            &from_offset,
            to.handle,
            &to_offset,
            &dim(size),
        )
        .check();
    }
    assert_bytes(&linear.data.buffer.download(), &bytes);
    assert_bytes(&fixture.export(&last, 4), &bytes);
}
