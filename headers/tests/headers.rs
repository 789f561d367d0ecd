//! The checked-in headers.

mod common;

use std::process::Command;

use common::{our_headers, output, run};
use rocr_headers::model::Interface;
use rocr_headers::{files_under, template};

#[test]
fn are_up_to_date() {
    let headers = template::headers(&Interface::read().unwrap()).unwrap();
    assert_eq!(headers.len(), files_under(&our_headers()).unwrap().len());
    for (name, text) in headers {
        let checked_in = std::fs::read_to_string(our_headers().join(&name)).unwrap();
        assert!(
            checked_in == text,
            "include/hsa/{name} is out of date: run `make headers`"
        );
    }
}

#[test]
fn each_compiles_alone_without_warnings() {
    for header in files_under(&our_headers()).unwrap() {
        for (language, standard) in [("c", "-std=c11"), ("c++", "-std=c++11")] {
            if language == "c++" || !header.ends_with("hsa_api_trace.h") {
                let options = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror", standard];
                output(
                    Command::new("cc")
                        .args(options)
                        .args(["-x", language, "/dev/null", "-include"])
                        .arg(&header),
                );
            }
        }
    }
}

#[test]
fn inline_helpers_work() {
    let printed = run("helpers.cpp", include_str!("helpers.cpp"), &our_headers());
    assert_eq!(printed, include_str!("helpers.txt"));
}
