//! PC sampling.

use std::sync::Mutex;

use super::support::*;

const HOST_TRAP: Way = (
    HSA_VEN_AMD_PCS_METHOD_HOSTTRAP_V1,
    HSA_VEN_AMD_PCS_INTERVAL_UNITS_MICRO_SECONDS,
    512,
);
const STOCHASTIC: Way = (
    HSA_VEN_AMD_PCS_METHOD_STOCHASTIC_V1,
    HSA_VEN_AMD_PCS_INTERVAL_UNITS_CLOCK_CYCLES,
    4096,
);
const SAMPLE: usize = size_of::<perf_sample_snapshot_v1_t>();
const BATCH: usize = 32;
const GROUPS: u32 = 3;

/// A method, its units, and an interval.
type Way = (
    hsa_ven_amd_pcs_method_kind_t,
    hsa_ven_amd_pcs_units_t,
    usize,
);

#[derive(Default)]
struct Received {
    samples: Vec<perf_sample_snapshot_v1_t>,
    batches: Vec<usize>,
    lost: usize,
}

unsafe extern "C" fn receive(
    received: *mut c_void,
    size: usize,
    lost: usize,
    copy: hsa_ven_amd_pcs_data_copy_callback_t,
    data: *mut c_void,
) {
    let mut samples = vec![perf_sample_snapshot_v1_t::new_zeroed(); size / SAMPLE];
    let (copy, target) = (copy.unwrap(), samples.as_mut_ptr().cast());
    copy(data, size - SAMPLE, target).is(HSA_STATUS_ERROR_EXCEPTION);
    copy(data, size, target).check();
    let mut received = (*received.cast::<Mutex<Received>>()).lock().unwrap();
    received.batches.push(samples.len());
    received.samples.extend(samples);
    received.lost += lost;
}

unsafe fn create(
    gpu: hsa_agent_t,
    (method, units, interval): Way,
    size: usize,
    received: &Mutex<Received>,
    session: *mut hsa_ven_amd_pcs_t,
) -> hsa_status_t {
    let data = context(received);
    hsa_ven_amd_pcs_create(
        gpu,
        method,
        units,
        interval,
        0,
        size,
        Some(receive),
        data,
        session,
    )
}

unsafe fn configurations(gpu: hsa_agent_t) -> Vec<(u32, u32, usize, u64)> {
    unsafe extern "C" fn note(
        it: *const hsa_ven_amd_pcs_configuration_t,
        list: *mut c_void,
    ) -> hsa_status_t {
        push(
            (
                (*it).method.0,
                (*it).units.0,
                (*it).min_interval,
                (*it).flags,
            ),
            list,
        )
    }
    collect(|_, list| hsa_ven_amd_pcs_iterate_configuration(gpu, Some(note), list))
}

/// A kernel that is run again and again, with its result checked each time.
struct Load<'a> {
    system: &'a System,
    queue: Queue,
    program: Program,
    runs: u64,
}

impl<'a> Load<'a> {
    fn new(system: &'a System, gpu: hsa_agent_t) -> Self {
        let mut program = Program::empty(gpu);
        program.load(object("busy", gpu)).check();
        Self {
            system,
            queue: Queue::new(gpu),
            program: program.frozen(),
            runs: 0,
        }
    }

    fn run(&mut self) {
        const ROUNDS: u32 = 500;
        let (result, count) = (self.system.host(GROUPS as usize * KIB), GROUPS * 256);
        let arguments = [result.argument(), ROUNDS.into()];
        (self.queue).run(self.system, self.program.kernel("churn"), count, &arguments);
        let step = |value: u32, round| {
            (value ^ value >> 7)
                .wrapping_mul(1664525)
                .wrapping_add(round)
        };
        let expected = (0..count).map(|id| (0..ROUNDS * (1 - id % 2)).fold(id, step));
        assert_bytes(result.bytes(), expected.collect::<Vec<_>>().as_bytes());
        self.runs += 1;
    }

    fn run_until(&mut self, received: &Mutex<Received>, enough: impl Fn(&Received) -> bool) {
        while !enough(&received.lock().unwrap()) {
            self.run();
        }
    }

