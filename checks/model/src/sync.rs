//! In place of `src/sync.rs`: the same names, where each use may switch threads.

use std::cell::Cell;
use std::sync::atomic::{self, Ordering};
use std::time::Duration;

use shuttle::thread::ThreadId;

pub use shuttle::sync::{Condvar, Mutex, MutexGuard};
pub use shuttle::thread::yield_now as spin_loop;

pub fn sleep(_: Duration) {
    spin_loop();
}

thread_local! {
    // All the threads of a schedule share these.
    static NAPS_END: Cell<bool> = const { Cell::new(false) };
    /// A store that has not left its CPU: the thread, the word and the value.
    static BUFFERED: Cell<Option<(ThreadId, *const atomic::AtomicI64, i64)>> = const { Cell::new(None) };
    static UNMAPPED: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

pub fn begin_schedule(naps_end: bool) {
    NAPS_END.set(naps_end);
    UNMAPPED.set(None);
    BUFFERED.set(None);
}

pub fn naps_end() -> bool {
    NAPS_END.get()
}

pub fn unmap(range: std::ops::Range<usize>) {
    UNMAPPED.set(Some((range.start, range.end)));
}

pub const STORES_PER_BARRIER: u32 = 2;

pub fn allow_barriers() -> bool {
    true
}

/// Lets the buffered store reach memory, as it does in the end by itself.
pub fn drain_stores() {
    if let Some((_, word, value)) = BUFFERED.take() {
        // SAFETY: a check drains its stores before its signals end.
        unsafe { &*word }.store(value, Ordering::SeqCst);
    }
}

pub fn fence_all_threads() -> bool {
    switch();
    drain_stores();
    true
}

pub fn fence(_: Ordering) {
    switch();
    if BUFFERED
        .get()
        .is_some_and(|(thread, ..)| thread == shuttle::thread::current().id())
    {
        drain_stores();
    }
}

fn touch<T>(word: &T) {
    switch();
    let address = std::ptr::from_ref(word) as usize;
    let is_unmapped = |(start, end)| (start..end).contains(&address);
    assert!(
        !UNMAPPED.get().is_some_and(is_unmapped),
        "a slot was used after it was unmapped"
    );
}

/// Lets any other thread run first.
pub fn switch() {
    shuttle::thread::sleep(Duration::ZERO);
}

/// Signals lie in raw memory with a fixed layout, which shuttle's own atomics do not have.
macro_rules! atomic {
    ($name:ident, $value:ty, $store:path, $($operation:ident),*) => {
        #[derive(Default)]
        #[repr(transparent)]
        pub struct $name(atomic::$name);

        impl $name {
            pub fn load(&self, order: Ordering) -> $value {
                touch(self);
                self.0.load(order)
            }

            pub fn store(&self, value: $value, order: Ordering) {
                touch(self);
                $store(&self.0, value, order)
            }

            pub fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                change: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                touch(self);
                self.0.fetch_update(set, fetch, change)
            }

            $(pub fn $operation(&self, value: $value, order: Ordering) -> $value {
                touch(self);
                self.0.$operation(value, order)
            })*
        }

        impl std::ops::Deref for $name {
            type Target = atomic::$name;

            fn deref(&self) -> &atomic::$name {
                &self.0
            }
        }
    };
}

/// A signal's new value stays in its thread's store buffer until a fence.
fn store_value(word: &atomic::AtomicI64, value: i64, order: Ordering) {
    drain_stores();
    match order {
        Ordering::Release => BUFFERED.set(Some((shuttle::thread::current().id(), word, value))),
        _ => word.store(value, order),
    }
}

atomic!(AtomicBool, bool, atomic::AtomicBool::store, swap);
atomic!(
    AtomicU32,
    u32,
    atomic::AtomicU32::store,
    fetch_add,
    fetch_sub,
    fetch_or,
    fetch_and
);
atomic!(AtomicI64, i64, store_value, fetch_sub, swap);

impl AtomicI64 {
    pub unsafe fn from_ptr<'a>(_: *mut i64) -> &'a Self {
        unreachable!("no check rings a doorbell")
    }
}

/// A clock that the schedule moves, so a spin may be skipped or last a round or two.
#[derive(Clone, Copy)]
pub struct Instant(Duration);

shuttle::thread_local!(static CLOCK: Cell<Duration> = Cell::new(Duration::ZERO));

impl Instant {
    pub fn now() -> Self {
        Self(CLOCK.with(Cell::get))
    }

    pub fn elapsed(&self) -> Duration {
        use shuttle::rand::Rng;
        let step = [15, 300, 300][shuttle::rand::thread_rng().gen_range(0..3)];
        CLOCK.with(|clock| clock.set(clock.get() + Duration::from_micros(step)));
        Self::now().0.saturating_sub(self.0)
    }
}
