//! The GPUs and the library that the cases will find, as a child process sees them.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use rocr_client::Library;

use crate::child::Launch;
use crate::driver;
use crate::options::Options;

pub(crate) const VISIBLE_VARIABLE: &str = "ROCR_VISIBLE_DEVICES";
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
    /// As `ROCR_VISIBLE_DEVICES` counts GPUs.
    index: usize,
    pub name: String,
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "node {} ({})", self.node, self.name)
    }
}

pub struct Machine {
    pub gpus: Vec<Gpu>,
    /// The minor version of KFD's interface.
    pub driver_minor: u32,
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
        let mut machine = Self::from_description(&ended.stdout, is_simulated);
        if let (None, Ok(list)) = (&options.kfdsim, std::env::var(VISIBLE_VARIABLE)) {
            machine.keep_visible(&list);
        }
        Ok(machine)
    }

    /// Only the runtime can read a list that is more than the numbers of GPUs.
    fn keep_visible(&mut self, list: &str) {
        let gpu = |word: &str| self.gpus.get(word.trim().parse::<usize>().ok()?).cloned();
        if let Some(visible) = list.split(',').map(gpu).collect() {
            self.gpus = visible;
        }
    }

    pub fn from_description(text: &str, is_simulated: bool) -> Self {
        let values = |key| text.lines().filter_map(move |line| line.strip_prefix(key));
        let first = |key| values(key).next().map(String::from);
        let gpu = |(index, line): (usize, &str)| {
            let (node, name) = line.split_once(' ')?;
            Some(Gpu {
                node: node.parse().ok()?,
                index,
                name: name.into(),
            })
        };
        Self {
            is_simulated,
            gpus: values("gpu ").enumerate().filter_map(gpu).collect(),
            driver_minor: first("driver 1.")
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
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
        match driver::version() {
            Ok([major, minor]) => {
                println!("driver {major}.{minor}");
                describe_gpus();
            }
            Err(error) => println!("obstacle {error:#}"),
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
}

/// The value of `ROCR_VISIBLE_DEVICES` that makes these the agents.
pub fn visible_list(gpus: &[Gpu]) -> String {
    Vec::from_iter(gpus.iter().map(|gpu| gpu.index.to_string())).join(",")
}

/// Reads sysfs itself, so that a library that overlooks a GPU fails its cases.
fn describe_gpus() {
    let mut node = 0;
    for folder in driver::node_folders() {
        if driver::is_gpu(&folder) {
            if let Err(error) = driver::open_render_node(&folder) {
                println!("obstacle {error:#}");
                continue;
            }
            let version = driver::property(&folder, "gfx_target_version");
            println!(
                "gpu {node} gfx{}{:x}{:x}",
                version / 10000,
                version / 100 % 100,
                version % 100
            );
        }
        node += 1;
    }
}