    /// Checks that each sample is of a wave of this kernel, taken since `start`.
    unsafe fn assert_sampled(&self, samples: &[perf_sample_snapshot_v1_t], start: u64) {
        let descriptor = self.program.kernel("churn").object;
        let host: *const i64 =
            out(|it| hsa_ven_amd_loader_query_host_address(descriptor as _, it)).cast();
        let entry = descriptor.wrapping_add_signed(*host.add(2));
        let lanes: u32 = self.program.gpu.info(HSA_AGENT_INFO_WAVEFRONT_SIZE);
        let times = start - ticks(5)..timestamp() + ticks(5);
        for sample in samples {
            let group = [sample.workgroup_id_y, sample.workgroup_id_z];
            // The ids of gfx12, whose waves are narrower, have a case of their own.
            let is_right = (entry..entry + 2 * KIB as u64).contains(&sample.pc)
                && sample.workgroup_id_x < GROUPS
                && (group == [0, 0] || lanes == 32)
                && sample.wave_and_chiplet & 63 < 256 / lanes
                && times.contains(&sample.timestamp)
                && sample.correlation_id & 0xffff_ffff < self.runs
                && sample.correlation_id >> 32 == samples[0].correlation_id >> 32
                && sample.perf_snapshot_data2 == 0;
            assert!(is_right, "{sample:x?}, with the kernel at {entry:#x}");
        }
        let in_loop = |it: &&perf_sample_snapshot_v1_t| it.exec_mask as u32 == 0x5555_5555;
        assert!(samples.iter().filter(in_loop).count() > samples.len() / 2);
        let varies = |field: fn(&perf_sample_snapshot_v1_t) -> u64| {
            samples.iter().any(|it| field(it) != field(&samples[0]))
        };
        assert!(varies(|it| it.pc) && varies(|it| it.wave_and_chiplet.into()));
        assert!(varies(|it| it.workgroup_id_x.into()) && varies(|it| it.correlation_id));
    }
}

/// Samples a kernel until several buffers have filled, and returns the samples.
unsafe fn assert_samples(
    system: &System,
    gpu: hsa_agent_t,
    way: Way,
) -> Vec<perf_sample_snapshot_v1_t> {
    let (received, mut load, start) = (Mutex::default(), Load::new(system, gpu), timestamp());
    let session = out(|it| create(gpu, way, BATCH * SAMPLE, &received, it));
    hsa_ven_amd_pcs_start(session).check();
    load.run();
    load.run_until(&received, |it| it.batches.len() >= 3);
    load.run();
    assert!(
        received
            .lock()
            .unwrap()
            .batches
            .iter()
            .all(|it| *it == BATCH)
    );
    hsa_ven_amd_pcs_stop(session).check();
    hsa_ven_amd_pcs_flush(session).check();
    let samples = std::mem::take(&mut received.lock().unwrap().samples);
    load.assert_sampled(&samples, start);
    load.run();
    hsa_ven_amd_pcs_flush(session).check();
    assert!(received.lock().unwrap().samples.is_empty());
    hsa_ven_amd_pcs_destroy(session).check();
    hsa_ven_amd_pcs_start(session).is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
    load.run();
    samples
}

