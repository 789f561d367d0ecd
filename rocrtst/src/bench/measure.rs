//! Timing, and counting ioctls.

use std::ffi::{c_int, c_ulong, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const WARM_UP: Duration = Duration::from_millis(20);
const MEASURED: Duration = Duration::from_millis(100);

static IOCTLS: AtomicU64 = AtomicU64::new(0);

type Ioctl = unsafe extern "C" fn(c_int, c_ulong, *mut c_void) -> c_int;

/// Stands before the simulator's or the C library's `ioctl`, and counts the calls of all threads.
#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the C library always defines `ioctl`, and takes its third argument as a word.
    // libloading has no `RTLD_NEXT`.
    static NEXT: LazyLock<Ioctl> = LazyLock::new(|| unsafe {
        std::mem::transmute::<*mut c_void, Ioctl>(libc::dlsym(libc::RTLD_NEXT, c"ioctl".as_ptr()))
    });
    IOCTLS.fetch_add(1, Relaxed);
    // SAFETY: the caller's arguments go on unchanged.
    unsafe { NEXT(file, request, argument) }
}

/// The cost of one operation: nanoseconds unless it says otherwise, and ioctls.
#[derive(Clone, Default)]
pub struct Sample {
    pub value: f64,
    pub ioctls: f64,
    /// Each operation's own value, where the slowest matter too.
    pub each: Vec<f64>,
}

/// Adds up the parts of a loop that count.
#[derive(Default)]
pub struct Meter {
    time: Duration,
    ioctls: u64,
    operations: usize,
}

impl Meter {
    pub fn time<T>(&mut self, operations: usize, work: impl FnOnce() -> T) -> T {
        let (ioctls, start) = (IOCTLS.load(Relaxed), Instant::now());
        let result = work();
        self.time += start.elapsed();
        self.ioctls += IOCTLS.load(Relaxed) - ioctls;
        self.operations += operations;
        result
    }

    fn sample(&self) -> Sample {
        let count = self.operations as f64;
        Sample {
            value: self.time.as_nanos() as f64 / count,
            ioctls: self.ioctls as f64 / count,
            each: Vec::new(),
        }
    }
}

/// Times `work` cold, as `operations` operations. What it returns is dropped afterwards.
pub fn once<T>(operations: usize, work: impl FnOnce() -> T) -> Sample {
    let mut meter = Meter::default();
    meter.time(operations, work);
    meter.sample()
}

/// Warms up, then takes the mean of what `batch` meters, so that rare slow calls count.
pub fn batches(mut batch: impl FnMut(&mut Meter)) -> Sample {
    let mut run_for = |duration| {
        let (mut meter, start) = (Meter::default(), Instant::now());
        while meter.operations == 0 || start.elapsed() < duration {
            batch(&mut meter);
        }
        meter.sample()
    };
    run_for(WARM_UP);
    run_for(MEASURED)
}

/// Repeats an operation, reading the clock once in `batch` calls.
pub fn repeated<T>(batch: usize, mut operation: impl FnMut() -> T) -> Sample {
    batches(|meter| {
        meter.time(batch, || {
            (0..batch).for_each(|_| drop(std::hint::black_box(operation())))
        })
    })
}

/// Repeats an operation that gives its own delay, and keeps them all.
pub fn delays(mut operation: impl FnMut() -> Duration) -> Sample {
    /// Seven processes then give enough for a 99th percentile.
    const FEWEST: usize = 15;
    operation();
    let (mut meter, mut each) = (Meter::default(), Vec::new());
    while each.len() < FEWEST || meter.time < 3 * MEASURED {
        each.push(meter.time(1, &mut operation).as_nanos() as f64);
    }
    Sample {
        value: percentile(each.iter().copied(), 50),
        each,
        ..meter.sample()
    }
}

pub fn percentile(values: impl Iterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}

/// The mean of what `threads` threads measure at once.
pub fn concurrently(threads: usize, measure: impl Fn(usize) -> Sample + Sync) -> Sample {
    let samples = rocrtst::in_threads(threads, measure);
    let mean = |field: fn(&Sample) -> f64| samples.iter().map(field).sum::<f64>() / threads as f64;
    // Each thread has also counted the others' ioctls.
    Sample {
        value: mean(|it| it.value),
        ioctls: mean(|it| it.ioctls) / threads as f64,
        each: Vec::new(),
    }
}

/// A figure that is not a time.
pub fn untimed(value: f64) -> Sample {
    Sample {
        value,
        ..Sample::default()
    }
}
