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

    pub fn errno(&self) -> Option<i32> {
        match self {
            Self::Call { source, .. } | Self::Open { source, .. } | Self::Read { source, .. } => {
                source.raw_os_error()
            }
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
