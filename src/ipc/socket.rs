//! The socket over which one process hands another a dma-buf.
//!
//! A client sends a token, and gets a descriptor and a range of it, or a closed connection. Each
//! side talks only to its own user.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::socket::{self, ControlMessage, ControlMessageOwned, MsgFlags, Shutdown, sockopt};
use zerocopy::IntoBytes;

use crate::abi::*;
use crate::config::Config;
use crate::error::Result;
use crate::worker::Worker;

/// A client sends its token as it connects. One that is slower holds up the others only this long,
/// and then asks again.
const SERVER_PATIENCE: Duration = Duration::from_secs(1);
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
    listener: Arc<UnixListener>,
    thread: Option<Worker>,
}

fn address([high, low]: Name) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("rocr-ipc-{high:08x}{low:08x}"))
}

fn admit(stream: &UnixStream, patience: Duration) -> io::Result<()> {
    let user = socket::getsockopt(stream, sockopt::PeerCredentials)?.uid();
    if user != nix::unistd::geteuid().as_raw() {
        return Err(io::Error::other(format!(
            "the other process runs as another user, {user}"
        )));
    }
    stream.set_read_timeout(Some(patience))
}

fn answer(mut stream: UnixStream, find: impl Fn(Token) -> Option<Offer>) -> io::Result<()> {
    admit(&stream, SERVER_PATIENCE)?;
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
        let listener = address(name).and_then(|address| UnixListener::bind_addr(&address));
        let listener = Arc::new(listener.map_err(|error| {
            explained!(
                HSA_STATUS_ERROR_OUT_OF_RESOURCES,
                "cannot open the IPC socket: {error}"
            )
        })?);
        let incoming = listener.clone();
        let thread = Worker::spawn("rocr-ipc", config, move || {
            for stream in incoming.incoming() {
                match stream.map(|stream| answer(stream, &find)) {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => log::info!("an IPC request is refused: {error}"),
                    Err(error) if error.raw_os_error() == Some(libc::EINVAL) => return,
                    // Descriptors have run out, and some may be closed soon.
                    Err(_) => std::thread::sleep(Duration::from_millis(10)),
                }
            }
        })?;
        Ok(Self {
            name,
            listener,
            thread: Some(thread),
        })
    }
}

impl Drop for Server {
    /// Ends the thread, and refuses clients even if a child has inherited the socket.
    fn drop(&mut self) {
        let is_woken = socket::shutdown(self.listener.as_raw_fd(), Shutdown::Both).is_ok();
        if let Some(thread) = self.thread.take() {
            thread.join_if(is_woken);
        }
    }
}

/// Returns a connection on which the token was sent in time.
fn present(name: Name, token: Token) -> io::Result<UnixStream> {
    loop {
        let started = Instant::now();
        let stream = UnixStream::connect_addr(&address(name)?);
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
