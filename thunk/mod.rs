//! The thunk: all that speaks to the kernel, through `/dev/kfd`, the render nodes and sysfs.

mod access;
mod acquire;
mod address;
mod arena;
mod buffer;
pub mod context_save;
pub mod cpu;
mod debug;
mod description;
mod device;
mod direct;
mod dkms;
mod dmabuf;
mod driver;
mod drm;
mod error;
mod event;
mod fragments;
mod gpu_set;
mod ioctl;
mod link;
mod object;
mod other_copy;
pub mod probe;
mod process_local;
mod queue;
mod reach;
mod relief;
mod spans;
mod svm;
mod sysfs;
mod topology;
mod trap;
pub use rocr_uapi as uapi;
mod udmabuf;
mod user_pages;

pub use access::drain_write_combining;
pub use address::{HUGE_PAGE, Region, Reservation, address_limit, page_size};
pub use buffer::Buffer;
pub use debug::Snapshot;
pub use description::Properties;
pub use device::Device;
pub use dkms::{Named, Place, SamplingSession, Shared};
pub use dmabuf::{DmabufInfo, GpuMapping, Physical};
pub use driver::{Driver, Settings};
pub use error::{Error, Result};
pub use event::{Event, EventList, FIRST_AGE};
pub use gpu_set::GpuSet;
pub use link::Link;
pub use process_local::ProcessLocal;
pub use queue::{ComputeBuffers, HardwareQueue, QueueKind, QueueSpec};
pub use relief::{Reserves, draw_on};
pub use svm::svm_attribute;
pub use topology::{Cache, Node, NodeProperties};
pub use trap::TrapHandler;

/// Locks a mutex whose data stays consistent if a holder panics, as all of ours do.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A value made on first use, by a step that may fail and be tried again.
pub type Lazy<T> = once_cell::sync::OnceCell<T>;
