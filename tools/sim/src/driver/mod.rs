//! The kernel's side: one process's state in KFD, and the rules that Linux applies to it.
//!
//! Locks are taken in this order: `queues`, a queue's processor, `memory`, then `events` or the budget.

mod backing;
mod budget;
mod debug;
mod dkms;
mod drm;
mod events;
pub mod failures;
mod faults;
mod gem;
mod ids;
mod ioctl;
mod lost_handles;
mod memory;
mod mmap;
pub mod node;
mod notifier;
mod peers;
mod port;
pub mod power;
mod queue;
mod queues;
mod settings;
mod sharing;
mod smi;
mod svm;
mod translate;
pub mod udmabuf;

pub use backing::{Backing, Dmabuf, STORE_BYTES};
pub use notifier::PageChange;
pub use settings::Setup;

use crate::log::{self, Log};
use kfdsim_check::{Checker, CodeObjects, FINDINGS};
use kfdsim_gpu::{CodeCache, Scheduler};
use kfdsim_machine::{DESCRIPTION, Gpu, PAGE, Settings, TRACE};
use libc::c_int;
use std::io;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, RwLock};
use zerocopy::FromBytes;

/// The first interface version that Linux 6.1 lacks.
const AFTER_LINUX_6_1: u16 = 12;
const LINUX_6_1: u16 = AFTER_LINUX_6_1 - 1;

/// Why the driver refuses a call. Linux gives the caller only the number.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    errno: c_int,
    why: &'static str,
}

type Outcome<T = ()> = Result<T, Refusal>;

const fn refuse(errno: c_int, why: &'static str) -> Refusal {
    Refusal { errno, why }
}

fn require(condition: bool, errno: c_int, why: &'static str) -> Outcome {
    if condition {
        Ok(())
    } else {
        Err(refuse(errno, why))
    }
}

/// One GPU as this process has set it up.
pub struct Device {
    pub index: usize,
    pub gpu: Gpu,
    /// The identity of the render descriptor whose VM was acquired.
    vm: OnceLock<u64>,
    /// A call has bound the process to the GPU, which then stays awake.
    bound: AtomicBool,
    pub setup: Mutex<settings::Setup>,
    doorbells: OnceLock<Arc<Backing>>,
    registers: OnceLock<Arc<Backing>>,
    /// Set by a fault. The kernel never restarts the process's queues on this GPU.
    pub halted: AtomicBool,
    pub code: CodeCache,
    sampler: dkms::Sampler,
}

impl Device {
    fn render_identity(&self) -> u64 {
        self.vm.get().copied().unwrap_or(0)
    }
}

/// Like the kernel's `kfd_process`, this lasts until the process ends, whatever it closes.
pub struct Process {
    pid: u32,
    pub settings: Settings,
    pub log: Log,
    pub checker: Option<Checker>,
    code_objects: CodeObjects,
    devices: Vec<Device>,
    store: Arc<backing::Store>,
    budget: budget::Budget,
    next_offset: AtomicU64,
    memory: RwLock<memory::Memory>,
    /// Changes whenever a GPU mapping is withdrawn.
    pub mapping_epoch: AtomicU64,
    events: Mutex<events::Events>,
    queues: Mutex<queues::Queues>,
    pub scheduler: Scheduler,
    runtime_enabled: AtomicBool,
    ever_enabled: AtomicBool,
    debug: debug::Debug,
    dkms: dkms::Dkms,
    smi: smi::Smi,
    xnack: AtomicBool,
    ioctls: AtomicU64,
    evictions: AtomicU64,
    pub dispatches: AtomicU64,
}

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(null_mut());

/// The child starts afresh. Its copy of the parent's state may hold locks, so it is never touched.
extern "C" fn after_fork_in_child() {
    PROCESS.store(null_mut(), Release);
}

extern "C" fn after_fork_in_parent() {
    if let Some(process) = Process::existing() {
        crate::host::inside(|| process.forked());
    }
}

extern "C" fn at_exit() {
    if let Some(process) = Process::existing().filter(|it| it.ever_enabled.load(Relaxed)) {
        crate::host::inside(|| process.call_every_mes("exit"));
    }
}

