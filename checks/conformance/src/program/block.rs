//! Memory of any origin, beside the model of what it holds.

use std::fmt;
use std::ops::Range;

use memmap2::MmapMut;
use rocrtst::*;

use super::contents::{Contents, Pattern};

/// How much is read at each end of a long part, where all of it would cost too much.
const SAMPLE: usize = 64 * KIB;

pub enum Origin {
    Pool {
        _buffer: Buffer,
    },
    /// The program's own pages, which are locked from some way in.
    Locked {
        _pages: MmapMut,
    },
    /// Handles that are mapped side by side in one reservation.
    Mapped(Vec<hsa_amd_vmem_alloc_handle_t>),
    /// Another process's.
    Attached,
}

pub struct Block {
    pub origin: Origin,
    /// The GPU whose memory this is, or none for the host's.
    pub home: Option<usize>,
    /// For GPUs.
    pub address: usize,
    /// For the CPU, if this is host memory.
    pub host_address: Option<usize>,
    pub size: usize,
    /// The GPUs that have been given access.
    pub users: Vec<usize>,
    pub contents: Contents,
}

impl Block {
    pub fn new(origin: Origin, home: Option<usize>, address: *mut c_void, size: usize) -> Self {
        let address = address as usize;
        let host_address = home.is_none().then_some(address);
        Self {
            origin,
            home,
            address,
            host_address,
            size,
            users: Vec::from_iter(home),
            contents: Contents::default(),
        }
    }

    pub fn at(&self, offset: usize) -> *mut c_void {
        (self.address + offset) as *mut c_void
    }

    /// The address that blocking copies take.
    pub fn for_host(&self, offset: usize) -> *mut c_void {
        (self.host_address.unwrap_or(self.address) + offset) as *mut c_void
    }

    /// Stock's blocking copies and fills take a range that spans two handles for ordinary memory.
    pub fn is_one_piece(&self) -> bool {
        !matches!(&self.origin, Origin::Mapped(handles) if handles.len() > 1)
    }

    pub fn owner(&self, system: &System) -> hsa_agent_t {
        self.home.map_or(system.cpu, |gpu| system.gpus[gpu])
    }

    /// Gives a GPU access, unless the machine has no path for it.
    pub fn admit(&mut self, system: &System, gpu: usize) -> bool {
        if self.users.contains(&gpu) {
            return true;
        }
        if self
            .home
            .is_some_and(|home| !are_peers(system.gpus[gpu], system.gpus[home]))
        {
            return false;
        }
        self.users.push(gpu);
        self.apply_access(system);
        true
    }

    pub fn apply_access(&self, system: &System) {
        let agents: Vec<_> = self.users.iter().map(|gpu| system.gpus[*gpu]).collect();
        if let Origin::Mapped(_) = self.origin {
            let permissions = HSA_ACCESS_PERMISSION_RW;
            let access = agents
                .iter()
                .map(|&agent_handle| hsa_amd_memory_access_desc_t {
                    permissions,
                    agent_handle,
                });
            let access: Vec<_> = access.collect();
            // SAFETY: the count is the array's, and the range is mapped.
            unsafe { hsa_amd_vmem_set_access(self.at(0), self.size, array(&access), access.len()) }
        } else {
            // SAFETY: the count is the array's, and the allocation is live.
            unsafe {
                hsa_amd_agents_allow_access(agents.len() as u32, array(&agents), null(), self.at(0))
            }
        }
        .check();
    }

    pub fn write(&mut self, window: Range<usize>, pattern: Pattern) {
        assert!(window.end <= self.size);
        let bytes = pattern.bytes(window.len());
        // SAFETY: the window is inside the block, and `bytes` is as long.
        unsafe {
            self.transfer(
                self.for_host(window.start),
                bytes.as_ptr().cast(),
                bytes.len(),
            )
        };
        self.contents.set(window, pattern);
    }

