//! The staged `rocr` command, on simulated machines.

mod programs;
mod ps;
mod timelines;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

fn project() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

fn staged(path: &str) -> PathBuf {
    project().join("target/stage").join(path)
}

fn rocr(machine: &str, words: &str) -> Command {
    let mut command =
        Command::new(project().join(std::env::var_os("KFDSIM").expect("make test sets KFDSIM")));
    command
        .args(machine.split_whitespace())
        .arg("--")
        .arg(staged("bin/rocr"))
        .args(words.split_whitespace());
    command.env_remove("LD_LIBRARY_PATH");
    command
}

#[track_caller]
fn printed(command: &mut Command, status: i32) -> String {
    let Output {
        status: ended,
        stdout,
        stderr,
    } = command.output().unwrap();
    let text = String::from_utf8(stdout).unwrap();
    assert_eq!(
        ended.code(),
        Some(status),
        "{text}{}",
        String::from_utf8_lossy(&stderr)
    );
    text
}

#[track_caller]
fn json(command: &mut Command, status: i32) -> Value {
    serde_json::from_str(&printed(command.arg("--json"), status)).unwrap()
}

#[track_caller]
fn assert_line(text: &str, parts: &[&str]) {
    assert!(
        text.lines()
            .any(|line| parts.iter().all(|part| line.contains(part))),
        "no line has {parts:?}:\n{text}"
    );
}

fn compile(folder: &Path, source: &str, output: &str, options: &[&str]) -> PathBuf {
    printed(
        Command::new("cc")
            .current_dir(folder)
            .arg(project().join(source))
            .args(["-o", output])
            .args(options),
        0,
    );
    folder.join(output)
}

/// A program as wheels and conda packages have them, with a runtime beside it under each name.
fn bundled_program(folder: &Path, names: [&str; 2]) -> PathBuf {
    std::fs::write(folder.join("versions"), "ROCR_1 { global: hsa_init; };").unwrap();
    for name in names {
        let link = format!("-Wl,-soname,{name},--version-script=versions");
        compile(
            folder,
            "tools/cli/tests/bundled.c",
            name,
            &["-DRUNTIME", "-shared", "-fPIC", &link],
        );
    }
    compile(
        folder,
        "tools/cli/tests/bundled.c",
        "program",
        &[
            &format!("./{}", names[0]),
            "-ldl",
            "-Wl,--disable-new-dtags,-rpath,$ORIGIN",
        ],
    )
}

#[test]
fn the_doctor_runs_a_kernel_on_each_gpu() {
    let report = json(
        rocr("--gpu gfx942,gfx1100", "doctor").env("LD_LIBRARY_PATH", staged("lib")),
        0,
    );
    let checks = report["checks"].as_array().unwrap();
    assert!(
        report["healthy"] == true && checks.iter().all(|it| it["status"] == "ok"),
        "{report:#}"
    );
    let names: Vec<_> = checks
        .iter()
        .map(|it| it["check"].as_str().unwrap())
        .collect();
    assert_eq!(
        names,
        [
            "driver",
            "permissions",
            "permissions",
            "variables",
            "library",
            "GPU 0",
            "GPU 1"
        ]
    );
}

#[test]
fn the_doctor_names_each_fault_once_with_its_remedy() {
    let doctor = |machine| rocr(machine, "doctor");
    assert_line(
        &printed(&mut doctor("--fail open,name=/dev/kfd,errno=EACCES"), 1),
        &["failed", "driver", "join group"],
    );
    assert_line(
        &printed(&mut doctor("--retire-only"), 1),
        &["failed", "GPU 0", "wrong results"],
    );
    assert_line(
        &printed(
            &mut doctor("--fail ioctl,name=CREATE_QUEUE,errno=EINVAL"),
            1,
        ),
        &["CREATE_QUEUE failed"],
    );
    assert_line(
        &printed(doctor("").env("ROCR_VISIBLE_DEVICES", ""), 1),
        &["no GPU is usable", "ROCR_VISIBLE_DEVICES"],
    );
    assert_line(
        &printed(doctor("").env("HSA_OVERRIDE_GFX_VERSION", "11"), 1),
        &["failed", "variables", "major.minor"],
    );
    let text = printed(
        doctor("--gpu gfx942,gfx90a --fail open,name=/dev/dri/renderD128,errno=EACCES")
            .env("HSA_XNAK", "1"),
        0,
    );
    assert_eq!(
        ["renderD128", "HSA_XNACK", "GPU 0        gfx90a"].map(|part| text.matches(part).count()),
        [1; 3],
        "{text}"
    );
}

