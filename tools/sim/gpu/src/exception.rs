//! The codes with which a queue halts.

pub const ILLEGAL_INSTRUCTION: u32 = 4;
pub const DIM_INVALID: u32 = 16;
pub const GROUP_SEGMENT_SIZE_INVALID: u32 = 17;
pub const CODE_INVALID: u32 = 18;
pub const UNSUPPORTED: u32 = 20;
pub const WORK_GROUP_SIZE_INVALID: u32 = 21;
pub const VENDOR_UNSUPPORTED: u32 = 23;
