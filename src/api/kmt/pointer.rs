//! Asking what is at an address, whichever interface it came from.

use std::cell::RefCell;

use zerocopy::FromZeros;

use super::allocation::client_flags;
use super::prelude::*;
use crate::abi::hsa_amd_pointer_type_t;
use crate::lifecycle;
use crate::memory::{Backing, Entry};

fn pointer_type(kind: hsa_amd_pointer_type_t) -> HSA_POINTER_TYPE {
    match kind {
        HSA_EXT_POINTER_TYPE_LOCKED => HSA_POINTER_REGISTERED_USER,
        HSA_EXT_POINTER_TYPE_GRAPHICS => HSA_POINTER_REGISTERED_GRAPHICS,
        HSA_EXT_POINTER_TYPE_IPC => HSA_POINTER_REGISTERED_SHARED,
        _ => HSA_POINTER_ALLOCATED,
    }
}

impl Session {
    /// Adds the two lists of nodes, which are kept in `storage`.
    fn with_nodes(
        &self,
        info: HsaPointerInfo,
        [registered, mapped]: [GpuSet; 2],
        storage: &mut Vec<u32>,
    ) -> HsaPointerInfo {
        // The room for both never moves, so an earlier answer's pointers stay valid.
        let room = self.driver.devices().len();
        storage.resize(2 * room, 0);
        let mut list = |gpus: GpuSet, start: usize| {
            storage[start..]
                .iter_mut()
                .zip(self.node_ids(gpus))
                .for_each(|(slot, node)| *slot = node);
            let first = (!gpus.is_empty()).then(|| storage[start..].as_ptr());
            (gpus.iter().count() as u32, first.unwrap_or_default())
        };
        let (registered, mapped) = (list(registered, 0), list(mapped, room));
        HsaPointerInfo {
            NRegisteredNodes: registered.0,
            RegisteredNodes: registered.1,
            NMappedNodes: mapped.0,
            MappedNodes: mapped.1,
            ..info
        }
    }

    fn describe(&self, entry: &mut Entry) -> HsaPointerInfo {
        let kind = match entry.backing() {
            Backing::Addresses(_) => HSA_POINTER_RESERVED_ADDR,
            _ => pointer_type(entry.kind),
        };
        let has_host_address = matches!(kind, HSA_POINTER_ALLOCATED | HSA_POINTER_REGISTERED_USER);
        let info = HsaPointerInfo {
            Type: kind,
            Node: entry.node,
            MemFlags: HsaMemFlags::of(entry.client_flags),
            CPUAddress: if has_host_address {
                entry.host_start()
            } else {
                0
            } as *mut _,
            GPUAddress: entry.gpu_start() as u64,
            SizeInBytes: entry.size() as u64,
            UserData: entry.user_data as *mut _,
            ..FromZeros::new_zeroed()
        };
        self.with_nodes(info, [entry.gpus, entry.users()], &mut entry.node_list)
    }

    fn describe_hsa_memory(&self, address: usize) -> Option<HsaPointerInfo> {
        thread_local!(static NODES: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) });
        // SAFETY: the runtime is only asked about its own memory, during this call.
        let runtime = unsafe { lifecycle::shared() }.ok()?;
        let found = runtime.memory.pointer_info(address)?;
        let place = match found.owner.as_gpu() {
            Some(gpu) if gpu.has_large_bar() => AllocFlags::VRAM | AllocFlags::PUBLIC,
            Some(_) => AllocFlags::VRAM,
            None => AllocFlags::USERPTR,
        };
        let info = HsaPointerInfo {
            Type: pointer_type(found.kind),
            Node: found.owner.node.id,
            MemFlags: client_flags(found.cache_flags | place),
            CPUAddress: found.host_start as *mut _,
            GPUAddress: found.gpu_start as u64,
            SizeInBytes: found.size as u64,
            UserData: found.user_data as *mut _,
            ..FromZeros::new_zeroed()
        };
        Some(
            NODES.with_borrow_mut(|storage| {
                self.with_nodes(info, [GpuSet::EMPTY, found.gpus], storage)
            }),
        )
    }
}

thunk_entry_points!(
    /// An unknown address gives `HSA_POINTER_UNKNOWN` and an error. For memory of the HSA interface,
    /// the list of nodes lasts until the thread's next query.
    fn hsaKmtQueryPointerInfo(pointer: *const c_void, info: Out<HsaPointerInfo>) -> Done {
        let session = session()?;
        // SAFETY: it changes only the list of nodes, in place.
        let listed = unsafe { session.book.open() }
            .covering(&[CLIENT], pointer as usize)
            .map(|entry| session.describe(entry));
        let found = listed.or_else(|| session.describe_hsa_memory(pointer as usize));
        info.put(found.unwrap_or_else(FromZeros::new_zeroed))?;
        found.map(drop).ok_or(HSAKMT_STATUS_ERROR)
    }

    /// `pointer` is the start of the memory.
    fn hsaKmtSetMemoryUserData(pointer: *const c_void, user_data: *mut c_void) -> Done {
        let book = session()?.book;
        let (address, data) = (pointer as usize, user_data as usize);
        // SAFETY: it changes only the tag.
        if let Some(entry) = unsafe { book.open() }.starting_at(&[CLIENT], address, None) {
            entry.user_data = data;
            return Ok(());
        }
        // SAFETY: the runtime is only asked about its own memory, during this call.
        let set = unsafe { lifecycle::shared() }
            .and_then(|runtime| runtime.memory.set_user_data(address, data));
        set.or(Err(HSAKMT_STATUS_ERROR))
    }
);
