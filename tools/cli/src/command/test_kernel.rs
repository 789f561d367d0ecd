//! The doctor's test of one GPU: copies data in, runs a kernel on it, and copies the result out.

use anyhow::{Context, Result, bail, ensure};
use rocr_abi::HSA_DEVICE_TYPE_GPU;
use rocr_client::{Agent, COARSE, Executable, FINE, KERNARG, Queue, target_of};
use zerocopy::IntoBytes;

use crate::install;

const COUNT: u32 = 1000;
const FACTOR: u32 = 3;
/// As the kernel assumes.
const GROUP_SIZE: u16 = 256;

macro_rules! objects {
    ($($target:literal),*) => {
        [$(($target, include_bytes!(concat!("../../kernels/axpy.", $target, ".hsaco")))),*]
    };
}

const OBJECTS: [(&str, &[u8]); 9] = objects![
    "gfx9-generic",
    "gfx908",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx10-1-generic",
    "gfx10-3-generic",
    "gfx11-generic",
    "gfx12-generic"
];

/// The object for the first of the GPU's ISAs that has one.
fn object(gpu: Agent) -> Result<Vec<u8>> {
    for isa in gpu.isas()? {
        let name = isa.name()?;
        if let Some((_, bytes)) = OBJECTS.iter().find(|it| target_of(&name) == Some(it.0)) {
            return Ok(bytes.to_vec());
        }
    }
    bail!("there is no test kernel for {}", gpu.name()?)
}

pub fn run(index: usize) -> Result<()> {
    let runtime = install::start_runtime()?;
    let gpus = runtime.agents_of(HSA_DEVICE_TYPE_GPU)?;
    let gpu = *gpus.get(index).context("there is no such GPU")?;
    let cpu = gpu.nearest_cpu()?;

    let numbers = Vec::from_iter((1..=COUNT).map(|it| it.wrapping_mul(0x9e37_79b9)));
    let (host, size) = (cpu.pool(FINE | KERNARG)?, numbers.as_bytes().len());
    let (mut source, mut sums) = (host.allocate(size)?, host.allocate(size)?);
    source.write(numbers.as_bytes())?;
    sums.write(&vec![0; size])?;
    sums.share(&[gpu])?;
    let mut vram = gpu.pool(COARSE)?.allocate(size)?;
    vram.copy_from(gpu, &source, cpu)?;

    let mut executable = Executable::new(&runtime)?;
    // SAFETY: the object is the compiler's output.
    unsafe { executable.load(gpu, object(gpu)?) }?;
    executable.freeze()?;
    let queue = Queue::new(gpu, |status| eprintln!("queue error: {status:?}"))?;
    let scalars = u64::from(FACTOR) | u64::from(COUNT) << 32;
    let arguments = [sums.argument(), vram.argument(), scalars];
    // SAFETY: the kernel uses `COUNT` words of two buffers, which the GPU may reach.
    unsafe {
        queue.run(
            executable.kernel(gpu, "axpy")?,
            COUNT,
            GROUP_SIZE,
            &arguments,
        )
    }?;

    let expected = Vec::from_iter(numbers.iter().map(|it| it.wrapping_mul(FACTOR)));
    ensure!(
        sums.read()? == expected.as_bytes(),
        "the kernel gave wrong results"
    );
    ensure!(
        vram.read()? == numbers.as_bytes(),
        "a copy gave wrong results"
    );
    Ok(())
}
