//! Images and samplers. A handle is the address of a descriptor, which kernels read.

mod descriptor;
mod foreign;
mod format;
mod layout;
mod transfer;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, Mutex};

use zerocopy::IntoBytes;

pub use foreign::check_origin;
pub use format::Format;
pub use layout::{ALIGNMENT, Layout, MOST_LAYERS, MOST_PER_SIDE};

use crate::abi::*;
use crate::agent::{GpuAgent, Machine};
use crate::error::Result;
use crate::memory::{Allocation, Memory, Options, Pool, PoolKind};
use crate::thunk::lock;

#[derive(Clone, Copy)]
pub struct Image {
    pub layout: Layout,
    pub named_format: hsa_ext_image_format_t,
    pub address: usize,
    /// Otherwise a graphics driver has tiled it, and only kernels can reach its texels.
    pub is_linear: bool,
}

pub struct Images {
    machine: Arc<Machine>,
    memory: Arc<Memory>,
    /// Each descriptor, and its image unless it is a sampler's.
    live: Mutex<BTreeMap<u64, (Allocation, Option<Image>)>>,
}

impl Images {
    pub fn new(machine: Arc<Machine>, memory: Arc<Memory>) -> Self {
        Self {
            machine,
            memory,
            live: Mutex::default(),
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
        descriptor.write_through(words.as_bytes())?;
        let handle = descriptor.address() as u64;
        lock(&self.live).insert(handle, (descriptor, image));
        Ok(handle)
    }

    pub fn create(&self, gpu: GpuAgent, image: Image) -> Result<hsa_ext_image_t> {
        ensure!(
            image.address.is_multiple_of(ALIGNMENT),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "an image's data at {:#x} is not aligned to {ALIGNMENT} bytes",
            image.address
        );
        let words = descriptor::image(
            &gpu.traits().images,
            &image.layout,
            image.named_format,
            image.address,
        );
        self.publish_image(gpu, words, image)
    }

    /// `theirs` is the descriptor that a graphics driver made for the image's buffer.
    pub fn adopt(
        &self,
        gpu: GpuAgent,
        named: &hsa_ext_image_descriptor_t,
        address: usize,
        theirs: [u32; 8],
    ) -> Result<hsa_ext_image_t> {
        let any = Layout::new(&gpu.traits().images, named, [0; 2])?;
        let linear = foreign::linear_layout(&gpu.traits().images, named, theirs);
        let image = Image {
            layout: linear.unwrap_or(any),
            named_format: named.format,
            address,
            is_linear: linear.is_some(),
        };
        self.publish_image(
            gpu,
            foreign::adapt(&gpu.traits().images, &image, theirs)?,
            image,
        )
    }

    fn publish_image(
        &self,
        gpu: GpuAgent,
        words: [u32; 12],
        image: Image,
    ) -> Result<hsa_ext_image_t> {
        if self.machine.config.print_image_descriptors {
            let text = words.map(|word| format!("{word:#010x} ")).concat();
            // A closed output is no reason to fail.
            let _ = writeln!(std::io::stdout(), "\nSRD:{text}\n");
        }
        let handle = self.publish(gpu, &words, Some(image))?;
        Ok(hsa_ext_image_t { handle })
    }

    pub fn create_sampler(
        &self,
        gpu: GpuAgent,
        sampler: &hsa_ext_sampler_descriptor_v2_t,
    ) -> Result<hsa_ext_sampler_t> {
        Ok(hsa_ext_sampler_t {
            handle: self.publish(
                gpu,
                &descriptor::sampler(&gpu.traits().images, sampler)?,
                None,
            )?,
        })
    }

    pub fn get(&self, image: hsa_ext_image_t) -> Result<Image> {
        lock(&self.live)
            .get(&image.handle)
            .and_then(|(_, image)| *image)
            .ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)
    }

    /// Destroys an image or a sampler.
    pub fn destroy(&self, handle: u64) -> Result<()> {
        let removed = lock(&self.live).remove(&handle);
        removed.map(drop).ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)
    }
}
