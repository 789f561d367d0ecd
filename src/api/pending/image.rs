//! Images whose layout a graphics driver chose.

use std::ffi::c_void;

use crate::abi::*;
use crate::api::boundary::pending;

entry_points!(
    fn hsa_amd_image_create(
        agent: hsa_agent_t,
        image_descriptor: *const hsa_ext_image_descriptor_t,
        image_layout: *const hsa_amd_image_descriptor_t,
        image_data: *const c_void,
        access_permission: hsa_access_permission_t,
        image: *mut hsa_ext_image_t,
    ) -> hsa_status_t {
        pending("hsa_amd_image_create")
    }
);
