//! The options of a load, which save code objects or replace them while a program is debugged.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::Reader;
use crate::abi::*;
use crate::error::Result;

const USAGE: &str = "the loader takes -dump-code, -dump-isa, -dump-exec, -dump-all, -dump-dir FOLDER, \
                     and -substitute N=FILE or N-M=FILE";

#[derive(Default)]
pub struct Options<'a> {
    /// This load's place among those of the process.
    number: u32,
    /// The extensions of the files to save.
    dumps: Vec<&'static str>,
    folder: &'a str,
    substitutes: Vec<(RangeInclusive<u32>, &'a str)>,
}

fn substitute(value: &str) -> Option<(RangeInclusive<u32>, &str)> {
    let (numbers, path) = value.split_once('=')?;
    let (first, last) = numbers.split_once('-').unwrap_or((numbers, numbers));
    Some((first.parse().ok()?..=last.parse().ok()?, path))
}

impl<'a> Options<'a> {
    /// A value follows an equals sign, or is the next word.
    fn add(&mut self, word: &'a str, rest: &mut impl Iterator<Item = &'a str>) -> Option<()> {
        let option = word.strip_prefix('-')?.trim_start_matches('-');
        let (name, attached) = option.split_once('=').unzip();
        let mut value = || attached.or_else(|| rest.next());
        match name.unwrap_or(option) {
            "dump-dir" => self.folder = value()?,
            "substitute" => self.substitutes.push(substitute(value()?)?),
            "dump-code" => self.dumps.push("hsaco"),
            "dump-isa" => self.dumps.push("isa"),
            "dump-exec" => self.dumps.push("exec"),
            "dump-all" => self.dumps.extend(["hsaco", "isa", "exec"]),
            "help" => log::warn!("{USAGE}"),
            _ => return None,
        }
        Some(())
    }

    pub fn parse(lists: [&'a str; 2]) -> Result<Self> {
        static LOADS: AtomicU32 = AtomicU32::new(1);
        let mut options = Self::default();
        let mut words = lists.iter().flat_map(|list| list.split_whitespace());
        while let Some(word) = words.next() {
            ensure!(
                options.add(word, &mut words).is_some(),
                HSA_STATUS_ERROR,
                "{word:?} is not a loader option: {USAGE}"
            );
        }
        options.number = LOADS.fetch_add(1, Ordering::Relaxed);
        Ok(options)
    }

    /// The code object to load in place of `reader`'s.
    pub fn substitute(&self, reader: Arc<Reader>) -> Result<Arc<Reader>> {
        let Some((_, path)) = self
            .substitutes
            .iter()
            .find(|(numbers, _)| numbers.contains(&self.number))
        else {
            return Ok(reader);
        };
        Reader::from_path(Path::new(path))
            .map(Arc::new)
            .map_err(|error| {
                explained!(
                    HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
                    "cannot open the substitute {path}: {error}"
                )
            })
    }

    /// Writes the file with this extension, if it was asked for.
    pub fn save<T: AsRef<[u8]>>(&self, extension: &str, contents: impl FnOnce() -> T) {
        if self.dumps.contains(&extension) {
            let path =
                Path::new(self.folder).join(format!("amdcode{:03}.{extension}", self.number));
            // A reader may have the old file mapped, so it is replaced and not overwritten.
            let _ = std::fs::remove_file(&path);
            if let Err(error) = std::fs::write(&path, contents()) {
                log::warn!("cannot save {}: {error}", path.display());
            }
        }
    }
}
