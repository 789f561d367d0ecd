//! Steps that get memory and give it back.

use memmap2::MmapMut;
use rocrtst::*;

use super::actor::Actor;
use super::block::{Block, Origin};
use super::contents::Pattern;

const PAGE: usize = 4 * KIB;
/// Stock carves VRAM of up to this size out of blocks that it reuses as they are.
const STOCK_BLOCK: usize = 2 * MIB;
const MOST_BLOCKS: usize = 40;

impl Actor<'_> {
    /// The most that one more block in `home` may take, so that a correct runtime never runs out.
    fn room(&self, home: Option<usize>) -> usize {
        let budget = match (home, self.plan.machine.tight_vram) {
            (Some(_), Some(vram)) => vram / 4,
            (Some(_), None) => self.plan.machine.scaled(5 << 30),
            (None, _) => self.plan.machine.scaled(2 << 30),
        };
        (budget / self.company)
            .saturating_sub(self.held(home))
            .max(64 * KIB)
    }

    pub fn held(&self, home: Option<usize>) -> usize {
        self.blocks
            .iter()
            .filter(|it| it.home == home)
            .map(|it| it.size)
            .sum()
    }

    fn home(&mut self) -> Option<usize> {
        self.rng.bool().then(|| self.gpu())
    }

    pub fn block_size(&mut self, home: Option<usize>) -> usize {
        let most = self
            .pick(&[MIB, 16 * MIB, 16 * MIB, usize::MAX])
            .min(self.room(home));
        if self.one_in(4) {
            self.amount((most / 16).max(1)..=most)
        } else {
            self.size(most)
        }
    }

    fn pool(&mut self, home: Option<usize>) -> hsa_amd_memory_pool_t {
        let pools = home
            .map_or(self.system.cpu, |gpu| self.system.gpus[gpu])
            .global_pools();
        let pool = if self.rng.bool() {
            pools[0]
        } else {
            self.pick(&pools)
        };
        self.note(format!("pool with flags {:#x}", pool.flags()));
        pool
    }

    /// Allocates, and checks that memory which stock gets from the kernel is zero.
    fn block_from(
        &mut self,
        pool: hsa_amd_memory_pool_t,
        home: Option<usize>,
        size: usize,
    ) -> Block {
        self.note(format!("allocate {size} bytes on {home:?}"));
        let buffer = pool.allocate(size);
        let address = buffer.address;
        assert!(
            (address as usize).is_multiple_of(PAGE),
            "an allocation is not aligned to a page"
        );
        let mut block = Block::new(Origin::Pool { _buffer: buffer }, home, address, size);
        if home.is_none() || size > STOCK_BLOCK {
            block.contents.set(0..size, Pattern::word(0));
            block.check_all();
        }
        block
    }

    pub fn new_block(&mut self, home: Option<usize>, size: usize) -> Block {
        let pool = self.pool(home);
        self.block_from(pool, home, size)
    }

    /// Writes to the places that `Block::check_all` reads.
    pub fn soil(&mut self, block: &mut Block) {
        let length = self.amount(1..=block.size.div_ceil(2).min(8 * KIB));
        for start in [0, block.size / 2, block.size - length] {
            block.write(start..start + length, Pattern::noise(self.rng.u32(..)));
        }
    }

    /// Takes a block out, for `keep` to put back. It is a new one if there are few.
    pub fn take(&mut self) -> Block {
        if self.blocks.len() > 2 {
            return self.blocks.swap_remove(self.rng.usize(..self.blocks.len()));
        }
        let (home, size) = (self.home(), self.size(4 * MIB));
        let mut block = self.new_block(home, size);
        self.soil(&mut block);
        block
    }

    pub fn keep(&mut self, block: Block) {
        if self.blocks.len() >= MOST_BLOCKS {
            free(self);
        }
        self.blocks.push(block);
    }

    fn describe(&mut self, block: &Block) {
        let info = pointer_info(block.for_host(self.offset(block.size, 1)));
        self.note(format!(
            "pointer info: {:?}, {} bytes, flags {:#x}, starts there: {}, has that owner: {}",
            info.r#type,
            info.sizeInBytes,
            info.global_flags,
            info.agentBaseAddress == block.at(0),
            info.agentOwner == block.owner(self.system),
        ));
    }
}

