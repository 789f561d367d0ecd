//! Images on one GPU, and kernels that use them.

use super::super::support::*;

pub type Color = [f32; 4];

pub const RW: hsa_access_permission_t = HSA_ACCESS_PERMISSION_RW;
pub const LINEAR: hsa_ext_image_data_layout_t = HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR;
pub const RGBA: hsa_ext_image_channel_order_t = HSA_EXT_IMAGE_CHANNEL_ORDER_RGBA;
pub const UNORM8: hsa_ext_image_channel_type_t = HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8;
pub const FLOAT: hsa_ext_image_channel_type_t = HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT;
pub const FLAT: hsa_ext_image_geometry_t = HSA_EXT_IMAGE_GEOMETRY_2D;

pub struct Fixture {
    queue: Queue,
    program: Program,
    pub system: System,
}

pub struct Image {
    pub handle: hsa_ext_image_t,
    pub gpu: hsa_agent_t,
    pub geometry: hsa_ext_image_geometry_t,
    pub size: [u32; 3],
    pub data: Buffer,
}

pub fn dim([x, y, z]: [u32; 3]) -> hsa_dim3_t {
    hsa_dim3_t { x, y, z }
}

pub fn region(offset: [u32; 3], range: [u32; 3]) -> hsa_ext_image_region_t {
    hsa_ext_image_region_t {
        offset: dim(offset),
        range: dim(range),
    }
}

/// `size` is as regions have it, with the layers of an array on the axis after its last.
pub fn describe(
    geometry: hsa_ext_image_geometry_t,
    size: [u32; 3],
    order: hsa_ext_image_channel_order_t,
    kind: hsa_ext_image_channel_type_t,
) -> hsa_ext_image_descriptor_t {
    let [width, y, z] = size.map(|side| side as usize);
    let (height, depth, array_size) = match geometry {
        HSA_EXT_IMAGE_GEOMETRY_1DA => (0, 0, y),
        HSA_EXT_IMAGE_GEOMETRY_2D => (y, 0, 0),
        HSA_EXT_IMAGE_GEOMETRY_2DA => (y, 0, z),
        HSA_EXT_IMAGE_GEOMETRY_3D => (y, z, 0),
        _ => (0, 0, 0),
    };
    let format = hsa_ext_image_format_t {
        channel_type: kind.0,
        channel_order: order.0,
    };
    hsa_ext_image_descriptor_t {
        geometry,
        width,
        height,
        depth,
        array_size,
        format,
    }
}

pub fn colors(buffer: &Buffer) -> Vec<Color> {
    buffer
        .words()
        .as_chunks()
        .0
        .iter()
        .map(|color: &[u32; 4]| color.map(f32::from_bits))
        .collect()
}

impl Fixture {
    pub fn start(gpu: usize) -> Self {
        let mut system = System::start();
        system.gpu = system.gpus[gpu];
        if system
            .gpu
            .info::<u32>(HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES)
            == 0
        {
            skip("needs a GPU with images");
        }
        let mut program = Program::empty(system.gpu);
        program.load(object("image", system.gpu)).check();
        Self {
            queue: Queue::new(system.gpu),
            program: program.frozen(),
            system,
        }
    }

    pub unsafe fn image(
        &self,
        geometry: hsa_ext_image_geometry_t,
        size: [u32; 3],
        order: hsa_ext_image_channel_order_t,
        kind: hsa_ext_image_channel_type_t,
    ) -> Image {
        let (gpu, descriptor) = (self.system.gpu, describe(geometry, size, order, kind));
        let needs = out(|it| hsa_ext_image_data_get_info(gpu, &descriptor, RW, it));
        let data = self.system.vram(needs.size + needs.alignment);
        let start = data.at(data.address.align_offset(needs.alignment));
        let handle = out(|it| hsa_ext_image_create(gpu, &descriptor, start, RW, it));
        Image {
            handle,
            gpu,
            geometry,
            size,
            data,
        }
    }

    pub unsafe fn import(&self, image: &Image, bytes: &[u8]) {
        let source = self.system.host_with(bytes);
        hsa_ext_image_import(
            image.gpu,
            source.address,
            0,
            0,
            image.handle,
            &region([0; 3], image.size),
        )
        .check();
    }

    pub unsafe fn export(&self, image: &Image, texel: usize) -> Vec<u8> {
        let target = self
            .system
            .host(image.size.iter().product::<u32>() as usize * texel);
        hsa_ext_image_export(
            image.gpu,
            image.handle,
            target.address,
            0,
            0,
            &region([0; 3], image.size),
        )
        .check();
        target.bytes().to_vec()
    }

    pub fn run(&self, kernel: &str, count: u32, arguments: &[u64]) {
        self.queue
            .run(&self.system, self.program.kernel(kernel), count, arguments);
    }

    /// Every texel, as a kernel sees it.
    pub fn read(&self, image: &Image) -> Vec<Color> {
        let count = image.size.iter().product::<u32>();
        let result = self.system.host(count as usize * size_of::<Color>());
        let shape = pair(image.size[0], image.size[1]);
        self.run(
            "read_texels",
            count,
            &[
                result.argument(),
                image.handle.handle,
                shape,
                image.geometry.0.into(),
            ],
        );
        colors(&result)
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and no kernel is using it.
        unsafe { hsa_ext_image_destroy(self.gpu, self.handle) }.check();
    }
}

pub fn unorm(bytes: &[u8]) -> Vec<Color> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|texel: &[u8; 4]| texel.map(|byte| f32::from(byte) / 255.0))
        .collect()
}

#[track_caller]
pub fn assert_close(actual: &[Color], expected: &[Color], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let close = actual
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() <= tolerance);
        assert!(close, "texel {index} is {actual:?}, not {expected:?}");
    }
}
