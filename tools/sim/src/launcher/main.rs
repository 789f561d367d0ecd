//! `kfdsim`: runs a command on a machine with simulated AMD GPUs.

mod capture;
mod check;
mod child;
mod chips;
mod layout;
mod linux;
mod root;
mod topology;

use anyhow::{Context, Result, ensure};
use chips::{CHIPS, Chip};
use clap::{Parser, ValueEnum};
use kfdsim_machine::{self as machine, rule};
use layout::Layout;
use root::Root;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

const LIBRARY: &str = "libkfdsim.so";
/// The minor versions of the KFD interface that the driver can present.
const KFD_MINORS: std::ops::RangeInclusive<u32> = 3..=23;
/// The options that shape the imitated driver and its machine, which `--linux` does without.
const IMITATED: [&str; 13] = [
    "kernel_limit",
    "check",
    "machine",
    "topology",
    "no_p2p",
    "iommu",
    "suspend_after",
    "kfd_version",
    "dkms",
    "early_gfx1151",
    "stall_on_fault",
    "page_size",
    "fail",
];
/// The status for the launcher's own failures, as `env` and `timeout` have it.
const FAILED: i32 = 125;

/// Run a dynamically linked program on a machine with simulated AMD GPUs
#[derive(Parser)]
#[command(name = "kfdsim", version, after_help = gpu_list())]
struct Options {
    /// The GPUs, such as gfx942 or MI300X, separated by commas [default: gfx942; gfx1030 in a desktop; gfx90a with --linux]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = Chip::parse)]
    gpu: Vec<Chip>,
    /// Boot this release of Linux in QEMU, and let its own amdgpu drive the GPUs
    #[arg(long, value_name = "RELEASE", value_parser = linux::RELEASES, conflicts_with_all = IMITATED)]
    linux: Option<String>,
    /// The machine around the GPUs
    #[arg(long, value_name = "KIND", ignore_case = true)]
    machine: Option<Machine>,
    /// Present a copy of a real machine's /sys/class/kfd/kfd/topology, or the archive of `rocr check`
    #[arg(long, value_name = "PATH", conflicts_with_all = ["gpu", "machine", "vram"])]
    topology: Option<PathBuf>,
    /// Give each GPU this much memory, in MiB
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u64).range(256..=1 << 22))]
    vram: Option<u64>,
    /// Give the host this much memory, in MiB, of which only what is touched must exist [default: its own]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u64).range(256..=1 << 24))]
    ram: Option<u64>,
    /// Be a kernel without CONFIG_HSA_AMD_P2P, as Debian's are: no GPU reaches another over PCIe
    #[arg(long)]
    no_p2p: bool,
    /// Give the host an IOMMU that translates, as it does without iommu=pt
    #[arg(long)]
    iommu: bool,
    /// Suspend a Radeon that has been idle this long, unless the process is bound to it
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 5000)]
    suspend_after: u32,
    /// The version of the kernel interface, from 1.3 to 1.23 [default: 1.23, or the archive's]
    #[arg(long, value_name = "VERSION", value_parser = kfd_minor)]
    kfd_version: Option<u32>,
    /// Be AMD's DKMS driver, which adds legacy IPC, SPM, PC sampling and AIS
    #[arg(long)]
    dkms: bool,
    /// Be one of the kernels that save too few of gfx1151's registers; needs --kfd-version 1.16 or less
    #[arg(long)]
    early_gfx1151: bool,
    /// Be a driver whose GPUs stall on a page fault, and which refuses objects of a process's own pages
    #[arg(long, conflicts_with = "topology")]
    stall_on_fault: bool,
    /// The size of the host's pages
    #[arg(long, value_name = "BYTES", value_parser = ["4096", "16384", "65536"])]
    page_size: Option<String>,
    /// Make calls fail: ioctl|mmap|open|any[,name=START][,nth=N][,errno=NAME|delay=MILLISECONDS]
    #[arg(long, value_name = "RULE")]
    fail: Vec<rule::Rule>,
    /// Record the decoded ioctls, queue descriptors and packets
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    checking: check::Options,
    /// Take a kernel that runs for longer than this to hang, and name it
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    kernel_limit: Option<Duration>,
    /// Complete kernels without running them, to measure the host's costs
    #[arg(long)]
    retire_only: bool,
    /// Say why the driver refuses each ioctl that it refuses; with --linux, print the kernel's log
    #[arg(long, short)]
    verbose: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Machine {
    /// Two sockets, and eight GPUs unless --gpu lists several
    Server,
    /// The server with each XCC as a GPU: 64 in all
    Cpx,
    /// A small BAR, no PCIe atomics and no peer access
    Desktop,
}

