//! GPU core dumps.

use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::OnceLock;

use nix::sys::resource::{Resource, setrlimit};
use rocr_uapi::debug::{DebugTrap, RuntimeInfo, trap_op};
use tempfile::TempDir;
use zerocopy::FromBytes;

use super::driver::ioctl;
use super::support::*;
use crate::case::exit;

const SIZE: usize = 8 * KIB;
const PT_LOAD: u32 = 1;
const PT_NOTE: u32 = 4;

struct Dump(Vec<u8>);

impl Dump {
    #[track_caller]
    fn read(path: impl AsRef<Path>) -> Self {
        Self(std::fs::read(path).unwrap())
    }

    fn at<T: FromBytes>(&self, offset: usize) -> T {
        T::read_from_prefix(&self.0[offset..]).unwrap().0
    }

    /// The offset, address and size of each segment of a kind.
    fn segments(&self, kind: u32) -> Vec<[usize; 3]> {
        let headers =
            (0..self.at::<u16>(56).into()).map(|index: usize| self.at::<usize>(32) + 56 * index);
        let describe = |header| [8, 16, 32].map(|field| self.at(header + field));
        headers
            .filter(|&it| self.at::<u32>(it) == kind)
            .map(describe)
            .collect()
    }

    /// Segments follow the note with no gaps. AMD's runtime gives offsets as if there were some.
    fn memory(&self, buffer: &Buffer) -> Option<&[u8]> {
        let [note, _, size] = self.segments(PT_NOTE)[0];
        let mut end = note + size;
        self.segments(PT_LOAD)
            .into_iter()
            .find_map(|[_, address, size]| {
                end += size;
                let skip = (buffer.address as usize)
                    .checked_sub(address)
                    .filter(|it| *it < size)?;
                Some(&self.0[end - size + skip..][..buffer.size])
            })
    }

    /// Checks the file's header, and each part of its note.
    fn assert_describes(&self, system: &System, queue: &Queue) {
        let version = interface_version();
        assert_eq!(self.0[..9], *b"\x7fELF\x02\x01\x01\x40\x00");
        assert_eq!(self.at::<[u16; 2]>(16), [4, 224]);
        let [[note, _, size]] = self.segments(PT_NOTE)[..] else {
            panic!("there is not one note");
        };
        assert_eq!(self.at::<[u32; 3]>(note), [7, size as u32 - 20, 33]);
        assert_eq!(self.0[note + 12..][..8], *b"AMDGPU\0\0");
        // The note's version, the kernel's, and the size of what follows the counts.
        assert_eq!(self.at::<[u64; 3]>(note + 20), [1, pair(1, version), 16]);
        let [devices, device_size, queues, queue_size] =
            self.at::<[u32; 4]>(note + 44).map(|it| it as usize);
        assert_eq!(
            (devices, device_size, queue_size),
            (system.gpus.len(), 120, 64)
        );
        assert_eq!(size, 76 + devices * device_size + queues * queue_size);
        assert_eq!(
            self.at::<[u64; 2]>(note + 60),
            [debugger_interface() as u64, 1]
        );
        let gpu_id: u32 = system.gpu.info(HSA_AMD_AGENT_INFO_DRIVER_UID);
        assert_eq!(self.at::<u32>(note + 76 + 56), gpu_id);
        let mut entries =
            (0..queues).map(|index| note + 76 + devices * device_size + index * queue_size);
        let ring = queue.fields().base_address as u64;
        let entry = entries
            .find(|entry| self.at::<u64>(entry + 8) == ring)
            .unwrap();
        assert_eq!(
            self.at::<[u32; 3]>(entry + 44),
            [gpu_id, queue.fields().size * 64, 2]
        );
    }
}

/// Moves to an empty folder, and allows dumps of up to `limit` bytes.
unsafe fn allow_dumps(limit: u64, pattern: Option<&str>) -> TempDir {
    if setrlimit(Resource::RLIMIT_CORE, limit, limit).is_err() {
        skip("needs the right to raise ulimit -c");
    }
    if interface_version() < 13 {
        skip("needs a kernel with the debugger's interface");
    }
    if std::env::var("HSA_DISABLE_COREDUMP_ON_EXCEPTION").is_ok_and(|it| it == "1") {
        std::env::remove_var("HSA_DISABLE_COREDUMP_ON_EXCEPTION");
    }
    pattern.inspect(|it| std::env::set_var("HSA_COREDUMP_PATTERN", it));
    // The scratch reserve would be most of each dump.
    std::env::set_var("HSA_SCRATCH_SINGLE_LIMIT", "0");
    let folder = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&folder).unwrap();
    folder
}

