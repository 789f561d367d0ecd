//! Shared virtual memory: the process's own pages, which the kernel maps and migrates on demand.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::abi::*;
use crate::agent::{Agent, Machine};
use crate::error::Result;
use crate::memory::pages_around;
use crate::signal::{Condition, KeptSignal, Signal, Signals};
use crate::thunk::uapi::kfd::{SvmAttribute, SvmFlags, svm};
use crate::thunk::{self, Region, lock, svm_attribute};

/// A migration of 2^18 pages is the largest that is worth its latency.
const LARGEST_GRANULARITY: u64 = 18;

struct Prefetch {
    pages: Range<usize>,
    location: u32,
    /// What may be dropped first, in its reservation.
    discarded: Option<Discard>,
}

pub type Discard = (Arc<Region>, Range<usize>);

pub struct SharedMemory {
    machine: Arc<Machine>,
    /// Prefetches that wait for their dependencies, oldest first.
    waiting: Mutex<Vec<Arc<Prefetch>>>,
}

fn refused(pages: &Range<usize>, error: thunk::Error) -> hsa_status_t {
    explained!(
        HSA_STATUS_ERROR,
        "the kernel will not share the pages {pages:#x?}: {error}"
    )
}

/// The kernel's name for an agent's memory.
fn location(agent: &Agent) -> u32 {
    agent
        .gpu
        .as_ref()
        .map_or(svm::LOCATION_SYSMEM, |gpu| gpu.device.gpu_id)
}

fn kind_of(pair: &hsa_amd_svm_attribute_pair_t) -> hsa_amd_svm_attribute_t {
    hsa_amd_svm_attribute_t(pair.attribute.try_into().unwrap_or(u32::MAX))
}

/// The flag behind an attribute that is either on or off.
fn switch(kind: hsa_amd_svm_attribute_t) -> Option<SvmFlags> {
    Some(match kind {
        HSA_AMD_SVM_ATTRIB_READ_ONLY => SvmFlags::GPU_RO,
        HSA_AMD_SVM_ATTRIB_HIVE_LOCAL => SvmFlags::HIVE_LOCAL,
        HSA_AMD_SVM_ATTRIB_READ_MOSTLY => SvmFlags::GPU_READ_MOSTLY,
        HSA_AMD_SVM_ATTRIB_GPU_EXEC => SvmFlags::GPU_EXEC,
        _ => return None,
    })
}

const ACCESS_KINDS: [(hsa_amd_svm_attribute_t, u32); 3] = [
    (HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, svm::ATTR_ACCESS),
    (
        HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE,
        svm::ATTR_ACCESS_IN_PLACE,
    ),
    (HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS, svm::ATTR_NO_ACCESS),
];

impl SharedMemory {
    pub fn new(machine: Arc<Machine>) -> Arc<Self> {
        Arc::new(Self {
            machine,
            waiting: Mutex::default(),
        })
    }

    fn agent(&self, handle: u64) -> Result<&Agent> {
        self.machine.agent(hsa_agent_t { handle })
    }

    fn handle_at(&self, place: u32) -> u64 {
        self.machine
            .agents
            .iter()
            .find(|agent| location(agent) == place)
            .map_or(0, |agent| agent.handle().handle)
    }

    /// # Safety
    /// The pages must be the caller's to show to GPUs.
    pub unsafe fn set(
        &self,
        address: usize,
        size: usize,
        pairs: &[hsa_amd_svm_attribute_pair_t],
    ) -> Result<()> {
        let (mut attributes, mut seen) = (Vec::new(), Vec::new());
        let [mut off, mut on] = [SvmFlags::empty(); 2];
        let mut turn = |flag, is_on| *(if is_on { &mut on } else { &mut off }) |= flag;
        for pair in pairs {
            let (kind, value) = (kind_of(pair), pair.value);
            let access = ACCESS_KINDS
                .iter()
                .find(|access| access.0 == kind)
                .map(|access| access.1);
            // An agent's handle is never an attribute's number.
            let subject = if access.is_some() {
                value
            } else {
                pair.attribute
            };
            ensure!(
                !seen.contains(&subject),
                HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
                "{kind:?} repeats an earlier attribute"
            );
            seen.push(subject);
            match (kind, switch(kind), access) {
                (_, Some(flag), _) => turn(flag, value != 0),
                (_, _, Some(access)) => match &self.agent(value)?.gpu {
                    Some(gpu) => attributes.push(svm_attribute(access, gpu.device.gpu_id)),
                    None => turn(SvmFlags::HOST_ACCESS, access != svm::ATTR_NO_ACCESS),
                },
                (HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, ..)
                    if value <= HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED.0.into() =>
                {
                    turn(
                        SvmFlags::COHERENT,
                        value == HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED.0.into(),
                    );
                }
                (HSA_AMD_SVM_ATTRIB_MIGRATION_GRANULARITY, ..) => {
                    attributes.push(svm_attribute(
                        svm::ATTR_GRANULARITY,
                        value.min(LARGEST_GRANULARITY) as u32,
                    ));
                }
                (HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, ..) => {
                    let place = if value == 0 {
                        svm::LOCATION_UNDEFINED
                    } else {
                        location(self.agent(value)?)
                    };
                    attributes.push(svm_attribute(svm::ATTR_PREFERRED_LOC, place));
                }
                _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
            }
        }
        // The CPUs share one flag, and any that keeps access keeps it for all.
        let flags = [(svm::ATTR_CLR_FLAGS, off - on), (svm::ATTR_SET_FLAGS, on)];
        attributes.extend(
            flags
                .iter()
                .filter(|(_, flags)| !flags.is_empty())
                .map(|(kind, flags)| svm_attribute(*kind, flags.bits())),
        );
        let pages = pages_around(address, size)?;
        // SAFETY: the caller's promise.
        unsafe {
            self.machine
                .driver
                .set_svm_attributes(pages.clone(), &attributes)
        }
        .map_err(|error| refused(&pages, error))
    }

