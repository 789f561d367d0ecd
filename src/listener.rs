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
    socket: Arc<Socket>,
    thread: Option<Worker>,
}

struct Socket {
    listener: UnixListener,
    name: String,
}

impl Socket {
    /// The program may have closed the descriptor, and put a file of its own there.
    fn is_still_ours(&self) -> bool {
        let address = self.listener.local_addr();
        address.is_ok_and(|it| it.as_abstract_name() == Some(self.name.as_bytes()))
    }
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
        let address = SocketAddr::from_abstract_name(name);
        let listener = address.and_then(|address| UnixListener::bind_addr(&address));
        let listener = listener.map_err(|error| {
            explained!(
                HSA_STATUS_ERROR_OUT_OF_RESOURCES,
                "cannot open the socket of {thread_name}: {error}"
            )
        })?;
        let name = name.to_owned();
        let socket = Arc::new(Socket { listener, name });
        let listening = socket.clone();
        let thread = Worker::spawn(thread_name, config, move || {
            loop {
                // A blocked `accept` reserves a descriptor's number, on which the program's `dup2` would fail.
                let readable = PollFd::new(listening.listener.as_fd(), PollFlags::POLLIN);
                if poll(&mut [readable], PollTimeout::NONE) == Err(nix::Error::EINTR) {
                    continue;
                }
                if !listening.is_still_ours() {
                    return;
                }
                let stream = listening.listener.accept().map(|(stream, _)| stream);
                match stream.map(|it| admit(&it, SERVER_PATIENCE).and_then(|_| answer(it))) {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => log::info!("{thread_name} refuses a request: {error}"),
                    Err(error) => match error.raw_os_error() {
                        // It has been shut down.
                        Some(libc::EINVAL) => return,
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
        let (is_ours, descriptor) = (
            self.socket.is_still_ours(),
            self.socket.listener.as_raw_fd(),
        );
        if !is_ours {
            std::mem::forget(self.socket.clone());
        }
        let is_woken = is_ours && socket::shutdown(descriptor, Shutdown::Both).is_ok();
        if let Some(thread) = self.thread.take() {
            thread.join_if(is_woken);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::fd::{FromRawFd, OwnedFd};

    use super::*;

    #[test]
    fn a_socket_that_the_program_has_put_in_its_place_is_left_alone() {
        let name = format!("rocr-test-{}", std::process::id());
        let listener = Listener::start("test", &name, &Config::default(), |_| Ok(())).unwrap();
        let (near, mut far) = UnixStream::pair().unwrap();
        let descriptor = listener.socket.listener.as_raw_fd();
        // SAFETY: the listener must give the descriptor up, so this is its only owner.
        let mut near: UnixStream = unsafe {
            assert_eq!(libc::dup2(near.as_raw_fd(), descriptor), descriptor);
            OwnedFd::from_raw_fd(descriptor).into()
        };
        drop(listener);
        near.write_all(b"a").unwrap();
        assert_eq!(far.read(&mut [0]).unwrap(), 1);
    }
}