fn files() -> Vec<String> {
    let entries = std::fs::read_dir(".").unwrap();
    entries
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect()
}

/// For a case that expects a dump.
fn start() -> System {
    let system = System::start();
    let is_gfx110 = |gpu: &hsa_agent_t| gpu.text(HSA_AGENT_INFO_NAME).starts_with("gfx110");
    if system.gpus.iter().any(is_gfx110) {
        skip("needs a machine without gfx110x, which has no core dumps");
    }
    system
}

/// Has a wave abort, and returns its queue once the error has been delivered.
fn abort_wave(system: &System) -> Queue {
    let (queue, program, done) = (
        Queue::new(system.gpu),
        Program::basic(system.gpu),
        Signal::new(1),
    );
    let kernel = program.kernel("abort_wave");
    let arguments = kernel.arguments(system, &[]);
    queue.submit(kernel.packet(64, &arguments, &done));
    assert_eq!(queue.errors(), [HSA_STATUS_ERROR_EXCEPTION]);
    queue
}

/// Checks that an abort is dumped to `name`, with VRAM, and that the GPU goes on working.
unsafe fn assert_dumps_to(name: &str) {
    let (system, bytes) = (start(), pattern(1, SIZE));
    let data = system.vram(SIZE).holding(&bytes);
    let queue = abort_wave(&system);
    assert_eq!(files(), [name]);
    let dump = Dump::read(name);
    dump.assert_describes(&system, &queue);
    assert_bytes(dump.memory(&data).unwrap(), &bytes);
    assert_round_trip(&system, 2, SIZE);
}