    /// Answers each pair with what holds for all of the range.
    pub fn get(
        &self,
        address: usize,
        size: usize,
        pairs: &mut [hsa_amd_svm_attribute_pair_t],
    ) -> Result<()> {
        let general = [
            svm::ATTR_SET_FLAGS,
            svm::ATTR_CLR_FLAGS,
            svm::ATTR_GRANULARITY,
            svm::ATTR_PREFERRED_LOC,
            svm::ATTR_PREFETCH_LOC,
        ];
        let mut replies = general.map(|kind| svm_attribute(kind, 0)).to_vec();
        for pair in pairs
            .iter()
            .filter(|pair| kind_of(pair) == HSA_AMD_SVM_ATTRIB_ACCESS_QUERY)
        {
            let query = self
                .agent(pair.value)?
                .gpu
                .as_ref()
                .map(|gpu| svm_attribute(svm::ATTR_ACCESS, gpu.device.gpu_id));
            replies.extend(query.filter(|query| {
                replies[general.len()..]
                    .iter()
                    .all(|other| other.value != query.value)
            }));
        }
        let pages = pages_around(address, size)?;
        // Held across the call, so that a prefetch is seen either here or by the kernel.
        let waiting = lock(&self.waiting);
        self.machine
            .driver
            .get_svm_attributes(pages.clone(), &mut replies)
            .map_err(|error| refused(&pages, error))?;
        let [on, off, granularity, preferred, prefetched] =
            std::array::from_fn(|index| replies[index].value);
        let [on, off] = [on, off].map(SvmFlags::from_bits_retain);
        for pair in pairs {
            match (kind_of(pair), switch(kind_of(pair))) {
                (_, Some(flag)) => pair.value = (on & flag).bits().into(),
                (HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, _) => pair.value = grain(on, off).0.into(),
                (HSA_AMD_SVM_ATTRIB_MIGRATION_GRANULARITY, _) => pair.value = granularity.into(),
                (HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, _) => {
                    pair.value = self.handle_at(preferred)
                }
                (HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION, _) => {
                    pair.value = self.handle_at(destination(&waiting, &pages, prefetched))
                }
                (HSA_AMD_SVM_ATTRIB_ACCESS_QUERY, _) => {
                    pair.attribute = access(self.agent(pair.value)?, on, &replies[general.len()..])
                        .0
                        .into()
                }
                _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
            }
        }
        Ok(())
    }

    /// Moves pages to `agent` once each dependency has been zero, and then decrements `completion`.
    pub fn prefetch(
        self: &Arc<Self>,
        signals: &Arc<Signals>,
        (address, size): (usize, usize),
        agent: &Agent,
        dependencies: Vec<KeptSignal>,
        completion: Option<KeptSignal>,
    ) -> Result<()> {
        let prefetch = Prefetch {
            pages: pages_around(address, size)?,
            location: location(agent),
            discarded: None,
        };
        self.schedule(signals, vec![prefetch.into()], dependencies, completion)
    }

