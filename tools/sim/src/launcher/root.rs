//! The temporary folder that stands in for the machine's sysfs and device nodes.

use crate::chips::Chip;
use crate::layout::processors_of;
use crate::topology::Node;
use anyhow::{Context, Result, ensure};
use kfdsim_card::block_id;
use kfdsim_machine::{DESCRIPTION, DEVICE_MARK, Gpu, MAX_GPUS, NUMA_NODES, Settings, TRACE};
use rocr_uapi::drm;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use tempfile::TempDir;
use zerocopy::IntoBytes;

const PCI_DEVICES: &str = "sys/bus/pci/devices";

/// Removes the folder when dropped.
pub struct Root(TempDir);

impl Root {
    pub fn new() -> Result<Root> {
        let named = Some(std::env::temp_dir()).filter(|path| !path.as_os_str().is_empty());
        let parent = std::path::absolute(named.unwrap_or("/tmp".into()))?;
        let folder = TempDir::with_prefix_in("kfdsim-", &parent);
        let root =
            Root(folder.with_context(|| format!("cannot make a folder in {}", parent.display()))?);
        root.write("sys/module/amdgpu/initstate", "live\n")?;
        root.write("sys/module/amdgpu/parameters/cwsr_enable", "1\n")?;
        root.write("sys/devices/virtual/kfd/kfd/uevent", "DEVNAME=kfd\n")?;
        symlink(
            "../../devices/virtual/kfd/kfd",
            root.prepare("sys/class/kfd/kfd")?,
        )?;
        root.device_node("dev/kfd", 0)?;
        root.write("dev/udmabuf", "")?;
        Ok(root)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn topology(&self) -> PathBuf {
        self.path().join("sys/devices/virtual/kfd/kfd/topology")
    }

    /// Adds the GPUs' device nodes, and the description that the preloaded library reads.
    pub fn describe(&self, settings: &Settings, nodes: &[Node]) -> Result<()> {
        let mut gpus: Vec<Gpu> = Vec::new();
        for node in nodes {
            let Some(gpu) = node.gpu()? else { continue };
            let distinct =
                |other: &Gpu| other.gpu_id != gpu.gpu_id && other.render_minor != gpu.render_minor;
            ensure!(
                gpus.iter().all(distinct),
                "two nodes share the id or the render node of GPU {}",
                gpu.gpu_id
            );
            self.render_node(&gpu, node)?;
            gpus.push(gpu);
        }
        ensure!(
            gpus.len() <= MAX_GPUS,
            "the driver supports at most {MAX_GPUS} GPUs"
        );
        self.host_pci_devices()?;
        if settings.sockets > 1 {
            self.numa_nodes(settings)?;
        }
        self.write(DESCRIPTION, [settings.as_bytes(), gpus.as_bytes()].concat())
    }

    pub fn trace_to(&self, file: &Path) -> Result<()> {
        File::create(file)
            .with_context(|| format!("cannot write the trace to {}", file.display()))?;
        Ok(symlink(
            std::path::absolute(file)?,
            self.path().join(TRACE),
        )?)
    }

    pub fn is_tracing(&self) -> bool {
        self.path().join(TRACE).is_symlink()
    }

    /// Deals the host's processors and memory out to the sockets.
    fn numa_nodes(&self, settings: &Settings) -> Result<()> {
        let sockets = usize::from(settings.sockets);
        for list in ["online", "possible", "has_cpu", "has_memory"] {
            self.write(
                &format!("{NUMA_NODES}/{list}"),
                format!("0-{}\n", sockets - 1),
            )?;
        }
        for socket in 0..sockets {
            let node = format!("{NUMA_NODES}/node{socket}");
            let processors = processors_of(socket, sockets);
            let kib = settings.system_memory / 1024 / sockets as u64;
            let bits = |word: usize| {
                processors
                    .clone()
                    .filter(|cpu| cpu / 32 == word)
                    .map(|cpu| 1 << (cpu % 32))
                    .sum::<u32>()
            };
            let mask: Vec<_> = (0..processors.end.div_ceil(32))
                .rev()
                .map(|word| format!("{:08x}", bits(word)))
                .collect();
            let distances: Vec<_> = (0..sockets)
                .map(|other| if other == socket { "10" } else { "32" })
                .collect();
            self.write(
                &format!("{node}/cpulist"),
                format!("{}-{}\n", processors.start, processors.end - 1),
            )?;
            self.write(&format!("{node}/cpumap"), mask.join(",") + "\n")?;
            self.write(&format!("{node}/distance"), distances.join(" ") + "\n")?;
            self.write(
                &format!("{node}/meminfo"),
                format!("Node {socket} MemTotal: {kib} kB\nNode {socket} MemFree: {kib} kB\n"),
            )?;
            for cpu in processors {
                symlink(
                    format!("/sys/devices/system/cpu/cpu{cpu}"),
                    self.path().join(format!("{node}/cpu{cpu}")),
                )?;
            }
        }
        Ok(())
    }

    /// The render node, and the sysfs entries by which libdrm recognises it.
    fn render_node(&self, gpu: &Gpu, node: &Node) -> Result<()> {
        let name = format!("renderD{}", gpu.render_minor);
        self.device_node(&format!("dev/dri/{name}"), gpu.render_minor)?;
        let (domain, location) = (
            node.properties.get("domain"),
            node.properties.get("location_id"),
        );
        let slot = format!(
            "{domain:04x}:{:02x}:{:02x}.{}",
            location >> 8,
            location >> 3 & 31,
            location & 7
        );
        let class = format!("sys/class/drm/{name}");
        self.write(&format!("{class}/uevent"), format!("DEVNAME=dri/{name}\n"))?;
        self.pci_device(&format!("{class}/device"), &slot, gpu, node)?;
        // Partitions after the first are no PCI functions, though their ids look so.
        if location & 7 == 0 {
            self.pci_device(&format!("{PCI_DEVICES}/{slot}"), &slot, gpu, node)?;
            if let Some(versions) = Chip::of(gpu.version).and_then(|chip| chip.blocks) {
                self.ip_discovery(&format!("{class}/device/ip_discovery/die/0"), versions)?;
                symlink(
                    format!("../../../../class/drm/{name}/device/ip_discovery"),
                    self.prepare(&format!("{PCI_DEVICES}/{slot}/ip_discovery"))?,
                )?;
            }
        }
        // libdrm tells one GPU from another by the name of its primary node.
        for node in [&name, &format!("card{}", gpu.render_minor - 128)] {
            fs::create_dir_all(self.path().join(format!("{class}/device/drm/{node}")))?;
        }

        let by_number =
            self.prepare(&format!("sys/dev/char/{}:{}", drm::MAJOR, gpu.render_minor))?;
        Ok(symlink(format!("../../class/drm/{name}"), by_number)?)
    }

    fn pci_device(&self, folder: &str, slot: &str, gpu: &Gpu, node: &Node) -> Result<()> {
        let socket = node.io_links.first().map_or(0, |link| link.get("node_to"));
        let files = [
            ("uevent", format!("DRIVER=amdgpu\nPCI_SLOT_NAME={slot}")),
            ("vendor", "0x1002".to_owned()),
            ("device", format!("{:#06x}", gpu.device_id)),
            ("subsystem_vendor", "0x1002".to_owned()),
            ("subsystem_device", format!("{:#06x}", gpu.device_id)),
            ("revision", "0x00".to_owned()),
            // A processing accelerator, or a display controller.
            (
                "class",
                if gpu.major() == 9 {
                    "0x120000"
                } else {
                    "0x030000"
                }
                .to_owned(),
            ),
            ("numa_node", socket.to_string()),
        ];
        files
            .into_iter()
            .try_for_each(|(file, text)| self.write(&format!("{folder}/{file}"), text + "\n"))?;
        let subsystem = self.path().join(format!("{folder}/subsystem"));
        if !subsystem.is_symlink() {
            symlink("/sys/bus/pci", subsystem)?;
        }
        Ok(())
    }

    /// The first instance of each block that a compute driver programs. None has registers here.
    fn ip_discovery(&self, die: &str, versions: [[u8; 3]; 3]) -> Result<()> {
        let blocks = [
            (block_id::GC, "GC"),
            (block_id::SDMA0, "SDMA0"),
            (block_id::NBIF, "NBIF"),
        ];
        self.write(&format!("{die}/num_ips"), format!("{}\n", blocks.len()))?;
        for ((id, name), [major, minor, revision]) in blocks.into_iter().zip(versions) {
            let files = [
                ("hw_id", format!("{id}\n")),
                ("num_instance", "0\n".to_owned()),
                ("major", format!("{major}\n")),
                ("minor", format!("{minor}\n")),
                ("revision", format!("{revision}\n")),
                ("harvest", "0x0\n".to_owned()),
                ("num_base_addresses", "0\n".to_owned()),
                ("base_addr", String::new()),
            ];
            for (file, text) in files {
                self.write(&format!("{die}/{id}/0/{file}"), text)?;
            }
            symlink(id.to_string(), self.path().join(die).join(name))?;
        }
        Ok(())
    }

    /// Keeps the host's PCI devices in sight, where no GPU has taken their address.
    fn host_pci_devices(&self) -> Result<()> {
        for entry in fs::read_dir(Path::new("/").join(PCI_DEVICES))
            .into_iter()
            .flatten()
            .flatten()
        {
            let link = self.prepare(&format!("{PCI_DEVICES}/{}", entry.file_name().display()))?;
            if let (false, Ok(device)) = (link.exists(), entry.path().canonicalize()) {
                symlink(device, link)?;
            }
        }
        Ok(())
    }

    fn device_node(&self, path: &str, number: u32) -> Result<()> {
        let mark = UNIX_EPOCH + Duration::from_secs(DEVICE_MARK as u64 + u64::from(number));
        Ok(File::create(self.prepare(path)?)?.set_modified(mark)?)
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.prepare(path)?, content)?)
    }

    /// Makes the folders above `path`.
    fn prepare(&self, path: &str) -> Result<PathBuf> {
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().unwrap_or(self.path()))?;
        Ok(path)
    }
}
