//! Checks that several areas share.

pub use kfdtest::*;
pub use rocr_client::array;
pub use rocr_runner::case::{figure, skip};
pub use rocr_runner::support::*;
pub use zerocopy::{FromZeros, IntoBytes};

pub const INVALID: HSAKMT_STATUS = HSAKMT_STATUS_INVALID_PARAMETER;
pub const NO_SUCH_NODE: u32 = 1000;
pub const NO_MIGRATION: &str = "never migrates a page";

pub fn require(condition: bool, what: &str) {
    if !condition {
        skip(&format!("needs {what}"));
    }
}

/// The bytes that `gpu` finds in `span`, by a copy engine.
pub fn download(gpu: Node, span: Span) -> Vec<u8> {
    let copy = gpu.allocate(span.size, HOST);
    Queue::sdma(gpu).run(&sdma::copy(copy.part(0, span.size), span));
    copy.part(0, span.size).read()
}

pub fn upload(gpu: Node, span: Span, bytes: &[u8]) {
    let source = gpu.host_with(bytes);
    Queue::sdma(gpu).run(&sdma::copy(span, source.part(0, bytes.len())));
}

/// Checks that a kernel writes `span`, that an engine reads that back, and the other way round.
#[track_caller]
pub fn assert_usable(gpu: Node, span: Span) {
    let staging = gpu.host_with(&pattern(1, span.size));
    let staged = staging.part(0, span.size);
    Launch::copy(gpu, span, staged).run();
    assert_bytes(&download(gpu, span), &pattern(1, span.size));
    upload(gpu, span, &pattern(2, span.size));
    Launch::copy(gpu, staged, span).run();
    assert_bytes(&staged.read(), &pattern(2, span.size));
}

/// Checks that a PM4 or SDMA queue runs a packet.
#[track_caller]
pub fn assert_runs(queue: &Queue) {
    let target = queue.gpu.allocate(PAGE, HOST);
    queue.run(&queue.write(target.address, 0x600d));
    assert_eq!(target.load(0), 0x600d);
}

/// Checks that work on `queue` waits until `release` has been called.
#[track_caller]
pub fn assert_held_until(queue: &Queue, release: impl FnOnce()) {
    let target = queue.gpu.allocate(PAGE, HOST);
    queue.submit(&queue.write(target.address, 1));
    pause();
    assert_eq!(target.load(0), 0, "work ran before it was allowed to");
    release();
    queue.finish();
    assert_eq!(target.load(0), 1);
}

/// A kernel that runs until it is told to stop.
pub struct Spinner {
    pub launch: Launch,
    rounds: Memory,
    stop: Memory,
}

impl Spinner {
    pub fn new(gpu: Node) -> Self {
        // Without that, anything that reschedules the queues would end in a reset.
        let setting = std::fs::read_to_string("/sys/module/amdgpu/parameters/cwsr_enable");
        require(
            setting.is_ok_and(|it| it.trim() != "0"),
            "a driver that can save running waves",
        );
        let (rounds, stop) = (gpu.allocate(PAGE, PINNED), gpu.allocate(PAGE, PINNED));
        let launch = Launch::new(gpu, "spin", GROUP_SIZE, &[rounds.address, stop.address]);
        Self {
            launch,
            rounds,
            stop,
        }
    }

    pub fn on(queue: &Queue) -> Self {
        let spinner = Self::new(queue.gpu);
        queue.submit(&pm4::dispatch(&spinner.launch));
        spinner.wait_for_progress();
        spinner
    }

    pub fn rounds(&self) -> u32 {
        self.rounds.load(0)
    }

    pub fn wait_for_progress(&self) {
        let before = self.rounds();
        eventually(|| self.rounds() != before);
    }

    /// Ends the kernel, and checks that each work-item kept its registers.
    #[track_caller]
    pub fn end(&self, wait: impl FnOnce()) {
        self.end_counting_from(0, wait);
    }

    #[track_caller]
    pub fn end_counting_from(&self, first: u32, wait: impl FnOnce()) {
        self.stop.store(0, 1);
        wait();
        let numbers: Vec<u32> = (first..first + GROUP_SIZE).collect();
        assert_bytes(&self.rounds.read()[..4 * numbers.len()], numbers.as_bytes());
    }
}

/// A forked process, which runs `body` and ends.
pub struct Child(libc::pid_t);

impl Child {
    pub unsafe fn start(body: impl FnOnce()) -> Self {
        let id = libc::fork();
        assert!(id >= 0);
        if id == 0 {
            // AMD's library would otherwise go on with its parent's view of the GPUs.
            hsaKmtReleaseSystemProperties().check();
            body();
            rocr_runner::case::exit(0);
        }
        Self(id)
    }

    #[track_caller]
    pub unsafe fn join(self) {
        let mut status = 0;
        assert_eq!(libc::waitpid(self.0, &mut status, 0), self.0);
        assert_eq!(status, 0, "the child failed");
    }
}

pub unsafe fn with_svm() -> Kfd {
    let kfd = Kfd::open();
    require(
        kfd.gpu
            .properties
            .Capability
            .has(HSA_CAPABILITY::SVMAPISupported),
        "shared virtual memory",
    );
    kfd
}

pub fn attribute(kind: HSA_SVM_ATTR_TYPE, value: u32) -> HSA_SVM_ATTRIBUTE {
    HSA_SVM_ATTRIBUTE {
        r#type: kind.0,
        value,
    }
}

pub unsafe fn set_attribute(span: Span, kind: HSA_SVM_ATTR_TYPE, value: u32) -> HSAKMT_STATUS {
    hsaKmtSVMSetAttr(
        span.pointer(),
        span.size as u64,
        1,
        &mut attribute(kind, value),
    )
}

/// Ordinary pages that `gpu` may use.
pub unsafe fn shared_pages(gpu: Node, bytes: &[u8]) -> Pages {
    let pages = Pages::with(bytes);
    set_attribute(*pages, HSA_SVM_ATTR_ACCESS, gpu.id).check();
    pages
}

/// Checks that `packet` stores the clock that the driver reads.
pub fn assert_stamps(queue: &Queue, packet: impl Fn(u64) -> Vec<u32>) {
    let (stamp, before) = (
        queue.gpu.allocate(PAGE, PINNED),
        queue.gpu.clocks().GPUClockCounter,
    );
    queue.run(&packet(stamp.address));
    let stamp = u64::from(stamp.load(1)) << 32 | u64::from(stamp.load(0));
    assert!((before..=queue.gpu.clocks().GPUClockCounter).contains(&stamp));
}
