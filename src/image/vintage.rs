//! Which layout of `hsa_ext_sampler_descriptor_v2_t` a caller was built with.
//!
//! AMD put a mipmap filter in the middle of it, in the change that added the mipmap functions, and
//! kept its name. Nothing in the structure tells the two apart, so the names in the caller's own
//! program or library do: its imports, and the strings that it gives to `dlsym`.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Mutex;

use crate::abi::*;
use crate::error::Result;
use crate::logging::without_forks;
use crate::thunk::lock;

/// Functions that no header with the old layout declares, or the starts of their names.
const NEWER: [&str; 21] = [
    "hsa_ext_image_create_v2",
    "hsa_ext_image_data_get_info_v2",
    "hsa_ext_image_destroy_v2",
    "hsa_ext_image_mipmap_array_get_level",
    "hsa_ext_sampler_create_v3",
    "hsa_amd_agent_preload",
    "hsa_amd_agent_set_attribute",
    "hsa_amd_enable_high_precision_timestamps",
    "hsa_amd_external_semaphore_",
    "hsa_amd_image_create_v2",
    "hsa_amd_interop_map_buffer_with_size",
    "hsa_amd_memory_async_batch_copy",
    "hsa_amd_queue_create",
    "hsa_amd_queue_signal_external_semaphore",
    "hsa_amd_queue_wait_external_semaphore",
    "hsa_amd_signal_batch_",
    "hsa_amd_signal_get_event_id",
    "hsa_amd_svm_discard_",
    "hsa_amd_vmem_export_fabric_handle",
    "hsa_amd_vmem_get_vmem_info",
    "hsa_amd_vmem_import_fabric_handle",
];

/// Our own headers have the newer functions and the old layout, so they leave this note.
const OUR_NOTE: &str = "hsa_sampler_v2_has_20_bytes";

/// What a loaded program or library names.
#[derive(Clone, Copy, Default)]
struct Names {
    the_function: bool,
    extension_tables: bool,
    newer_function: bool,
    our_note: bool,
}

impl Names {
    fn find_in(&mut self, bytes: &[u8]) {
        for start in memchr::memmem::find_iter(bytes, b"hsa_") {
            // Byte by byte, since a sanitizer aborts a `memcmp` that reaches past a string's end.
            let is = |name: &str| {
                let mut pairs = name.bytes().zip(start..);
                pairs.all(|(wanted, at)| bytes.get(at) == Some(&wanted))
            };
            self.the_function |= is("hsa_ext_sampler_create_v2");
            self.extension_tables |=
                is("hsa_system_get_major_extension_table") || is("hsa_system_get_extension_table");
            self.newer_function |= NEWER.into_iter().any(is);
            self.our_note |= is(OUR_NOTE);
        }
    }

    fn has_mipmap_filter(&self) -> bool {
        self.newer_function && !self.our_note
    }
}

/// A loaded program or library, which the dynamic loader keeps loaded while this is borrowed.
struct Object<'a>(&'a libc::dl_phdr_info);

impl Object<'_> {
    /// The addresses and flags of each segment of a kind.
    fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        // SAFETY: the dynamic loader gives that many headers.
        let headers =
            unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        let chosen = headers.iter().filter(move |it| it.p_type == kind);
        chosen.map(|header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD)
            .any(|(range, _)| range.contains(&address))
    }

    fn names(&self) -> Names {
        let mut names = Names::default();
        let mut search = |start: usize, len| {
            // SAFETY: both callers pass bytes of the object that are readable and that nothing writes.
            names.find_in(unsafe { std::slice::from_raw_parts(start as *const u8, len) })
        };
        self.segments(libc::PT_LOAD)
            .filter(|(_, flags)| flags & (libc::PF_R | libc::PF_W) == libc::PF_R)
            .for_each(|(range, _)| search(range.start, range.len()));
        if let Some((start, len)) = self.string_table() {
            search(start, len);
        }
        names
    }

    /// The names of its imports, which `patchelf` moves to a writable segment.
    fn string_table(&self) -> Option<(usize, usize)> {
        let (dynamic, _) = self.segments(libc::PT_DYNAMIC).next()?;
        let first = dynamic.start as *const [usize; 2];
        let count = dynamic.len() / size_of::<[usize; 2]>();
        // SAFETY: the dynamic section is loaded, and is pairs of a tag and a value.
        let entries = (0..count).map(|index| unsafe { first.add(index).read() });
        let value = |tag: u32| Some(entries.clone().find(|entry| entry[0] == tag as usize)?[1]);
        let (table, len) = (
            value(object::elf::DT_STRTAB)?,
            value(object::elf::DT_STRSZ)?,
        );
        // The C library has added the base already, unless the section is read-only.
        let start = [table, table.wrapping_add(self.0.dlpi_addr as usize)]
            .into_iter()
            .find(|&start| self.holds(start))?;
        Some((start, len))
    }
}

fn each_object(mut visit: impl FnMut(Object)) {
    type Visitor<'a> = &'a mut dyn FnMut(Object);
    unsafe extern "C" fn step(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the dynamic loader passes a valid description, and the visitor that it was given.
        unsafe { (*visit.cast::<Visitor>())(Object(&*info)) };
        0
    }
    let mut visit: Visitor = &mut visit;
    // SAFETY: the callback takes this visitor.
    without_forks(|| unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) });
}

/// What has been searched, by where it is loaded, since this many objects were unloaded.
#[derive(Default)]
pub struct Vintages(Mutex<(u64, BTreeMap<usize, Names>)>);

impl Vintages {
    /// The names of the objects that are `wanted`, apart from the runtime, which has them all.
    fn search(&self, wanted: impl Fn(&Object) -> bool) -> Vec<Names> {
        let mut found = Vec::new();
        each_object(|object| {
            if wanted(&object) && !object.holds(OUR_NOTE.as_ptr() as usize) {
                let (unloads, known) = &mut *lock(&self.0);
                if std::mem::replace(unloads, object.0.dlpi_subs) != object.0.dlpi_subs {
                    known.clear();
                }
                let place = object.0.dlpi_phdr as usize;
                found.push(*known.entry(place).or_insert_with(|| object.names()));
            }
        });
        found
    }

    pub fn any_names_a_newer_function(&self) -> bool {
        self.search(|_| true).iter().any(|it| it.newer_function)
    }

    /// Whether the descriptor at this address has a mipmap filter. The call returns to `caller`, unless that is 0.
    pub fn has_mipmap_filter(&self, descriptor: usize, caller: usize) -> Result<bool> {
        // A tail call hides its maker, whose descriptor then cannot be on its stack.
        let direct = [descriptor, caller]
            .into_iter()
            .filter_map(|address| self.search(|object| object.holds(address)).pop())
            .find(|names| names.the_function || names.extension_tables);
        if let Some(names) = direct {
            return Ok(names.has_mipmap_filter());
        }
        let mut possible = self.search(|_| true);
        possible.retain(|names| names.the_function);
        let newer = possible.iter().filter(|it| it.has_mipmap_filter()).count();
        ensure!(
            newer == 0 || newer == possible.len(),
            hsa_status_t(HSA_EXT_STATUS_ERROR_SAMPLER_DESCRIPTOR_UNSUPPORTED.0),
            "hsa_ext_sampler_create_v2 has an unknown caller, in a process that uses both layouts of its descriptor: call hsa_ext_sampler_create_v3, or set ROCR_SAMPLER_V2_MIPMAP_FILTER"
        );
        Ok(newer > 0)
    }
}