    /// As [`Self::prefetch`], but first brings each range to the host and lets its pages be dropped.
    ///
    /// # Safety
    /// Nothing may rely on what the ranges hold by then.
    pub unsafe fn discard(
        self: &Arc<Self>,
        signals: &Arc<Signals>,
        ranges: Vec<(Discard, &Agent)>,
        dependencies: Vec<KeptSignal>,
        completion: Option<KeptSignal>,
    ) -> Result<()> {
        let prefetches = ranges.into_iter().map(|((region, range), agent)| {
            Ok(Arc::new(Prefetch {
                pages: pages_around(range.start, range.len())?,
                location: location(agent),
                discarded: Some((region, range)),
            }))
        });
        self.schedule(
            signals,
            prefetches.collect::<Result<_>>()?,
            dependencies,
            completion,
        )
    }

    fn schedule(
        self: &Arc<Self>,
        signals: &Arc<Signals>,
        prefetches: Vec<Arc<Prefetch>>,
        dependencies: Vec<KeptSignal>,
        completion: Option<KeptSignal>,
    ) -> Result<()> {
        lock(&self.waiting).extend_from_slice(&prefetches);
        let (this, mine) = (self.clone(), prefetches.clone());
        let migrate = move || {
            mine.iter().for_each(|prefetch| this.carry_out(prefetch));
            this.forget(&mine);
            if let Some(signal) = completion {
                signal.with(Signal::decrement);
            }
        };
        after(signals, dependencies, Box::new(migrate)).inspect_err(|_| self.forget(&prefetches))
    }

    fn carry_out(
        &self,
        Prefetch {
            pages,
            location,
            discarded,
        }: &Prefetch,
    ) {
        // The pages stay usable where they are, so the client goes on.
        let move_to = |location| {
            let moved = self.machine.driver.prefetch_pages(pages.clone(), location);
            let _ = moved.map_err(|error| refused(pages, error));
        };
        if let Some((region, range)) = discarded {
            move_to(svm::LOCATION_SYSMEM);
            // SAFETY: the promise made to `discard`.
            unsafe { region.discard(range.clone()) };
        }
        if discarded.is_none() || *location != svm::LOCATION_SYSMEM {
            move_to(*location);
        }
    }

    /// Those of one call lie together.
    fn forget(&self, prefetches: &[Arc<Prefetch>]) {
        let mut waiting = lock(&self.waiting);
        if let Some(first) = waiting
            .iter()
            .position(|it| Arc::ptr_eq(it, &prefetches[0]))
        {
            waiting.drain(first..first + prefetches.len());
        }
    }
}

/// Runs `work` on the handlers' thread, once each of `dependencies` has been zero.
fn after(
    signals: &Arc<Signals>,
    mut dependencies: Vec<KeptSignal>,
    work: Box<dyn FnOnce() + Send>,
) -> Result<()> {
    let Some(next) = dependencies.pop() else {
        return signals.defer(work);
    };
    let (pool, mut rest) = (Arc::downgrade(signals), Some((dependencies, work)));
    let proceed = move |_| {
        if let Some((pool, (dependencies, work))) = pool.upgrade().zip(rest.take()) {
            // This fails only once the runtime is shutting down.
            let _ = after(&pool, dependencies, work);
        }
        false
    };
    let watched = next.with(|next| signals.watch(next, Condition::ZERO, Box::new(proceed)));
    watched.unwrap_or(Err(HSA_STATUS_ERROR_INVALID_SIGNAL))
}

fn grain(on: SvmFlags, off: SvmFlags) -> hsa_amd_svm_model_t {
    match [on, off].map(|flags| flags.contains(SvmFlags::COHERENT)) {
        [true, _] => HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED,
        [_, true] => HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED,
        _ => HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE,
    }
}

fn access(agent: &Agent, on: SvmFlags, replies: &[SvmAttribute]) -> hsa_amd_svm_attribute_t {
    let kind = match &agent.gpu {
        Some(gpu) => replies
            .iter()
            .find(|reply| reply.value == gpu.device.gpu_id)
            .map(|reply| reply.kind),
        None => on
            .contains(SvmFlags::HOST_ACCESS)
            .then_some(svm::ATTR_ACCESS),
    };
    ACCESS_KINDS
        .iter()
        .find(|access| Some(access.1) == kind)
        .map_or(HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS, |access| access.0)
}

/// Where all of `pages` will be once the waiting prefetches have run, given where they last went.
fn destination(waiting: &[Arc<Prefetch>], pages: &Range<usize>, last: u32) -> u32 {
    waiting.iter().fold(last, |place, prefetch| {
        let Range { start, end } = prefetch.pages;
        if start <= pages.start && pages.end <= end {
            prefetch.location
        } else if start < pages.end && pages.start < end && prefetch.location != place {
            svm::LOCATION_UNDEFINED
        } else {
            place
        }
    })
}
