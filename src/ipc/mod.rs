//! Handles by which another process gets memory or a signal.
//!
//! A handle is the name of this process's socket, a random token, and what kind of thing it names.
//! A legacy handle has the kernel's name for the thing instead. Its kind says so, and any process can
//! attach either.

mod legacy;
mod socket;

use std::os::fd::AsFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use foldhash::HashMap;
use socket::{Offer, Server, Token};
use zerocopy::{FromBytes, IntoBytes};

use crate::abi::*;
use crate::agent::Machine;
use crate::error::Result;
use crate::memory::{Borrowings, Lease, Memory};
use crate::signal::{Signal, Signals};
use crate::thunk::{Buffer, GpuSet, Lazy, Named, Physical, Shared, lock, page_size};

const MEMORY: u32 = u32::from_le_bytes(*b"mem1");
const SIGNAL: u32 = u32::from_le_bytes(*b"sig1");
/// Turns a kind into its legacy form.
const LEGACY: u32 = 1 << 31;

#[derive(Clone)]
enum Subject {
    Memory { address: usize, len: usize },
    Signal(Weak<Buffer>),
}

#[derive(Default)]
struct Offers {
    by_token: HashMap<Token, Subject>,
    by_address: HashMap<usize, Token>,
    /// Legacy handles to memory, each with the object that keeps it valid if it has its own.
    named: HashMap<usize, (hsa_amd_ipc_memory_t, Option<Physical>)>,
}

pub struct Ipc {
    server: Lazy<Server>,
    offers: Arc<Mutex<Offers>>,
    /// On attached memory, by its address here.
    leases: Mutex<HashMap<usize, Lease>>,
    borrowings: Borrowings,
    use_legacy: AtomicBool,
    machine: Arc<Machine>,
    memory: Arc<Memory>,
}

fn random<T: FromBytes + IntoBytes>() -> Result<T> {
    let mut value = T::new_zeroed();
    getrandom::fill(value.as_mut_bytes()).map_err(|error| {
        explained!(
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "no random numbers: {error}"
        )
    })?;
    Ok(value)
}

impl Offers {
    fn withdraw(&mut self, address: usize) {
        self.named.remove(&address);
        self.by_address
            .remove(&address)
            .map(|token| self.by_token.remove(&token));
    }
}

/// Gives `attach` what a handle names, with the offset in it and, if the handle says, the length.
/// Returns the exporter's lease too, if it gave one and there are `borrowings` to add it to.
///
/// # Safety
/// The handle must be as its process made it, since nothing else gives a legacy object's size.
unsafe fn fetch<T>(
    handle: hsa_amd_ipc_memory_t,
    wanted: u32,
    borrowings: Option<&Borrowings>,
    attach: impl FnOnce(Shared, usize, Option<usize>) -> Result<T>,
) -> Result<(T, Option<Lease>)> {
    let refused = |why: &dyn std::fmt::Display| {
        explained!(
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "cannot attach an IPC handle: {why}"
        )
    };
    let [high, low, a, b, c, d, kind, _] = handle.handle;
    if kind == wanted | LEGACY {
        // SAFETY: the caller's promise.
        let found = unsafe { legacy::decode(handle.handle) };
        let (object, offset) = found.ok_or_else(|| refused(&"it is damaged, or another user's"))?;
        return Ok((attach(Shared::Named(object), offset, None)?, None));
    }
    if kind != wanted {
        return Err(refused(
            &"it is of another kind, or not from a process that uses this runtime",
        ));
    }
    let offer = socket::request([high, low], [a, b, c, d]).map_err(|error| refused(&error))?;
    let [offset, len, address] = offer.part;
    let lease = borrowings
        .zip(offer.lease)
        .map(|(borrowings, lease)| borrowings.hold([high, low], lease, address))
        .transpose();
    let lease = lease.map_err(|error| refused(&error))?;
    Ok((
        attach(Shared::Dmabuf(offer.dmabuf.as_fd()), offset, Some(len))?,
        lease,
    ))
}

