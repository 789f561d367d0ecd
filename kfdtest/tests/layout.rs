//! The Rust types have the layouts that the headers give them in C.

use std::mem::offset_of;

use kfdtest::*;

#[test]
fn rust_and_c_lay_types_out_alike() {
    let in_rust = include!(concat!(env!("OUT_DIR"), "/layouts.rs"));
    assert!(in_rust.len() > 250);
    rocr_headers::compile::assert_c_agrees(&rocr_headers::model::THUNK, &in_rust);
}