fn gpu_list() -> String {
    let rows: String = CHIPS
        .iter()
        .map(|chip| format!("\n  {:8} {}", chip.name(), chip.product))
        .collect();
    format!("GPUs:{rows}")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let number = text
        .trim()
        .parse()
        .ok()
        .filter(|it| (0.001..1e9).contains(it));
    number
        .map(Duration::from_secs_f64)
        .ok_or("expected a number of seconds, at least 0.001")
}

fn kfd_minor(text: &str) -> Result<u32, String> {
    let minor = text
        .trim()
        .strip_prefix("1.")
        .and_then(|minor| minor.parse().ok());
    let (oldest, newest) = KFD_MINORS.into_inner();
    minor
        .filter(|minor| KFD_MINORS.contains(minor))
        .ok_or(format!("expected 1.{oldest} to 1.{newest}"))
}

impl Options {
    fn has_p2p(&self) -> bool {
        !self.no_p2p && self.machine != Some(Machine::Desktop)
    }

    fn layout(&self, kfd_minor: u32) -> Result<Layout> {
        let desktop = self.machine == Some(Machine::Desktop);
        let server = self.machine.is_some() && !desktop;
        let mut chips = self.gpu.clone();
        if chips.is_empty() {
            chips.push(
                Chip::parse(if desktop { "gfx1030" } else { "gfx942" })
                    .map_err(anyhow::Error::msg)?,
            );
        }
        if server && chips.len() == 1 {
            chips = chips.repeat(8);
        }
        for chip in &mut chips {
            chip.vram_mib = self.vram.unwrap_or(chip.vram_mib);
        }
        let partitioned = self.machine == Some(Machine::Cpx);
        ensure!(
            !partitioned || chips.iter().all(|chip| chip.xccs > 1),
            "only gfx942 and gfx950 have a CPX mode"
        );
        Ok(Layout {
            chips,
            sockets: if server { 2 } else { 1 },
            partitioned,
            desktop,
            p2p: self.has_p2p(),
            stall_on_fault: self.stall_on_fault,
            kfd_minor,
        })
    }

    fn build_machine(&self) -> Result<Root> {
        let root = Root::new()?;
        // SAFETY: `sysconf` only reads its argument.
        let installed =
            unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) }
                as u64;
        let system_memory = self.ram.map_or(installed, |mib| mib << 20);
        let (mut tree, mut recorded_minor) = (self.topology.clone(), None);
        if let Some(archive) = tree.take_if(|path| path.is_file()) {
            let unpacked = capture::unpack(&archive, &root.path().join("archive"))?;
            (tree, recorded_minor) = (Some(unpacked.tree), unpacked.kfd_minor);
        }
        let (oldest, newest) = KFD_MINORS.into_inner();
        let kfd_minor = self
            .kfd_version
            .or(recorded_minor)
            .unwrap_or(newest)
            .clamp(oldest, newest);
        let nodes = if let Some(tree) = &tree {
            capture::present(tree, &root.topology(), system_memory)?
        } else {
            let nodes = self.layout(kfd_minor)?.nodes(system_memory)?;
            topology::write_tree(&root.topology(), &nodes).context("cannot write the topology")?;
            nodes
        };
        ensure!(
            !self.early_gfx1151 || kfd_minor <= 16,
            "--early-gfx1151 needs --kfd-version 1.16 or less"
        );
        self.checking.prepare(root.path(), kfd_minor)?;
        let settings = machine::Settings {
            system_memory,
            kernel_limit_ms: self
                .kernel_limit
                .map_or(0, |limit| limit.as_millis() as u64),
            dkms: self.dkms.into(),
            p2p: self.has_p2p().into(),
            iommu: self.iommu.into(),
            suspend_after_ms: self.suspend_after,
            early_gfx1151: self.early_gfx1151.into(),
            kfd_minor: kfd_minor as u16,
            sockets: nodes.iter().filter(|node| node.gpu_id == 0).count() as u16,
            retire_only: self.retire_only.into(),
            verbose: self.verbose.into(),
        };
        root.describe(&settings, &nodes)?;
        if let Some(file) = &self.trace {
            root.trace_to(file)?;
        }
        Ok(root)
    }
}

