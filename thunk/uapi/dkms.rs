//! The ioctls that only AMD's DKMS driver has.

use super::kfd::KFD;

/// The first of their command numbers. Linux refuses all from here on.
pub const FIRST_COMMAND: u8 = 0x80;

pub mod spm_op {
    pub const ACQUIRE: u32 = 0;
    pub const RELEASE: u32 = 1;
    pub const SET_DESTINATION: u32 = 2;
}

/// Operations, methods, units and flags of PC sampling, which needs interface version 1.16.
pub mod pcs {
    pub const QUERY: u32 = 0;
    pub const CREATE: u32 = 1;
    pub const DESTROY: u32 = 2;
    pub const START: u32 = 3;
    pub const STOP: u32 = 4;

    pub const HOST_TRAP: u32 = 1;
    pub const STOCHASTIC: u32 = 2;

    pub const MICROSECONDS: u32 = 0;
    pub const CYCLES: u32 = 1;

    pub const POWER_OF_TWO: u64 = 1;
    /// Asks for every format, where otherwise those in use would hide the rest.
    pub const QUERY_ALL: u32 = 1;
}

pub mod ais_op {
    pub const READ: u32 = 1;
    pub const WRITE: u32 = 2;
}

wire! {
    IpcImport[48] = (IN_OUT, KFD, 0x80, "IPC_IMPORT_HANDLE") {
        handle: u64,
        va_addr: u64,
        mmap_offset: u64,
        share_handle: [u32; 4],
        gpu_id: u32,
        /// What the exporter gave.
        flags: u32,
    }

    IpcExport[32] = (IN_OUT, KFD, 0x81, "IPC_EXPORT_HANDLE") {
        handle: u64,
        share_handle: [u32; 4],
        gpu_id: u32,
        flags: u32,
    }

    Spm[32] = (IN_OUT, KFD, 0x84, "RLC_SPM") {
        dest_buf: u64,
        buf_size: u32,
        op: u32,
        /// In milliseconds.
        timeout: u32,
        gpu_id: u32,
        bytes_copied: u32,
        has_data_loss: u32,
    }

    /// The start of each XCC's part of a destination buffer.
    SpmHeader[32] {
        version: u32,
        bytes_copied: u32,
        has_data_loss: u32,
        reserved: [u32; 5],
    }

    PcSample[32] = (IN_OUT, KFD, 0x85, "PC_SAMPLE") {
        /// An array of [`SampleFormat`].
        sample_info_ptr: u64,
        num_sample_info: u32,
        op: u32,
        gpu_id: u32,
        trace_id: u32,
        flags: u32,
        version: u32,
    }

    SampleFormat[40] {
        interval: u64,
        interval_min: u64,
        interval_max: u64,
        flags: u64,
        method: u32,
        units: u32,
    }

    /// An [`AisReply`] overwrites its start.
    Ais[40] = (IN_OUT, KFD, 0x87, "AIS_OP") {
        handle: u64,
        handle_offset: u64,
        file_offset: i64,
        size: u64,
        op: u32,
        fd: i32,
    }

    AisReply[16] {
        size_copied: u64,
        /// Zero, or a negated error number.
        status: i32,
        pad: u32,
    }
}
