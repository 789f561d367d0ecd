//! Asking another process what its runtime is doing. Nothing here can disturb it: it gets no signal,
//! and only a runtime that listens is spoken to.

use std::io::{ErrorKind, Read};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rocr::inspect::{admit, connect, socket_prefix};
use serde_json::Value;

use crate::doctor;

const ANSWER_PATIENCE: Duration = Duration::from_secs(5);
/// A runtime listens from its first queue, which a program that has just started may be about to make.
const START_PATIENCE: Duration = Duration::from_secs(3);

pub struct Process(pub u32);

impl Process {
    fn file(&self, name: &str) -> std::io::Result<String> {
        let bytes = std::fs::read(format!("/proc/{}/{name}", self.0))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn status(&self, field: &str) -> Result<Vec<String>> {
        let status = self.file("status");
        let status = status.map_err(|_| anyhow!("there is no process {}", self.0))?;
        let line = (status.lines()).find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(line
            .unwrap_or_default()
            .split_whitespace()
            .map(str::to_owned)
            .collect())
    }

    fn numbers(&self, field: &str) -> Result<Vec<u32>> {
        Ok(self
            .status(field)?
            .iter()
            .filter_map(|word| word.parse().ok())
            .collect())
    }

    /// `id` may also be one of its threads'.
    pub fn new(id: u32) -> Result<Self> {
        Ok(Self(*Self(id).numbers("Tgid")?.first().unwrap_or(&id)))
    }

    pub fn name(&self) -> String {
        self.file("comm").unwrap_or_default().trim_end().to_owned()
    }

    fn check_can_answer(&self) -> Result<()> {
        let (id, me) = (self.0, nix::unistd::geteuid().as_raw());
        if let Some(user) = self.numbers("Uid")?.get(1).filter(|user| **user != me) {
            bail!("process {id} belongs to user {user}, and answers only that user");
        }
        match self.status("State")?.first().map(String::as_str) {
            Some("T") => {
                bail!("process {id} is stopped, so it cannot answer; `kill -CONT {id}` resumes it")
            }
            Some("t") => bail!("process {id} is stopped in a debugger, so it cannot answer"),
            // The other threads may outlive the first.
            Some("Z" | "X") if self.numbers("Threads")? <= vec![1] => {
                bail!("process {id} has exited")
            }
            _ => Ok(()),
        }
    }

    fn has_thread(&self, name: &str) -> bool {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.0));
        let mut threads = threads.into_iter().flatten().flatten();
        threads.any(|it| {
            std::fs::read_to_string(it.path().join("comm")).is_ok_and(|it| it.trim_end() == name)
        })
    }

    /// The answer on its socket, if it has one. Any process can take any name, so the owner is checked.
    fn ask_once(&self) -> Result<Option<Value>> {
        let prefix = socket_prefix(*self.numbers("NSpid")?.last().unwrap_or(&self.0));
        let sockets = std::fs::read("/proc/net/unix").context("cannot read /proc/net/unix")?;
        let sockets = String::from_utf8_lossy(&sockets);
        let names = sockets.lines().filter_map(|line| line.split_once(" @"));
        let mut streams = (names.filter(|(_, name)| name.starts_with(&prefix)))
            .filter_map(|(_, name)| connect(name).ok());
        let is_its =
            |stream: &_| admit(stream, ANSWER_PATIENCE).is_ok_and(|id| id as u32 == self.0);
        let Some(mut stream) = streams.find(is_its) else {
            return Ok(None);
        };
        let mut answer = Vec::new();
        let outcome = stream.read_to_end(&mut answer);
        ensure!(
            !outcome.is_err_and(|error| error.kind() == ErrorKind::WouldBlock),
            "process {} has not answered in {ANSWER_PATIENCE:?}; it may be frozen, or stuck in the driver (see dmesg)",
            self.0
        );
        let answer = serde_json::from_slice(&answer)
            .ok()
            .filter(Value::is_object);
        let answer =
            answer.with_context(|| format!("process {} ended its answer early", self.0))?;
        Ok(Some(answer))
    }

    fn why_silent(&self) -> String {
        let network = |id: &str| std::fs::read_link(format!("/proc/{id}/ns/net")).ok();
        if self.has_thread("rocr-ps") && network(&self.0.to_string()) != network("self") {
            return "is in another network namespace; run rocr ps in its container".into();
        }
        if self.has_thread("rocr-monitor") {
            return "has a queue, but is not listening; its runtime may be older than this command"
                .into();
        }
        let Ok(mappings) = self.file("maps") else {
            return "is not listening, and its libraries cannot be listed".into();
        };
        let paths = mappings
            .lines()
            .filter_map(|line| Some(&line[line.find('/')?..]));
        let mut runtimes = paths.filter(|path| path.contains("/libhsa-runtime64"));
        match runtimes.next() {
            None => {
                "has not loaded an HSA runtime; if a child of it uses the GPU, name that".into()
            }
            Some(path) if doctor::is_ours(format!("/proc/{}/root{path}", self.0).as_ref()) => {
                "has loaded this runtime, which answers only from its first queue to its shutdown"
                    .into()
            }
            Some(path) => {
                format!("uses {path}, which is another runtime; start it with `rocr run`")
            }
        }
    }

    pub fn ask(&self) -> Result<Value> {
        let start = Instant::now();
        loop {
            self.check_can_answer()?;
            if let Some(answer) = self.ask_once()? {
                return Ok(answer);
            }
            ensure!(
                self.has_thread("rocr-monitor") && start.elapsed() < START_PATIENCE,
                "process {} {}",
                self.0,
                self.why_silent()
            );
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}
