//! `rocrtst`: end-to-end tests of the HSA interface.

#[macro_use]
extern crate rocr_runner;

mod cases;

use rocr_runner::{Suite, case};

fn main() -> std::process::ExitCode {
    let suite = Suite {
        name: "rocrtst",
        library: rocr_client::RUNTIME,
        cases: cases::all(),
    };
    suite.main()
}
