//! A thread that serves an abstract Unix socket. Each side talks only to its own user.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{self, Shutdown, sockopt};

use crate::abi::*;
use crate::config::Config;
use crate::error::Result;
use crate::worker::Worker;

/// A client that is slower holds up the others only this long.
pub const SERVER_PATIENCE: Duration = Duration::from_secs(1);

pub struct Listener {
    socket: Arc<UnixListener>,
    thread: Option<Worker>,
}

/// Refuses another user, and limits each read and write. Returns the other process's id.
pub fn admit(stream: &UnixStream, patience: Duration) -> io::Result<i32> {
    let peer = socket::getsockopt(stream, sockopt::PeerCredentials)?;
    if peer.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::Error::other(format!(
            "the other process runs as another user, {}",
            peer.uid()
        )));
    }
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(patience))?;
    Ok(peer.pid())
}

pub fn connect(name: &str) -> io::Result<UnixStream> {
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)
}

impl Listener {
    pub fn start(
        thread_name: &'static str,
        name: &str,
        config: &Config,
        mut answer: impl FnMut(UnixStream) -> io::Result<()> + Send + 'static,
    ) -> Result<Self> {
        let socket = SocketAddr::from_abstract_name(name);
        let socket = socket.and_then(|address| UnixListener::bind_addr(&address));
        let socket = Arc::new(socket.map_err(|error| {
            explained!(
                HSA_STATUS_ERROR_OUT_OF_RESOURCES,
                "cannot open the socket of {thread_name}: {error}"
            )
        })?);
        let listening = socket.clone();
        let thread = Worker::spawn(thread_name, config, move || {
            loop {
                // A blocked `accept` reserves a descriptor's number, on which the program's `dup2` would fail.
                let readable = PollFd::new(listening.as_fd(), PollFlags::POLLIN);
                if poll(&mut [readable], PollTimeout::NONE) == Err(nix::Error::EINTR) {
                    continue;
                }
                let stream = listening.accept().map(|(stream, _)| stream);
                match stream.map(|it| admit(&it, SERVER_PATIENCE).and_then(|_| answer(it))) {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => log::info!("{thread_name} refuses a request: {error}"),
                    Err(error) => match error.raw_os_error() {
                        // It has been shut down, or the program has closed it.
                        Some(libc::EINVAL | libc::EBADF | libc::ENOTSOCK) => return,
                        // Descriptors have run out, and some may be closed soon.
                        _ => std::thread::sleep(Duration::from_millis(10)),
                    },
                }
            }
        })?;
        Ok(Self {
            socket,
            thread: Some(thread),
        })
    }
}

impl Drop for Listener {
    /// Ends the thread, and refuses clients even if a child has inherited the socket.
    fn drop(&mut self) {
        let is_woken = socket::shutdown(self.socket.as_raw_fd(), Shutdown::Both).is_ok();
        if let Some(thread) = self.thread.take() {
            thread.join_if(is_woken);
        }
    }
}