cases!(
    #[newer]
    #[simulates("--gpu gfx942")]
    #[faults]
    #[env("HSA_ENABLE_LIGHTWEIGHT_COREDUMP", "1")]
    fn hsa_enable_lightweight_coredump() {
        let (_folder, system) = (allow_dumps(1 << 30, Some("dump")), start());
        let (first, program) = (system.vram(SIZE), Program::basic(system.gpu));
        let buffers = [system.vram(SIZE), system.vram(8 * MIB)];
        drop(first);
        let queue = abort_wave(&system);
        let dump = Dump::read("dump");
        dump.assert_describes(&system, &queue);
        assert!(buffers.iter().all(|it| dump.memory(it).is_none()));
        let code: usize = program
            .symbol(c"axpy.kd")
            .info(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
        let has_code = |[_, start, size]: [usize; 3]| (start..start + size).contains(&code);
        assert!(dump.segments(PT_LOAD).into_iter().any(has_code));
    }

    #[simulates("--gpu gfx942,gfx1201")]
    #[faults]
    #[prints(|text| !text.contains("GPU core dump"))]
    fn the_first_exception_is_dumped_for_the_owner_alone() {
        let _folder = allow_dumps(1 << 30, Some("gpu %p%%-%e%z"));
        let name = format!("gpu {}%-rocrtst", std::process::id());
        assert_dumps_to(&name);
        assert_eq!(
            std::fs::metadata(&name).unwrap().permissions().mode() & 0o777,
            0o600
        );
    }

    #[machine("--machine desktop")]
    #[faults]
    #[env("HSA_COREDUMP_SHOW_PROGRESS", "1")]
    #[prints(|text| text.contains("Generating GPU core dump to: hidden"))]
    fn vram_that_the_cpu_cannot_see_is_dumped_with_progress() {
        let _folder = allow_dumps(1 << 30, Some("hidden"));
        assert_dumps_to("hidden");
    }

    #[simulates("--gpu gfx90a")]
    #[faults]
    fn the_kernels_pattern_is_the_default() {
        let pattern = std::fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap_or_default();
        if pattern.is_empty() || pattern.contains(['|', '/', '%']) {
            skip("needs a core_pattern that is a plain file name");
        }
        let _folder = allow_dumps(1 << 30, None);
        assert_dumps_to(&format!("{}.gpu", pattern.trim_end()));
    }

    #[simulates("--gpu gfx90a")]
    #[faults]
    fn a_command_gets_the_dump_and_no_shell_sees_its_words() {
        let _folder = allow_dumps(1 << 30, Some(r#"|dd status=none "of=$HOME; %p""#));
        assert_dumps_to(&format!("$HOME; {}", std::process::id()));
    }

    #[simulates("--gpu gfx90a")]
    #[faults]
    #[stock_fails("is ended by SIGPIPE")]
    #[prints(|text| text.contains("GPU core dump failed: false ended with exit status: 1"))]
    fn a_command_that_fails_is_reported() {
        let _folder = allow_dumps(1 << 30, Some("|false"));
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        abort_wave(&start());
    }

    #[simulates("--gpu gfx90a")]
    #[faults]
    #[prints(|text| text.contains("GPU core dump failed"))]
    fn a_dump_follows_no_link_and_is_tried_once() {
        let _folder = allow_dumps(1 << 30, Some("link"));
        std::os::unix::fs::symlink("target", "link").unwrap();
        let system = start();
        abort_wave(&system);
        std::fs::remove_file("link").unwrap();
        abort_wave(&system);
        assert!(files().is_empty());
    }

    #[simulates("--gpu gfx90a")]
    #[faults]
    #[stock_fails(
        "writes no headers if a segment does not fit, and else gives offsets that are a few bytes out"
    )]
    fn a_dump_within_the_limit_is_whole() {
        let _folder = allow_dumps(16 << 20, Some("small"));
        let system = start();
        let (small, large) = (system.vram(SIZE), system.vram(32 * MIB));
        let queue = abort_wave(&system);
        let dump = Dump::read("small");
        dump.assert_describes(&system, &queue);
        assert!(dump.0.len() <= 16 * MIB && dump.memory(&small).is_some());
        assert!(dump.memory(&large).is_none());
        let all = [
            dump.segments(PT_NOTE),
            dump.segments(PT_LOAD),
            vec![[dump.0.len(), 0, 0]],
        ]
        .concat();
        assert!(all.windows(2).all(|it| it[0][0] + it[0][2] == it[1][0]));
    }

    #[simulates("--gpu gfx90a")]
    #[faults]
    fn an_unhandled_memory_fault_is_dumped_before_the_abort() {
        static FOLDER: OnceLock<TempDir> = OnceLock::new();
        extern "C" fn on_abort(_: c_int) {
            let notes = Dump::read("fault").segments(PT_NOTE).len();
            std::fs::remove_dir_all(FOLDER.get().unwrap()).unwrap();
            exit(i32::from(notes != 1));
        }
        FOLDER.set(allow_dumps(1 << 30, Some("fault"))).unwrap();
        libc::signal(libc::SIGABRT, on_abort as *const () as usize);
        let system = start();
        read_by_kernel(&system, system.gpu, UNMAPPED as _, 4);
        unreachable!("the kernel has read unmapped memory");
    }

    #[simulates("--gpu gfx90a")]
    #[faults]
    fn hsa_disable_coredump_on_exception() {
        let _folder = allow_dumps(1 << 30, Some("unwanted"));
        std::env::set_var("HSA_DISABLE_COREDUMP_ON_EXCEPTION", "1");
        abort_wave(&start());
        assert!(files().is_empty());
    }

    #[simulates("--gpu gfx90a")]
    #[faults]
    fn there_is_no_dump_without_ulimit() {
        let _folder = allow_dumps(0, Some("unwanted"));
        abort_wave(&start());
        assert!(files().is_empty());
    }

    #[machine("--gpu gfx1100")]
    #[faults]
    fn there_is_no_dump_on_gfx110x() {
        let _folder = allow_dumps(1 << 30, Some("unwanted"));
        abort_wave(&System::start());
        assert!(files().is_empty());
    }

    #[machine("--gpu gfx1151")]
    #[faults]
    #[stock_fails("dumps no gfx11")]
    fn there_is_a_dump_on_gfx115x() {
        let _folder = allow_dumps(1 << 30, Some("wanted"));
        assert_dumps_to("wanted");
    }

    #[simulates("--gpu gfx90a")]
    #[faults]
    #[stock_fails("makes itself the debugger to dump, and a process can have only one")]
    fn a_process_that_has_a_debugger_is_dumped_and_keeps_it() {
        let _folder = allow_dumps(1 << 30, Some("debugged"));
        let _system = start();
        let (kfd, mut runtime) = (
            rocr_runner::driver::open("/dev/kfd").unwrap(),
            RuntimeInfo::default(),
        );
        let request = DebugTrap {
            pid: std::process::id(),
            op: trap_op::ENABLE,
            exception_mask: 0,
            array: &raw mut runtime as u64,
            count: size_of_val(&runtime) as u32,
            size: kfd.as_raw_fd() as u32,
        };
        ioctl(&kfd, request);
        assert_dumps_to("debugged");
        let op = trap_op::DISABLE;
        ioctl(&kfd, DebugTrap { op, ..request });
    }
);
