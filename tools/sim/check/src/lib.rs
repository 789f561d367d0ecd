//! Finds overruns, races and missing flushes in what one process has its GPUs do.
//!
//! It judges by what orders two accesses, never by how they happened to interleave. Where it cannot see
//! an ordering, it assumes one, so it may miss a mistake but should not invent one.
//!
//! `order` follows packets, signals and the host with vector clocks. Within a kernel, `group` follows
//! barriers and fences, and `knowledge` the flags between workgroups. `shadow` remembers the last read
//! and write of each word, which `global`, `shared` and `transfer` judge new accesses against.

mod allocations;
mod cache;
mod clock;
mod code;
mod finding;
mod findings;
mod global;
mod group;
mod host;
mod kernel;
mod knowledge;
mod order;
mod own_memory;
mod record;
mod shadow;
mod shared;
mod stream;
mod suppressions;
mod transfer;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, RwLock};

pub use code::CodeObjects;
pub use finding::{Finding, Kind};
pub use findings::{FINDINGS, SUPPRESSIONS, gather};
pub use stream::Stream;
pub use suppressions::Suppressions;

const PAGE: u64 = 4096;

pub struct Checker {
    order: Mutex<order::Order>,
    shadow: Mutex<shadow::Shadow>,
    gpus: Vec<cache::GpuCaches>,
    allocations: RwLock<allocations::Allocations>,
    /// Counts the changes to `allocations`, and to which pages `shadow` has.
    layout_changes: AtomicU64,
    /// Counts what the host has learned.
    host_changes: AtomicU64,
    /// The HSA runtime tells of its client's allocations and waits.
    sees_client: AtomicBool,
    findings: findings::Findings,
    /// For each buffer, the allocations that keep it from its neighbours.
    pub spacers: Mutex<BTreeMap<u64, Vec<u64>>>,
}

impl Checker {
    /// `folder` has the files [`SUPPRESSIONS`] and [`FINDINGS`], and `say` prints for the user.
    pub fn new(folder: &Path, gpus: usize, say: fn(&str)) -> std::io::Result<Self> {
        Ok(Self {
            order: Mutex::default(),
            shadow: Mutex::default(),
            gpus: (0..gpus).map(|_| cache::GpuCaches::default()).collect(),
            allocations: RwLock::default(),
            layout_changes: AtomicU64::new(0),
            host_changes: AtomicU64::new(0),
            sees_client: AtomicBool::new(false),
            findings: findings::Findings::open(folder, say)?,
            spacers: Mutex::default(),
        })
    }

    /// It is taken after a page of the shadow, and before the findings.
    fn order(&self) -> MutexGuard<'_, order::Order> {
        self.order.lock().unwrap()
    }
}
