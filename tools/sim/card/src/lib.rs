//! A GPU on the PCI bus of a virtual machine, for Linux's own amdgpu to drive.
//!
//! `kfdsim_gpu` runs the packets. This adds what lies between them and the driver: `pci` serves the
//! device to QEMU, `rom` and `discovery` describe it, and `registers` answers where `layout` says.
//! `firmware`, `run_list` and `mes` put queues on the hardware and take them off, `vm` walks page
//! tables over `physical` memory, and `interrupts` reports back.
//!
//! Locks are taken in this order: a kernel queue's processor or the MES, the tables of queues, a
//! user queue's processor, then any one of the rest.

mod context_save;
mod discovery;
mod firmware;
mod interrupts;
mod layout;
mod mes;
mod mqd;
mod pci;
mod physical;
mod port;
mod registers;
mod rom;
mod run_list;
mod user_queues;
mod vm;

pub use discovery::id as block_id;
pub use layout::{LAYOUTS, Layout};
pub use pci::Server;

use kfdsim_gpu::{CLOCK_KHZ, Model, Scheduler};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::time::Instant;

/// What differs from one product to another.
#[derive(Clone, Copy)]
pub struct Product {
    pub model: Model,
    pub layout: &'static Layout,
    pub device_id: u16,
    pub compute_units: u32,
    pub arrays_per_engine: u32,
    pub waves_per_simd: u32,
    pub clock_mhz: u32,
    pub memory_mhz: u32,
    pub memory_width: u32,
    pub vram_mib: u32,
    /// The vector L1, the L2 and the last-level cache.
    pub cache_kib: [u32; 3],
}

impl Product {
    fn arrays(&self) -> u32 {
        self.model.shader_engines * self.arrays_per_engine
    }

    /// The most that any array has.
    fn units_per_array(&self) -> u32 {
        self.compute_units.div_ceil(self.arrays())
    }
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
    registers: registers::Registers,
    physical: physical::Physical,
    spaces: vm::Spaces,
    interrupts: interrupts::Interrupts,
    slots: firmware::Slots,
    mes: Mutex<Option<mes::Mes>>,
    user_queues: Mutex<user_queues::UserQueues>,
    scheduler: Scheduler,
}

impl Card {
    fn new(product: Product, observer: Box<dyn Observer>) -> io::Result<Card> {
        let vram_bytes = u64::from(product.vram_mib) << 20;
        let physical = physical::Physical::new(vram_bytes)?;
        // A card's own firmware leaves these in VRAM.
        physical.vram_file.write_all_at(&rom::build(&product), 0)?;
        if !product.layout.blocks.is_empty() {
            let (table, place) = (discovery::build(&product), vram_bytes - discovery::FROM_END);
            physical.vram_file.write_all_at(&table, place)?;
        }
        Ok(Card {
            product,
            observer,
            powered_on: Instant::now(),
            registers: registers::Registers::after_boot(&product),
            physical,
            spaces: Default::default(),
            interrupts: Default::default(),
            slots: Default::default(),
            mes: Default::default(),
            user_queues: Default::default(),
            scheduler: Scheduler::new(|| {}),
        })
    }

    fn clock(&self) -> u64 {
        (self.powered_on.elapsed().as_nanos() / u128::from(1_000_000 / CLOCK_KHZ)) as u64
    }
}
