//! Checks a crate against a Markdown table of its parts, highest first.
//!
//! The first cell of each row names modules or crates by their paths, in backticks. A part may use
//! only the parts in the rows below its own.

mod source;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use source::Source;

struct Part {
    path: PathBuf,
    row: usize,
    /// What follows `crate::`.
    module: String,
    /// The name that others import it by, if it is a crate.
    library: Option<String>,
}

pub struct Layers {
    /// The crate's `src` folder.
    root: PathBuf,
    parts: Vec<Part>,
}

fn library_in(folder: &Path) -> Option<String> {
    let manifest: toml::Table = fs::read_to_string(folder.join("Cargo.toml"))
        .ok()?
        .parse()
        .ok()?;
    Some(
        manifest
            .get("package")?
            .get("name")?
            .as_str()?
            .replace('-', "_"),
    )
}

/// The Rust files at or below `path`, each with how many modules deep it is inside that.
pub fn sources(path: &Path) -> Result<Vec<(PathBuf, usize)>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
        let entry = entry?;
        if entry.path().extension().is_some_and(|it| it == "rs") {
            let depth = entry.depth() - usize::from(entry.file_name() == "mod.rs");
            files.push((entry.into_path(), depth));
        }
    }
    Ok(files)
}

impl Layers {
    /// Reads the table in `page` whose first line starts with `heading`. Its paths start at `folder`.
    pub fn read(page: &str, heading: &str, folder: &Path) -> Result<Self> {
        let table = page.lines().skip_while(|line| !line.starts_with(heading));
        let mut parts = Vec::new();
        for (row, line) in table
            .take_while(|line| line.starts_with('|'))
            .skip(2)
            .enumerate()
        {
            let cell = line.split('|').nth(1).unwrap_or_default();
            for name in cell.split('`').skip(1).step_by(2) {
                let paths = [folder.join(name), folder.join(name).with_extension("rs")];
                let path = paths.into_iter().find(|path| path.exists());
                let path =
                    path.with_context(|| format!("the table lists {name}, which does not exist"))?;
                let module = path
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned();
                parts.push(Part {
                    library: library_in(&path),
                    path,
                    row,
                    module,
                });
            }
        }
        Ok(Self {
            root: folder.join("src"),
            parts,
        })
    }

    fn module(&self, name: &str) -> Option<&Part> {
        self.parts.iter().find(|part| part.module == name)
    }

    /// A line for each module that the table lacks, and each import that does not point down.
    pub fn violations(&self) -> Result<Vec<String>> {
        let root = Source::read(&self.root.join("lib.rs"), 0)?;
        let unlisted = root
            .modules
            .iter()
            .filter(|name| self.module(name).is_none());
        let mut found = Vec::from_iter(unlisted.map(|name| format!("the table lacks `{name}`")));
        for part in &self.parts {
            let is_not_below = |other: &Part| other.row <= part.row && other.path != part.path;
            for (file, depth) in sources(&part.path)? {
                let source = Source::read(&file, depth + 1)?;
                // The root's own functions are for all. Anything else there could re-export a part.
                let modules = source.from_root.iter().filter(|name| {
                    let is_allowed = match self.module(name) {
                        Some(other) => !is_not_below(other),
                        None => root.functions.contains(*name),
                    };
                    part.library.is_none() && !is_allowed
                });
                let crates = self.parts.iter().filter(|other| is_not_below(other));
                let crates = crates
                    .filter_map(|other| other.library.as_ref())
                    .filter(|library| source.names.contains(*library));
                found.extend(modules.chain(crates).map(|name| {
                    format!("{} uses `{name}`, which is not below it", file.display())
                }));
            }
        }
        Ok(found)
    }
}
