//! `rocr ps`, which runs outside the simulator as it does for a user.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use crate::*;

const NOBODY: u32 = 65534;

/// `tests/subjects/stuck.rs`, on the simulator.
struct Subject {
    child: Child,
    steps: Lines<BufReader<ChildStdout>>,
    id: u32,
}

impl Subject {
    fn start() -> Self {
        let mut command = rocr("--gpu gfx942", "run --");
        command.arg(project().join("target/debug/examples/stuck"));
        let mut child = piped(&mut command);
        let steps = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut subject = Self {
            child,
            steps,
            id: 0,
        };
        subject.expect("started");
        subject
    }

    fn expect(&mut self, step: &str) {
        let line = self.steps.next().unwrap().unwrap();
        self.id = line.strip_prefix(step).unwrap().trim().parse().unwrap();
    }

    fn advance(&mut self, step: &str) {
        writeln!(self.child.stdin.as_ref().unwrap()).unwrap();
        self.expect(step);
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id as i32), signal).unwrap();
    }

    /// The names of its sockets that `rocr ps` would try.
    fn sockets(&self) -> Vec<String> {
        let sockets = std::fs::read("/proc/net/unix").unwrap();
        let sockets = String::from_utf8_lossy(&sockets);
        let names = sockets
            .lines()
            .filter_map(|line| Some(line.split_once(" @")?.1));
        let prefix = rocr::inspect::socket_prefix(self.id);
        names
            .filter(|name| name.starts_with(&prefix))
            .map(String::from)
            .collect()
    }

    fn finish(mut self) {
        self.advance("finished");
        assert_ends_well(self.child);
    }
}

fn piped(command: &mut Command) -> Child {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Waiting closes its input.
fn assert_ends_well(mut child: Child) {
    assert!(child.wait().unwrap().success());
}

fn ps(id: u32) -> Command {
    let mut command = Command::new(staged("bin/rocr"));
    command.args(["ps", &id.to_string()]);
    command
}

#[track_caller]
fn assert_refused(command: &mut Command, parts: &[&str]) {
    let output = command.output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stdout[..]),
        (Some(1), &[][..])
    );
    assert_line(&String::from_utf8_lossy(&output.stderr), parts);
}

#[test]
fn it_shows_a_stuck_kernel_with_what_waits_for_it() {
    let mut subject = Subject::start();
    assert_refused(&mut ps(subject.id), &["this runtime", "first queue"]);
    assert_eq!(subject.sockets(), [""; 0]);

    subject.advance("stuck");
    let text = printed(&mut ps(subject.id), 0);
    for parts in [
        &["Node 1, gfx942", "free of"][..],
        &["Queue 0 on node 1: 2 of its 2 packets pending"],
        &[
            "Packet 0 (current, for at least",
            "kernel relay, grid [256,1,1]",
        ],
        &["Packet 1 (waiting): kernel relay"],
        &["Packet 0 (current", "barrier, on signal 0x", "(now 2)"],
        &["has slept", "(now 2) to be == 0", "packet 1 of queue 0"],
        &["coarse-grained VRAM of node 1: 6 MiB in 1 buffer,"],
        &["when rocr ps first saw it"],
    ] {
        assert_line(&text, parts);
    }
    // It is listed at all times but between two of its waits.
    let mut reports = (0..10).map(|_| json(&mut ps(subject.id), 0));
    let is_spinning = |wait: &Value| {
        wait["spins"] == true
            && wait["completed_by"]["queue"] == 1
            && wait["seconds"].as_f64() > Some(0.2)
    };
    let report = reports.find(|it| it["waits"].as_array().unwrap().iter().any(is_spinning));
    let report = report.expect("waits that time out and are repeated count as one");
    assert!(
        report["queues"][0]["kernels"][0]["seen_seconds"].as_f64() >= Some(1.0),
        "{report:#}"
    );
    let thread = report["waits"][0]["thread"].as_u64().unwrap() as u32;

    subject.signal(Signal::SIGSTOP);
    while !std::fs::read_to_string(format!("/proc/{}/status", subject.id))
        .unwrap()
        .contains("(stopped)")
    {
        std::thread::sleep(Duration::from_millis(5));
    }
    let refused = std::panic::catch_unwind(|| {
        assert_refused(&mut ps(subject.id), &["is stopped", "kill -CONT"])
    });
    subject.signal(Signal::SIGCONT);
    refused.unwrap();
    assert_eq!(json(&mut ps(thread), 0)["process"], subject.id);

    subject.advance("finished");
    let report = json(&mut ps(subject.id), 0);
    assert_eq!(report["waits"], serde_json::json!([]));
    let queue = &report["queues"][0];
    assert!(
        queue["read"] == 2 && queue["kernels"] == serde_json::json!([]),
        "{report:#}"
    );
    assert_ends_well(subject.child);
}

#[test]
fn only_the_same_user_is_answered() {
    if !nix::unistd::geteuid().is_root() {
        return assert_refused(&mut ps(1), &["belongs to user 0"]);
    }
    let mut subject = Subject::start();
    subject.advance("stuck");
    printed(&mut ps(subject.id), 0);
    // The checkout may be out of another user's reach.
    let command = std::fs::File::open(staged("bin/rocr")).unwrap();
    let mut stranger = Command::new("/proc/self/fd/0");
    stranger
        .stdin(command)
        .uid(NOBODY)
        .args(["ps", &subject.id.to_string()]);
    assert_refused(&mut stranger, &["belongs to user 0"]);

    // The process does not rely on the command's own check.
    let name = subject.sockets().remove(0);
    let answer_to = |user: u32| {
        let ask = || {
            // SAFETY: the raw call changes only this thread, which then ends.
            let changed = unsafe { libc::syscall(libc::SYS_setresuid, -1, user, -1) };
            assert_eq!(changed, 0);
            let mut answer = String::new();
            rocr::inspect::connect(&name)
                .unwrap()
                .read_to_string(&mut answer)
                .unwrap();
            answer
        };
        std::thread::scope(|scope| scope.spawn(ask).join().unwrap())
    };
    assert!(answer_to(0).contains("relay"));
    assert_eq!(answer_to(NOBODY), "");
    // A client that leaves without reading does no harm either.
    drop(rocr::inspect::connect(&name).unwrap());
    subject.finish();
}

#[test]
fn other_processes_are_explained_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    bundled_program(
        folder.path(),
        ["libhsa-runtime64.so", "libhsa-runtime64.so.1"],
    );
    let other_runtime = folder.path().join("libhsa-runtime64.so.1");
    for (preloaded, parts) in [
        (Path::new(""), ["has not loaded an HSA runtime", "child"]),
        (&other_runtime, ["another runtime", "rocr run"]),
    ] {
        let mut child = piped(Command::new("cat").env("LD_PRELOAD", preloaded));
        writeln!(child.stdin.as_ref().unwrap()).unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        assert_refused(&mut ps(child.id()), &parts);
        assert_ends_well(child);
    }

    let ended = piped(&mut Command::new("true"));
    let id = ended.id();
    waitid(
        Id::Pid(Pid::from_raw(id as i32)),
        WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT,
    )
    .unwrap();
    assert_refused(&mut ps(id), &["has exited"]);
    assert_ends_well(ended);
    assert_refused(&mut ps(id), &["there is no process"]);
}
