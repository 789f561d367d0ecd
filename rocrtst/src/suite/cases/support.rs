//! Checks that several areas share.

use std::ffi::{CStr, CString};

pub use rocrtst::*;
pub use zerocopy::{FromZeros, IntoBytes};

pub use super::driver::{Watcher, counter, interface_version, known_counter};
pub use super::trace::Trace;
pub use crate::case::skip;

pub const EQ: hsa_signal_condition_t = HSA_SIGNAL_CONDITION_EQ;
pub const NE: hsa_signal_condition_t = HSA_SIGNAL_CONDITION_NE;
pub const LT: hsa_signal_condition_t = HSA_SIGNAL_CONDITION_LT;
pub const GTE: hsa_signal_condition_t = HSA_SIGNAL_CONDITION_GTE;
pub const BLOCKED: hsa_wait_state_t = HSA_WAIT_STATE_BLOCKED;

/// More signals than the driver has events for.
pub const PAST_EVENT_LIMIT: usize = 5000;

/// Two 32-bit kernel arguments.
pub fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

pub fn ticks(milliseconds: u64) -> u64 {
    system_info::<u64>(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY) * milliseconds / 1000
}

pub fn timestamp() -> u64 {
    system_info(HSA_SYSTEM_INFO_TIMESTAMP)
}

/// Runs `axpy` on a queue of `program`'s GPU, and checks every element.
#[track_caller]
pub fn assert_computes(system: &System, queue: &Queue, program: &Program) {
    const COUNT: u32 = 1000;
    let x = system.host_with(&pattern(1, COUNT as usize * 4));
    let y = system.host_with(&pattern(2, COUNT as usize * 4));
    let axpy = |(x, y): (&u32, &u32)| x.wrapping_mul(7).wrapping_add(*y);
    let expected: Vec<u32> = x.words().iter().zip(y.words()).map(axpy).collect();
    queue.run(
        system,
        program.kernel("axpy"),
        COUNT,
        &[y.argument(), x.argument(), pair(7, COUNT)],
    );
    assert_bytes(y.bytes(), expected.as_bytes());
}

#[track_caller]
pub fn assert_gpu_computes(system: &System, gpu: hsa_agent_t) {
    assert_computes(system, &Queue::new(gpu), &Program::basic(gpu));
}

/// Has a queue of the first GPU that no `Queue` owns double some numbers.
#[track_caller]
pub unsafe fn assert_raw_queue_computes(system: &System, queue: *mut hsa_queue_t) {
    let (program, done) = (Program::basic(system.gpu), Signal::new(1));
    let (kernel, numbers) = (program.kernel("axpy"), [1u32, 2, 3]);
    let (x, y) = (system.host_with(numbers.as_bytes()), system.host(12));
    let arguments = kernel.arguments(system, &[y.argument(), x.argument(), pair(2, 3)]);
    submit(queue, kernel.packet(3, &arguments, &done));
    done.wait();
    assert_eq!(y.words(), [2, 4, 6]);
}

/// A status, and the address of its queue.
pub type QueueError = (hsa_status_t, usize);

/// An error callback whose data is a `Sender<QueueError>`.
pub unsafe extern "C" fn send_error(
    status: hsa_status_t,
    queue: *mut hsa_queue_t,
    to: *mut c_void,
) {
    let sender = &*to.cast::<std::sync::mpsc::Sender<QueueError>>();
    sender.send((status, queue as usize)).unwrap();
}

/// The `size` bytes that a kernel on `gpu` reads at `address`.
pub fn read_by_kernel(
    system: &System,
    gpu: hsa_agent_t,
    address: *const c_void,
    size: usize,
) -> Vec<u8> {
    let (program, copy, count) = (Program::basic(gpu), system.host(size), size as u32 / 4);
    let arguments = [copy.argument(), address as u64, pair(1, count)];
    Queue::new(gpu).run(system, program.kernel("axpy"), count, &arguments);
    copy.bytes().to_vec()
}

/// An asynchronous copy, waited for.
#[track_caller]
pub unsafe fn copy(to: Place, from: Place, size: usize) {
    let done = Signal::new(1);
    start_copy(to, from, size, &[], &done);
    done.wait();
}

/// Sends bytes to the first GPU, across its memory and back, by asynchronous copies.
#[track_caller]
pub unsafe fn assert_round_trip(system: &System, seed: u64, size: usize) {
    let (cpu, gpu) = (system.cpu, system.gpu);
    let (source, result) = (system.host_with(&pattern(seed, size)), system.host(size));
    let (first, second) = (system.vram(size), system.vram(size));
    copy((first.address, gpu), (source.address, cpu), size);
    copy((second.address, gpu), (first.address, gpu), size);
    copy((result.address, cpu), (second.address, gpu), size);
    assert_bytes(result.bytes(), source.bytes());
}

