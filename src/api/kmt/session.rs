//! Opening and closing, and naming nodes.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::prelude::*;
use super::{counters, event, libdrm, queue};
use crate::config::Config;
use crate::memory::Book;
use crate::thunk::{Driver, Lazy, Node, ProcessLocal, SamplingSession};
use crate::{lifecycle, logging};

/// What the interface holds for its client. Like the kernel's side, it lasts as long as the process.
pub struct Session {
    pub driver: &'static Driver,
    pub config: Config,
    pub book: &'static Book,
    pub events: event::Events,
    pub queues: queue::Queues,
    pub counters: counters::Catalogues,
    pub drm_handles: libdrm::Handles,
    /// By node and id.
    pub sampling: Mutex<BTreeMap<(u32, u32), SamplingSession>>,
    pub runtime_capabilities: AtomicU32,
}

static SESSION: ProcessLocal<Lazy<Session>> = ProcessLocal::new();
/// The process that last opened the driver, above its count of opens. A forked child can close what
/// it has inherited, as programs do before they open the driver again, but cannot use it.
static OPENS: AtomicU64 = AtomicU64::new(0);

fn this_process() -> u64 {
    u64::from(std::process::id()) << 32
}

/// The count in a value of [`OPENS`], unless it is another process's.
fn own_count(opens: u64) -> u32 {
    u32::try_from(opens ^ this_process()).unwrap_or(0)
}

fn connect() -> Result<&'static Session> {
    SESSION.get().get_or_try_init(|| {
        logging::start();
        let config = Config::from_environment();
        logging::set_level(config.log_level);
        let driver = Driver::open(config.thunk_settings()).map_err(|error| {
            log::error!("hsaKmtOpenKFD failed: {error}");
            HSAKMT_STATUS_KERNEL_IO_CHANNEL_NOT_OPENED
        })?;
        Ok(Session {
            driver,
            config,
            book: Book::of_this_process(),
            events: Default::default(),
            queues: Default::default(),
            counters: Default::default(),
            drm_handles: Default::default(),
            sampling: Default::default(),
            runtime_capabilities: Default::default(),
        })
    })
}

/// The session, while the client or the runtime has the driver open.
pub fn session() -> Result<&'static Session> {
    ensure!(
        own_count(OPENS.load(Relaxed)) > 0 || lifecycle::is_running(),
        HSAKMT_STATUS_KERNEL_IO_CHANNEL_NOT_OPENED
    );
    connect()
}

impl Session {
    /// Refuses a call that needs interface version 1.`minor` of the kernel.
    pub fn since(&'static self, minor: u32) -> Result<&'static Self> {
        ensure!(self.driver.is_at_least(minor), HSAKMT_STATUS_NOT_SUPPORTED);
        Ok(self)
    }

    pub fn node(&self, id: u32) -> Result<&'static Node> {
        self.driver
            .nodes()
            .get(id as usize)
            .ok_or(HSAKMT_STATUS_INVALID_NODE_UNIT)
    }

    pub fn gpu(&self, node: u32) -> Result<&'static Device> {
        let mut devices = self.driver.devices().iter();
        devices
            .find(|device| self.node_id(device) == node)
            .ok_or(HSAKMT_STATUS_INVALID_NODE_UNIT)
    }

    /// The GPU of `node`, or else the first: the kernel files even host memory under one.
    pub fn gpu_near(&self, node: u32) -> Result<&'static Device> {
        self.gpu(node)
            .or(self.driver.devices().first().ok_or(HSAKMT_STATUS_ERROR))
    }

    pub fn node_id(&self, device: &Device) -> u32 {
        self.driver.node_of(device).id
    }

    /// The node of the GPU that the kernel calls `gpu_id`.
    pub fn node_of_gpu_id(&self, gpu_id: u32) -> Result<u32> {
        let device = self
            .driver
            .devices()
            .iter()
            .find(|device| device.gpu_id == gpu_id);
        device
            .map(|device| self.node_id(device))
            .ok_or(HSAKMT_STATUS_INVALID_NODE_UNIT)
    }

    pub fn all_gpus(&self) -> GpuSet {
        (0..self.driver.devices().len()).collect()
    }

    /// The GPUs of a list of nodes, which may be empty.
    pub fn gpus(&self, nodes: InArray<u32>) -> Result<GpuSet> {
        nodes
            .slice()?
            .iter()
            .map(|node| Ok(self.gpu(*node)?.index))
            .collect()
    }

    pub fn node_ids(&self, gpus: GpuSet) -> impl Iterator<Item = u32> {
        gpus.iter()
            .map(|index| self.node_id(&self.driver.devices()[index]))
    }
}

thunk_entry_points!(
    /// Calls are counted. Each after the first returns `HSAKMT_STATUS_KERNEL_ALREADY_OPENED`, and
    /// needs closing too. A forked child must open the driver for itself.
    fn hsaKmtOpenKFD() -> Done {
        connect()?;
        let before = OPENS.update(Relaxed, Relaxed, |opens| {
            this_process() + u64::from(own_count(opens)) + 1
        });
        ensure!(own_count(before) == 0, HSAKMT_STATUS_KERNEL_ALREADY_OPENED);
        Ok(())
    }

    /// Frees nothing: memory, queues and events are there again after the next open.
    fn hsaKmtCloseKFD() -> Done {
        let closed = OPENS.fetch_update(Relaxed, Relaxed, |opens| {
            (opens as u32 > 0).then(|| opens - 1)
        });
        closed
            .map(drop)
            .or(Err(HSAKMT_STATUS_KERNEL_IO_CHANNEL_NOT_OPENED))
    }

    fn hsaKmtGetVersion(version: Out<HsaVersionInfo>) -> Done {
        let driver = session()?.driver;
        Ok(version.put(HsaVersionInfo {
            KernelInterfaceMajorVersion: 1,
            KernelInterfaceMinorVersion: driver.minor_version(),
        })?)
    }

    /// Always false. This thunk has no back end but the kernel.
    fn hsaKmtModelEnabled(enabled: Out<bool>) -> Done {
        Ok(enabled.put(false)?)
    }
);
