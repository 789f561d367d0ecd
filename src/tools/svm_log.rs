//! `HSA_SVM_PROFILE`: a file of the kernel's migrations, page faults and evictions.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::agent::Machine;
use crate::thunk::page_size;
use crate::thunk::uapi::debug::smi_event::*;
use crate::worker::Worker;

const MIGRATION_CAUSES: &[&str] = &["PREFETCH", "PAGEFAULT_GPU", "PAGEFAULT_CPU", "TTM_EVICTION"];
const EVICTION_CAUSES: &[&str] = &[
    "SVM",
    "USERPTR",
    "TTM",
    "SUSPEND",
    "CRIU_CHECKPOINT",
    "CRIU_RESTORE",
];
const UNMAP_CAUSES: &[&str] = &["MMU_NOTIFY", "MMU_NOTIFY_MIGRATE", "UNMAP_FROM_CPU"];

pub struct SvmLog {
    stop: UnixStream,
    _thread: Worker,
}

impl Drop for SvmLog {
    fn drop(&mut self) {
        // Closing would not do while a forked child has the socket too.
        let _ = self.stop.shutdown(std::net::Shutdown::Both);
    }
}

/// Turns one of the kernel's lines into the file's. `agent` names a GPU id, where zero is the CPU.
fn translate(line: &str, agent: impl Fn(u64) -> String) -> Option<String> {
    let fields: Vec<&str> = line
        .split([' ', '@', '(', ')', '-', '>', ':', '\n'])
        .filter(|it| !it.is_empty())
        .collect();
    let (&[event, time, _pid], fields) = fields.split_first_chunk()?;
    let hex = |index: usize| u64::from_str_radix(fields.get(index)?, 16).ok();
    let agent = |index| hex(index).map(&agent);
    let cause = |names: &[&'static str], index| {
        Some(*names.get(hex(index)? as usize).unwrap_or(&"UNKNOWN"))
    };
    let page = page_size() as u64;
    let address = || hex(0)?.checked_mul(page);
    let range = || {
        let end = hex(0)?.checked_add(hex(1)?)?.checked_mul(page)?;
        Some(format!("[{:#x}, {:#x}]", address()?, end.checked_sub(1)?))
    };
    let migration = |index| {
        Some(format!(
            "{} {}->{} {}",
            cause(MIGRATION_CAUSES, index)?,
            agent(2)?,
            agent(3)?,
            range()?
        ))
    };
    let fault = |letter, [yes, no]: [&str; 2]| {
        let kind = if *fields.get(2)? == letter { yes } else { no };
        Some(format!("{kind} {} {}", agent(1)?, address()?))
    };
    let (name, details) = match u32::from_str_radix(event, 16).ok()? {
        MIGRATE_START => ("MIGRATE_START", migration(6)?),
        MIGRATE_END => ("MIGRATE_END", migration(4)?),
        PAGE_FAULT_START => ("PAGE_FAULT_START", fault("W", ["Write", "Read"])?),
        PAGE_FAULT_END => ("PAGE_FAULT_END", fault("M", ["Migration", "Map"])?),
        QUEUE_EVICTION => (
            "QUEUE_EVICTION",
            format!("{} {}", cause(EVICTION_CAUSES, 1)?, agent(0)?),
        ),
        QUEUE_RESTORE => ("QUEUE_RESTORE", agent(0)?),
        UNMAP_FROM_GPU => (
            "UNMAP_FROM_GPU",
            format!("{} {} {}", cause(UNMAP_CAUSES, 3)?, agent(2)?, range()?),
        ),
        _ => return None,
    };
    Some(format!("ROCr HMM event: {time} {name} {details}\n"))
}

fn agent_name(machine: &Machine, gpu_id: u64) -> String {
    let found = machine
        .gpus()
        .enumerate()
        .find(|(_, gpu)| u64::from(gpu.gpu.device.gpu_id) == gpu_id);
    match found {
        Some((number, gpu)) => format!("GPU{number}({:#x})", gpu.agent.handle().handle),
        None if gpu_id == 0 => "CPU".to_owned(),
        None => format!("GPU(id {gpu_id:#x})"),
    }
}

/// Copies events until `stop` is shut, and then those that are left.
fn copy(
    machine: &Machine,
    streams: Vec<File>,
    stop: &UnixStream,
    mut file: File,
) -> io::Result<()> {
    let descriptors = [stop.as_fd()]
        .into_iter()
        .chain(streams.iter().map(File::as_fd));
    let mut watched: Vec<_> = descriptors
        .map(|it| PollFd::new(it, PollFlags::POLLIN))
        .collect();
    let mut streams: Vec<_> = streams
        .iter()
        .map(|it| (BufReader::new(it), String::new()))
        .collect();
    while watched[0].any() == Some(false) {
        // An interruption only makes for an early look.
        let _ = poll(&mut watched, PollTimeout::NONE);
        for (stream, line) in &mut streams {
            // A read that would block leaves what it has of a line for the next.
            while stream.read_line(line).is_ok_and(|len| len > 0) {
                match translate(line, |gpu_id| agent_name(machine, gpu_id)) {
                    Some(record) => file.write_all(record.as_bytes())?,
                    None => log::info!("an SMI event is not understood: {line:?}"),
                }
                line.clear();
            }
        }
    }
    Ok(())
}

impl SvmLog {
    /// Absent if the variable is not set. A failure is only logged.
    pub fn start(machine: &Arc<Machine>) -> Option<Self> {
        let path = &machine.config.svm_profile.as_ref()?.0;
        let warn = |error: &dyn std::error::Error| {
            log::warn!("HSA_SVM_PROFILE={path} has no effect: {error}")
        };
        let events = |gpu: crate::agent::GpuAgent| {
            machine
                .driver
                .smi_events(gpu.gpu.device, MIGRATE_START..=UNMAP_FROM_GPU)
        };
        let streams: Result<_, _> = machine.gpus().map(events).collect();
        let streams = streams.inspect_err(|error| warn(error)).ok()?;
        let file = File::options().append(true).create(true).open(path);
        let file = file.inspect_err(|error| warn(error)).ok()?;
        let (stop, stopped) = UnixStream::pair().inspect_err(|error| warn(error)).ok()?;
        let shared = machine.clone();
        let thread = Worker::spawn("rocr-svm-log", &machine.config, move || {
            if let Err(error) = copy(&shared, streams, &stopped, file) {
                log::warn!("the file of HSA_SVM_PROFILE ends early: {error}");
            }
        });
        Some(Self {
            stop,
            _thread: thread.ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The simulator takes no page faults, so only this shows those lines.
    #[test]
    fn page_faults_are_translated_and_damaged_lines_are_not() {
        let translate = |line| translate(line, |id| format!("GPU{id}"));
        let address = 0x10 * page_size();
        assert_eq!(
            translate("7 55 -9 @10(a) W\n").unwrap(),
            format!("ROCr HMM event: 55 PAGE_FAULT_START Write GPU10 {address}\n")
        );
        assert_eq!(
            translate("8 56 -9 @10(a) U\n").unwrap(),
            format!("ROCr HMM event: 56 PAGE_FAULT_END Map GPU10 {address}\n")
        );
        for line in [
            "",
            "5 55 -9 @10(1) 0->a\n",
            "1 2 -3 4\n",
            "b 1 -1 @ffffffffffffffff(2) a 0\n",
        ] {
            assert_eq!(translate(line), None, "{line:?}");
        }
    }
}
