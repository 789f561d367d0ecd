//! The index of allocations, with the little that it needs of the allocator.

pub mod index;
mod radix;

mod extents {
    /// The checks use only the first pages of a slab.
    pub const SLAB_PAGES: usize = 64;
}

mod postmortem {
    pub struct Released {
        pub start: usize,
        pub len: usize,
        pub size: Option<usize>,
        pub heap: u32,
    }

    #[derive(Default)]
    pub struct History;

    impl History {
        pub fn record(&mut self, _: Released) {}

        pub fn at(&self, _: usize) -> Option<Released> {
            None
        }
    }
}
