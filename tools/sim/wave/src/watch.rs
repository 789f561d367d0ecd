//! What a checker is shown of a running kernel.

/// How widely an access is coherent, or a fence acts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    #[default]
    Wave,
    Group,
    Agent,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Load,
    Store,
    Atomic { compares: bool, returns: bool },
}

/// Which caches an access goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    Vector,
    Scalar,
    Fetch,
}

/// One instruction's access to global or shared memory. Scratch is left out.
pub struct Touch<'a> {
    pub operation: Operation,
    pub path: Path,
    pub scope: Scope,
    /// For each lane.
    pub bytes: usize,
    /// The lanes in each kind of memory. An address in shared memory is an offset.
    pub global: u64,
    pub shared: u64,
    pub addresses: &'a [u64],
    /// What a store writes, as rows of dwords.
    pub data: &'a [[u32; 64]],
    pub lds: &'a [u8],
}

impl<'a> Touch<'a> {
    /// A read of `bytes` bytes by a wave as a whole.
    pub fn uniform(path: Path, address: &'a u64, bytes: usize) -> Self {
        Self {
            operation: Operation::Load,
            path,
            scope: Scope::Wave,
            bytes,
            global: 1,
            shared: 0,
            addresses: std::slice::from_ref(address),
            data: &[],
            lds: &[],
        }
    }

    pub fn stored(&self, lane: usize) -> [u8; 16] {
        zerocopy::transmute!([0, 1, 2, 3].map(|row| self.data.get(row).map_or(0, |it| it[lane])))
    }

    /// The aligned word at `word`, with what the lane stores in it.
    #[inline(always)]
    pub fn stored_word(&self, lane: usize, word: u64) -> u32 {
        let row = |index: i64| {
            self.data
                .get(index as usize)
                .map_or(0, |it| u64::from(it[lane]))
        };
        let offset = word.wrapping_sub(self.addresses[lane]) as i64;
        ((row((offset >> 2) + 1) << 32 | row(offset >> 2)) >> (8 * (offset & 3))) as u32
    }
}

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// It comes before the access.
    Touch(&'a Touch<'a>),
    /// This comes after an atomic load of global memory, or an atomic with a result.
    Loaded(&'a Touch<'a>),
    /// The wave has passed its group's barrier.
    Barrier,
    GridArrival,
    GridBarrier,
    /// The wave has waited for all of its stores.
    StoresDone,
    /// These act at least on all of the GPU.
    WriteBack,
    Invalidate(Scope),
    InvalidateScalar,
    End,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Site {
    /// The group's place among those that are resident together.
    pub resident: usize,
    pub group: [u32; 3],
    pub wave: usize,
    pub pc: u64,
}

/// Each host thread of a dispatch has its own. It is not shown trap handlers.
pub trait Watcher {
    fn see(&mut self, site: &Site, event: Event);
}
