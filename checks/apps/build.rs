//! Generates the list of entry points that the meter stands in front of.

fn main() -> anyhow::Result<()> {
    rocr_headers::bindings::write_for_build(&rocr_headers::model::HSA)
}
