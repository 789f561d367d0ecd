//! Makes the same calls, good and bad, on whichever driver it finds, and prints each outcome.
//!
//! Two drivers that behave alike give the same text. It needs two GPUs.

#[allow(dead_code)]
#[path = "../kfdsim/client.rs"]
mod client;

/// Prints a call as it is written, and its outcome.
macro_rules! show {
    ($($call:expr),+ $(,)?) => {
        $(crate::print(stringify!($call), $call);)+
    };
}

/// Lists functions with their names.
macro_rules! areas {
    ($($module:ident::{$($area:ident),*}),* $(,)?) => {
        [$($((stringify!($area), $module::$area as fn())),*),*]
    };
}

mod events;
mod memory;
mod process;
mod queues;
mod sharing;
mod svm;
mod walk;

use client::*;
use nix::errno::Errno as Name;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use std::fmt::Debug;
use std::sync::Mutex;

const MIB: u64 = 1 << 20;
const NO_SUCH_GPU: u32 = 7;
static AREA: Mutex<&str> = Mutex::new("");

fn print<T: Debug>(call: &str, outcome: Result<T, Errno>) {
    let outcome = match outcome {
        Ok(value) => format!("{value:x?}"),
        Err(number) if Name::from_raw(number) == Name::UnknownErrno => format!("error {number}"),
        Err(number) => format!("{:?}", Name::from_raw(number)),
    };
    let call = Vec::from_iter(call.split_whitespace()).join(" ");
    println!("{}: {call} -> {outcome}", AREA.lock().unwrap());
}

/// For a call whose result has addresses or times.
fn ok<T>(outcome: Result<T, Errno>) -> Result<(), Errno> {
    outcome.map(drop)
}

fn version(kfd: &Kfd) -> u32 {
    let version = kfd.call(rocr_uapi::kfd::GetVersion::default());
    version.unwrap().minor_version
}

/// KFD keeps its state for as long as a process lives.
fn in_child(work: impl FnOnce()) {
    // SAFETY: the child calls nothing that another thread of this program could have locked.
    match unsafe { fork() }.unwrap() {
        ForkResult::Child => {
            work();
            std::process::exit(0)
        }
        ForkResult::Parent { child } => {
            assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)))
        }
    }
}

fn main() {
    let areas = areas![
        process::{before_acquiring, acquiring, settings, forking},
        memory::{allocating, user_pages, mapping, peers, cpu_mappings},
        events::{signals, event_page},
        queues::{creating, buffers, changing},
        sharing::{dmabufs, gem},
        svm::{attributes},
        walk::{memory_walk, event_walk},
    ];
    for (name, area) in areas {
        *AREA.lock().unwrap() = name;
        in_child(area);
    }
}
