//! The socket over which one process hands another a dma-buf.
//!
//! A client sends a token, and gets a descriptor and a range of it, or a closed connection. Each
//! side talks only to its own user.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::sys::socket::{self, ControlMessage, ControlMessageOwned, MsgFlags};
use zerocopy::IntoBytes;

use crate::config::Config;
use crate::error::Result;
use crate::listener::{self, Listener, SERVER_PATIENCE, admit};

/// Only a stopped process, or a dead one whose child keeps its socket, takes this long. Stock gives
/// up then too.
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);

pub type Token = [u32; 4];
/// The random number in a server's address.
pub type Name = [u32; 2];

pub struct Offer {
    pub dmabuf: OwnedFd,
    /// The offset and length of the memory in it, and its address in the exporter.
    pub part: [usize; 3],
    /// Tells the exporter, by being held, that the memory is still attached.
    pub lease: Option<OwnedFd>,
}

pub struct Server {
    pub name: Name,
    _listener: Listener,
}

fn address([high, low]: Name) -> String {
    format!("rocr-ipc-{high:08x}{low:08x}")
}

fn answer(mut stream: UnixStream, find: impl Fn(Token) -> Option<Offer>) -> io::Result<()> {
    let mut token = Token::default();
    stream.read_exact(token.as_mut_bytes())?;
    let offer = find(token).ok_or_else(|| io::Error::other("its handle is stale"))?;
    let bytes = [IoSlice::new(offer.part.as_bytes())];
    let descriptors = [&offer.dmabuf].into_iter().chain(&offer.lease);
    let descriptors = Vec::from_iter(descriptors.map(AsRawFd::as_raw_fd));
    socket::sendmsg::<()>(
        stream.as_raw_fd(),
        &bytes,
        &[ControlMessage::ScmRights(&descriptors)],
        MsgFlags::MSG_NOSIGNAL,
        None,
    )?;
    Ok(())
}

impl Server {
    pub fn start(
        name: Name,
        config: &Config,
        find: impl Fn(Token) -> Option<Offer> + Send + 'static,
    ) -> Result<Self> {
        let answer = move |stream| answer(stream, &find);
        Ok(Self {
            name,
            _listener: Listener::start("rocr-ipc", &address(name), config, answer)?,
        })
    }
}

/// Returns a connection on which the token was sent in time.
fn present(name: Name, token: Token) -> io::Result<UnixStream> {
    loop {
        let started = Instant::now();
        let stream = listener::connect(&address(name));
        let stream = stream.map_err(|error| {
            io::Error::other(format!(
                "its process has ended, or is in another network namespace ({error})"
            ))
        })?;
        admit(&stream, CLIENT_PATIENCE)?;
        let sent = socket::send(stream.as_raw_fd(), token.as_bytes(), MsgFlags::MSG_NOSIGNAL);
        if started.elapsed() < SERVER_PATIENCE {
            return Ok(sent.map(|_| stream)?);
        }
    }
}

pub fn request(name: Name, token: Token) -> io::Result<Offer> {
    let stream = present(name, token)?;
    let (mut part, mut control) = ([0; 3], nix::cmsg_space!([RawFd; 2]));
    let mut bytes = [IoSliceMut::new(part.as_mut_bytes())];
    let reply = loop {
        match socket::recvmsg::<()>(
            stream.as_raw_fd(),
            &mut bytes,
            Some(&mut control),
            MsgFlags::MSG_CMSG_CLOEXEC,
        ) {
            Err(nix::Error::EINTR) => {}
            reply => break reply?.cmsgs()?.next(),
        }
    };
    let descriptors = match reply {
        Some(ControlMessageOwned::ScmRights(descriptors)) => descriptors,
        _ => Vec::new(),
    };
    // SAFETY: the kernel has just opened each descriptor for this message.
    let owned = |descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) };
    let mut descriptors = Vec::from_iter(descriptors.into_iter().map(owned)).into_iter();
    let dmabuf = descriptors.next();
    Ok(Offer {
        dmabuf: dmabuf.ok_or_else(|| io::Error::other("what it names has been freed"))?,
        part,
        lease: descriptors.next(),
    })
}
