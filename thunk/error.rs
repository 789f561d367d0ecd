//! Failures of the kernel interface, each naming the call or file.

use std::io;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{call} failed: {source}")]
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
    #[error("{0}")]
    Unsupported(String),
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
            Self::Unsupported(_) => None,
        }
    }
}
