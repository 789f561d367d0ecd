//! The checked-in headers.

use std::process::Command;

use rocr_headers::compile::{our_headers, output, run};
use rocr_headers::model::{HSA, Interface, THUNK};
use rocr_headers::{files_under, repository, template};

#[test]
fn are_up_to_date() {
    for family in [&HSA, &THUNK] {
        let files = template::files(&Interface::of(family).unwrap()).unwrap();
        let headers = files.iter().filter(|it| it.0.starts_with(family.headers));
        assert_eq!(
            headers.count(),
            files_under(&repository().join(family.headers))
                .unwrap()
                .len()
        );
        for (name, text) in files {
            let checked_in = std::fs::read_to_string(repository().join(&name)).unwrap();
            assert!(
                checked_in == text,
                "{name} is out of date: run `make headers`"
            );
        }
    }
}

#[test]
fn each_compiles_alone_without_warnings() {
    let mut headers = files_under(&repository().join("include")).unwrap();
    // It only includes the system's, which Debian 12 ships without the DRM headers that it needs.
    headers.retain(|header| !header.ends_with("linux/kfd_ioctl.h"));
    for header in headers {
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
