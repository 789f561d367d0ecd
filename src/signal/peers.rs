//! The word on which a process's poller sleeps, and by which other processes wake it.
//!
//! The kernel refuses a futex in memory that the GPU's driver maps, so the word cannot lie beside a
//! shared signal. It is in a System V segment, whose number is all that another process needs. That
//! takes no descriptor, suits every kind of IPC handle, and leaves nothing behind after a crash.

use std::ptr::{NonNull, null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use foldhash::HashMap;
use nix::sys::time::TimeSpec;

use crate::thunk::lock;

const MAGIC: u64 = u64::from_le_bytes(*b"rocrwake");
/// Other processes' segments are let go at this many, since some of those processes have ended.
const MOST_ATTACHED: usize = 256;

#[repr(C)]
struct Contents {
    magic: AtomicU64,
    /// The segment's number, below 32 random bits. In another namespace the number is another's.
    name: AtomicU64,
    word: AtomicU32,
}

struct Segment(NonNull<Contents>);

// SAFETY: the contents are all atomics.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    fn map(number: i32) -> Option<Self> {
        // SAFETY: the kernel chooses an unused address.
        let address = unsafe { libc::shmat(number, null(), 0) };
        NonNull::new(address.cast())
            .filter(|_| address as isize != -1)
            .map(Self)
    }

    fn create() -> Option<Self> {
        let random = getrandom::u32().ok()?;
        // SAFETY: the call takes no pointer.
        let number = unsafe { libc::shmget(libc::IPC_PRIVATE, size_of::<Contents>(), 0o600) };
        let segment = Self::map(number);
        // SAFETY: this command takes no buffer. Linux lets others attach until the last has detached.
        unsafe { libc::shmctl(number, libc::IPC_RMID, null_mut()) };
        segment.inspect(|segment| {
            let name = u64::from(random) << 32 | number as u64;
            segment.contents().magic.store(MAGIC, SeqCst);
            segment.contents().name.store(name, SeqCst);
        })
    }

    /// Nothing is written to a segment unless it bears the name.
    fn find(name: u64) -> Option<Self> {
        Self::map(name as i32).filter(|segment| {
            let contents = segment.contents();
            contents.magic.load(SeqCst) == MAGIC && contents.name.load(SeqCst) == name
        })
    }

    fn contents(&self) -> &Contents {
        // SAFETY: any segment fills a page at least, and any bytes are valid atomics.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: this value owns the mapping.
        unsafe { libc::shmdt(self.0.as_ptr().cast()) };
    }
}

/// # Safety
/// `operation` must be a plain wait or wake.
unsafe fn futex(word: &AtomicU32, operation: i32, value: u32, timeout: Option<Duration>) {
    let timeout = timeout.map(TimeSpec::from_duration);
    let timeout: *const libc::timespec = timeout.as_ref().map_or(null(), |time| time.as_ref());
    // SAFETY: the word and the timeout outlive the call, and such an operation writes to neither.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, timeout) };
}

fn wake(word: &AtomicU32) {
    word.fetch_add(1, SeqCst);
    // SAFETY: it is a plain wait or wake.
    unsafe { futex(word, libc::FUTEX_WAKE, 1, None) };
}

#[derive(Default)]
pub struct Peers {
    /// Serves until a shared signal is first observed, and where there can be no segment.
    private_word: AtomicU32,
    own: OnceLock<Option<Segment>>,
    others: Mutex<HashMap<u64, Option<Segment>>>,
}

/// Taken before looking for work. A sleep with it ends at once if there has been a wake-up since.
pub struct Ticket<'a>(&'a AtomicU32, u32);

impl Ticket<'_> {
    pub fn sleep(self, timeout: Option<Duration>) {
        // SAFETY: it is a plain wait or wake.
        unsafe { futex(self.0, libc::FUTEX_WAIT, self.1, timeout) };
    }
}

impl Peers {
    fn shared_word(&self) -> Option<&AtomicU32> {
        Some(&self.own.get()?.as_ref()?.contents().word)
    }

    pub fn ticket(&self) -> Ticket<'_> {
        let private = Ticket(&self.private_word, self.private_word.load(SeqCst));
        self.shared_word()
            .map_or(private, |word| Ticket(word, word.load(SeqCst)))
    }

    pub fn wake_own(&self) {
        wake(self.shared_word().unwrap_or(&self.private_word));
    }

    /// What other processes pass to [`Self::wake_other`].
    pub fn own_name(&self) -> Option<u64> {
        if self.own.get().is_none() {
            if self.own.get_or_init(Segment::create).is_none() {
                log::info!("no System V memory is to be had, so shared signals will be polled");
            }
            wake(&self.private_word);
        }
        Some(self.own.get()?.as_ref()?.contents().name.load(SeqCst))
    }

    pub fn wake_other(&self, name: u64) {
        let mut others = lock(&self.others);
        if others.len() > MOST_ATTACHED {
            others.clear();
        }
        if let Some(segment) = others.entry(name).or_insert_with(|| Segment::find(name)) {
            wake(&segment.contents().word);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_name_reaches_a_sleeper() {
        let (sleeper, waker) = (Peers::default(), Peers::default());
        let name = sleeper.own_name().unwrap();
        let ticket = sleeper.ticket();
        waker.wake_other(name ^ 1 << 40);
        assert_eq!(sleeper.ticket().1, ticket.1);
        std::thread::scope(|scope| {
            scope.spawn(|| ticket.sleep(None));
            std::thread::sleep(Duration::from_millis(20));
            waker.wake_other(name);
        });
    }
}
