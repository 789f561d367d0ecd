//! The `kfdsim` command.

use crate::KFDSIM;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology";

fn shell(options: &[&str], script: &str) -> Command {
    let mut command = Command::new(KFDSIM);
    command.args(options).args(["--", "sh", "-c", script]);
    command
}

fn output(command: &mut Command) -> String {
    let finished = command.output().unwrap();
    assert!(
        finished.status.success(),
        "{}",
        String::from_utf8_lossy(&finished.stderr)
    );
    String::from_utf8(finished.stdout).unwrap()
}

fn versions(options: &[&str]) -> Vec<u32> {
    let text = output(&mut shell(
        options,
        &format!("cat {TOPOLOGY}/nodes/*/properties"),
    ));
    text.lines()
        .filter_map(|line| line.strip_prefix("gfx_target_version ")?.parse().ok())
        .filter(|&version| version != 0)
        .collect()
}

#[test]
fn names_are_taken_as_people_type_them() {
    assert_eq!(
        versions(&["--gpu", "GFX90A, gfx1100", "--gpu=gfx1201"]),
        [90010, 110000, 120001]
    );
    assert_eq!(
        versions(&[
            "--gpu",
            "MI300X,RX 7900 XTX,7900xtx,AMD Radeon 780m,instinct-mi 50"
        ]),
        [90402, 110000, 110000, 110003, 90006]
    );
    assert_eq!(versions(&["--machine", "CPX"]).len(), 64);
}

#[test]
fn mistakes_are_explained() {
    let cases: [(&[&str], i32, &str); 14] = [
        (&["--linux", "6.1", "true"], 125, "scripts/linux-root 6.1"),
        (
            &["--linux", "6.1", "--gpu", "gfx900", "true"],
            125,
            "it has gfx90a",
        ),
        (&["--linux", "6.1", "--dkms", "true"], 2, "--dkms"),
        (&["--gpu", "gfx9000", "true"], 2, "gfx942"),
        (&["--gpu", "", "true"], 2, "the known GPUs are"),
        (
            &["--gpu", "RX 7900 XT", "true"],
            2,
            "nearest known GPU is gfx1100 (Radeon RX 7900 XTX)",
        ),
        (
            &["--gpu", "mi3", "true"],
            2,
            "any of gfx942 (Instinct MI300X), gfx950",
        ),
        (&["--gpu", "Radeon Graphics", "true"], 2, "any of gfx1154"),
        (&["--kfd-version", "2.0", "true"], 2, "1.23"),
        (&["--gpu", "gfx942"], 2, "COMMAND"),
        (
            &["--machine", "cpx", "--gpu", "gfx1100", "true"],
            125,
            "CPX",
        ),
        (&["--topology", "/nonexistent", "true"], 125, "nodes/0"),
        (
            &["--trace", "/nonexistent/trace", "true"],
            125,
            "/nonexistent/trace",
        ),
        (&["no-such-program"], 127, "no-such-program"),
    ];
    for (arguments, status, text) in cases {
        let mut command = Command::new(KFDSIM);
        let finished = command
            .args(arguments)
            .env("KFDSIM_LINUX", "/nonexistent")
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&finished.stderr);
        assert!(
            finished.status.code() == Some(status) && message.contains(text),
            "{arguments:?}: {}: {message}",
            finished.status
        );
    }
}

#[test]
fn gpus_are_on_the_pci_bus_of_their_socket() {
    let script = "cd /sys/bus/pci/devices && cat 0000:05:00.0/numa_node 0000:08:00.0/numa_node 0000:08:00.0/device";
    assert_eq!(
        output(&mut shell(
            &["--machine", "server", "--gpu", "gfx1030,gfx1100"],
            script
        )),
        "0\n1\n0x744c\n"
    );
}

#[test]
fn the_status_comes_up() {
    assert_eq!(shell(&[], "exit 42").status().unwrap().code(), Some(42));
    assert_eq!(
        shell(&[], "kill -USR2 $$").status().unwrap().signal(),
        Some(libc::SIGUSR2)
    );
}

#[test]
fn a_signal_goes_down_and_the_folder_is_removed() {
    let mut launcher = shell(
        &[],
        "trap 'exit 7' TERM; echo $KFDSIM_ROOT; while sleep 0.01; do :; done",
    )
    .stdout(Stdio::piped())
    .spawn()
    .unwrap();
    let folder = BufReader::new(launcher.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    assert!(Path::new(&folder).is_dir());
    // SAFETY: the call takes no pointer, and the id is that of our own child.
    unsafe { libc::kill(launcher.id() as i32, libc::SIGTERM) };
    assert_eq!(launcher.wait().unwrap().code(), Some(7));
    assert!(!Path::new(&folder).exists());
}

#[test]
fn an_installed_copy_works_from_any_path_and_keeps_a_preload() {
    let preloads = output(shell(&[], "echo $LD_PRELOAD").env("LD_PRELOAD", "libm.so.6"));
    let library = preloads.trim().strip_prefix("libm.so.6:").unwrap();
    let prefix =
        tempfile::TempDir::with_prefix_in("with space", env!("CARGO_TARGET_TMPDIR")).unwrap();
    for (from, to) in [(KFDSIM, "bin/kfdsim"), (library, "lib/kfdsim/libkfdsim.so")] {
        let to = prefix.path().join(to);
        fs::create_dir_all(to.parent().unwrap())
            .and_then(|()| fs::hard_link(from, to))
            .unwrap();
    }
    assert_eq!(
        output(
            Command::new(prefix.path().join("bin/kfdsim"))
                .args(["cat", "/sys/module/amdgpu/initstate"])
        ),
        "live\n"
    );
}

#[test]
fn a_captured_tree_is_presented() {
    let folder = tempfile::tempdir().unwrap();
    let tree = folder.path().join("topology");
    output(
        shell(
            &["--gpu", "gfx90a,gfx1151"],
            &format!("cp -r {TOPOLOGY} \"$0\""),
        )
        .arg(&tree),
    );
    assert_eq!(
        versions(&["--topology", tree.to_str().unwrap()]),
        [90010, 110501]
    );
    assert!(tree.join("nodes/2/gpu_id").exists());

    output(
        Command::new("sh")
            .args(["-c", "rm -r nodes/*/gpu_id nodes/*/mem_banks"])
            .current_dir(&tree),
    );
    let script =
        format!("cd {TOPOLOGY}/nodes/2 && test $(cat gpu_id) -gt 0 && cat mem_banks/0/properties");
    assert!(
        output(&mut shell(&["--topology", tree.to_str().unwrap()], &script))
            .contains("size_in_bytes 34359738368")
    );
}

#[test]
fn an_empty_tmpdir_is_as_none() {
    let mut command = Command::new(KFDSIM);
    command.env("TMPDIR", "").args(["test", "-c", "/dev/kfd"]);
    assert!(command.status().unwrap().success());
}

#[test]
fn a_trace_that_cannot_be_written_fails_the_run() {
    let finished = Command::new(KFDSIM)
        .args(["--trace", "/dev/full", "--gpu", "gfx1100", "--"])
        .arg(std::env::current_exe().unwrap())
        .args([
            "--exact",
            "events::an_age_reveals_a_wake_up_that_another_waiter_took",
        ])
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&finished.stderr);
    assert_eq!(finished.status.code(), Some(125), "{errors}");
    assert_eq!(errors.matches("No space left").count(), 1, "{errors}");
}
