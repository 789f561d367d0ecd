//! Rewrites `include/` and the source of libhsakmt.

use rocr_headers::model::{HSA, Interface, THUNK};
use rocr_headers::{repository, template};

fn main() -> anyhow::Result<()> {
    for family in [&HSA, &THUNK] {
        for (name, text) in template::files(&Interface::of(family)?)? {
            let path = repository().join(name);
            path.parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::write(path, text)?;
        }
    }
    Ok(())
}
