//! The messages between the launcher and its agent in the guest, over one serial port.

use nix::sys::resource::Resource::{self, *};
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex};
use zerocopy::{Immutable, IntoBytes, TryFromBytes};

#[repr(u8)]
#[derive(Clone, Copy, PartialEq, TryFromBytes, IntoBytes, Immutable)]
pub enum Kind {
    /// From the launcher: the parts of the command, and then the word to start it.
    Argument,
    Variable,
    Folder,
    /// The soft and the hard value of each of [`LIMITS`].
    Limits,
    /// The user, the group and the umask.
    Start,
    /// An empty one ends the input.
    Input,
    Signal,
    /// From the agent: it is alive.
    Pulse,
    /// The command has been given the last input, so it may be sent more.
    WantsInput,
    Output,
    Errors,
    /// As `wait` gives it.
    Status,
}

/// The caller's limits that the command gets.
pub const LIMITS: [Resource; 6] = [
    RLIMIT_AS,
    RLIMIT_CORE,
    RLIMIT_FSIZE,
    RLIMIT_MEMLOCK,
    RLIMIT_NOFILE,
    RLIMIT_STACK,
];

const LONGEST: usize = 1 << 20;

#[derive(Clone)]
pub struct Sender(Arc<Mutex<dyn Write + Send>>);

impl Sender {
    pub fn new(port: impl Write + Send + 'static) -> Sender {
        Sender(Arc::new(Mutex::new(port)))
    }

    pub fn send(&self, kind: Kind, body: &[u8]) -> io::Result<()> {
        let message = [kind.as_bytes(), (body.len() as u32).as_bytes(), body].concat();
        self.0.lock().unwrap().write_all(&message)
    }
}

pub fn receive(port: &mut impl Read) -> io::Result<(Kind, Vec<u8>)> {
    let mut header = [0; 5];
    port.read_exact(&mut header)?;
    let [kind, length @ ..] = header;
    let length = u32::from_ne_bytes(length) as usize;
    let kind = Kind::try_read_from_bytes(&[kind])
        .ok()
        .filter(|_| length <= LONGEST);
    let kind = kind.ok_or(ErrorKind::InvalidData)?;
    let mut body = vec![0; length];
    port.read_exact(&mut body)?;
    Ok((kind, body))
}
