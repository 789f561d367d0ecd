//! The process's connection to KFD.
//!
//! It lasts as long as the process, because the kernel's side does: a GPU's address space can be
//! acquired through one render descriptor only, and the event page can be set once only.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::address::Vacated;
use super::arena::Arena;
use super::event::EventPage;
use super::fragments::SharedRanges;
use super::ioctl::DeviceFile;
use super::object::Promises;
use super::uapi::debug::{RUNTIME_ENABLED, RuntimeInfo};
use super::uapi::kfd::{self, Capability, DeviceApertures, runtime_mode};
use super::{Device, Error, GpuSet, Lazy, Node, ProcessLocal, Result, lock};

/// The choices that stay fixed from the first start-up of a process.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub disable_cache: bool,
    pub userptr_for_paged_memory: bool,
    pub check_userptr: bool,
    pub use_svm: bool,
    pub zero_framebuffer: bool,
    pub use_udmabuf: bool,
    pub reserve_addresses: bool,
    pub high_precision_mfma: bool,
    pub guard_pages: usize,
    /// Addresses are aligned to their size, up to a page shifted left by this.
    pub max_alignment_order: u32,
}

pub struct Driver {
    pub(super) kfd: DeviceFile,
    pub(super) settings: Settings,
    minor_version: u32,
    nodes: Vec<Node>,
    devices: Vec<Device>,
    /// GPUs that have no place among the nodes. They are only acquired.
    pub(super) unusable_devices: Vec<Device>,
    /// A GPU is missing for another reason than that a container leaves it out.
    pub(super) lost_a_gpu: bool,
    /// How many nodes sysfs has, usable or not.
    sysfs_nodes: u32,
    apertures: Lazy<Vec<DeviceApertures>>,
    pub(super) event_page: EventPage,
    pub(super) promises: Mutex<Promises>,
    pub(super) arena: Option<Arena>,
    pub(super) vacated: Vacated,
    pub(super) shared_ranges: Mutex<SharedRanges>,
    /// A buffer has been exported or imported.
    pub(super) shares_buffers: AtomicBool,
    runtime_enabled: AtomicBool,
    /// What the kernel tells a debugger of the runtime.
    pub(super) announced: Mutex<RuntimeInfo>,
    /// By `hsaKmtRuntimeEnable`, which then stands in for the runtime's own call.
    pub(super) enabled_by_client: AtomicBool,
    /// The client had made a queue by the time that the runtime started.
    runtime_came_late: AtomicBool,
}

static OPEN: ProcessLocal<Lazy<Driver>> = ProcessLocal::new();

