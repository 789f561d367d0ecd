//! Failures of the kernel interface, each naming the call or file.

use std::io;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{call} failed: {source}{}", limit_behind(source))]
    Call {
        call: &'static str,
        source: io::Error,
    },
    #[error("cannot open {path}: {source}{remedy}")]
    Open {
        path: String,
        source: io::Error,
        remedy: String,
    },
    #[error("cannot read {path}: {source}")]
    Read { path: String, source: io::Error },
    #[error(
        "cannot reserve {bytes} bytes of addresses within the process's limit of {limit}: raise ulimit -v"
    )]
    AddressLimit { bytes: usize, limit: usize },
    #[error("the kernel lacks {0}, which only AMD's DKMS driver has")]
    NeedsDkms(&'static str),
    #[error("{0}")]
    Unsupported(String),
    /// Another runtime in the process got there first.
    #[error("{0}")]
    Taken(String),
}

impl Error {
    /// The failure of the system call that this thread has just made.
    pub(super) fn last(call: &'static str) -> Self {
        Self::Call {
            call,
            source: io::Error::last_os_error(),
        }
    }

    /// As [`Self::last`], for an `mmap` that was to take `bytes` more addresses.
    pub(super) fn last_mapping(bytes: usize) -> Self {
        let error = Self::last("mmap");
        match super::address_limit() {
            Some(limit) if error.is_shortage() => Self::AddressLimit { bytes, limit },
            _ => error,
        }
    }

    /// Whether the process or the kernel has run out of something.
    pub fn is_shortage(&self) -> bool {
        matches!(
            self.errno(),
            Some(libc::ENOMEM | libc::EMFILE | libc::ENFILE)
        )
    }

    pub fn errno(&self) -> Option<i32> {
        match self {
            Self::Call { source, .. } | Self::Open { source, .. } | Self::Read { source, .. } => {
                source.raw_os_error()
            }
            Self::AddressLimit { .. } => Some(libc::ENOMEM),
            Self::NeedsDkms(_) => Some(libc::ENOTTY),
            Self::Unsupported(_) | Self::Taken(_) => None,
        }
    }
}

fn limit_behind(error: &io::Error) -> &'static str {
    match error.raw_os_error() {
        Some(libc::EMFILE) => {
            "; the process is out of file descriptors, not of memory: raise ulimit -n"
        }
        _ => "",
    }
}

/// Patience with a kernel that is out of memory, which changes nothing and often passes at once.
#[derive(Default)]
pub(super) struct Shortage(u32);

impl Shortage {
    /// Waits a little and returns true, if the call is worth making again.
    pub fn may_pass(&mut self, error: &Error) -> bool {
        self.0 += 1;
        let worthwhile = error.errno() == Some(libc::ENOMEM) && self.0 <= 4;
        if worthwhile {
            std::thread::sleep(std::time::Duration::from_millis(1 << self.0));
        }
        worthwhile
    }
}

/// Repeats `attempt` for as long as a [`Shortage`] may pass.
pub(super) fn persistently<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut shortage = Shortage::default();
    loop {
        match attempt() {
            Err(error) if shortage.may_pass(&error) => {}
            result => return result,
        }
    }
}
