//! Legacy IPC: a random number that names an object for as long as any process holds it.
//!
//! The kernel's table is a folder of the machine's, with a folder for each number. There each holder
//! keeps a file that says which of its descriptors has the pages.

use crate::driver::memory::Pages;
use crate::driver::{Backing, Outcome, Process, refuse};
use libc::{EINVAL, ENODEV, ENOMEM};
use rocr_uapi::dkms::{IpcExport, IpcImport};
use rocr_uapi::kfd::{ExportDmabuf, ImportDmabuf};
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::PathBuf;
use zerocopy::{FromBytes, Immutable, IntoBytes};

type Name = [u32; 4];

#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Record {
    whereabouts: crate::driver::backing::Whereabouts,
    flags: u64,
}

/// One object's hold on a name.
pub struct Share {
    name: Name,
    file: PathBuf,
}

impl Drop for Share {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.file);
        // It stays while there are other holders.
        let _ = fs::remove_dir(folder(self.name));
    }
}

fn folder(name: Name) -> PathBuf {
    let root = crate::host::root().expect("a process has a machine");
    root.join(format!(
        "ipc/{:032x}",
        u128::from_ne_bytes(zerocopy::transmute!(name))
    ))
}

/// A dma-buf of the named pages, and the exporter's flags.
fn look_up(name: Name) -> Option<(File, u32)> {
    fs::read_dir(folder(name)).ok()?.find_map(|holder| {
        let file = holder.ok()?.path();
        let record = Record::read_from_bytes(&fs::read(&file).ok()?).ok()?;
        let dmabuf = Backing::export_from(&record.whereabouts)?;
        // The holder may have freed the pages before they were locked.
        file.exists().then_some((dmabuf, record.flags as u32))
    })
}

impl Process {
    /// Makes an object a holder of `name`, and gives the offset at which its pages are mapped.
    fn hold(&self, handle: u64, name: Name, flags: u32) -> Outcome<u64> {
        let memory = self.memory.read().unwrap();
        let Some(Pages::Owned(backing)) = memory.objects.get(&handle).map(|it| &it.pages) else {
            return Err(refuse(EINVAL, "the object was freed meanwhile"));
        };
        let record = Record {
            whereabouts: backing.whereabouts(),
            flags: flags.into(),
        };
        let offset = backing.offset;
        drop(memory);
        let file = folder(name).join(format!("{}-{handle:x}", self.pid));
        fs::create_dir_all(folder(name))
            .and_then(|()| fs::write(&file, record.as_bytes()))
            .or(Err(refuse(ENOMEM, "the machine's folder is not writable")))?;
        let share = Share { name, file };
        self.dkms.shares.lock().unwrap().insert(handle, share);
        Ok(offset)
    }

    pub(super) fn ipc_export(&self, arguments: &mut IpcExport) -> Outcome {
        self.bound_device(arguments.gpu_id, ENODEV)?;
        // The kernel looks among that GPU's objects, whichever GPU the handle names.
        let handle = u64::from(arguments.gpu_id) << 32 | arguments.handle & 0xffff_ffff;
        if let Some(share) = self.dkms.shares.lock().unwrap().get(&handle) {
            arguments.share_handle = share.name;
            return Ok(());
        }
        let mut export = ExportDmabuf {
            handle,
            flags: libc::O_CLOEXEC as u32,
            dmabuf_fd: 0,
        };
        self.export_dmabuf(&mut export)?;
        // SAFETY: the descriptor has just been made, and no one else knows of it.
        drop(unsafe { OwnedFd::from_raw_fd(export.dmabuf_fd as i32) });
        File::open("/dev/urandom")
            .and_then(|mut random| random.read_exact(arguments.share_handle.as_mut_bytes()))
            .or(Err(refuse(ENOMEM, "there are no random numbers")))?;
        self.hold(handle, arguments.share_handle, arguments.flags)
            .map(drop)
    }

    pub(super) fn ipc_import(&'static self, arguments: &mut IpcImport) -> Outcome {
        self.device(arguments.gpu_id)?;
        let (dmabuf, flags) =
            look_up(arguments.share_handle).ok_or(refuse(EINVAL, "no object has this name"))?;
        let mut import = ImportDmabuf {
            va_addr: arguments.va_addr,
            handle: 0,
            gpu_id: arguments.gpu_id,
            dmabuf_fd: dmabuf.as_raw_fd() as u32,
        };
        self.import_dmabuf(&mut import)?;
        (arguments.handle, arguments.flags) = (import.handle, flags);
        arguments.mmap_offset = self.hold(import.handle, arguments.share_handle, flags)?;
        Ok(())
    }
}
