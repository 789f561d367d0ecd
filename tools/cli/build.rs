//! Generates the list of entry points that the tracer wraps.

fn main() -> anyhow::Result<()> {
    rocr_headers::bindings::write_for_build(&rocr_headers::model::HSA)
}