/// Checks that `signal` keeps its value for a while.
#[track_caller]
pub fn assert_held(signal: &Signal, value: i64) {
    pause();
    assert_eq!(signal.load(), value, "work ran before it was allowed to");
}

/// The GPUs that pointer info says can reach `address`.
pub unsafe fn gpus_with_access(address: *const c_void) -> Vec<hsa_agent_t> {
    let (mut info, mut count, mut list) = (pointer_info(address), 0, null_mut());
    hsa_amd_pointer_info(
        address,
        &mut info,
        Some(libc::malloc),
        &mut count,
        &mut list,
    )
    .check();
    let listed: Vec<_> = (0..count as usize).map(|index| *list.add(index)).collect();
    libc::free(list.cast());
    agents_of(HSA_DEVICE_TYPE_GPU)
        .into_iter()
        .filter(|gpu| listed.contains(gpu))
        .collect()
}

/// What a client that was built for ROCm 7.2 is told. The rest of the structure is ones.
pub unsafe fn older_pointer_info(address: *const c_void) -> hsa_amd_pointer_info_t {
    let mut info = hsa_amd_pointer_info_t {
        size: 56,
        alloc_flags: u32::MAX,
        ..FromZeros::new_zeroed()
    };
    hsa_amd_pointer_info(address, &mut info, None, null_mut(), null_mut()).check();
    info
}

/// Runs a scratch kernel in workgroups of `group`, and checks what each work-item read back.
#[track_caller]
pub fn assert_scratch_works(
    system: &System,
    queue: &Queue,
    kernel: Kernel,
    count: u32,
    group: u16,
) {
    // Odd, so the 16 places differ; large, so they spread over the whole array.
    const STEP: u64 = 1021;
    let (result, done) = (system.host(count as usize * 4), Signal::new(1));
    let arguments = kernel.arguments(system, &[result.argument(), STEP]);
    let mut packet = kernel.packet(count, &arguments, &done);
    packet.workgroup_size_x = group;
    assert_ne!(packet.private_segment_size, 0);
    queue.submit(packet);
    done.wait();
    let total = |id| (0..16).map(|i| (i + 1) * (id * 16 + i)).sum();
    assert_bytes(
        result.bytes(),
        (0..count).map(total).collect::<Vec<u32>>().as_bytes(),
    );
}

/// A region of the CPU that takes kernel arguments.
pub unsafe fn kernarg_region(system: &System) -> hsa_region_t {
    let flags =
        |region| info::<u32>(|it| hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, it));
    let takes_arguments = |region: &_| flags(*region) & HSA_REGION_GLOBAL_FLAG_KERNARG.0 != 0;
    system
        .cpu
        .regions()
        .into_iter()
        .find(takes_arguments)
        .unwrap()
}

pub unsafe fn access(
    agent: hsa_agent_t,
    pool: hsa_amd_memory_pool_t,
) -> hsa_amd_memory_pool_access_t {
    info(|it| {
        hsa_amd_agent_memory_pool_get_info(agent, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, it)
    })
}

/// The symbols that are visited for `program`'s GPU.
pub unsafe fn agent_symbols(program: &Program) -> Vec<hsa_executable_symbol_t> {
    unsafe extern "C" fn visit(
        _: hsa_executable_t,
        _: hsa_agent_t,
        symbol: hsa_executable_symbol_t,
        list: *mut c_void,
    ) -> hsa_status_t {
        push(symbol, list)
    }
    collect(|_, list| {
        hsa_executable_iterate_agent_symbols(program.executable, program.gpu, Some(visit), list)
    })
}

/// `push`, for iterations that also pass the executable.
pub unsafe extern "C" fn push_second<T>(
    _: hsa_executable_t,
    item: T,
    list: *mut c_void,
) -> hsa_status_t {
    push(item, list)
}

pub unsafe fn loaded_objects(program: &Program) -> Vec<hsa_loaded_code_object_t> {
    let iterate = hsa_ven_amd_loader_executable_iterate_loaded_code_objects;
    collect(|_, list| iterate(program.executable, Some(push_second), list))
}

/// Traces an asynchronous copy between new buffers of two agents, and checks its result.
pub unsafe fn traced_copy(
    system: &System,
    to: hsa_agent_t,
    from: hsa_agent_t,
    size: usize,
) -> Trace {
    let buffer = |owner: hsa_agent_t| owner.pool(COARSE).allocate(size).shared_with(&system.gpus);
    let bytes = pattern(1, size);
    let (target, source) = (buffer(to), buffer(from).holding(&bytes));
    let trace = Trace::of(|| copy((target.address, to), (source.address, from), size));
    assert_bytes(&target.download(), &bytes);
    trace
}

