//! Judges a workgroup's accesses to its shared memory, the LDS.

use kfdsim_wave::{Operation, Touch, lanes_of};

use crate::Kind;
use crate::finding::{Buffer, Location};
use crate::findings::{Party, Problem};
use crate::kernel::{Step, action_of, action_of_write, clashing_lanes};
use crate::record::{Record, flag, words};

const OVERRUN: Problem = (
    Kind::SharedOverrun,
    "an access is outside the workgroup's shared memory",
);
const RACE: Problem = (
    Kind::SharedRace,
    "two waves use the same shared memory, with no barrier between them",
);
const CLASH: Problem = (
    Kind::SharedRace,
    "two threads store different values at one address at once",
);

/// Hand-written kernels drop a lane's access by giving it an address this far out.
const DELIBERATE: std::ops::Range<u64> = 8 << 20..1 << 31;

const ATOMIC: u32 = flag::ATOMIC | flag::GROUP_ATOMIC;

/// It serves one group after another. A record of an earlier one counts for nothing.
#[derive(Default)]
pub struct SharedMemory {
    /// The write and the read of each word.
    words: Vec<[Record; 2]>,
    /// The loads that have been seen to spin on a word.
    polls: Vec<i32>,
}

impl Step<'_> {
    fn report_shared(&self, problem: Problem, own: Party, other: Option<Party>, address: u64) {
        let buffer = Some(Buffer {
            address: 0,
            size: self.kernel.dispatch.group_segment_size.into(),
            offset: (address as i32).into(),
        });
        let location = || {
            Some(Location {
                memory: "shared".to_owned(),
                address,
                buffer,
            })
        };
        self.kernel
            .station
            .checker
            .report(problem, (own, other), location);
    }

    #[inline(always)]
    fn is_concurrent(&self, other: Record) -> bool {
        other.shares_group(self.own)
            && other.wave != self.own.wave
            && !self.group.orders(other, self.wave)
    }
}

impl SharedMemory {
    /// `polled` is the wave's access before this one, if that read shared memory.
    pub fn touch(&mut self, step: &mut Step, touch: &Touch, polled: Option<(i32, u64)>) {
        let size = u64::from(step.kernel.dispatch.group_segment_size);
        self.words
            .resize(size.div_ceil(4) as usize, Default::default());
        let own = self.classify(step, touch, polled);
        let action = action_of(touch);
        let in_lane = |lane| Party::Gpu(action, own.in_lane(lane).with(0xf));
        let mut lanes = touch.shared;
        for lane in lanes_of(touch.shared) {
            let address = touch.addresses[lane];
            if address + touch.bytes as u64 > size {
                lanes &= !(1 << lane);
                if !DELIBERATE.contains(&address) {
                    step.report_shared(OVERRUN, in_lane(lane), None, address);
                }
            }
        }
        if let Some([first, second]) = clashing_lanes(touch, lanes) {
            step.report_shared(
                CLASH,
                in_lane(second),
                Some(in_lane(first)),
                touch.addresses[first],
            );
        }
        let mut last = u64::MAX;
        for lane in lanes_of(lanes) {
            let address = touch.addresses[lane];
            if std::mem::replace(&mut last, address) == address {
                continue;
            }
            for (word, bytes) in words(address, touch.bytes as u64) {
                let own = own.in_lane(lane).with(bytes);
                match touch.operation {
                    Operation::Load => self.read(step, own, word),
                    _ => self.write(step, own, word, touch, lane),
                }
            }
        }
    }

    /// Nothing marks a flag in shared memory. A load that spins is one, and so may an atomic's result be.
    fn classify(&mut self, step: &mut Step, touch: &Touch, polled: Option<(i32, u64)>) -> Record {
        let (own, address) = (
            step.own,
            touch.addresses[touch.shared.trailing_zeros() as usize],
        );
        match touch.operation {
            Operation::Store => own,
            Operation::Atomic { compares, returns } => {
                let last = self.words.get(address as usize / 4).map(|it| it[0]);
                if returns && last.is_some_and(|it| it.has(ATOMIC) && step.is_concurrent(it)) {
                    step.group.catch_up(step.wave);
                }
                own.with(ATOMIC | if compares { flag::COMPARES } else { 0 })
            }
            Operation::Load => {
                step.group.waves[step.wave].last_shared_read = Some((own.site, address));
                if polled == Some((own.site, address)) && !self.polls.contains(&own.site) {
                    self.polls.push(own.site);
                }
                if !self.polls.contains(&own.site) {
                    return own;
                }
                step.group.catch_up(step.wave);
                own.with(ATOMIC)
            }
        }
    }

    #[inline(always)]
    fn read(&mut self, step: &Step, own: Record, word: u64) {
        let [write, read] = &mut self.words[word as usize / 4];
        if step.is_concurrent(*write) && own.overlaps(*write) && !own.tolerates(*write) {
            let other = Party::Gpu(action_of_write(*write), *write);
            step.report_shared(RACE, Party::Gpu("read", own), Some(other), word);
        }
        // Waves take long turns, so a later write is most likely this wave's own.
        if !step.is_concurrent(*read) {
            *read = own.after(*read);
        }
    }

    #[inline(always)]
    fn write(&mut self, step: &Step, mut own: Record, word: u64, touch: &Touch, lane: usize) {
        let [write, read] = &mut self.words[word as usize / 4];
        let report =
            |other| step.report_shared(RACE, Party::Gpu(action_of(touch), own), Some(other), word);
        let clashes =
            step.is_concurrent(*write) && own.overlaps(*write) && !own.is_atomic_with(*write);
        let memory = touch
            .lds
            .get(touch.addresses[lane] as usize..)
            .and_then(|it| it.get(..touch.bytes));
        if clashes
            && touch.operation == Operation::Store
            && memory == Some(&touch.stored(lane)[..touch.bytes])
        {
            own = own.with(flag::REPEATS);
        } else if clashes {
            report(Party::Gpu(action_of_write(*write), *write));
        } else if step.is_concurrent(*read) && own.overlaps(*read) && !read.tolerates(own) {
            report(Party::Gpu("read", *read));
        }
        *write = own.after(*write);
    }
}
