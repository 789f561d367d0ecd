//! PC sampling: sessions, and the traps that they cause.

use crate::driver::{Device, Outcome, Process, refuse, require, user_array};
use crate::host;
use kfdsim_gpu::{Sample, TrapHandler};
use libc::{EALREADY, EBUSY, EEXIST, EINVAL, ENOSPC, EOPNOTSUPP};
use nix::time::ClockId;
use rocr_uapi::dkms::{PcSample, SampleFormat, pcs};
use std::collections::BTreeMap;
use std::sync::RwLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

struct Session {
    format: SampleFormat,
    running: bool,
}

#[derive(Default)]
struct Sessions {
    by_id: BTreeMap<u32, Session>,
    last_id: u32,
}

impl Sessions {
    fn using(&self, method: u32) -> impl Iterator<Item = &Session> {
        self.by_id
            .values()
            .filter(move |session| session.format.method == method)
    }
}

/// One GPU's sampling.
#[derive(Default)]
pub struct Sampler {
    /// A wave holds this while it is in the trap handler, so that stopping waits for it, as the
    /// preemption does with which the kernel stops.
    sessions: RwLock<Sessions>,
    any_running: AtomicBool,
    /// In microseconds.
    last_host_trap: AtomicU64,
    cycles: AtomicU64,
}

fn formats(device: &Device) -> Vec<SampleFormat> {
    let host_trap = SampleFormat {
        interval_min: device.gpu.host_trap_interval.into(),
        interval_max: u64::MAX,
        method: pcs::HOST_TRAP,
        units: pcs::MICROSECONDS,
        ..SampleFormat::default()
    };
    let stochastic = SampleFormat {
        interval: 0,
        interval_min: 256,
        interval_max: 1 << 31,
        flags: pcs::POWER_OF_TWO,
        method: pcs::STOCHASTIC,
        units: pcs::CYCLES,
    };
    let gpu = &device.gpu;
    let host_trap = (gpu.host_trap_interval != 0).then_some(host_trap);
    let stochastic = (gpu.stochastic_sampling != 0).then_some(stochastic);
    host_trap.into_iter().chain(stochastic).collect()
}

fn query(device: &Device, sessions: &Sessions, arguments: &mut PcSample) -> Outcome {
    let mut formats = formats(device);
    require(!formats.is_empty(), EOPNOTSUPP, "the GPU cannot sample")?;
    let only_used = arguments.flags != pcs::QUERY_ALL && !sessions.by_id.is_empty();
    if only_used {
        let used = [pcs::STOCHASTIC, pcs::HOST_TRAP].map(|method| sessions.using(method).next());
        formats = used.into_iter().flatten().map(|it| it.format).collect();
    }
    let room = std::mem::replace(&mut arguments.num_sample_info, formats.len() as u32) as usize;
    if arguments.sample_info_ptr == 0 || room == 0 {
        return Ok(());
    }
    let fits = only_used || room >= formats.len();
    require(fits, ENOSPC, "the formats do not fit")?;
    formats.truncate(room);
    // SAFETY: the caller of the ioctl gave room for that many.
    unsafe { user_array(arguments.sample_info_ptr, formats.len()) }?.copy_from_slice(&formats);
    Ok(())
}

fn create(device: &Device, sessions: &mut Sessions, arguments: &mut PcSample) -> Outcome {
    let is_one = arguments.num_sample_info == 1;
    require(is_one, EINVAL, "a session has one format")?;
    // SAFETY: the caller of the ioctl gave one format.
    let asked: &mut SampleFormat = &mut unsafe { user_array(arguments.sample_info_ptr, 1) }?[0];
    let offered = formats(device).into_iter().find(|offered| {
        (offered.method, offered.units) == (asked.method, asked.units)
            && (offered.interval_min..=offered.interval_max).contains(&asked.interval)
    });
    let offered = offered.ok_or(refuse(EOPNOTSUPP, "the GPU has no such format"))?;
    require(
        offered.flags != pcs::POWER_OF_TWO || asked.interval.is_power_of_two(),
        EINVAL,
        "the interval is not a power of two",
    )?;
    if let Some(other) = sessions.using(asked.method).find(|it| it.format != *asked) {
        *asked = other.format;
        return Err(refuse(EEXIST, "the method is in use at another interval"));
    }
    sessions.last_id += 1;
    arguments.trace_id = sessions.last_id;
    let session = Session {
        format: *asked,
        running: false,
    };
    sessions.by_id.insert(arguments.trace_id, session);
    Ok(())
}

impl Process {
    pub(super) fn pc_sample(&self, arguments: &mut PcSample) -> Outcome {
        let device = self.bound_device(arguments.gpu_id, libc::ESRCH)?;
        let sessions = &mut *device.sampler.sessions.write().unwrap();
        let (id, op) = (arguments.trace_id, arguments.op);
        if matches!(op, pcs::QUERY | pcs::CREATE) {
            require(!self.debug.is_enabled(), EBUSY, "a debugger is attached")?;
            return match op {
                pcs::QUERY => query(device, sessions, arguments),
                _ => create(device, sessions, arguments),
            };
        }
        let session = sessions.by_id.get_mut(&id);
        let session = session.ok_or(refuse(EINVAL, "no session has this id"))?;
        match op {
            pcs::DESTROY => {
                require(!session.running, EBUSY, "the session is running")?;
                sessions.by_id.remove(&id);
            }
            pcs::START | pcs::STOP => {
                let run = op == pcs::START;
                require(session.running != run, EALREADY, "nothing would change")?;
                session.running = run;
            }
            _ => return Err(refuse(EINVAL, "the operation is unknown")),
        }
        let any_running = sessions.by_id.values().any(|session| session.running);
        device.sampler.any_running.store(any_running, Relaxed);
        Ok(())
    }
}

impl Device {
    /// As [`kfdsim_gpu::Port::sample`]. An instruction counts as one cycle.
    pub fn sample(&self, instructions: u32, trap: &mut dyn FnMut(Sample, TrapHandler)) -> bool {
        let sampler = &self.sampler;
        if !sampler.any_running.load(Relaxed) {
            return false;
        }
        let sessions = sampler.sessions.read().unwrap();
        let interval = |method| {
            let running = sessions.using(method).find(|session| session.running);
            running.map(|session| session.format.interval)
        };
        let Some(handler) = self.setup.lock().unwrap().trap_handler else {
            return true;
        };
        if let Some(interval) = interval(pcs::HOST_TRAP) {
            let now = host::nanoseconds(ClockId::CLOCK_MONOTONIC) / 1000;
            let if_due = |last| (now.saturating_sub(last) >= interval).then_some(now);
            if (sampler
                .last_host_trap
                .fetch_update(Relaxed, Relaxed, if_due))
            .is_ok()
            {
                trap(Sample::HostTrap, handler);
            }
        }
        if let Some(interval) = interval(pcs::STOCHASTIC) {
            let before = sampler.cycles.fetch_add(instructions.into(), Relaxed);
            if before % interval + u64::from(instructions) >= interval {
                trap(Sample::Snapshot, handler);
            }
        }
        true
    }
}
