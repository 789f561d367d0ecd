//! PC sampling and streamed counters, which need AMD's DKMS driver.

use super::prelude::*;
use crate::thunk::SamplingSession;
use crate::thunk::uapi::dkms::{SampleFormat, Spm, spm_op};

const SAMPLING_SINCE: u32 = 16;
const STATUSES: [(i32, HSAKMT_STATUS); 4] = [
    (libc::EINVAL, INVALID),
    (libc::ENOMEM, HSAKMT_STATUS_NO_MEMORY),
    (libc::EBUSY, HSAKMT_STATUS_UNAVAILABLE),
    (libc::EOPNOTSUPP, HSAKMT_STATUS_NOT_SUPPORTED),
];

/// # Safety
/// As for the session's own `set_running`.
unsafe fn set_running(node: u32, id: HsaPcSamplingTraceId, running: bool) -> Done {
    let sessions = lock(&session()?.sampling);
    let found = sessions
        .get(&(node, id))
        .ok_or(HSAKMT_STATUS_INVALID_HANDLE)?;
    // SAFETY: the caller's promise.
    unsafe { found.set_running(running) }.map_err(by_errno(&STATUSES))
}

/// # Safety
/// The kernel writes to `request.dest_buf` until the next such call.
unsafe fn stream(node: u32, request: &mut Spm) -> Done {
    let session = session()?;
    // SAFETY: the caller's promise.
    Ok(unsafe { session.driver.stream_counters(session.gpu(node)?, request) }?)
}

thunk_entry_points!(
    /// Succeeds if the kernel is new enough. Only a query shows whether it has the feature.
    fn hsaKmtPcSamplingSupport() -> Done {
        session()?.since(SAMPLING_SINCE).map(drop)
    }

    /// `formats` has room for `room` of `HsaPcSamplingInfo`. With none, it only counts them.
    fn hsaKmtPcSamplingQueryCapabilities(
        node: u32,
        formats: *mut c_void,
        room: u32,
        count: Out<u32>,
    ) -> Done {
        let session = session()?.since(SAMPLING_SINCE)?;
        let found = session
            .driver
            .sample_formats(session.gpu(node)?)
            .map_err(by_errno(&STATUSES))?;
        count.put(found.len() as u32)?;
        if room == 0 {
            return Ok(());
        }
        ensure!(found.len() <= room as usize, HSAKMT_STATUS_BUFFER_TOO_SMALL);
        let formats = formats.cast();
        // SAFETY: the caller has this room, and the kernel's formats have the layout of its own.
        Ok(unsafe { writes(&formats, room) }.put_all(&found)?)
    }

    fn hsaKmtPcSamplingCreate(
        node: u32,
        format: InOut<HsaPcSamplingInfo>,
        id: Out<HsaPcSamplingTraceId>,
    ) -> Done {
        let (session, wanted) = (session()?, format.get()?);
        id.put(0)?;
        let format = SampleFormat {
            interval: wanted.value,
            interval_min: wanted.value_min,
            interval_max: wanted.value_max,
            flags: wanted.flags,
            method: wanted.method.0,
            units: wanted.units.0,
        };
        let made = SamplingSession::new(session.driver, session.gpu(node)?, format)
            .map_err(by_errno(&STATUSES))?;
        id.put(made.id())?;
        lock(&session.sampling).insert((node, made.id()), made);
        Ok(())
    }

    fn hsaKmtPcSamplingDestroy(node: u32, id: HsaPcSamplingTraceId) -> Done {
        let found = lock(&session()?.sampling).remove(&(node, id));
        found.map(drop).ok_or(HSAKMT_STATUS_INVALID_HANDLE)
    }

    fn hsaKmtPcSamplingStart(node: u32, id: HsaPcSamplingTraceId) -> Done {
        // SAFETY: the client answers for its trap handler.
        unsafe { set_running(node, id, true) }
    }

    fn hsaKmtPcSamplingStop(node: u32, id: HsaPcSamplingTraceId) -> Done {
        // SAFETY: the client answers for its trap handler.
        unsafe { set_running(node, id, false) }
    }

    /// One process at a time can stream a GPU's counters.
    fn hsaKmtSPMAcquire(node: u32) -> Done {
        // SAFETY: a buffer that the request names is the client's, which keeps it until its next request.
        unsafe {
            stream(
                node,
                &mut Spm {
                    op: spm_op::ACQUIRE,
                    ..Spm::default()
                },
            )
        }
    }

    fn hsaKmtSPMRelease(node: u32) -> Done {
        // SAFETY: a buffer that the request names is the client's, which keeps it until its next request.
        unsafe {
            stream(
                node,
                &mut Spm {
                    op: spm_op::RELEASE,
                    ..Spm::default()
                },
            )
        }
    }

    /// Switches to a new buffer, after waiting up to `*milliseconds` for the old one to fill, and
    /// reports on the old one.
    fn hsaKmtSPMSetDestBuffer(
        node: u32,
        size: u32,
        milliseconds: InOut<u32>,
        copied: Out<u32>,
        buffer: *mut c_void,
        lost_data: Out<bool>,
    ) -> Done {
        copied.check().and(lost_data.check())?;
        let mut request = Spm {
            dest_buf: buffer as u64,
            buf_size: size,
            op: spm_op::SET_DESTINATION,
            timeout: milliseconds.get()?,
            ..Spm::default()
        };
        // SAFETY: a buffer that the request names is the client's, which keeps it until its next request.
        let outcome = unsafe { stream(node, &mut request) };
        milliseconds.offer(request.timeout);
        copied.offer(request.bytes_copied);
        lost_data.offer(request.has_data_loss != 0);
        outcome
    }
);