impl Ipc {
    /// # Safety
    /// It must be the only one of its start-up, and be given that start-up's parts.
    pub unsafe fn new(machine: Arc<Machine>, memory: Arc<Memory>) -> Self {
        Self {
            server: Lazy::new(),
            offers: Arc::default(),
            leases: Mutex::default(),
            borrowings: Borrowings::default(),
            use_legacy: machine.config.legacy_ipc.into(),
            machine,
            memory,
        }
    }

    fn server(&self) -> Result<&Server> {
        self.server.get_or_try_init(|| {
            let (offers, memory) = (self.offers.clone(), self.memory.clone());
            Server::start(random()?, &self.machine.config, move |token| {
                // Held throughout, so that the memory is not freed and given out again meanwhile.
                match lock(&offers).by_token.get(&token)? {
                    &Subject::Memory { address, len } => {
                        // SAFETY: only `offer_memory` makes such an offer, for a client.
                        unsafe { memory.lend(address, len) }
                            .ok()
                            .map(|(dmabuf, offset, lease)| Offer {
                                dmabuf,
                                lease,
                                part: [offset, len, address],
                            })
                    }
                    Subject::Signal(page) => Some(Offer {
                        dmabuf: page.upgrade()?.export().ok()?,
                        part: [0; 3],
                        lease: None,
                    }),
                }
            })
        })
    }

    /// Offering one thing again gives the same handle. `on_first` runs only the first time, and
    /// fails if the thing cannot be exported, since the other process could not be told why.
    ///
    /// # Safety
    /// As for [`Self::offer_memory`] or [`Self::offer_signal`], of the subject.
    unsafe fn offer(
        &self,
        address: usize,
        subject: Subject,
        on_first: impl FnOnce() -> Result<()>,
    ) -> Result<hsa_amd_ipc_memory_t> {
        let ([high, low], mut offers) = (self.server()?.name, lock(&self.offers));
        let kind = if matches!(subject, Subject::Signal(_)) {
            SIGNAL
        } else {
            MEMORY
        };
        let is_live = |token: &Token| !matches!(&offers.by_token[token], Subject::Signal(page) if page.strong_count() == 0);
        let [a, b, c, d] = match offers.by_address.get(&address).copied().filter(is_live) {
            Some(token) => token,
            None => {
                let token = random()?;
                on_first()?;
                offers.withdraw(address);
                offers.by_address.insert(address, token);
                offers.by_token.insert(token, subject);
                token
            }
        };
        Ok(hsa_amd_ipc_memory_t {
            handle: [high, low, a, b, c, d, kind, 0],
        })
    }

    /// The range must be a whole allocation.
    ///
    /// # Safety
    /// As for [`Memory::export`].
    pub unsafe fn offer_memory(&self, address: usize, len: usize) -> Result<hsa_amd_ipc_memory_t> {
        let info = self
            .memory
            .pointer_info(address)
            .filter(|info| info.kind == HSA_EXT_POINTER_TYPE_HSA);
        ensure!(
            info.is_some_and(|info| (info.gpu_start, info.size) == (address, len)),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "the {len} bytes at {address:#x} are not a whole allocation, so they cannot be shared"
        );
        let withdraw_when_freed = || {
            let offers = self.offers.clone();
            let withdraw = Box::new(move || lock(&offers).withdraw(address));
            self.memory.add_free_callback(address, (0, withdraw))
        };
        if self.use_legacy.load(Relaxed) {
            let mut offers = lock(&self.offers);
            if let Some((handle, _)) = offers.named.get(&address) {
                return Ok(*handle);
            }
            let name = |buffer: &Buffer, is_shared| self.name(buffer, is_shared);
            // SAFETY: the caller's promise, and naming writes nothing.
            let named = unsafe { self.memory.export_by(address, len, name) }?;
            if let Some(((object, keeper), offset)) = named {
                let handle = hsa_amd_ipc_memory_t {
                    handle: legacy::encode(object, offset, MEMORY | LEGACY),
                };
                withdraw_when_freed()?;
                offers.named.insert(address, (handle, keeper));
                return Ok(handle);
            }
        }
        // SAFETY: the caller's promise.
        unsafe {
            self.offer(address, Subject::Memory { address, len }, || {
                self.memory.check_exportable(address, len)?;
                withdraw_when_freed()
            })
        }
    }

