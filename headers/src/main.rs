//! Rewrites `include/hsa/`.

use rocr_headers::{model::Interface, repository, template};

fn main() -> anyhow::Result<()> {
    let folder = repository().join("include/hsa");
    std::fs::create_dir_all(&folder)?;
    for (name, text) in template::headers(&Interface::read()?)? {
        std::fs::write(folder.join(name), text)?;
    }
    Ok(())
}
