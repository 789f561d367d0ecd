//! Where a dump goes: the file or the command that a core pattern names.

use std::fmt;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command, Stdio};
use std::time::UNIX_EPOCH;

use nix::sys::signal::{SigSet, Signal};

use crate::config::CorePattern;

const FALLBACK: &str = "gpucore.%p.gpu";

pub struct Destination {
    name: String,
    output: File,
    command: Option<Child>,
}

fn system_setting(name: &str) -> String {
    let text = fs::read_to_string(format!("/proc/sys/kernel/{name}"));
    text.unwrap_or_default().trim_end_matches('\n').to_owned()
}

/// The value of `%letter`, which is empty for an unknown letter.
fn value(letter: char) -> String {
    let name_behind = |link| {
        Some(
            fs::read_link(link)
                .ok()?
                .file_name()?
                .to_string_lossy()
                .into(),
        )
    };
    match letter {
        '%' => "%".to_owned(),
        'p' => std::process::id().to_string(),
        'i' => name_behind("/proc/thread-self").unwrap_or_default(),
        'e' => name_behind("/proc/self/exe").unwrap_or_default(),
        'h' => system_setting("hostname").replace('/', "!"),
        't' => UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs()
            .to_string(),
        _ => String::new(),
    }
}

fn expand(pattern: &str) -> String {
    let (mut text, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match character {
            '%' => text.extend(characters.next().map(value)),
            _ => text.push(character),
        }
    }
    text
}

fn naming(name: &str) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{name}: {error}"))
}

/// A command that ends early must not end this process by SIGPIPE. The mask is left so, since the
/// signal would be delivered on unblocking it, and the thread is the runtime's own.
fn block_broken_pipes() {
    // It fails only for a signal that does not exist.
    let _ = SigSet::from(Signal::SIGPIPE).thread_block();
}

/// A program that the kernel names expects a process's dump, and would drop a GPU's.
fn default_file(kernels_pattern: &str) -> String {
    match CorePattern::of(kernels_pattern) {
        Some(CorePattern::File(name)) => format!("{name}.gpu"),
        _ => FALLBACK.to_owned(),
    }
}

impl Destination {
    pub fn open(chosen: Option<&CorePattern>) -> io::Result<Self> {
        match chosen {
            Some(CorePattern::File(name)) => Self::file(name),
            Some(CorePattern::Command(words)) => Self::command(words),
            None => Self::file(&default_file(&system_setting("core_pattern"))),
        }
    }

    /// Only the owner can read it, and it never replaces a file or follows a link.
    fn file(pattern: &str) -> io::Result<Self> {
        let name = expand(pattern);
        let output = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&name);
        Ok(Self {
            output: output.map_err(naming(&name))?,
            name,
            command: None,
        })
    }

    /// No shell is involved, and a value with spaces stays within its word.
    fn command(words: &[String]) -> io::Result<Self> {
        let mut words = words.iter().map(|word| expand(word));
        let name = words.next().unwrap_or_default();
        let command = Command::new(&name)
            .args(words)
            .stdin(Stdio::piped())
            .spawn();
        let mut command = command.map_err(naming(&name))?;
        block_broken_pipes();
        Ok(Self {
            output: OwnedFd::from(command.stdin.take().expect("its input is a pipe")).into(),
            name,
            command: Some(command),
        })
    }

    pub fn is_file(&self) -> bool {
        self.command.is_none()
    }

    pub fn writer(&mut self) -> &mut File {
        &mut self.output
    }

    pub fn close(self) -> io::Result<()> {
        drop(self.output);
        match self.command.map(|mut command| command.wait()) {
            Some(Ok(status)) if !status.success() => Err(io::Error::other(format!(
                "{} ended with {status}",
                self.name
            ))),
            // A process that ignores SIGCHLD gets no status.
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.is_file() { "" } else { "|" }, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_command_gives_way_to_a_file() {
        assert_eq!(default_file("/var/core.%p"), "/var/core.%p.gpu");
        assert_eq!(default_file("|/bin/cat %P %u"), "gpucore.%p.gpu");
    }
}
