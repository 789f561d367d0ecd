//! The Rust types have the layouts that the headers give them in C.

#[path = "../../headers/tests/common/mod.rs"]
mod common;

use std::mem::offset_of;

use rocr_headers::{model::Interface, probe};
use rocrtst::*;

#[test]
fn rust_and_c_lay_types_out_alike() {
    let program = probe::program(&Interface::read().unwrap(), true);
    let in_c = common::run("layout.cpp", &program, &common::our_headers());
    let in_rust = include!(concat!(env!("OUT_DIR"), "/layouts.rs"));
    assert!(in_rust.len() > 500);
    for (label, value) in in_rust {
        let fact = format!("{label} {value}");
        assert!(
            in_c.lines().any(|line| line == fact),
            "C disagrees with Rust's `{fact}`"
        );
    }
}