/// The simulator's library, by a name that a list can hold.
fn library(root: &Root) -> Result<PathBuf> {
    let program = std::env::current_exe().context("cannot find the kfdsim program's own path")?;
    let folder = program.parent().unwrap_or(Path::new("/"));
    // `cargo test` refreshes only the copy in deps/.
    let places = ["../lib/kfdsim", "deps", "."].map(|place| folder.join(place).join(LIBRARY));
    let found = places.iter().find_map(|path| path.canonicalize().ok());
    let mut library = found.with_context(|| {
        format!(
            "{LIBRARY} is neither in {} nor in ../lib/kfdsim",
            folder.display()
        )
    })?;
    // The dynamic loader splits its list at spaces and colons, and has no way to quote them.
    let splits = |path: &Path| {
        path.as_os_str()
            .as_bytes()
            .iter()
            .any(|byte| b" :".contains(byte))
    };
    if splits(&library) {
        let link = root.path().join(LIBRARY);
        ensure!(
            !splits(&link),
            "LD_PRELOAD cannot name {}: set TMPDIR to a path with no space or colon",
            library.display()
        );
        symlink(&library, &link)?;
        library = link;
    }
    Ok(library)
}

/// Adds to the end of a list that the environment may hold already.
fn append(command: &mut Command, variable: &str, separator: &str, item: &Path) {
    let mut list = std::env::var_os(variable).unwrap_or_default();
    if !list.is_empty() {
        list.push(separator);
    }
    list.push(item);
    command.env(variable, list);
}

fn run(options: &Options) -> Result<ExitStatus> {
    let supervisor = child::Supervisor::new()?;
    if let Some(release) = &options.linux {
        let default = [Chip::parse("gfx90a").map_err(anyhow::Error::msg)?];
        let guest = linux::Guest {
            release,
            chips: if options.gpu.is_empty() {
                &default
            } else {
                &options.gpu
            },
            ram_mib: options.ram,
            vram_mib: options.vram,
            retire_only: options.retire_only,
            trace: options.trace.as_deref(),
            verbose: options.verbose,
            command: &options.command,
        };
        return guest.run(supervisor);
    }
    let root = options.build_machine()?;
    let mut command = Command::new(&options.command[0]);
    command
        .args(&options.command[1..])
        .env(machine::ROOT_VARIABLE, root.path());
    let library = library(&root)?;
    append(&mut command, "LD_PRELOAD", ":", &library);
    if options.checking.check {
        append(&mut command, "HSA_TOOLS_LIB", " ", &library);
        check::Options::unshare_queues(&mut command);
    }
    let rules: Vec<_> = options.fail.iter().map(|rule| &*rule.text).collect();
    command.env(rule::VARIABLE, rules.join("\n"));
    command.envs(
        options
            .page_size
            .iter()
            .map(|size| (OsStr::from_bytes(machine::PAGE_VARIABLE.to_bytes()), size)),
    );
    let status = supervisor.run(&mut command).unwrap_or_else(|error| {
        let (message, status) = child::cannot_run(&options.command[0], &error);
        eprint!("{message}");
        status
    });
    if let Some(file) = options.trace.as_ref().filter(|_| status.success()) {
        ensure!(
            root.is_tracing(),
            "the trace in {} is incomplete",
            file.display()
        );
    }
    options.checking.conclude(root.path(), status)
}

fn main() {
    let outcome = if std::env::args_os().skip(1).eq([linux::agent::ARGUMENT]) {
        linux::agent::run().map(|()| ExitStatus::default())
    } else {
        run(&Options::parse())
    };
    match outcome {
        Ok(status) => child::exit_like(status),
        Err(error) => {
            eprintln!("kfdsim: {error:#}");
            std::process::exit(FAILED);
        }
    }
}
