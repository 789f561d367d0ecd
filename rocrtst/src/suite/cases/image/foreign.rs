//! Images that a graphics driver has laid out.

use super::super::support::*;
use super::fixture::*;

const SIZE: [u32; 3] = [20, 6, 1];
const PITCH: usize = 512;

/// What a driver records with a buffer: a version, the device, and a descriptor with no address.
pub unsafe fn metadata_of(gpu: hsa_agent_t, model: hsa_ext_image_t) -> [u32; 10] {
    let [_, b, c, d, e, f, g, h, ..] = words(model);
    let device = 0x1002 << 16 | gpu.info::<u32>(HSA_AMD_AGENT_INFO_CHIP_ID);
    [1, device, 0, b & !0xff, c, d, e, f, g, h]
}

unsafe fn metadata(gpu: hsa_agent_t, data: &Buffer) -> [u32; 10] {
    let described = describe(FLAT, SIZE, RGBA, UNORM8);
    let model = out(|it| {
        hsa_ext_image_create_with_layout(gpu, &described, data.address, RW, LINEAR, PITCH, 0, it)
    });
    let metadata = metadata_of(gpu, model);
    hsa_ext_image_destroy(gpu, model).check();
    metadata
}

/// The driver has chosen smaller blocks than the runtime would, so a transfer must follow its descriptor.
pub unsafe fn a_drivers_tiled_image_is_transferred(fixture: &Fixture) {
    let (gpu, size) = (fixture.system.gpu, [128, 120, 1]);
    let [model, other] = [(); 2].map(|()| fixture.image(FLAT, size, RGBA, UNORM8));
    let small = fixture.image(FLAT, [32, 32, 1], RGBA, UNORM8);
    let mut metadata = metadata_of(gpu, model.handle);
    const MODE: u32 = 0x1f << 20;
    metadata[5] = metadata[5] & !MODE | words(small.handle)[3] & MODE;
    assert!(metadata[5] & MODE != 0 && metadata[5] != words(model.handle)[3]);
    let described = describe(FLAT, size, RGBA, UNORM8);
    let image = Image {
        handle: out(|it| {
            hsa_amd_image_create(
                gpu,
                &described,
                metadata.as_ptr().cast(),
                model.data.start(),
                RW,
                it,
            )
        }),
        data: model.data.clone(),
        ..model
    };
    let [mut expected, second] = [1, 2].map(|seed| pattern(seed, 4 * image.texels()));
    fixture.import(&image, &expected);
    fixture.import(&other, &second);
    let (row, black) = ([128, 1, 1], [0f32; 4]);
    hsa_ext_image_copy(
        gpu,
        other.handle,
        &dim([0; 3]),
        image.handle,
        &dim([0, 40, 0]),
        &dim(row),
    )
    .check();
    expected[40 * 512..][..512].copy_from_slice(&second[..512]);
    hsa_ext_image_clear(
        gpu,
        image.handle,
        black.as_ptr().cast(),
        &region([0, 99, 0], row),
    )
    .check();
    expected[99 * 512..][..512].fill(0);
    assert_close(&fixture.read(&image), &unorm(&expected), 1e-6);
    assert_bytes(&fixture.export(&image, 4), &expected);
    assert_ne!(fixture.export(&model, 4), expected);
}

pub unsafe fn a_drivers_layout_is_used_with_the_clients_format(fixture: &Fixture) {
    let (gpu, bytes) = (fixture.system.gpu, pattern(1, PITCH * SIZE[1] as usize));
    let data = fixture.system.vram(bytes.len()).holding(&bytes);
    let (metadata, described) = (
        metadata(gpu, &data),
        describe(FLAT, SIZE, HSA_EXT_IMAGE_CHANNEL_ORDER_BGRA, UNORM8),
    );
    let create = |metadata: [u32; 10], address, image| {
        hsa_amd_image_create(
            gpu,
            &described,
            metadata.as_ptr().cast(),
            address,
            RW,
            image,
        )
    };
    let mut unused = FromZeros::new_zeroed();
    for word in 0..2 {
        let mut other = metadata;
        other[word] += 1;
        create(other, data.address, &mut unused).is(hsa_status_t(
            HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED.0,
        ));
    }
    create(metadata, data.at(4), &mut unused).is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
    let image = Image {
        handle: out(|it| create(metadata, data.address, it)),
        gpu,
        geometry: FLAT,
        size: SIZE,
        data: Data::plain(data),
    };
    let texels: Vec<u8> = bytes
        .chunks(PITCH)
        .flat_map(|row| &row[..4 * SIZE[0] as usize])
        .copied()
        .collect();
    let swapped: Vec<Color> = unorm(&texels)
        .into_iter()
        .map(|[b, g, r, a]| [r, g, b, a])
        .collect();
    assert_close(&fixture.read(&image), &swapped, 1e-6);
    assert_bytes(&fixture.export(&image, 4), &texels);
}
