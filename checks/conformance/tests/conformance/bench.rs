//! Builds the programs, and runs them on the simulator under either runtime.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const LIBRARY: &str = "libhsa-runtime64.so.1";
/// Far above what any program needs, so that only a hang reaches it.
const TIME_LIMIT: &str = "240";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Runtime {
    Stock,
    Ours,
}

fn target() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

fn in_root(folder: &Path) -> Command {
    let mut command = Command::new(Path::new(CHECKOUT).join("scripts/rocm-root"));
    command.current_dir(folder).arg("--");
    // The runtimes' settings would change what is compared.
    let is_setting = |name: &str| {
        ["HSA_", "ROCR_", "HIP_", "GPU_", "LD_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
    };
    for (name, _) in
        std::env::vars_os().filter(|variable| is_setting(&variable.0.to_string_lossy()))
    {
        command.env_remove(name);
    }
    command
}

fn succeeds(command: &mut Command) -> bool {
    command.status().is_ok_and(|status| status.success())
}

/// The folder of built programs.
pub fn programs() -> &'static Path {
    static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let folder = target().join("conformance");
        fs::create_dir_all(&folder).unwrap();
        // make cannot name files whose path has a space, so it is given a link.
        let _ = fs::remove_file(folder.join("sources"));
        std::os::unix::fs::symlink(env!("CARGO_MANIFEST_DIR"), folder.join("sources")).unwrap();
        let jobs = format!("-j{}", std::thread::available_parallelism().unwrap());
        let built =
            succeeds(Command::new(env!("CARGO")).args(["build", "--quiet", "--package", "kfdsim"]))
                && succeeds(in_root(&folder).env_remove("MAKEFLAGS").args([
                    "make",
                    "--silent",
                    &jobs,
                    "-f",
                    "sources/programs.mk",
                ]));
        built.then_some(folder)
    });
    FOLDER
        .as_deref()
        .expect("the simulator or the programs did not build")
}

/// A machine, and the environment of the programs on it.
#[derive(Clone, Copy)]
pub struct Machine {
    pub name: &'static str,
    /// Options for `kfdsim`, separated by spaces.
    pub options: &'static str,
    pub variables: &'static [&'static str],
}

pub struct Run {
    pub output: String,
    pub errors: String,
    pub trace: String,
}

impl Run {
    /// What the simulator said would harm a real GPU.
    pub fn reports(&self) -> Vec<&str> {
        self.trace
            .lines()
            .filter_map(|line| line.split_once(' ')?.1.strip_prefix("report "))
            .collect()
    }
}

impl Machine {
    /// Runs `command`, which must succeed and must have loaded `runtime`.
    pub fn run(&self, runtime: Runtime, command: &[&str]) -> Run {
        self.run_expecting(|status| status.success(), runtime, command)
    }

    pub fn with_options(self, more: &str) -> Self {
        let options = format!("{} {more}", self.options).leak();
        Self { options, ..self }
    }

    pub fn run_expecting(
        &self,
        is_expected: impl Fn(ExitStatus) -> bool,
        runtime: Runtime,
        command: &[&str],
    ) -> Run {
        let folder = programs();
        let scratch = tempfile::tempdir_in(folder).unwrap();
        let trace = scratch.path().join("trace");
        let ours = target().join("stage/lib");
        let mut launch = in_root(folder);
        // The root has a memory file system of its own there, where a sysfs tree is far quicker to write.
        launch.args([
            "env",
            "TMPDIR=/dev/shm",
            "prlimit",
            "--core=0",
            "--nofile=1024",
            "timeout",
            "--kill-after=5",
            TIME_LIMIT,
        ]);
        launch
            .arg(target().join("debug/kfdsim"))
            .args(self.options.split(' '))
            .arg("--trace")
            .arg(&trace);
        launch.args(["--", "env", "LD_DEBUG=files"]).arg(format!(
            "LD_DEBUG_OUTPUT={}/loader",
            scratch.path().display()
        ));
        if runtime == Runtime::Ours {
            assert!(
                ours.join(LIBRARY).exists(),
                "our library is not built: run `make lib`"
            );
            launch.arg(format!("LD_LIBRARY_PATH={}", ours.display()));
        }
        let finished = launch.args(self.variables).args(command).output().unwrap();
        let [output, errors] = [finished.stdout, finished.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let context = format!("{command:?} on {} under {runtime:?}", self.name);
        assert!(
            is_expected(finished.status),
            "{context}: {}\n{output}{errors}",
            finished.status
        );

        let loaded = loaded_runtimes(scratch.path());
        let expected = if runtime == Runtime::Ours {
            ours.as_path()
        } else {
            Path::new("/usr/lib")
        };
        assert!(
            !loaded.is_empty() && loaded.iter().all(|library| library.starts_with(expected)),
            "{context} loaded {loaded:?}"
        );
        Run {
            output,
            errors,
            trace: fs::read_to_string(trace).unwrap(),
        }
    }
}

/// The HSA runtimes that the dynamic loader says it initialised.
fn loaded_runtimes(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let logs: String = files
        .filter(|file| file.file_stem().unwrap() == "loader")
        .map(|file| fs::read_to_string(file).unwrap())
        .collect();
    let initialised = logs
        .lines()
        .filter_map(|line| Some(line.split_once("calling init: ")?.1));
    initialised
        .filter(|path| path.contains("libhsa-runtime64"))
        .map(PathBuf::from)
        .collect()
}
