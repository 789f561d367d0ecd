//! Where a code object's bytes are, and the URI by which debuggers and profilers find them.

use std::ffi::{CStr, CString, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memmap2::{Mmap, MmapOptions};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::abi::*;
use crate::error::Result;
use crate::logging::without_forks;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

enum Bytes {
    /// The addresses of the client's own.
    Borrowed(Range<usize>),
    Mapped(Mmap),
    Owned(Box<[u8]>),
}

pub struct Reader {
    bytes: Bytes,
    pub uri: CString,
    /// Where the bytes are or were. Tools may ask after the client has freed them.
    pub place: Range<usize>,
}

fn file_uri(path: &[u8], part: Option<(u64, usize)>) -> String {
    let part = part
        .map(|(offset, len)| format!("#offset={offset}&size={len}"))
        .unwrap_or_default();
    format!("file://{}{part}", percent_encode(path, ESCAPED_IN_PATHS))
}

fn place_of(bytes: &[u8]) -> Range<usize> {
    let ends = bytes.as_ptr_range();
    ends.start as usize..ends.end as usize
}

fn memory_uri(bytes: &[u8]) -> String {
    format!(
        "memory://{}#offset={:p}&size={}",
        std::process::id(),
        bytes.as_ptr(),
        bytes.len()
    )
}

struct Search {
    address: u64,
    found: Option<(Vec<u8>, u64)>,
}

/// # Safety
/// Only `dl_iterate_phdr` may call it, with a `Search`.
unsafe extern "C" fn search_library(
    library: *mut libc::dl_phdr_info,
    _: usize,
    search: *mut c_void,
) -> c_int {
    // SAFETY: the dynamic loader passes a valid description, and the pointer that `uri_in_program` gave it.
    let (library, search) = unsafe { (&*library, &mut *search.cast::<Search>()) };
    // SAFETY: the description counts its program headers.
    let segments =
        unsafe { std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
    for segment in segments
        .iter()
        .filter(|segment| segment.p_type == libc::PT_LOAD)
    {
        let offset = search
            .address
            .wrapping_sub(library.dlpi_addr)
            .wrapping_sub(segment.p_vaddr);
        if offset < segment.p_filesz {
            // SAFETY: a library's name is a C string.
            let path = unsafe { CStr::from_ptr(library.dlpi_name) };
            search.found = Some((path.to_bytes().to_vec(), segment.p_offset + offset));
            return 1;
        }
    }
    0
}

/// The URI of bytes that are part of the program or of one of its libraries.
fn uri_in_program(bytes: &[u8]) -> Option<String> {
    let mut search = Search {
        address: bytes.as_ptr() as u64,
        found: None,
    };
    // SAFETY: `search` outlives the call, and is what the callback expects.
    without_forks(|| unsafe {
        libc::dl_iterate_phdr(Some(search_library), (&raw mut search).cast())
    });
    let (mut path, offset) = search.found?;
    if path.is_empty() {
        path = std::env::current_exe()
            .ok()?
            .as_os_str()
            .as_bytes()
            .to_vec();
    }
    Some(file_uri(&path, Some((offset, bytes.len()))))
}

/// The URI of bytes in any mapped file.
fn uri_in_mapping(bytes: &[u8]) -> Option<String> {
    let (maps, address) = (
        std::fs::read("/proc/self/maps").ok()?,
        bytes.as_ptr() as u64,
    );
    let hex = |field: &[u8]| u64::from_str_radix(str::from_utf8(field).ok()?, 16).ok();
    maps.split(|byte| *byte == b'\n').find_map(|line| {
        let fields: Vec<_> = line.splitn(6, |byte| *byte == b' ').collect();
        let [range, _, offset, _, _, path] = fields[..] else {
            return None;
        };
        let mut ends = range.split(|byte| *byte == b'-').filter_map(hex);
        let (range, path) = (ends.next()?..ends.next()?, path.trim_ascii_start());
        let part = (
            hex(offset)? + address.checked_sub(range.start)?,
            bytes.len(),
        );
        (range.contains(&address) && path.starts_with(b"/")).then(|| file_uri(path, Some(part)))
    })
}

impl Reader {
    fn new(bytes: Bytes, uri: String) -> Self {
        let place = match &bytes {
            Bytes::Borrowed(place) => place.clone(),
            Bytes::Mapped(mapped) => place_of(mapped),
            Bytes::Owned(owned) => place_of(owned),
        };
        Self {
            bytes,
            uri: CString::new(uri).unwrap_or_default(),
            place,
        }
    }

    /// The client keeps the bytes for as long as it loads from the reader.
    pub fn from_memory(bytes: &[u8], search_mappings: bool) -> Self {
        let in_file = if search_mappings {
            uri_in_mapping(bytes)
        } else {
            uri_in_program(bytes)
        };
        Self::new(
            Bytes::Borrowed(place_of(bytes)),
            in_file.unwrap_or_else(|| memory_uri(bytes)),
        )
    }

    pub fn from_copy(bytes: &[u8]) -> Self {
        let copy = Box::<[u8]>::from(bytes);
        let uri = memory_uri(&copy);
        Self::new(Bytes::Owned(copy), uri)
    }

    pub fn from_path(path: &Path) -> std::io::Result<Self> {
        let uri = file_uri(path.canonicalize()?.as_os_str().as_bytes(), None);
        Ok(Self::new(Bytes::Owned(std::fs::read(path)?.into()), uri))
    }

    /// Takes the whole file unless given an offset and a length.
    ///
    /// # Safety
    /// No one may change the file while the reader lives.
    pub unsafe fn from_file(descriptor: BorrowedFd, part: Option<(u64, usize)>) -> Result<Self> {
        let unreadable = |error| {
            explained!(
                HSA_STATUS_ERROR_INVALID_FILE,
                "cannot read a code object's file: {error}"
            )
        };
        let file = File::from(descriptor.try_clone_to_owned().map_err(unreadable)?);
        let metadata = file.metadata().map_err(unreadable)?;
        ensure!(
            metadata.is_file(),
            HSA_STATUS_ERROR_INVALID_FILE,
            "a code object's descriptor is not a regular file"
        );
        let (offset, len) = part.unwrap_or((0, metadata.len() as usize));
        ensure!(
            len > 0 && offset.saturating_add(len as u64) <= metadata.len(),
            HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
            "invalid code object: its file has {} bytes, too few for one of {len} at offset {offset}",
            metadata.len()
        );
        // SAFETY: the caller's promise.
        let mapped = unsafe {
            MmapOptions::new()
                .offset(offset)
                .len(len)
                .map_copy_read_only(&file)
        }
        .map_err(unreadable)?;
        let part = part.filter(|_| len as u64 != metadata.len());
        let path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let uri = path.map_or_else(
            |_| memory_uri(&mapped),
            |path| file_uri(path.as_os_str().as_bytes(), part),
        );
        Ok(Self::new(Bytes::Mapped(mapped), uri))
    }

    /// # Safety
    /// If the reader is from memory, its client must still be keeping the bytes, unchanged.
    pub unsafe fn bytes(&self) -> &[u8] {
        match &self.bytes {
            // SAFETY: the caller's promise.
            Bytes::Borrowed(place) => unsafe {
                std::slice::from_raw_parts(place.start as *const u8, place.len())
            },
            Bytes::Mapped(mapped) => mapped,
            Bytes::Owned(bytes) => bytes,
        }
    }
}
