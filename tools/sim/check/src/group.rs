//! The order within one workgroup: its barriers and releases.

use crate::Kind;
use crate::findings::Problem;
use crate::knowledge::Knowledge;
use crate::record::{LAST_TIME, Record};

const SKIPPED: Problem = (
    Kind::Barrier,
    "a wave ends without reaching a barrier that another waits at",
);
const DIFFERENT: Problem = (
    Kind::Barrier,
    "the waves of a workgroup meet at different barriers",
);

#[derive(Clone, Copy, Default)]
pub struct Wave {
    pub time: u32,
    /// Other waves' accesses before this time are ordered before its own.
    pub horizon: u32,
    barriers: u32,
    /// It, or before a barrier its group, has stored what no release has followed.
    has_unreleased: bool,
    /// It has touched no memory since its release.
    pub just_released: bool,
    /// The instruction and address of its last access, if that read shared memory.
    pub last_shared_read: Option<(i32, u64)>,
}

#[derive(Default)]
pub struct Group {
    pub id: Option<[u32; 3]>,
    pub number: u32,
    pub waves: [Wave; 32],
    time: u32,
    /// How many barriers some wave has passed, the time after the last, and that wave.
    barriers: (u32, u32, Record),
    first_to_end: Option<(u32, Record)>,
    has_stored: bool,
    /// It has stored what only a write-back of the L2 releases.
    has_dirty_lines: bool,
    pub has_released: bool,
    pub is_listed: bool,
    pub has_observed: bool,
    /// It has emptied its caches since it first observed another group.
    pub has_acquired: bool,
    pub has_emptied_scalar_cache: bool,
    pub knowledge: Knowledge,
}

impl Group {
    fn tick(&mut self) -> u32 {
        self.time = LAST_TIME.min(self.time + 1);
        self.time
    }

    /// Whether an access of this group's is ordered before `wave`'s next.
    #[inline(always)]
    pub fn orders(&self, earlier: Record, wave: usize) -> bool {
        let horizon = self.waves[wave % 32].horizon;
        earlier.time() < horizon || horizon == LAST_TIME
    }

    /// `wave` has learned of all that the others have done so far.
    pub fn catch_up(&mut self, wave: usize) {
        let now = self.tick();
        (self.waves[wave].time, self.waves[wave].horizon) = (now, now);
    }

    /// Gives the problem and its other side, if there is one.
    pub fn pass_barrier(
        &mut self,
        wave: usize,
        own: Record,
    ) -> Option<(Problem, &'static str, Record)> {
        self.waves[wave].barriers += 1;
        let count = self.waves[wave].barriers;
        if count > self.barriers.0 {
            self.barriers = (count, self.tick(), own);
        }
        let (_, time, first) = self.barriers;
        let wave = &mut self.waves[wave];
        (wave.time, wave.horizon) = (wave.time.max(time), wave.horizon.max(time));
        wave.has_unreleased |= self.has_stored;
        wave.last_shared_read = None;
        match self.first_to_end.take_if(|ended| ended.0 < count) {
            Some((_, ended)) => Some((SKIPPED, "end", ended)),
            None => (first.site != own.site).then_some((DIFFERENT, "barrier", first)),
        }
    }

    pub fn end(&mut self, wave: usize, own: Record) {
        self.first_to_end
            .get_or_insert((self.waves[wave].barriers, own));
    }

    pub fn store(&mut self, wave: usize, needs_write_back: bool) {
        (self.has_stored, self.waves[wave].has_unreleased) = (true, true);
        self.has_dirty_lines |= needs_write_back;
    }

    pub fn await_stores(&mut self, wave: usize) {
        if self.waves[wave].has_unreleased && !self.has_dirty_lines {
            self.release(wave);
        }
    }

    pub fn release(&mut self, wave: usize) {
        (self.has_released, self.has_dirty_lines) = (true, false);
        let time = self.tick();
        let wave = &mut self.waves[wave];
        (wave.time, wave.has_unreleased, wave.just_released) = (time, false, true);
    }
}
