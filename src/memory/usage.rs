//! How much of each pool the process holds. It is counted when asked for, so allocating keeps no tally.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use super::{Memory, Options, Pool};

pub struct Usage<'a> {
    pub pool: Pool<'a>,
    /// Clients' allocations and virtual memory handles, at the sizes that they asked for.
    pub buffers: usize,
    pub bytes: usize,
    /// What the runtime has allocated for itself, such as code.
    pub own_bytes: usize,
    /// Freed, and kept for reuse.
    pub cached_bytes: usize,
}

fn tally<'a, 'map>(
    pools: &'map mut BTreeMap<u64, Usage<'a>>,
    pool: Pool<'a>,
) -> &'map mut Usage<'a> {
    pools.entry(pool.handle()).or_insert(Usage {
        pool,
        buffers: 0,
        bytes: 0,
        own_bytes: 0,
        cached_bytes: 0,
    })
}

impl Usage<'_> {
    fn add(&mut self, size: usize, options: Options) {
        if options.contains(Options::OWN) {
            self.own_bytes += size;
        } else if size > 0 {
            self.buffers += 1;
            self.bytes += size;
        }
    }
}

impl Memory {
    /// Of each pool that has been used. What other threads change meanwhile may be missed.
    pub fn usage(&self) -> Vec<Usage<'_>> {
        let mut pools = BTreeMap::new();
        for block in self.index.blocks() {
            let (pool, options) = self.pool_of(block);
            let records = match block.is_slab.load(Relaxed) {
                true => &block.slab().records,
                false => std::slice::from_ref(&block.single),
            };
            let usage = tally(&mut pools, pool);
            (records.iter()).for_each(|record| usage.add(record.size.load(Relaxed), options));
        }
        for handle in self.describe_handles() {
            tally(&mut pools, handle.pool).add(handle.size, Options::empty());
        }
        for (number, heap) in self.heaps.iter().enumerate() {
            if let Some(heap) = heap.get() {
                let (pool, _) = Pool::of_heap(&self.machine, number);
                tally(&mut pools, pool).cached_bytes += heap.cached_bytes();
            }
        }
        pools.into_values().collect()
    }
}
