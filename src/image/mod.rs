//! Images and samplers. A handle is the address of a descriptor, which kernels read.

mod descriptor;
mod foreign;
mod format;
mod layout;
mod sampler;
mod tiling;
mod transfer;
mod vintage;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, Mutex};

use zerocopy::IntoBytes;

use descriptor::Words;
pub use foreign::check_origin;
pub use format::Format;
pub use layout::{ALIGNMENT, Description, FORMAT_UNSUPPORTED, Layout, MOST_LAYERS, MOST_PER_SIDE};
pub use transfer::in_memory;

use crate::abi::*;
use crate::agent::{GpuAgent, Machine};
use crate::error::Result;
use crate::gpu::ImageTraits;
use crate::memory::{Allocation, Memory, Options, Pool, PoolKind};
use crate::thunk::lock;

#[derive(Clone, Copy)]
pub struct Image {
    described: Description,
    /// The index of its agent.
    gpu: usize,
    traits: &'static ImageTraits,
    address: usize,
    words: Words,
    /// The level that transfers reach, which is the first unless this is a view of another.
    level: u32,
    /// Of rows and of slices. Without them, only the texture unit can find a texel.
    pitches: Option<[usize; 2]>,
}

impl Image {
    pub fn described(&self) -> &Description {
        &self.described
    }

    /// # Safety
    /// As for [`Images::create`], of the memory that `words` and `pitches` describe.
    unsafe fn new(
        gpu: GpuAgent,
        described: Description,
        address: usize,
        words: Words,
        pitches: Option<[usize; 2]>,
    ) -> Self {
        Self {
            described,
            gpu: gpu.agent.index,
            traits: &gpu.traits().images,
            address,
            words,
            level: 0,
            pitches,
        }
    }
}

pub struct Images {
    machine: Arc<Machine>,
    memory: Arc<Memory>,
    /// Each descriptor, and its image unless it is a sampler's.
    live: Mutex<BTreeMap<u64, (Allocation, Option<Image>)>>,
    pub vintages: vintage::Vintages,
}

impl Images {
    /// # Safety
    /// It must be the only one of its start-up, and be given that start-up's parts.
    pub unsafe fn new(machine: Arc<Machine>, memory: Arc<Memory>) -> Self {
        Self {
            machine,
            memory,
            live: Mutex::default(),
            vintages: Default::default(),
        }
    }

    fn publish(&self, gpu: GpuAgent, words: &[u32], image: Option<Image>) -> Result<u64> {
        let pool = Pool {
            owner: self.machine.nearest_cpu(gpu.agent),
            kind: PoolKind::Kernarg,
        };
        let descriptor = Allocation::new(
            &self.memory,
            pool,
            Options::empty(),
            size_of_val(words),
            gpu.agent.gpu_set(),
        )?;
        descriptor.write_through(0, words.as_bytes())?;
        let handle = descriptor.address() as u64;
        lock(&self.live).insert(handle, (descriptor, image));
        Ok(handle)
    }

    /// # Safety
    /// `layout` must be one of `described`. Whenever the image or a view of it is transferred, that
    /// much memory at `address` must be the caller's to read and write.
    pub unsafe fn create(
        &self,
        gpu: GpuAgent,
        described: Description,
        layout: Layout,
        address: usize,
    ) -> Result<hsa_ext_image_t> {
        ensure!(
            address.is_multiple_of(layout.alignment()),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "an image's data at {address:#x} is not aligned to {} bytes",
            layout.alignment()
        );
        let words = descriptor::image(&gpu.traits().images, &described, &layout.footprint, address);
        // SAFETY: the caller's promise.
        self.publish_image(unsafe { Image::new(gpu, described, address, words, layout.pitches) })
    }

    /// `theirs` is the descriptor that a graphics driver made for the image's buffer.
    ///
    /// # Safety
    /// As for [`Self::create`], of the memory that `theirs` describes.
    pub unsafe fn adopt(
        &self,
        gpu: GpuAgent,
        described: Description,
        address: usize,
        theirs: [u32; 8],
    ) -> Result<hsa_ext_image_t> {
        let words = foreign::adapt(&gpu.traits().images, &described, address, theirs)?;
        let pitches = described.is_buffer().then_some([0; 2]);
        // SAFETY: the caller's promise.
        self.publish_image(unsafe { Image::new(gpu, described, address, words, pitches) })
    }

    /// A view of one level, which may have another format whose texels are of the same size.
    pub fn view(
        &self,
        mut image: Image,
        level: u32,
        format: Option<hsa_ext_image_format_t>,
    ) -> Result<hsa_ext_image_t> {
        let described = &mut image.described;
        ensure!(
            level < described.levels && !described.is_buffer(),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "there is no level {level} of a buffer, or of an image that has {}",
            described.levels
        );
        if let Some(named) = format {
            let bytes = described.format.bytes();
            let format = Format::find(named, described.geometry).filter(|it| it.bytes() == bytes);
            described.named_format = named;
            described.format = format.ok_or_else(|| {
                explained!(
                    FORMAT_UNSUPPORTED,
                    "a level's view needs a format of {bytes} bytes, not {named:?}"
                )
            })?;
            descriptor::reformat(image.traits, &mut image.words, described);
        }
        if described.levels > 1 {
            for field in image.traits.shown_levels {
                field.set(&mut image.words, level);
            }
        }
        self.publish_image(Image { level, ..image })
    }

    fn publish_image(&self, image: Image) -> Result<hsa_ext_image_t> {
        if self.machine.config.print_image_descriptors {
            let text = image.words.map(|word| format!("{word:#010x} ")).concat();
            // A closed output is no reason to fail.
            let _ = writeln!(std::io::stdout(), "\nSRD:{text}\n");
        }
        let handle = self.publish(self.machine.gpu_at(image.gpu), &image.words, Some(image))?;
        Ok(hsa_ext_image_t { handle })
    }

    pub fn create_sampler(
        &self,
        gpu: GpuAgent,
        sampler: &hsa_ext_sampler_descriptor_v3_t,
    ) -> Result<hsa_ext_sampler_t> {
        let words = sampler::descriptor(&gpu.traits().images, sampler)?;
        let handle = self.publish(gpu, &words, None)?;
        Ok(hsa_ext_sampler_t { handle })
    }

    pub fn get(&self, image: hsa_ext_image_t) -> Result<Image> {
        lock(&self.live)
            .get(&image.handle)
            .and_then(|(_, image)| *image)
            .ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)
    }

    /// Destroys an image or a sampler.
    ///
    /// # Safety
    /// No kernel may use its descriptor again.
    pub unsafe fn destroy(&self, handle: u64) -> Result<()> {
        let removed = lock(&self.live).remove(&handle);
        removed.map(drop).ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)
    }
}
