//! The list of loaded code that debuggers read, in the form of the dynamic loader's `r_debug`.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr};
use std::sync::{Arc, Mutex};

use super::reader::Reader;
use crate::thunk::lock;

/// The version of the protocol, which also stands for the trap handler's conventions.
const VERSION: i32 = 11;
const CONSISTENT: i32 = 0;
const ADDING: i32 = 1;
const DELETING: i32 = 2;

#[repr(C)]
struct LinkMap {
    base: usize,
    uri: AtomicPtr<c_char>,
    dynamic_section: usize,
    next: AtomicPtr<LinkMap>,
    previous: AtomicPtr<LinkMap>,
    /// Owns the URI. Debuggers read only the fields above.
    reader: Arc<Reader>,
}

#[repr(C)]
pub struct Rendezvous {
    version: i32,
    first: AtomicPtr<LinkMap>,
    breakpoint: extern "C" fn(),
    state: AtomicI32,
    loader_base: usize,
}

#[unsafe(no_mangle)]
pub static _amdgpu_r_debug: Rendezvous = Rendezvous {
    version: VERSION,
    first: AtomicPtr::new(null_mut()),
    breakpoint: list_changed,
    state: AtomicI32::new(CONSISTENT),
    loader_base: 0,
};

/// A debugger sets a breakpoint here.
#[inline(never)]
extern "C" fn list_changed() {
    std::hint::black_box(&_amdgpu_r_debug);
}

/// Owns the entries, which are linked in the order of their addresses.
#[derive(Default)]
pub struct DebuggerList(Mutex<BTreeMap<usize, Box<LinkMap>>>);

fn link(previous: Option<&LinkMap>, next: Option<&LinkMap>) {
    let pointer = |entry: Option<&LinkMap>| {
        entry.map_or(null_mut(), |entry| std::ptr::from_ref(entry).cast_mut())
    };
    previous
        .map_or(&_amdgpu_r_debug.first, |entry| &entry.next)
        .store(pointer(next), SeqCst);
    next.inspect(|entry| entry.previous.store(pointer(previous), SeqCst));
}

impl DebuggerList {
    fn change(&self, state: i32, base: usize, entry: Option<Box<LinkMap>>) {
        let announce = |state| {
            _amdgpu_r_debug.state.store(state, SeqCst);
            list_changed();
        };
        let mut entries = lock(&self.0);
        announce(state);
        let _removed = match entry {
            Some(entry) => entries.insert(base, entry),
            None => entries.remove(&base),
        };
        let previous = entries.range(..base).next_back().map(|(_, entry)| &**entry);
        let next = entries.range(base + 1..).next().map(|(_, entry)| &**entry);
        match entries.get(&base) {
            Some(entry) => [(previous, Some(&**entry)), (Some(entry), next)]
                .into_iter()
                .for_each(|(a, b)| link(a, b)),
            None => link(previous, next),
        }
        announce(CONSISTENT);
    }

    pub fn add(&self, base: usize, reader: &Arc<Reader>) {
        let uri = AtomicPtr::new(reader.uri.as_ptr().cast_mut());
        let entry = LinkMap {
            base,
            uri,
            dynamic_section: 0,
            next: AtomicPtr::default(),
            previous: AtomicPtr::default(),
            reader: reader.clone(),
        };
        self.change(ADDING, base, Some(Box::new(entry)));
    }

    pub fn remove(&self, base: usize) {
        self.change(DELETING, base, None);
    }
}

impl Drop for DebuggerList {
    fn drop(&mut self) {
        link(None, None);
    }
}
