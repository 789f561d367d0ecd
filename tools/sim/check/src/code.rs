//! The names and source lines of GPU code, from the list that a runtime keeps for debuggers.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use addr2line::gimli;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use crate::own_memory;

/// Bounds the walk of a list that is being changed.
const MOST_OBJECTS: usize = 1 << 20;

pub struct CodeObject {
    base: u64,
    loaded: Range<u64>,
    /// By address.
    functions: Vec<(u64, Box<str>)>,
    /// The file, if it has line numbers.
    with_lines: Option<Vec<u8>>,
}

#[derive(Default)]
struct Known {
    /// With the URI that each was read from.
    by_base: HashMap<u64, (Vec<u8>, Option<Arc<CodeObject>>)>,
    by_address: HashMap<u64, Option<Arc<CodeObject>>>,
}

#[derive(Default)]
pub struct CodeObjects {
    /// The address of the runtime's `r_debug`.
    list: AtomicU64,
    known: Mutex<Known>,
}

/// The bytes that `file://PATH#offset=N&size=N` or `memory://PID#offset=N&size=N` names.
fn contents(uri: &[u8]) -> Option<Vec<u8>> {
    let uri = std::str::from_utf8(uri).ok()?;
    let (place, fields) = uri.split_once(['#', '?']).unwrap_or((uri, ""));
    let field = |name: &str| {
        let text = fields.split('&').find_map(|it| it.strip_prefix(name))?;
        let hex = text.strip_prefix("0x");
        hex.map_or(text.parse(), |hex| u64::from_str_radix(hex, 16))
            .ok()
    };
    let (offset, size) = (field("offset=").unwrap_or(0), field("size="));
    let Some(path) = place.strip_prefix("file://") else {
        own_memory::read::<u8>(offset.checked_add(size?.checked_sub(1)?)?)?;
        let mut bytes = vec![0; size? as usize];
        return own_memory::read_into(offset, &mut bytes).map(|()| bytes);
    };
    let path = Vec::from_iter(percent_encoding::percent_decode_str(path));
    let file = std::fs::File::open(OsStr::from_bytes(&path)).ok()?;
    let rest = file.metadata().ok()?.len().checked_sub(offset)?;
    let mut bytes = vec![0; size.unwrap_or(rest).min(rest) as usize];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

impl CodeObject {
    fn parse(base: u64, bytes: Vec<u8>) -> Option<Self> {
        let elf = ElfFile64::<LittleEndian>::parse(&*bytes).ok()?;
        let ends = elf
            .segments()
            .map(|it| it.address().saturating_add(it.size()));
        let mut functions: Vec<_> = (elf.symbols().chain(elf.dynamic_symbols()))
            .filter(|symbol| symbol.kind() == SymbolKind::Text)
            .filter_map(|it| Some((base.wrapping_add(it.address()), it.name().ok()?.into())))
            .collect();
        functions.sort();
        let has_lines = elf.section_by_name(".debug_line").is_some();
        Some(Self {
            base,
            loaded: base..base.saturating_add(ends.max()?),
            functions,
            with_lines: has_lines.then_some(bytes),
        })
    }

    pub fn function_at(&self, pc: u64) -> Option<String> {
        let index = self.functions.partition_point(|it| it.0 <= pc);
        let name = &*self.functions.get(index.checked_sub(1)?)?.1;
        Some(addr2line::demangle_auto(name.into(), None).into_owned())
    }

    /// `FILE:LINE`, and then the same for each place that it is inlined at.
    pub fn source_of(&self, pc: u64) -> Option<Vec<String>> {
        let elf = ElfFile64::<LittleEndian>::parse(&**self.with_lines.as_ref()?).ok()?;
        let section = |id: gimli::SectionId| {
            let data = elf.section_by_name(id.name()).and_then(|it| it.data().ok());
            Ok::<_, ()>(gimli::EndianSlice::new(
                data.unwrap_or(&[]),
                gimli::LittleEndian,
            ))
        };
        let lines = addr2line::Context::from_dwarf(gimli::Dwarf::load(section).ok()?).ok()?;
        let frames = lines.find_frames(pc.wrapping_sub(self.base));
        let mut frames = frames.skip_all_loads().ok()?;
        let places = std::iter::from_fn(|| frames.next().ok()?).filter_map(|it| it.location);
        let text = |place: addr2line::Location| {
            let file = place.file?;
            Some(
                place
                    .line
                    .map_or(file.to_owned(), |line| format!("{file}:{line}")),
            )
        };
        Some(places.filter_map(text).collect())
    }
}

impl CodeObjects {
    pub fn use_list_at(&self, r_debug: u64) {
        self.list.store(r_debug, Relaxed);
        self.forget(0..u64::MAX);
    }

    /// Other code may have been loaded in this range.
    pub fn forget(&self, range: Range<u64>) {
        let Known {
            by_base,
            by_address,
        } = &mut *self.known.lock().unwrap();
        by_address.clear();
        by_base.retain(|base, _| !range.contains(base));
    }

    /// Each object's load address, and the address of its URI.
    fn listed(&self) -> impl Iterator<Item = (u64, u64)> {
        let node = own_memory::read::<[u64; 4]>;
        let first = own_memory::read(self.list.load(Relaxed) + 8).and_then(node);
        std::iter::successors(first, move |&[.., next]| node(next))
            .take(MOST_OBJECTS)
            .map(|[base, uri, ..]| (base, uri))
    }

    /// The client's code object that is loaded over `address`.
    pub fn around(&self, address: u64) -> Option<Arc<CodeObject>> {
        let Known {
            by_base,
            by_address,
        } = &mut *self.known.lock().unwrap();
        let find = || {
            let (base, uri) = self.listed().filter(|it| it.0 <= address).max()?;
            let uri = own_memory::read_string(uri)?;
            let entry = by_base.entry(base).or_default();
            if entry.0 != uri {
                let object = contents(&uri).and_then(|bytes| CodeObject::parse(base, bytes));
                *entry = (uri, object.map(Arc::new));
            }
            entry.1.clone().filter(|it| it.loaded.contains(&address))
        };
        by_address
            .entry(address & !0xff)
            .or_insert_with(find)
            .clone()
    }

    /// Such as `kernel axpy(float*) at axpy.hip:12`.
    pub fn describe(&self, kernel: u64, pc: u64) -> Option<String> {
        let name = self.around(kernel)?.function_at(kernel)?;
        let source = self.around(pc).and_then(|object| object.source_of(pc));
        Some(format!(
            "kernel {name}{}",
            crate::finding::at(&source.unwrap_or_default())
        ))
    }
}