    /// Absent if the kernel has no names, and then dma-buf is used from here on.
    fn name(&self, buffer: &Buffer, apart: bool) -> Result<Option<(Named, Option<Physical>)>> {
        match buffer.name(self.machine.driver, apart) {
            Ok(named) => Ok(Some(named)),
            // Older kernels give EINVAL for a call that they do not know.
            Err(error) if matches!(error.errno(), Some(libc::ENOTTY | libc::EINVAL)) => {
                if self.use_legacy.swap(false, Relaxed) {
                    log::warn!("IPC uses dma-buf despite HSA_ENABLE_IPC_MODE_LEGACY: {error}");
                }
                Ok(None)
            }
            Err(error) => Err(explained!(
                HSA_STATUS_ERROR_INVALID_ARGUMENT,
                "cannot share {:#x}: {error}",
                buffer.address()
            )),
        }
    }

    /// # Safety
    /// As for [`Signals::attach`].
    pub unsafe fn offer_signal(
        &self,
        signals: &Signals,
        signal: &Signal,
    ) -> Result<hsa_amd_ipc_signal_t> {
        // SAFETY: the caller's promise.
        let page = unsafe { signals.shared_page(signal) };
        let page = page.ok_or_else(|| {
            explained!(
                HSA_STATUS_ERROR_INVALID_ARGUMENT,
                "only a signal made with HSA_AMD_SIGNAL_IPC can be shared"
            )
        })?;
        if let Some(page) = page.upgrade().filter(|_| self.use_legacy.load(Relaxed))
            && let Some((object, _)) = self.name(&page, false)?
        {
            return Ok(hsa_amd_ipc_signal_t {
                handle: legacy::encode(object, 0, SIGNAL | LEGACY),
            });
        }
        let live = page.upgrade().ok_or(HSA_STATUS_ERROR_INVALID_SIGNAL)?;
        // SAFETY: the caller's promise.
        unsafe {
            self.offer(signal.address(), Subject::Signal(page), || {
                live.export().map(drop).map_err(|error| {
                    explained!(HSA_STATUS_ERROR, "cannot export a signal: {error}")
                })
            })
        }
    }

    /// Returns the address of the first `len` bytes of the memory.
    ///
    /// # Safety
    /// The handle must be as its process made it, since nothing else gives a legacy object's size.
    pub unsafe fn attach_memory(
        &self,
        handle: hsa_amd_ipc_memory_t,
        len: usize,
        gpus: GpuSet,
    ) -> Result<usize> {
        let attach = |source: Shared, offset: usize, size: Option<usize>| {
            let size = size.unwrap_or(len);
            ensure!(
                len.div_ceil(page_size()) <= size.div_ceil(page_size()),
                HSA_STATUS_ERROR_INVALID_ARGUMENT,
                "an IPC handle names {size} bytes, not {len}"
            );
            let part = offset..offset.saturating_add(size);
            let imported =
                self.memory
                    .import(source, Some(part), HSA_EXT_POINTER_TYPE_IPC, gpus)?;
            Ok(imported.range.start)
        };
        // SAFETY: the caller's promise.
        let (address, lease) = unsafe { fetch(handle, MEMORY, Some(&self.borrowings), attach) }?;
        lock(&self.leases).extend(lease.map(|lease| (address, lease)));
        Ok(address)
    }

    /// # Safety
    /// The client must have finished with what is there.
    pub unsafe fn detach_memory(&self, address: usize) -> Result<()> {
        // Taken first, since the address may be given out again, and dropped last.
        let _lease = lock(&self.leases).remove(&address);
        // SAFETY: the caller's promise.
        unsafe {
            self.memory
                .release_import(address, HSA_EXT_POINTER_TYPE_IPC)
        }
    }

    /// # Safety
    /// As for [`Signals::attach`] and [`Self::attach_memory`].
    pub unsafe fn attach_signal(
        signals: &Signals,
        handle: hsa_amd_ipc_signal_t,
    ) -> Result<&Signal> {
        // SAFETY: the caller's promise.
        let attach = |page: Shared, _, _| unsafe { signals.attach(page) };
        // SAFETY: the caller's promise.
        Ok(unsafe { fetch(handle, SIGNAL, None, attach) }?.0)
    }
}
