//! Counts the times that the driver stops the process's queues, from its stream of events.

use std::ffi::c_int;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, FromRawFd};
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rocr_uapi::Request;
use rocr_uapi::debug::{SmiEvents, smi_event::QUEUE_EVICTION};

pub static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Every GPU of the process announces each eviction, so only the first is watched.
pub fn watch(kfd: c_int, gpu_id: u32) {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        let mut request = SmiEvents { gpu_id, anon_fd: 0 };
        // SAFETY: the argument is this request's, and the descriptor that it gives is new.
        let mut stream = unsafe {
            assert_eq!(libc::ioctl(kfd, SmiEvents::NUMBER as _, &mut request), 0);
            File::from_raw_fd(request.anon_fd as c_int)
        };
        let wanted = 1u64 << (QUEUE_EVICTION - 1);
        stream.write_all(&wanted.to_ne_bytes()).unwrap();
        std::thread::spawn(move || {
            let mut text = [0; 4096];
            loop {
                let readable = PollFd::new(stream.as_fd(), PollFlags::POLLIN);
                let _ = poll(&mut [readable], PollTimeout::NONE);
                match stream.read(&mut text) {
                    Ok(0) => return,
                    Ok(len) => {
                        COUNT.fetch_add(
                            text[..len].iter().filter(|it| **it == b'\n').count(),
                            Relaxed,
                        );
                    }
                    Err(_) => {}
                }
            }
        });
    });
}
