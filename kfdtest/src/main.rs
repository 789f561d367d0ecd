//! `kfdtest`: end-to-end tests of the thunk and the driver.

#[macro_use]
extern crate rocr_runner;

mod cases;

fn main() -> std::process::ExitCode {
    let suite = rocr_runner::Suite {
        name: "kfdtest",
        library: kfdtest::LIBRARY,
        cases: cases::all(),
    };
    suite.main()
}
