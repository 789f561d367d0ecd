//! Events.

use zerocopy::FromZeros;

use crate::*;

pub const FOREVER: u32 = HSA_EVENTTIMEOUT_INFINITE.0;

pub struct Event(pub *mut HsaEvent);

// SAFETY: any thread may set or wait for an event.
unsafe impl Sync for Event {}

impl Event {
    pub fn try_new(
        kind: HSA_EVENTTYPE,
        manual_reset: bool,
        set: bool,
    ) -> Result<Self, HSAKMT_STATUS> {
        let mut descriptor = HsaEventDescriptor {
            EventType: kind,
            ..FromZeros::new_zeroed()
        };
        // SAFETY: both pointers are valid for the call.
        try_get(|it| unsafe { hsaKmtCreateEvent(&mut descriptor, manual_reset, set, it) }).map(Self)
    }

    /// One that a wait resets.
    #[track_caller]
    pub fn of(kind: HSA_EVENTTYPE) -> Self {
        Self::try_new(kind, false, false).unwrap()
    }

    #[track_caller]
    pub fn signal() -> Self {
        Self::of(HSA_EVENTTYPE_SIGNAL)
    }

    fn fields(&self) -> HsaEvent {
        // SAFETY: this value keeps the event alive.
        unsafe { *self.0 }
    }

    pub fn id(&self) -> u32 {
        self.fields().EventId
    }

    pub fn mailbox(&self) -> u64 {
        self.fields().EventData.HWData2
    }

    /// What the last wait said about a memory fault.
    pub fn fault(&self) -> HsaMemoryAccessFault {
        // SAFETY: the union holds this type for a memory event, and any bytes are valid in it.
        unsafe { std::mem::transmute(self.fields().EventData.EventData) }
    }

    #[track_caller]
    pub fn set(&self) {
        // SAFETY: this value keeps the event alive.
        unsafe { hsaKmtSetEvent(self.0) }.check();
    }

    /// Whether it is set within `milliseconds`.
    #[track_caller]
    pub fn fires_within(&self, milliseconds: u32) -> bool {
        // SAFETY: this value keeps the event alive.
        fired(unsafe { hsaKmtWaitOnEvent(self.0, milliseconds) })
    }

    /// The runner limits the time.
    #[track_caller]
    pub fn wait(&self) {
        assert!(self.fires_within(FOREVER));
    }
}

/// Whether a wait ended for its events, and not for its time limit.
#[track_caller]
pub fn fired(status: HSAKMT_STATUS) -> bool {
    if status != HSAKMT_STATUS_WAIT_TIMEOUT {
        status.check();
    }
    status == HSAKMT_STATUS_SUCCESS
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this value owns the event.
        unsafe { hsaKmtDestroyEvent(self.0) }.check();
    }
}