    fn read(&self, window: Range<usize>) -> Vec<u8> {
        assert!(window.end <= self.size);
        let mut bytes = vec![0xa5; window.len()];
        // SAFETY: as in `write`.
        unsafe {
            self.transfer(
                bytes.as_mut_ptr().cast(),
                self.for_host(window.start),
                bytes.len(),
            )
        };
        bytes
    }

    /// # Safety
    /// One side is in this block and the other is ordinary memory. Both hold `length` bytes.
    unsafe fn transfer(&self, to: *mut c_void, from: *const c_void, length: usize) {
        // SAFETY: the caller's promise. No step leaves a GPU working on a block.
        unsafe {
            match self.host_address {
                Some(_) => to.copy_from(from, length),
                None if self.is_one_piece() => hsa_memory_copy(to, from, length).check(),
                None => {
                    let system = System::start();
                    let (stage, done) = (system.host(length), Signal::new(1));
                    let (host, gpu) = ((stage.address, system.cpu), self.owner(&system));
                    if (self.at(0)..self.at(self.size)).contains(&to) {
                        stage.address.copy_from(from, length);
                        start_copy((to, gpu), host, length, &[], &done);
                        done.wait();
                    } else {
                        start_copy(host, (from.cast_mut(), gpu), length, &[], &done);
                        done.wait();
                        to.copy_from(stage.address, length);
                    }
                }
            }
        }
    }

    /// Checks a window, and the bytes on either side that an overrun would reach.
    #[track_caller]
    pub fn check(&self, window: Range<usize>) {
        let window = window.start.saturating_sub(256)..self.size.min(window.end + 256);
        if self.contents.within(window.clone()).next().is_none() {
            return;
        }
        let actual = self.read(window.clone());
        for (part, pattern) in self.contents.within(window.clone()) {
            let (actual, expected) = (
                &actual[part.start - window.start..][..part.len()],
                pattern.bytes(part.len()),
            );
            if actual != expected {
                let at = actual
                    .iter()
                    .zip(&expected)
                    .take_while(|(a, b)| a == b)
                    .count();
                panic!(
                    "byte {} of {self} is {:#x}, and the model has {:#x}",
                    part.start + at,
                    actual[at],
                    expected[at]
                );
            }
        }
    }

    /// Checks both ends and the middle.
    #[track_caller]
    pub fn check_all(&self) {
        if self.size <= 3 * SAMPLE {
            return self.check(0..self.size);
        }
        for start in [0, self.size / 2, self.size - SAMPLE] {
            self.check(start..start + SAMPLE);
        }
    }
}

fn are_peers(gpu: hsa_agent_t, home: hsa_agent_t) -> bool {
    let (pool, attribute) = (home.pool(COARSE), HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS);
    // SAFETY: `info` has room for the attribute.
    HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED
        != info(|it| unsafe { hsa_amd_agent_memory_pool_get_info(gpu, pool, attribute, it) })
}

impl fmt::Display for Block {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let origin = match self.origin {
            Origin::Pool { .. } => "allocated",
            Origin::Locked { .. } => "locked",
            Origin::Mapped(_) => "mapped",
            Origin::Attached => "attached",
        };
        let home = self
            .home
            .map_or("the host".into(), |gpu| format!("GPU {gpu}"));
        write!(out, "{} bytes {origin} on {home}", self.size)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: this value owns the lock, the mapping with its handles, or the attachment.
        unsafe {
            match &self.origin {
                Origin::Pool { .. } => {}
                Origin::Locked { .. } => hsa_amd_memory_unlock(self.for_host(0)).check(),
                Origin::Attached => hsa_amd_ipc_memory_detach(self.at(0)).check(),
                Origin::Mapped(handles) => {
                    hsa_amd_vmem_unmap(self.at(0), self.size).check();
                    handles
                        .iter()
                        .for_each(|it| hsa_amd_vmem_handle_release(*it).check());
                    hsa_amd_vmem_address_free(self.at(0), self.size).check();
                }
            }
        }
    }
}
