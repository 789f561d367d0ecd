//! Tests of `--linux`. Each boots a guest from what `scripts/linux-root` has installed.

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

fn guest(options: &str, script: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kfdsim"));
    command
        .args(options.split(' '))
        .args(["--", "sh", "-c", script]);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// The exit code, the output and the errors.
fn finish(command: &mut Command, input: &[u8]) -> (Option<i32>, String, String) {
    let mut child = command.spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    let finished = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        finished.status.code(),
        text(finished.stdout),
        text(finished.stderr),
    )
}

fn assert_kfd_takes_the_cards(release: &str, gpu: &str, simds: u32, target: u32) {
    let script = "uname -r; cd /sys/class/kfd/kfd/topology/nodes
        grep -h -e gfx_target -e simd_count -e ^flags -e size_in_bytes [12]/properties \
            1/io_links/0/properties 2/mem_banks/0/properties";
    let options = format!("--linux {release} --gpu {gpu},{gpu} --vram 1024");
    let (code, output, errors) = finish(&mut guest(&options, script), b"");
    assert_eq!((code, &*errors), (Some(0), ""));
    let (version, topology) = output.split_once('\n').unwrap();
    let is_the_release = release == "latest" || version.starts_with(&format!("{release}."));
    assert!(is_the_release, "{version}");
    // A link without PCIe atomics would have more flags.
    let node = format!("simd_count {simds}\ngfx_target_version {target}\n");
    assert_eq!(
        topology,
        format!("{node}{node}flags 1\nsize_in_bytes 1073741824\nflags 0\n")
    );
}

#[test]
fn every_linux_takes_gfx90a() {
    for release in ["6.1", "6.12", "latest"] {
        assert_kfd_takes_the_cards(release, "gfx90a", 416, 90010);
    }
}

#[test]
fn linux_takes_gfx942_from_6_12() {
    for release in ["6.12", "latest"] {
        assert_kfd_takes_the_cards(release, "gfx942", 1216, 90402);
    }
}

#[test]
fn every_linux_takes_gfx1100() {
    for release in ["6.1", "6.12", "latest"] {
        assert_kfd_takes_the_cards(release, "gfx1100", 192, 110000);
    }
}

#[test]
fn cards_that_cannot_boot_are_refused() {
    let refusals = [
        ("6.1 --gpu gfx942", "no driver for gfx942"),
        ("latest --gpu gfx90a,gfx1100", "cannot share a guest"),
        ("latest --gpu gfx1201", "it has gfx90a, gfx942, gfx1100"),
    ];
    for (options, why) in refusals {
        let (code, _, errors) = finish(&mut guest(&format!("--linux {options}"), "true"), b"");
        assert!(code == Some(125) && errors.contains(why), "{errors}");
    }
}

#[test]
fn the_command_has_what_the_caller_has() {
    let folder = tempfile::Builder::new().prefix("a, b").tempdir().unwrap();
    std::fs::write(folder.path().join("given"), "file\n").unwrap();
    let script =
        r#"cat given -; echo "$WORDS" >&2; echo "$LD_PRELOAD" $(ulimit -Hn) >made; exit 7"#;
    let mut command = guest("--linux latest", script);
    command
        .current_dir(&folder)
        .env("WORDS", "two\nlines=")
        .env_remove("LD_PRELOAD");
    let input = "input\n".repeat(100_000);
    let (code, output, errors) = finish(&mut command, input.as_bytes());
    assert_eq!((code, &*errors), (Some(7), "two\nlines=\n"));
    assert!(output == format!("file\n{input}"));
    let files = getrlimit(Resource::RLIMIT_NOFILE).unwrap().1;
    let made = std::fs::read_to_string(folder.path().join("made")).unwrap();
    assert_eq!(made, format!(" {files}\n"));
}

#[test]
fn a_signal_reaches_the_command_and_ends_the_launcher() {
    let mut child = guest("--linux latest", "echo ready; exec sleep 600")
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "ready");
    kill(Pid::from_raw(child.id() as i32), Signal::SIGUSR1).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGUSR1));
}

#[test]
fn a_warning_fails_the_run_and_shows_the_log() {
    let script = "grep -q kfdsim.guest /proc/cmdline && echo '<4>WARNING: on purpose' >/dev/kmsg";
    let (code, _, errors) = finish(&mut guest("--linux latest", script), b"");
    assert_eq!(code, Some(125));
    assert!(errors.contains("Linux version"), "{errors}");
    assert!(
        errors.ends_with("kfdsim: the guest's kernel logged: WARNING: on purpose\n"),
        "{errors}"
    );
}
