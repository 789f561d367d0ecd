//! Signal handles and wait conditions.

use super::*;

c_handle! {
    /// The address of an `amd_signal_t`, or 0 for no signal.
    hsa_signal_t
}

pub type hsa_signal_value_t = i64;

c_enum! {
    hsa_signal_condition_t(u32) {
        HSA_SIGNAL_CONDITION_EQ = 0,
        HSA_SIGNAL_CONDITION_NE = 1,
        HSA_SIGNAL_CONDITION_LT = 2,
        HSA_SIGNAL_CONDITION_GTE = 3,
    }
}

c_enum! {
    hsa_wait_state_t(u32) {
        HSA_WAIT_STATE_BLOCKED = 0,
        HSA_WAIT_STATE_ACTIVE = 1,
    }
}

c_handle! {
    hsa_signal_group_t
}