impl Process {
    pub fn existing() -> Option<&'static Process> {
        // SAFETY: a pointer stored there comes from a box that is never freed.
        unsafe { PROCESS.load(Acquire).as_ref() }
    }

    /// This process's state, made on first use.
    pub fn current() -> Option<&'static Process> {
        static HANDLERS: AtomicBool = AtomicBool::new(false);
        if let Some(process) = Self::existing() {
            return Some(process);
        }
        let root = crate::host::root()?;
        let process = Self::new(root)
            .inspect_err(|error| {
                log::say(&format!(
                    "cannot start the machine in {}: {error}",
                    root.display()
                ))
            })
            .ok()?;
        if !HANDLERS.swap(true, Relaxed) {
            // SAFETY: the handlers are functions of this library, which is never unloaded.
            unsafe {
                libc::atexit(at_exit);
                libc::pthread_atfork(None, Some(after_fork_in_parent), Some(after_fork_in_child))
            };
        }
        let fresh = Box::into_raw(Box::new(process));
        if PROCESS
            .compare_exchange(null_mut(), fresh, AcqRel, Acquire)
            .is_err()
        {
            // SAFETY: another thread's state won, so this box was never shared.
            drop(unsafe { Box::from_raw(fresh) });
        }
        Self::existing()
    }

    fn new(root: &Path) -> io::Result<Process> {
        let description = std::fs::read(root.join(DESCRIPTION))?;
        let (settings, gpus) =
            Settings::read_from_prefix(&description).map_err(|_| io::ErrorKind::InvalidData)?;
        let gpus = gpus
            .chunks(size_of::<Gpu>())
            .filter_map(|record| Gpu::read_from_bytes(record).ok());
        let device = |(index, gpu)| Device {
            index,
            gpu,
            vm: OnceLock::new(),
            bound: AtomicBool::new(false),
            setup: Mutex::default(),
            doorbells: OnceLock::new(),
            registers: OnceLock::new(),
            halted: AtomicBool::new(false),
            code: CodeCache::default(),
            sampler: Default::default(),
        };
        let devices: Vec<Device> = gpus.enumerate().map(device).collect();
        Ok(Process {
            pid: std::process::id(),
            settings,
            log: Log::open(&root.join(TRACE)),
            checker: root
                .join(FINDINGS)
                .exists()
                .then(|| Checker::new(root, devices.len(), log::say))
                .transpose()?,
            code_objects: CodeObjects::default(),
            store: backing::Store::new()?,
            budget: budget::Budget::join(&root.join("vram"))?,
            // amdgpu's offsets start at 4 GiB.
            next_offset: AtomicU64::new(1 << 32),
            memory: RwLock::new(memory::Memory::new(devices.len())),
            devices,
            mapping_epoch: AtomicU64::new(0),
            events: Mutex::default(),
            queues: Mutex::default(),
            scheduler: Scheduler::new(|| crate::host::INSIDE.set(true)),
            runtime_enabled: AtomicBool::new(false),
            ever_enabled: AtomicBool::new(false),
            debug: Default::default(),
            dkms: Default::default(),
            smi: Default::default(),
            xnack: AtomicBool::new(false),
            ioctls: AtomicU64::new(0),
            evictions: AtomicU64::new(0),
            dispatches: AtomicU64::new(0),
        })
    }

    /// The start of an unused range of offsets, with a page to spare before it.
    fn take_offsets(&self, size: u64) -> u64 {
        self.next_offset.fetch_add(PAGE + size, Relaxed) + PAGE
    }

    fn new_pages(&self, size: u64) -> Arc<Backing> {
        let offset = self.take_offsets(size);
        Backing::new(self.store.clone(), offset, offset, size)
    }

    fn device(&self, gpu_id: u32) -> Outcome<&Device> {
        let found = self
            .devices
            .iter()
            .find(|device| device.gpu.gpu_id == gpu_id);
        found.ok_or(refuse(libc::EINVAL, "no GPU has this id"))
    }

    /// Binds the process to a GPU whose VM it has acquired. Calls differ in their error if it has not.
    fn bound_device(&self, gpu_id: u32, errno: c_int) -> Outcome<&Device> {
        let device = self.device(gpu_id)?;
        require(
            device.vm.get().is_some(),
            errno,
            "ACQUIRE_VM has not been called for this GPU",
        )?;
        device.bound.store(true, Relaxed);
        Ok(device)
    }

    fn is_at_least(&self, kfd_minor: u16) -> bool {
        self.settings.kfd_minor >= kfd_minor
    }

    pub fn counter(&self, name: &str) -> Option<u64> {
        let memory = || self.memory.read().unwrap();
        Some(match name {
            "ioctls" => self.ioctls.load(Relaxed),
            "objects" => memory().objects.len() as u64,
            "gem_handles" => memory()
                .gem
                .values()
                .map(|handles| handles.buffers.len() as u64)
                .sum(),
            "mappings" => memory()
                .spaces
                .iter()
                .map(|space| space.mappings.len() as u64)
                .sum(),
            "vram_bytes" => memory().spaces.iter().map(|space| space.vram_used).sum(),
            "system_bytes" => memory().system_used,
            "svm_ranges" => memory().svm.len() as u64,
            "events" => self.events.lock().unwrap().len() as u64,
            "queues" => self.queues.lock().unwrap().len() as u64,
            "smi_listeners" => self.smi.listeners() as u64,
            "dispatches" => self.dispatches.load(Relaxed),
            "evictions" => self.evictions.load(Relaxed),
            "injected" => failures::INJECTED.load(Relaxed),
            "reports" => self.log.reports.load(Relaxed),
            _ => return None,
        })
    }
}

/// An array in the caller's memory, as `copy_from_user` and `copy_to_user` would reach it.
///
/// # Safety
/// A pointer that is not null or misaligned addresses `count` elements that nothing else is using.
unsafe fn user_array<'a, T: FromBytes>(address: u64, count: usize) -> Outcome<&'a mut [T]> {
    if count == 0 {
        return Ok(&mut []);
    }
    let pointer = address as *mut T;
    require(
        address >= PAGE && pointer.is_aligned(),
        libc::EFAULT,
        "a pointer argument is bad",
    )?;
    // SAFETY: the caller's promise.
    Ok(unsafe { std::slice::from_raw_parts_mut(pointer, count) })
}