#[test]
fn the_doctor_sees_a_programs_own_runtime() {
    let folder = tempfile::tempdir().unwrap();
    let program = bundled_program(
        folder.path(),
        ["libhsa-runtime64.so", "libhsa-runtime64.so.1"],
    );
    let text = printed(
        rocr("", "doctor")
            .arg(program)
            .env("LD_LIBRARY_PATH", staged("lib")),
        0,
    );
    assert_line(
        &text,
        &[
            "warning",
            folder.path().join("libhsa-runtime64.so").to_str().unwrap(),
            "rocr run",
        ],
    );
    assert_line(
        &printed(&mut rocr("", "doctor no-such-program"), 1),
        &["failed", "no such file"],
    );
}

#[test]
fn topology_shows_gpus_and_their_links() {
    let report = json(&mut rocr("--machine server", "topology"), 0);
    let count = |key: &str| report[key].as_array().unwrap().len();
    assert_eq!([count("cpus"), count("gpus"), count("links")], [2, 8, 90]);
    assert_eq!(
        (
            &report["gpus"][7]["name"],
            &report["gpus"][7]["nearest_cpu_node"]
        ),
        (&"gfx942".into(), &1.into())
    );
    let text = printed(
        rocr("--machine server", "topology").env("ROCR_VISIBLE_DEVICES", "3,0,1"),
        0,
    );
    assert_line(&text, &["Node 5: GPU 0, gfx942", "304 CUs"]);
    assert_line(&text, &["to node 2, 3: xGMI, distance 15, 64 GB/s"]);
    printed(&mut rocr("--fail open,name=/dev/kfd", "topology"), 1);
}

#[test]
fn env_shows_every_variable_and_what_is_wrong() {
    let odd = "a \"quoted\"\nvalue";
    let report = json(
        rocr("", "env")
            .env("HSA_ENABLE_SDMA", odd)
            .env("HSA_OVERRIDE_GFX_VERSION_2", "10.3.0"),
        0,
    );
    let variables = report["variables"].as_array().unwrap();
    let find = |name: &str| variables.iter().find(|it| it["name"] == name).unwrap();
    assert_eq!(
        (
            &find("HSA_ENABLE_SDMA")["value"],
            &find("HSA_XNACK")["value"]
        ),
        (&odd.into(), &Value::Null)
    );
    assert_eq!(
        find("HSA_OVERRIDE_GFX_VERSION_2")["default"],
        "the real version"
    );
    assert_line(
        report["warnings"][0].as_str().unwrap(),
        &["HSA_ENABLE_SDMA", "0 or 1"],
    );
    let page = std::fs::read_to_string(project().join("docs/environment.md")).unwrap();
    let text = printed(&mut rocr("", "env"), 0);
    let table = page
        .split("\n## ")
        .find(|section| section.starts_with("Variables\n"))
        .unwrap();
    for name in table
        .lines()
        .filter_map(|row| row.strip_prefix("| `")?.split('`').next())
    {
        assert_line(&text, &[&format!("{name} (not set)")]);
    }
}

#[test]
fn run_replaces_a_bundled_runtime_however_it_is_reached() {
    for names in [
        ["libhsa-runtime64.so.1", "libhsa-runtime64.so"],
        ["libhsa-runtime64-0123abcd.so.1.18", "libhsa-runtime64.so.1"],
    ] {
        let folder = tempfile::Builder::new().prefix("a b").tempdir().unwrap();
        let program = bundled_program(folder.path(), names);
        let others = [
            names[1].into(),
            folder.path().join(names[0]),
            folder.path().join(names[1]),
        ];
        assert_eq!(printed(Command::new(&program).args(&others), 7), "0\n");
        assert_eq!(
            printed(rocr("", "run -- env").arg(&program).args(&others), 7),
            "4\n"
        );
    }
    printed(&mut rocr("", "run -- no-such-program"), 127);
    printed(
        &mut rocr("", "run --trace /no/such/folder/trace.json -- true"),
        125,
    );
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    for words in [
        "env",
        "env --json",
        "topology",
        "doctor",
        "--help",
        "--version",
    ] {
        let full = std::fs::File::options()
            .write(true)
            .open("/dev/full")
            .unwrap();
        let output = rocr("", words).stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{words}");
        assert_line(
            &String::from_utf8_lossy(&output.stderr),
            &["cannot write", "No space left"],
        );
    }
    printed(&mut rocr("", "run --trace /dev/full true"), 125);
}