/// Traces a scratch kernel on a new queue.
pub fn traced_scratch(system: &System, kernel: &str, count: u32, group: u16) -> Trace {
    let (queue, program) = (Queue::new(system.gpu), Program::basic(system.gpu));
    Trace::of(|| assert_scratch_works(system, &queue, program.kernel(kernel), count, group))
}

/// The first GPU's ISA, without the target triple.
pub fn isa_name(system: &System) -> String {
    system.gpu.isas()[0]
        .name()
        .replace("amdgcn-amd-amdhsa--", "")
}

/// An address that no GPU may touch.
pub const UNMAPPED: u64 = 0x1234_5000;

/// Returns the signal that the packet would lower.
pub unsafe fn submit_bad_packet_without_callback() -> (System, Signal) {
    let (system, done) = (System::start(), Signal::new(1));
    let queue = out(|it| hsa_queue_create(system.gpu, 64, 0, None, null_mut(), 0, 0, it));
    submit(queue, barrier(hsa_packet_type_t(0xff), &[], &done));
    (system, done)
}

pub fn has_extension(extension: hsa_extension_t) -> bool {
    let mask: [u8; 128] = system_info(HSA_SYSTEM_INFO_EXTENSIONS);
    mask[extension.0 as usize / 8] >> (extension.0 % 8) & 1 == 1
}

/// Starts the runtime with one tool, whose `OnLoad` is `start`.
pub unsafe fn start_with_tool(start: fn() -> bool) -> System {
    let tool = Shim::new(NAMED_TOOL, "tool", start);
    std::env::set_var("HSA_TOOLS_LIB", format!("\"{}\"", tool.path.display()));
    let system = System::start();
    std::env::remove_var("HSA_TOOLS_LIB");
    system
}

/// A symbol of a preloaded library. `T` is a pointer to it.
pub unsafe fn preloaded<T: Copy>(name: &CStr) -> Option<T> {
    let program = libloading::os::unix::Library::this();
    program.get::<T>(name.to_bytes()).ok().map(|symbol| *symbol)
}

/// One of kfdsim's functions, unless the driver is Linux's.
pub unsafe fn simulator<A, R>(name: &CStr) -> Option<unsafe extern "C" fn(A) -> R> {
    preloaded(name)
}

/// Replaces the rules by which kfdsim makes calls fail.
pub unsafe fn fail(rules: &str) {
    let rules = CString::new(rules).unwrap();
    assert_eq!(
        simulator::<_, c_int>(c"kfdsim_fail").unwrap()(rules.as_ptr()),
        0
    );
}

/// Runs `work` while every ioctl whose name starts with `name` fails.
pub unsafe fn while_failing<T>(name: &str, work: impl FnOnce() -> T) -> T {
    fail(&format!("ioctl,name={name}"));
    let result = work();
    fail("");
    result
}

#[track_caller]
pub unsafe fn queue_info<T: FromZeros>(
    queue: *mut hsa_queue_t,
    attribute: hsa_queue_info_attribute_t,
) -> T {
    info(|it| hsa_amd_queue_get_info(queue, attribute, it))
}

/// For a case that sets `HSA_XNACK=1`.
pub fn start_with_xnack() -> System {
    let system = System::start();
    if !system_info::<bool>(HSA_AMD_SYSTEM_INFO_XNACK_ENABLED) {
        skip("needs GPUs and a kernel with XNACK");
    }
    system
}

pub fn skip_on_an_apu(gpu: hsa_agent_t) {
    if gpu.info::<[u8; 8]>(HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES)[0] & 1 != 0 {
        skip("needs a GPU with memory of its own");
    }
}

pub unsafe fn skip_without_large_bar(system: &System) {
    if access(system.cpu, system.gpu.pool(COARSE)) == HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED {
        skip("needs a large BAR");
    }
}

/// Linux's figure for free VRAM leaves out page tables, which can split the last huge pages under any runtime.
pub unsafe fn room_for_page_tables() -> usize {
    let is_imitated = simulator::<(), u64>(c"kfdsim_ioctl_count").is_some();
    if is_imitated { 0 } else { 8 * MIB }
}

/// Takes all but about `left` bytes of a GPU's memory.
pub fn fill_vram(system: &System, left: usize) -> Buffer {
    system.vram(system.gpu.available_memory() - left)
}

/// As `fill_vram`, for a GPU that may have no more than that. It takes pieces, since the kernel
/// moves a whole one to the host whenever it is short of a page.
pub fn leave_vram(system: &System, most: usize) -> Vec<Buffer> {
    const PIECE: usize = 32 * MIB;
    let excess = system.gpu.available_memory().saturating_sub(most);
    let starts = (0..excess).step_by(PIECE);
    Vec::from_iter(starts.map(|start| system.vram(PIECE.min(excess - start))))
}

pub fn vram_size(system: &System) -> usize {
    system.gpu.pool(COARSE).info(HSA_AMD_MEMORY_POOL_INFO_SIZE)
}