impl Driver {
    /// Connects to the kernel, or returns the connection that this process already has.
    pub fn open(settings: Settings) -> Result<&'static Self> {
        OPEN.get().get_or_try_init(|| Self::connect(settings))
    }

    fn connect(settings: Settings) -> Result<Self> {
        let kfd = DeviceFile::open("/dev/kfd")?;
        let version = kfd.call(kfd::GetVersion::default())?;
        if version.major_version != 1 {
            return Err(Error::Unsupported(format!(
                "/dev/kfd has interface version {}.{}, and only 1.x is known",
                version.major_version, version.minor_version
            )));
        }
        let mut driver = Self {
            kfd,
            settings,
            minor_version: version.minor_version,
            nodes: Vec::new(),
            devices: Vec::new(),
            unusable_devices: Vec::new(),
            lost_a_gpu: false,
            sysfs_nodes: 0,
            apertures: Lazy::new(),
            event_page: EventPage::default(),
            promises: Mutex::default(),
            arena: settings.reserve_addresses.then(Arena::new).transpose()?,
            vacated: Vacated::default(),
            shared_ranges: Mutex::default(),
            shares_buffers: false.into(),
            runtime_enabled: false.into(),
            announced: Mutex::default(),
            enabled_by_client: false.into(),
            runtime_came_late: false.into(),
        };
        driver.find_nodes()?;
        driver.settings.userptr_for_paged_memory &= !driver.some_gpu_stalls_on_faults();
        Ok(driver)
    }

    fn find_nodes(&mut self) -> Result<()> {
        let mut unusable = Vec::new();
        for sysfs_id in 0.. {
            match self.add_node(sysfs_id) {
                Ok(()) => {}
                // The connection lasts for good, so a passing shortage must not cost it a GPU.
                Err(error) if sysfs_id == 0 || error.is_shortage() => {
                    return Err(error);
                }
                Err(error @ Error::Read { .. }) if error.errno() == Some(libc::ENOENT) => break,
                Err(error) => unusable.push((sysfs_id, error)),
            }
            self.sysfs_nodes = sysfs_id + 1;
            if unusable.len() > 4 * GpuSet::CAPACITY {
                break;
            }
        }
        for (sysfs_id, error) in unusable {
            // A container that was given some of the GPUs is healthy.
            let on_purpose = matches!(error.errno(), Some(libc::ENOENT | libc::EPERM));
            self.lost_a_gpu |= !on_purpose && error.errno().is_some();
            let quiet = on_purpose && !self.devices.is_empty();
            let level = if quiet {
                log::Level::Info
            } else {
                log::Level::Warn
            };
            log::log!(
                level,
                "skipping the GPU of topology node {sysfs_id}: {error}"
            );
        }
        if !self.nodes.iter().any(Node::is_cpu) {
            return Err(Error::Unsupported(
                "KFD's topology has no CPU node".to_owned(),
            ));
        }
        Ok(())
    }

    fn add_node(&mut self, sysfs_id: u32) -> Result<()> {
        let node = Node::read(sysfs_id, self.nodes.len() as u32)?;
        if node.is_gpu() {
            if self.devices.len() == GpuSet::CAPACITY {
                return Err(Error::Unsupported(format!(
                    "the limit is {} GPUs",
                    GpuSet::CAPACITY
                )));
            }
            let device = Device::open(&node, self.devices.len())?;
            if let Err(reason) = node.properties.check() {
                self.unusable_devices.push(device);
                return Err(Error::Unsupported(reason));
            }
            self.devices.push(device);
        }
        self.nodes.push(node);
        Ok(())
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    pub fn node_of(&self, device: &Device) -> &Node {
        &self.nodes[device.node]
    }

    pub fn minor_version(&self) -> u32 {
        self.minor_version
    }

    /// Whether the kernel interface is version 1.`minor` or later.
    pub fn is_at_least(&self, minor: u32) -> bool {
        self.minor_version >= minor
    }

    fn every_gpu_has(&self, capability: Capability) -> bool {
        self.devices
            .iter()
            .all(|device| self.node_of(device).properties.has(capability))
    }

    pub fn has_svm(&self) -> bool {
        self.settings.use_svm && self.is_at_least(5) && self.every_gpu_has(Capability::SVM_API)
    }

    fn some_gpu_stalls_on_faults(&self) -> bool {
        let mut nodes = self.nodes.iter();
        nodes.any(|node| node.properties.stalls_on_faults())
    }

    /// Whether shared pages can be kept mapped to the GPUs while Linux moves them.
    pub fn can_keep_pages_mapped(&self) -> bool {
        self.has_svm() && self.is_at_least(11) && !self.some_gpu_stalls_on_faults()
    }

    /// Whether queues report errors through their context-save header.
    pub fn has_queue_exceptions(&self) -> bool {
        self.can_enable_runtime() && !self.runtime_came_late.load(Relaxed)
    }

    pub fn can_enable_runtime(&self) -> bool {
        self.is_at_least(13) && self.every_gpu_has(Capability::TRAP_DEBUG_FIRMWARE)
    }

    /// Whether several threads can sleep on one event without losing a wake-up.
    pub fn has_event_ages(&self) -> bool {
        self.is_at_least(14)
    }

    /// Tells the kernel, and any debugger, that a runtime is here. The kernel refuses once there is
    /// a queue, and errors then reach the runtime as they do on older kernels.
    pub fn enable_runtime(&self, r_debug: usize, save_ttmps: bool) -> Result<()> {
        // An earlier shutdown may have failed to.
        self.disable_runtime()?;
        self.runtime_came_late.store(false, Relaxed);
        if self.enabled_by_client.load(Relaxed) {
            return Ok(());
        }
        if let Err(error) = self.announce_runtime(r_debug, save_ttmps) {
            if error.errno() != Some(libc::EEXIST) {
                return Err(error.blaming_another_runtime());
            }
            log::info!("{error}; debuggers will not see this runtime");
            self.runtime_came_late.store(true, Relaxed);
            return Ok(());
        }
        self.runtime_enabled.store(true, Relaxed);
        Ok(())
    }

    /// Returns the kernel's capabilities.
    pub(super) fn announce_runtime(&self, r_debug: usize, save_ttmps: bool) -> Result<u32> {
        let ttmps = if save_ttmps {
            runtime_mode::TTMP_SAVE
        } else {
            0
        };
        let reply = self.kfd.call(kfd::RuntimeEnable {
            r_debug: r_debug as u64,
            mode_mask: runtime_mode::ENABLE | ttmps,
            capabilities_mask: 0,
        })?;
        *lock(&self.announced) = RuntimeInfo {
            r_debug: r_debug as u64,
            runtime_state: RUNTIME_ENABLED,
            ttmp_setup: save_ttmps.into(),
        };
        Ok(reply.capabilities_mask)
    }

    pub fn disable_runtime(&self) -> Result<()> {
        if self.runtime_enabled.load(Relaxed) {
            self.kfd.call(kfd::RuntimeEnable::default())?;
            self.runtime_enabled.store(false, Relaxed);
        }
        Ok(())
    }

    /// Asks for retryable page faults to be on or off, and returns the mode in force.
    pub fn xnack_mode(&self, wanted: Option<bool>) -> bool {
        if let Some(mode) = wanted {
            match self.set_xnack_mode(mode.into()) {
                Ok(_) => return mode,
                Err(error) => log::info!("XNACK stays as it is: {error}"),
            }
        }
        self.set_xnack_mode(-1).is_ok_and(|mode| mode != 0)
    }

    /// One for each GPU that the kernel lets this process use.
    pub(super) fn all_apertures(&self) -> Result<&Vec<DeviceApertures>> {
        self.apertures.get_or_try_init(|| {
            let mut all = vec![DeviceApertures::default(); self.sysfs_nodes as usize];
            // SAFETY: `all` has room for that many nodes.
            let reply = unsafe {
                self.kfd.call_with_addresses(kfd::GetProcessApertures {
                    apertures_ptr: all.as_mut_ptr() as u64,
                    num_of_nodes: self.sysfs_nodes,
                    pad: 0,
                })
            }?;
            all.truncate(reply.num_of_nodes as usize);
            Ok::<_, Error>(all)
        })
    }

    pub fn apertures(&self, device: &Device) -> Result<&DeviceApertures> {
        self.all_apertures()?
            .iter()
            .find(|apertures| apertures.gpu_id == device.gpu_id)
            .ok_or_else(|| {
                Error::Unsupported(format!(
                    "KFD gives this process no access to GPU {}",
                    device.gpu_id
                ))
            })
    }
}