cases!(
    #[machine("--dkms --gpu gfx942")]
    #[traced]
    #[ours_only("has one trap handler, which can always sample")]
    fn the_instruction_cache_is_emptied_before_the_sampling_handler_is_set() {
        const INSTRUCTION_CACHE: u64 = 1 << 29;
        let (system, received) = (System::start(), Mutex::default());
        let _load = Load::new(&system, system.gpu);
        let trace = Trace::of(|| {
            let session = out(|it| create(system.gpu, HOST_TRAP, BATCH * SAMPLE, &received, it));
            hsa_ven_amd_pcs_destroy(session).check();
        });
        let work = trace.among(&["pm4.acquire_mem", "ioctl SET_TRAP_HANDLER"]);
        let [
            ("pm4.acquire_mem", flush),
            ("ioctl SET_TRAP_HANDLER", _),
            ..,
        ] = &work[..]
        else {
            panic!("no flush comes before the handler: {work:?}");
        };
        assert_ne!(flush.number("control") & INSTRUCTION_CACHE, 0);
    }

    #[machine("--dkms --gpu gfx90a,gfx942,gfx950,gfx1201")]
    fn host_traps_sample_a_running_kernel() {
        let system = System::start();
        for &gpu in &system.gpus {
            assert_samples(&system, gpu, HOST_TRAP);
        }
    }

    #[machine("--dkms --gpu gfx1201")]
    #[stock_fails("records a register that such a grid leaves unset")]
    fn a_grid_of_one_dimension_has_no_other_ids_on_gfx12() {
        let system = System::start();
        for sample in assert_samples(&system, system.gpu, HOST_TRAP) {
            assert_eq!([sample.workgroup_id_y, sample.workgroup_id_z], [0, 0]);
        }
    }

    #[machine("--dkms --gpu gfx942,gfx950")]
    fn snapshots_sample_a_running_kernel() {
        let system = System::start();
        for &gpu in &system.gpus {
            let samples = assert_samples(&system, gpu, STOCHASTIC);
            assert!(samples.iter().all(|it| it.perf_snapshot_data & 1 == 1));
        }
    }

    #[machine("--dkms --gpu gfx942")]
    #[stock_fails("gives the trap handler the buffer of only the later session")]
    fn both_methods_sample_at_once() {
        let (system, received) = (System::start(), [(); 2].map(|()| Mutex::default()));
        let mut load = Load::new(&system, system.gpu);
        for (way, received) in [HOST_TRAP, STOCHASTIC].into_iter().zip(&received) {
            let session = out(|it| create(system.gpu, way, 2 * SAMPLE, received, it));
            hsa_ven_amd_pcs_start(session).check();
        }
        for (is_snapshot, received) in (0..).zip(&received) {
            load.run_until(received, |it| !it.samples.is_empty());
            assert_eq!(
                received.lock().unwrap().samples[0].perf_snapshot_data,
                is_snapshot
            );
        }
        // Shutting down ends the sessions.
        drop(load);
        drop(system);
    }

    #[machine("--dkms --gpu gfx90a,gfx942,gfx1201")]
    #[faults]
    fn a_trap_is_still_reported_while_sampling() {
        let (system, received) = (System::start(), Mutex::default());
        for &gpu in &system.gpus {
            let session = out(|it| create(gpu, HOST_TRAP, 2 * SAMPLE, &received, it));
            hsa_ven_amd_pcs_start(session).check();
            let (queue, program, done) = (Queue::new(gpu), Program::basic(gpu), Signal::new(1));
            let kernel = program.kernel("illegal_instruction");
            let arguments = kernel.arguments(&system, &[]);
            queue.submit(kernel.packet(64, &arguments, &done));
            assert_eq!(queue.errors(), [HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION]);
            hsa_ven_amd_pcs_destroy(session).check();
        }
    }

    #[machine("--dkms --gpu gfx942")]
    #[env("HSA_PCS_MAX_DEVICE_BUFFER_SIZE", "256")]
    fn hsa_pcs_max_device_buffer_size() {
        let (system, received) = (System::start(), Mutex::default());
        let (mut load, start) = (Load::new(&system, system.gpu), timestamp());
        let way = (STOCHASTIC.0, STOCHASTIC.1, 256);
        let session = out(|it| create(system.gpu, way, BATCH * SAMPLE, &received, it));
        hsa_ven_amd_pcs_start(session).check();
        load.run_until(&received, |it| it.lost > 0 && it.batches.len() >= 2);
        hsa_ven_amd_pcs_destroy(session).check();
        load.assert_sampled(&received.lock().unwrap().samples, start);
    }

    #[machine("--dkms --gpu gfx942")]
    #[stock_may_fail("loses samples once half of the client's buffer is waiting")]
    fn a_small_buffer_loses_nothing() {
        let (system, received) = (System::start(), Mutex::default());
        let way = (STOCHASTIC.0, STOCHASTIC.1, 256);
        let session = out(|it| create(system.gpu, way, 2 * SAMPLE, &received, it));
        hsa_ven_amd_pcs_start(session).check();
        Load::new(&system, system.gpu).run();
        hsa_ven_amd_pcs_flush(session).check();
        hsa_ven_amd_pcs_destroy(session).check();
        let received = received.lock().unwrap();
        assert!(received.samples.len() > 100 && received.lost == 0);
    }

    #[machine("--dkms --gpu gfx942")]
    fn a_session_of_the_clients_own_is_taken_over() {
        let (system, received) = (System::start(), Mutex::default());
        let (gpu, (method, units, interval)) = (system.gpu, STOCHASTIC);
        let mut load = Load::new(&system, gpu);
        // As rocprofiler does it: PC_SAMPLE's create operation, with one format.
        let format = [interval as u64, 0, 0, 0, pair(method.0 + 1, units.0)];
        let gpu_id = gpu.info(HSA_AMD_AGENT_INFO_DRIVER_UID);
        let mut request = [format.as_ptr() as u64, pair(1, 1), pair(gpu_id, 0), 0];
        let kfd = libc::open(c"/dev/kfd".as_ptr(), libc::O_RDWR);
        assert_eq!(libc::ioctl(kfd, 0xc020_4b85, request.as_mut_ptr()), 0);
        let (id, size, data) = (
            (request[2] >> 32) as u32,
            BATCH * SAMPLE,
            context(&received),
        );
        let session = out(|it| {
            hsa_ven_amd_pcs_create_from_id(
                id,
                gpu,
                method,
                units,
                interval,
                0,
                size,
                Some(receive),
                data,
                it,
            )
        });
        hsa_ven_amd_pcs_start(session).check();
        load.run_until(&received, |it| !it.samples.is_empty());
        hsa_ven_amd_pcs_destroy(session).check();
        assert_eq!(configurations(gpu).len(), 2);
    }

    #[machine("--dkms --gpu gfx942,gfx1201,gfx1100")]
    fn only_what_the_driver_offers_is_accepted() {
        let (system, received) = (System::start(), Mutex::default());
        let gpu = system.gpu;
        assert_eq!(configurations(gpu), [(0, 0, 1, 0), (1, 1, 256, 1)]);
        assert_eq!(configurations(system.gpus[1]), [(0, 0, 512, 0)]);
        let create =
            |gpu, way, size| create(gpu, way, size, &received, &mut FromZeros::new_zeroed());
        create(system.cpu, HOST_TRAP, KIB).is(HSA_STATUS_ERROR_INVALID_AGENT);
        create(gpu, HOST_TRAP, SAMPLE).is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        create(gpu, (HOST_TRAP.0, HOST_TRAP.1, 0), KIB).is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        create(gpu, HOST_TRAP, KIB).check();
        assert_eq!(configurations(gpu).len(), 1);
        create(gpu, HOST_TRAP, KIB).is(HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        create(gpu, (STOCHASTIC.0, STOCHASTIC.1, 1000), KIB).is(HSA_STATUS_ERROR);
        create(system.gpus[2], HOST_TRAP, KIB).is(HSA_STATUS_ERROR);
        hsa_ven_amd_pcs_iterate_configuration(system.gpus[2], None, null_mut())
            .is(HSA_STATUS_ERROR);
    }

    #[simulates("--gpu gfx942")]
    fn linux_cannot_sample() {
        let (system, received) = (System::start(), Mutex::default());
        hsa_ven_amd_pcs_iterate_configuration(system.gpu, None, null_mut()).is(HSA_STATUS_ERROR);
        create(
            system.gpu,
            HOST_TRAP,
            KIB,
            &received,
            &mut FromZeros::new_zeroed(),
        )
        .is(HSA_STATUS_ERROR);
        assert_gpu_computes(&system, system.gpu);
    }

    #[machine("--dkms --gpu gfx942")]
    #[env("HSA_DISABLE_PC_SAMPLING", "1")]
    fn hsa_disable_pc_sampling_refuses_sessions() {
        let (system, received) = (System::start(), Mutex::default());
        create(
            system.gpu,
            HOST_TRAP,
            KIB,
            &received,
            &mut FromZeros::new_zeroed(),
        )
        .is(HSA_STATUS_ERROR_NOT_INITIALIZED);
    }
);
