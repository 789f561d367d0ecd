//! The GPUs and the library that the cases will find, as a child process sees them.

use std::fmt;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rocr_client::Library;

use crate::child::Launch;
use crate::options::Options;

const NODES: &str = "/sys/devices/virtual/kfd/kfd/topology/nodes";
pub(crate) const NODE_VARIABLE: &str = "ROCR_TEST_NODE";
/// kfdsim sets this for the programs that it runs.
const SIMULATOR_VARIABLE: &str = "KFDSIM_ROOT";
const PROBE_LIMIT: Duration = Duration::from_secs(60);

/// In a case, the node that `--node` names.
pub fn chosen_node() -> Option<u32> {
    std::env::var(NODE_VARIABLE).ok()?.parse().ok()
}

#[derive(Clone, PartialEq)]
pub struct Gpu {
    /// As the thunk counts nodes, which leaves out those that the process may not open.
    pub node: u32,
    pub name: String,
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "node {} ({})", self.node, self.name)
    }
}

pub struct Machine {
    pub gpus: Vec<Gpu>,
    /// Its path, or why it does not load.
    pub library: Result<String, String>,
    /// By `--kfdsim`, or because the whole suite runs under kfdsim.
    pub is_simulated: bool,
    obstacle: Option<String>,
}

impl Machine {
    pub fn probe(options: &Options) -> Result<Self> {
        let launch = Launch::new(options, options.kfdsim.is_some().then(|| options.gpus(1)))?;
        let ended = launch.run(&["--describe-machine"], PROBE_LIMIT)?;
        ensure!(
            ended.status.is_some_and(|status| status.success()),
            "cannot examine the machine: {}",
            ended.stderr.trim()
        );
        let is_simulated =
            options.kfdsim.is_some() || std::env::var_os(SIMULATOR_VARIABLE).is_some();
        Ok(Self::from_description(&ended.stdout, is_simulated))
    }

    pub fn from_description(text: &str, is_simulated: bool) -> Self {
        let values = |key| text.lines().filter_map(move |line| line.strip_prefix(key));
        let first = |key| values(key).next().map(String::from);
        let gpu = |line: &str| {
            let (node, name) = line.split_once(' ')?;
            Some(Gpu {
                node: node.parse().ok()?,
                name: name.into(),
            })
        };
        Self {
            is_simulated,
            gpus: values("gpu ").filter_map(gpu).collect(),
            library: first("library ").ok_or(first("unloadable ").unwrap_or_default()),
            obstacle: first("obstacle "),
        }
    }

    /// Prints what `probe` reads.
    pub fn describe(library: &str) {
        // SAFETY: this is the library under test, in a process that only describes it.
        match unsafe { Library::open(library) } {
            Ok(library) => println!("library {}", library.path()),
            Err(why) => println!("unloadable {why}; set LD_LIBRARY_PATH to its folder"),
        }
        if let Err(error) = describe_driver().and_then(|()| describe_gpus()) {
            println!("obstacle {error:#}");
        }
    }

    pub fn gpu(&self, node: Option<u32>) -> Option<&Gpu> {
        self.gpus
            .iter()
            .find(|gpu| node.is_none_or(|node| gpu.node == node))
    }

    pub fn list_gpus(&self) -> String {
        self.gpus
            .iter()
            .map(Gpu::to_string)
            .collect::<Vec<_>>()
            .join(", ")
    }

    pub fn why_no_gpu(&self) -> String {
        let why = self.obstacle.as_deref().unwrap_or("the driver lists none");
        format!("there is no GPU to test: {why}. --kfdsim simulates one")
    }

    /// The value of `ROCR_VISIBLE_DEVICES` that makes `gpu` the first agent.
    pub fn order_with_first(&self, gpu: &Gpu) -> String {
        let mut order: Vec<_> = (0..self.gpus.len()).collect();
        order.sort_by_key(|&index| self.gpus[index] != *gpu);
        order
            .iter()
            .map(usize::to_string)
            .collect::<Vec<_>>()
            .join(",")
    }
}

fn open(path: &str) -> Result<File> {
    let file = File::options().read(true).write(true).open(path);
    file.with_context(|| format!("cannot open {path}"))
}

fn describe_driver() -> Result<()> {
    const GET_VERSION: u32 = 0x8008_4b01;
    let (driver, mut version) = (open("/dev/kfd")?, [0u32; 2]);
    // SAFETY: the request writes two words.
    let result = unsafe { libc::ioctl(driver.as_raw_fd(), GET_VERSION as _, version.as_mut_ptr()) };
    ensure!(result == 0, "/dev/kfd does not give its version");
    println!("driver {}.{}", version[0], version[1]);
    Ok(())
}

/// Reads sysfs itself, so that a library that overlooks a GPU fails its cases.
fn describe_gpus() -> Result<()> {
    let mut node = 0;
    for folder in 0..fs::read_dir(NODES).context(NODES)?.count() {
        let Ok(text) = fs::read_to_string(format!("{NODES}/{folder}/properties")) else {
            continue;
        };
        let property = |name: &str| {
            let value = |line: &str| {
                line.strip_prefix(name)?
                    .strip_prefix(' ')?
                    .trim()
                    .parse()
                    .ok()
            };
            text.lines().find_map(value).unwrap_or(0u32)
        };
        if property("simd_count") > 0 {
            if let Err(error) = open(&format!("/dev/dri/renderD{}", property("drm_render_minor"))) {
                println!("obstacle {error:#}");
                continue;
            }
            let version = property("gfx_target_version");
            println!(
                "gpu {node} gfx{}{:x}{:x}",
                version / 10000,
                version / 100 % 100,
                version % 100
            );
        }
        node += 1;
    }
    Ok(())
}
