//! Generates the bindings from the runtime's own declarations.

fn main() -> anyhow::Result<()> {
    rocr_headers::bindings::write_for_build(&rocr_headers::model::HSA)
}
