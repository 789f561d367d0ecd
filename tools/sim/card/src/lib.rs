//! An Instinct MI210 on the PCI bus of a virtual machine, for Linux's own amdgpu to drive.
//!
//! `kfdsim_gpu` runs the packets. This adds what lies between them and the driver: `pci` serves the
//! device to QEMU, `registers` and `rom` answer the driver, `firmware` puts queues on the hardware
//! and takes them off, `vm` walks page tables over `physical` memory, and `interrupts` reports back.
//!
//! Locks are taken in this order: a kernel queue's processor, `firmware`'s tables, a user queue's
//! processor, then any one of the rest.

mod firmware;
mod interrupts;
mod mqd;
mod pci;
mod physical;
mod port;
mod registers;
mod rom;
mod vm;

pub use pci::Server;

use kfdsim_gpu::{CLOCK_KHZ, Model, Scheduler};
use std::io;
use std::time::Instant;

/// The chips that a card can have, by version.
pub const VERSIONS: [u32; 1] = [90010];

/// What differs from one product to another.
#[derive(Clone, Copy)]
pub struct Product {
    pub model: Model,
    pub device_id: u16,
    pub compute_units: u32,
    pub waves_per_simd: u32,
    pub clock_mhz: u32,
    pub memory_mhz: u32,
    pub vram_mib: u32,
}

/// Hears what a card has to tell the user.
pub trait Observer: Send + Sync {
    fn is_tracing(&self) -> bool;

    fn trace(&self, kind: &str, fields: &str);

    /// A program's mistake, which also reaches the driver.
    fn report(&self, message: &str);

    /// The card cannot go on. A real one would be reset, which is not simulated.
    fn hang(&self, why: &str);
}

struct Card {
    product: Product,
    observer: Box<dyn Observer>,
    powered_on: Instant,
    rom: Vec<u8>,
    registers: registers::Registers,
    physical: physical::Physical,
    spaces: vm::Spaces,
    interrupts: interrupts::Interrupts,
    firmware: firmware::Firmware,
    scheduler: Scheduler,
}

impl Card {
    fn new(product: Product, observer: Box<dyn Observer>) -> io::Result<Card> {
        Ok(Card {
            product,
            observer,
            powered_on: Instant::now(),
            rom: rom::build(&product),
            registers: registers::Registers::after_boot(&product),
            physical: physical::Physical::new(u64::from(product.vram_mib) << 20)?,
            spaces: Default::default(),
            interrupts: Default::default(),
            firmware: Default::default(),
            scheduler: Scheduler::new(|| {}),
        })
    }

    fn clock(&self) -> u64 {
        (self.powered_on.elapsed().as_nanos() / u128::from(1_000_000 / CLOCK_KHZ)) as u64
    }
}