pub fn allocate(actor: &mut Actor) {
    let home = actor.home();
    let size = actor.block_size(home);
    let mut block = actor.new_block(home, size);
    actor.describe(&block);
    actor.soil(&mut block);
    actor.keep(block);
}

pub fn free(actor: &mut Actor) {
    let block = actor.take();
    actor.note(format!("free {block}"));
    block.check_all();
}

/// Frees used memory and asks for as much again, which is what a cache would serve.
fn recycle(actor: &mut Actor, home: Option<usize>, before_free: impl Fn(&mut Actor, &Block)) {
    let (pool, size) = (actor.pool(home), actor.block_size(home));
    for _ in 0..actor.rng.usize(2..8) {
        let less = if actor.rng.bool() {
            0
        } else {
            actor.rng.usize(..=size / 8)
        };
        let mut block = actor.block_from(pool, home, size - less);
        actor.soil(&mut block);
        block.check_all();
        before_free(actor, &block);
    }
}

pub fn reuse(actor: &mut Actor) {
    let home = actor.home();
    recycle(actor, home, |_, _| {});
}

pub fn protect(actor: &mut Actor) {
    recycle(actor, None, |actor, block| {
        let pages = block.size.div_ceil(PAGE);
        let count = if actor.rng.bool() { pages } else { 1 };
        let (first, protection) = (
            actor.offset(pages, count),
            actor.pick(&[libc::PROT_NONE, libc::PROT_READ]),
        );
        actor.note(format!(
            "mprotect {count} pages from page {first} to {protection}, and free"
        ));
        // SAFETY: the pages are the block's, which is freed without another access.
        let status = unsafe { libc::mprotect(block.at(first * PAGE), count * PAGE, protection) };
        assert_eq!(status, 0);
    });
}

/// Now and then waits for long enough that caches are being emptied as the next steps run.
pub fn idle(actor: &mut Actor) {
    if actor.one_in(6) {
        std::thread::sleep(std::time::Duration::from_millis(actor.rng.u64(500..2100)));
        reuse(actor);
    }
}

pub fn lock(actor: &mut Actor) {
    let (size, lead) = (
        actor.block_size(None),
        actor.pick(&[0, 0, 4, 100, PAGE - 4]),
    );
    actor.note(format!("lock {size} bytes, {lead} into a page"));
    let mut pages = MmapMut::map_anon(lead + size).unwrap();
    let start = pages[lead..].as_mut_ptr().cast();
    // SAFETY: the pages are mapped until the block has unlocked them.
    let address = out(|it| unsafe { hsa_amd_memory_lock(start, size, null_mut(), 0, it) });
    let mut block = Block::new(Origin::Locked { _pages: pages }, None, address, size);
    block.host_address = Some(start as usize);
    block.users = (0..actor.system.gpus.len()).collect();
    block.contents.set(0..size, Pattern::word(0));
    actor.soil(&mut block);
    actor.keep(block);
}

pub fn map(actor: &mut Actor) {
    let supported: bool = system_info(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED);
    actor.note(format!("virtual memory is supported: {supported}"));
    if !supported {
        return;
    }
    let (gpu, count) = (actor.gpu(), actor.rng.usize(1..=3));
    let each = (actor.block_size(Some(gpu)) / count + 1).next_multiple_of(PAGE);
    actor.note(format!("map {count} handles of {each} bytes on GPU {gpu}"));
    let pool = actor.system.gpus[gpu].pool(COARSE);
    // SAFETY: `out` passes a valid pointer.
    let address = out(|it| unsafe { hsa_amd_vmem_address_reserve(it, count * each, 0, 0) });
    // SAFETY: as above, and each handle goes to its own part of the reservation.
    let handles = (0..count).map(|index| unsafe {
        let handle = out(|it| hsa_amd_vmem_handle_create(pool, each, MEMORY_TYPE_PINNED, 0, it));
        hsa_amd_vmem_map(address.byte_add(index * each), each, 0, handle, 0).check();
        handle
    });
    let mut block = Block::new(
        Origin::Mapped(handles.collect()),
        Some(gpu),
        address,
        count * each,
    );
    block.apply_access(actor.system);
    block.contents.set(0..block.size, Pattern::word(0));
    block.check_all();
    actor.soil(&mut block);
    actor.keep(block);
}
