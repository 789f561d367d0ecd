//! Images on one GPU, and kernels that use them.

use std::sync::Arc;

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
    pub data: Data,
}

/// An image's memory, which its views share.
#[derive(Clone)]
pub struct Data {
    pub buffer: Arc<Buffer>,
    /// The rest of the buffer is `GUARD`.
    used: std::ops::Range<usize>,
}

const GUARD: u8 = 0xa5;

impl Data {
    pub fn plain(buffer: Buffer) -> Self {
        Self {
            used: 0..buffer.size,
            buffer: buffer.into(),
        }
    }

    /// VRAM with some bytes to spare after the image.
    pub unsafe fn guarded(system: &System, needs: hsa_ext_image_data_info_t) -> Self {
        let buffer = system.vram(needs.size + 2 * needs.alignment);
        let start = buffer.address.align_offset(needs.alignment);
        let word = u32::from_ne_bytes([GUARD; 4]);
        hsa_amd_memory_fill(buffer.at(start + needs.size), word, needs.alignment / 4).check();
        Self {
            buffer: buffer.into(),
            used: start..start + needs.size,
        }
    }

    pub fn start(&self) -> *mut c_void {
        self.buffer.at(self.used.start)
    }

    #[track_caller]
    pub unsafe fn assert_nothing_spilled(&self) {
        let mut after = vec![0u8; (self.buffer.size - self.used.len()) / 2];
        let guard = self.buffer.at(self.used.end);
        hsa_memory_copy(after.as_mut_ptr().cast(), guard, after.len()).check();
        assert_bytes(&after, &vec![GUARD; after.len()]);
    }
}

/// A format whose bits a kernel sees unchanged.
#[derive(Clone, Copy)]
pub struct Integers {
    pub order: hsa_ext_image_channel_order_t,
    pub kind: hsa_ext_image_channel_type_t,
    channels: usize,
    channel_bytes: usize,
}

/// One for each size of texel.
pub const INTEGERS: [Integers; 5] = [
    Integers::new(1, 1),
    Integers::new(1, 2),
    Integers::new(4, 1),
    Integers::new(4, 2),
    Integers::new(4, 4),
];

impl Integers {
    const fn new(channels: usize, channel_bytes: usize) -> Self {
        let narrowest = HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8.0;
        Self {
            order: if channels == 1 {
                HSA_EXT_IMAGE_CHANNEL_ORDER_R
            } else {
                RGBA
            },
            kind: hsa_ext_image_channel_type_t(narrowest + channel_bytes.ilog2()),
            channels,
            channel_bytes,
        }
    }

    pub fn bytes(&self) -> usize {
        self.channels * self.channel_bytes
    }

    #[track_caller]
    pub fn assert_seen(&self, seen: &[Color], expected: &[u8]) {
        let channels = seen.iter().flat_map(|color| &color[..self.channels]);
        let bytes = channels.flat_map(|channel| &channel.as_bytes()[..self.channel_bytes]);
        assert_bytes(&bytes.copied().collect::<Vec<_>>(), expected);
    }
}

impl Image {
    pub fn texels(&self) -> usize {
        self.size.iter().product::<u32>() as usize
    }
}

/// What a kernel finds behind a handle.
pub unsafe fn words(image: hsa_ext_image_t) -> [u32; 12] {
    *(image.handle as *const _)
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
        let data = Data::guarded(&self.system, needs);
        let handle = out(|it| hsa_ext_image_create(gpu, &descriptor, data.start(), RW, it));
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
        let target = self.system.host(image.texels() * texel);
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
        self.read_by("read_texels", image, 0, image.size)
    }

    /// The same for a level of this size, without a view.
    pub fn read_level(&self, image: &Image, level: u32, size: [u32; 3]) -> Vec<Color> {
        self.read_by("read_level", image, level, size)
    }

    fn read_by(&self, kernel: &str, image: &Image, level: u32, size: [u32; 3]) -> Vec<Color> {
        let count = size.iter().product::<u32>();
        let result = self.system.host(count as usize * size_of::<Color>());
        let (shape, part) = (pair(size[0], size[1]), pair(image.geometry.0, level));
        self.run(
            kernel,
            count,
            &[result.argument(), image.handle.handle, shape, part],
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
