//! CPUs and GPUs.

use std::marker::PhantomData;

use rocr_abi::*;
use zerocopy::FromZeros;

use crate::call::{list, out, text, those};
use crate::{Error, Pool, Result, Runtime};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Agent<'r> {
    raw: hsa_agent_t,
    runtime: PhantomData<&'r Runtime>,
}

#[derive(Clone, Copy)]
pub struct Isa<'r> {
    raw: hsa_isa_t,
    runtime: PhantomData<&'r Runtime>,
}

impl<'r> Agent<'r> {
    /// # Safety
    /// `raw` is one of this runtime's agents.
    #[inline]
    pub unsafe fn from_raw(_: &'r Runtime, raw: hsa_agent_t) -> Self {
        let runtime = PhantomData;
        Self { raw, runtime }
    }

    #[inline]
    pub fn raw(self) -> hsa_agent_t {
        self.raw
    }

    pub(crate) fn runtime(self) -> &'r Runtime {
        // SAFETY: an agent is made only from a reference that lasts as long.
        unsafe { Runtime::running() }
    }

    /// # Safety
    /// The query writes a `T`, or the start of one.
    unsafe fn info<T: FromZeros>(self, attribute: hsa_agent_info_t) -> Result<T> {
        // SAFETY: the caller's promise.
        out(|it: *mut T| unsafe { call!(hsa_agent_get_info(self.raw, attribute, it.cast())) })
    }

    attributes! {
        device: hsa_device_type_t = HSA_AGENT_INFO_DEVICE,
        node: u32 = HSA_AMD_AGENT_INFO_DRIVER_NODE_ID,
        compute_units: u32 = HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT,
        pci_domain: u32 = HSA_AMD_AGENT_INFO_DOMAIN,
        pci_id: u32 = HSA_AMD_AGENT_INFO_BDFID,
    }

    pub fn name(self) -> Result<String> {
        // SAFETY: a name takes 64 bytes.
        Ok(text(&unsafe {
            self.info::<[u8; 64]>(HSA_AGENT_INFO_NAME)
        }?))
    }

    pub fn product(self) -> Result<String> {
        // SAFETY: a name takes 64 bytes.
        Ok(text(&unsafe {
            self.info::<[u8; 64]>(HSA_AMD_AGENT_INFO_PRODUCT_NAME)
        }?))
    }

    pub fn uuid(self) -> Result<String> {
        // SAFETY: a UUID takes at most 21 bytes.
        Ok(text(&unsafe {
            self.info::<[u8; 64]>(HSA_AMD_AGENT_INFO_UUID)
        }?))
    }

    pub fn nearest_cpu(self) -> Result<Self> {
        // SAFETY: the query writes an agent.
        let raw = unsafe { self.info(HSA_AMD_AGENT_INFO_NEAREST_CPU) }?;
        match raw {
            hsa_agent_t { handle: 0 } => Err(Error::Missing("the agent has no CPU near it".into())),
            _ => Ok(Self { raw, ..self }),
        }
    }

    /// What it can run, the closest match first.
    pub fn isas(self) -> Result<Vec<Isa<'r>>> {
        let runtime = self.runtime;
        // SAFETY: `list` passes a visitor and its own context.
        list(
            |raw| Isa { raw, runtime },
            |visit, items| unsafe { call!(hsa_agent_iterate_isas(self.raw, visit, items)) },
        )
    }

    pub fn pools(self) -> Result<Vec<Pool<'r>>> {
        // SAFETY: `list` passes a visitor and its own context, and what it visits are pools.
        unsafe {
            list(
                |pool| Pool::from_raw(self.runtime(), pool),
                |visit, items| call!(hsa_amd_agent_iterate_memory_pools(self.raw, visit, items)),
            )
        }
    }

    /// The pools that can be allocated from.
    pub fn global_pools(self) -> Result<Vec<Pool<'r>>> {
        those(self.pools()?, |pool| {
            Ok(pool.segment()? == HSA_AMD_SEGMENT_GLOBAL)
        })
    }

    /// The first pool with exactly these global flags.
    pub fn pool(self, flags: u32) -> Result<Pool<'r>> {
        for pool in self.global_pools()? {
            if pool.flags()? == flags {
                return Ok(pool);
            }
        }
        Err(Error::Missing(format!(
            "the agent has no pool with flags {flags:#x}"
        )))
    }

    /// Each hop on its way to `pool`. There is none to its own memory, or to what it cannot reach.
    pub fn links_to(self, pool: Pool) -> Result<Vec<hsa_amd_memory_pool_link_info_t>> {
        let (agent, pool) = (self.raw, pool.raw());
        // SAFETY: the first query writes a count, and the second that many links.
        unsafe {
            let ask = |attribute, it| {
                call!(hsa_amd_agent_memory_pool_get_info(
                    agent, pool, attribute, it
                ))
            };
            let hops =
                out(|it: *mut u32| ask(HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS, it.cast()))?;
            let mut links = vec![hsa_amd_memory_pool_link_info_t::new_zeroed(); hops as usize];
            if hops > 0 {
                ask(
                    HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO,
                    links.as_mut_ptr().cast(),
                )?;
            }
            Ok(links)
        }
    }
}

impl Isa<'_> {
    pub fn raw(self) -> hsa_isa_t {
        self.raw
    }

    pub fn name(self) -> Result<String> {
        // SAFETY: the first query writes a length, and the second that many bytes and perhaps a null.
        unsafe {
            let ask = |attribute, it| call!(hsa_isa_get_info_alt(self.raw, attribute, it));
            let length = out(|it: *mut u32| ask(HSA_ISA_INFO_NAME_LENGTH, it.cast()))?;
            let mut name = vec![0; length as usize + 1];
            ask(HSA_ISA_INFO_NAME, name.as_mut_ptr().cast())?;
            Ok(text(&name))
        }
    }
}

/// The compiler's target in an ISA's name: `gfx90a` in `amdgcn-amd-amdhsa--gfx90a:xnack-`.
pub fn target_of(isa_name: &str) -> Option<&str> {
    isa_name.split_once("--")?.1.split(':').next()
}
