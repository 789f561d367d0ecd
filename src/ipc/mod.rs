//! Handles by which another process gets memory or a signal.
//!
//! A handle is the name of this process's socket, a random token, and what kind of thing it names.

mod socket;

use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, Weak};

use foldhash::HashMap;
use socket::{Offer, Server, Token};
use zerocopy::{FromBytes, IntoBytes};

use crate::abi::*;
use crate::agent::Machine;
use crate::error::Result;
use crate::memory::Memory;
use crate::signal::{Signal, Signals};
use crate::thunk::{Buffer, GpuSet, Lazy, lock};

const MEMORY: u32 = u32::from_le_bytes(*b"mem1");
const SIGNAL: u32 = u32::from_le_bytes(*b"sig1");

#[derive(Clone)]
enum Subject {
    Memory { address: usize, len: usize },
    Signal(Weak<Buffer>),
}

#[derive(Default)]
struct Offers {
    by_token: HashMap<Token, Subject>,
    by_address: HashMap<usize, Token>,
}

pub struct Ipc {
    server: Lazy<Server>,
    offers: Arc<Mutex<Offers>>,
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
        self.by_address
            .remove(&address)
            .map(|token| self.by_token.remove(&token));
    }
}

fn fetch(handle: hsa_amd_ipc_memory_t, wanted: u32) -> Result<Offer> {
    let [high, low, a, b, c, d, kind, _] = handle.handle;
    ensure!(
        kind == wanted,
        HSA_STATUS_ERROR_INVALID_ARGUMENT,
        "an IPC handle is of another kind, or not from a process that uses this runtime"
    );
    socket::request([high, low], [a, b, c, d]).map_err(|error| {
        explained!(
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "cannot attach an IPC handle: {error}"
        )
    })
}

impl Ipc {
    pub fn new(machine: Arc<Machine>, memory: Arc<Memory>) -> Self {
        Self {
            server: Lazy::new(),
            offers: Arc::default(),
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
                        memory
                            .export(address, len)
                            .ok()
                            .map(|(dmabuf, offset)| Offer {
                                dmabuf,
                                part: [offset, len],
                            })
                    }
                    Subject::Signal(page) => Some(Offer {
                        dmabuf: page.upgrade()?.export().ok()?,
                        part: [0; 2],
                    }),
                }
            })
        })
    }

    /// Offering one thing again gives the same handle. `on_first` runs only the first time.
    fn offer(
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
    pub fn offer_memory(&self, address: usize, len: usize) -> Result<hsa_amd_ipc_memory_t> {
        let info = self
            .memory
            .pointer_info(address)
            .filter(|info| info.kind == HSA_EXT_POINTER_TYPE_HSA);
        ensure!(
            info.is_some_and(|info| (info.gpu_start, info.size) == (address, len)),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "the {len} bytes at {address:#x} are not a whole allocation, so they cannot be shared"
        );
        self.offer(address, Subject::Memory { address, len }, || {
            self.memory.export(address, len)?;
            let offers = self.offers.clone();
            self.memory.add_free_callback(
                address,
                (0, Box::new(move || lock(&offers).withdraw(address))),
            )
        })
    }

    pub fn offer_signal(&self, signals: &Signals, signal: Signal) -> Result<hsa_amd_ipc_signal_t> {
        let page = signals.shared_page(signal);
        let page = page.ok_or_else(|| {
            explained!(
                HSA_STATUS_ERROR_INVALID_ARGUMENT,
                "only a signal made with HSA_AMD_SIGNAL_IPC can be shared"
            )
        })?;
        self.offer(signal.address(), Subject::Signal(page), || Ok(()))
    }

    /// Returns the address of the first `len` bytes of the memory.
    pub fn attach_memory(
        &self,
        handle: hsa_amd_ipc_memory_t,
        len: usize,
        gpus: GpuSet,
    ) -> Result<usize> {
        let Offer {
            dmabuf,
            part: [offset, size],
        } = fetch(handle, MEMORY)?;
        ensure!(
            len <= size,
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "an IPC handle names {size} bytes, not {len}"
        );
        let part = offset..offset.saturating_add(size);
        Ok(self
            .memory
            .import(dmabuf.as_fd(), Some(part), HSA_EXT_POINTER_TYPE_IPC, gpus)?
            .range
            .start)
    }

    pub fn attach_signal(signals: &Signals, handle: hsa_amd_ipc_signal_t) -> Result<Signal> {
        signals.attach(fetch(handle, SIGNAL)?.dmabuf.as_fd())
    }
}
