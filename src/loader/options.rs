//! The options of a load, which save code objects or replace them while a program is debugged.

use std::fs::File;
use std::ops::RangeInclusive;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::Reader;
use crate::abi::*;
use crate::error::Result;

const USAGE: &str =
    "the loader takes -dump-code, -dump-dir FOLDER, and -substitute N=FILE or N-M=FILE";

#[derive(Default)]
struct Options<'a> {
    dump: bool,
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
            "dump-code" | "dump-all" => self.dump = true,
            "dump-isa" | "dump-exec" | "help" => {
                log::warn!("{USAGE}; llvm-objdump reads what it saves")
            }
            _ => return None,
        }
        Some(())
    }
}

/// Numbers a code object, and returns the one to load in its place.
pub fn apply(lists: [&str; 2], reader: Arc<Reader>) -> Result<Arc<Reader>> {
    static LOADS: AtomicU32 = AtomicU32::new(1);
    let mut options = Options::default();
    let mut words = lists.iter().flat_map(|list| list.split_whitespace());
    while let Some(word) = words.next() {
        ensure!(
            options.add(word, &mut words).is_some(),
            HSA_STATUS_ERROR,
            "{word:?} is not a loader option: {USAGE}"
        );
    }
    let number = LOADS.fetch_add(1, Ordering::Relaxed);
    let reader = match options
        .substitutes
        .iter()
        .find(|(numbers, _)| numbers.contains(&number))
    {
        Some((_, path)) => {
            let file = File::open(path).map_err(|error| {
                explained!(
                    HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
                    "cannot open the substitute {path}: {error}"
                )
            })?;
            Arc::new(Reader::from_file(file.as_fd(), None)?)
        }
        None => reader,
    };
    if options.dump {
        let path = Path::new(options.folder).join(format!("amdcode{number:03}.hsaco"));
        if let Err(error) = std::fs::write(&path, reader.bytes()) {
            log::warn!("cannot save {}: {error}", path.display());
        }
    }
    Ok(reader)
}
