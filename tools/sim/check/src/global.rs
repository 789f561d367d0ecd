//! Judges a kernel's accesses to global memory.

mod bounds;
mod flags;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use kfdsim_wave::{Operation, Path, Scope, Touch, lanes_of};

use self::bounds::{Frame, Frames};
use crate::cache::{self, Caching, Copy, STALE};
use crate::clock::{Clock, Number};
use crate::findings::{Party, Problem};
use crate::kernel::{Kernel, Step, action_of, action_of_write, clashing_lanes};
use crate::order::Origin;
use crate::record::{LAST_TIME, Record, bits_of, flag, words};
use crate::shadow::{Page, Plane, index_of};
use crate::{Kind, PAGE, own_memory};

pub const RACE_OF_QUEUES: Problem = (
    Kind::Race,
    "two queues use the same memory, and no signal, event or wait orders them",
);
const RACE_OF_PACKETS: Problem = (
    Kind::Race,
    "two packets of a queue use the same memory, and the later has no barrier bit",
);
const RACE_OF_GROUPS: Problem = (
    Kind::Race,
    "two workgroups use the same memory, and no release and acquire order them",
);
const RACE_OF_WAVES: Problem = (
    Kind::Race,
    "two waves use the same memory, with no barrier between them",
);
const CLASH: Problem = (
    Kind::Race,
    "two threads store different values at one address at once",
);
const NO_ACQUIRE: Problem = (
    Kind::Visibility,
    "a workgroup reads what another has released, and has made no acquire",
);
const SCALAR: Problem = (
    Kind::Visibility,
    "a kernel reads its own write through the scalar cache, as if the memory were constant",
);
const UNWRITTEN: Problem = (
    Kind::Unwritten,
    "a kernel reads device memory that nothing has written",
);

/// What is known of other work.
struct Others<'a> {
    kernel: &'a Kernel,
    clock: (u32, Arc<Clock>),
    origins: foldhash::HashMap<Number, Origin>,
}

impl Others<'_> {
    fn origin(&mut self, work: Number) -> Origin {
        let checker = self.kernel.station.checker;
        *self
            .origins
            .entry(work)
            .or_insert_with(|| checker.order().work(work).origin)
    }

    fn has_finished(&mut self, work: Number) -> bool {
        self.kernel.refresh(&mut self.clock);
        let line = self.origin(work).line;
        self.clock.1.marks(line).finished >= work
    }
}

pub struct GlobalMemory<'a> {
    frames: Frames<'a>,
    others: Others<'a>,
    /// How much the host had learned when this thread last polled its memory.
    host_changes: Option<u64>,
}

/// The part of one instruction that is in one page.
struct Visit<'a, 'k, 's> {
    step: &'a mut Step<'s>,
    others: &'a mut Others<'k>,
    touch: &'a Touch<'a>,
    frame: &'a Frame,
    writes: &'a mut Plane,
    reads: &'a mut Plane,
    copy: &'a mut Copy,
    used_by_cpu: &'a mut Option<Number>,
    /// The other works whose write and whose read were last found harmless.
    settled: [Number; 2],
}

impl<'a> GlobalMemory<'a> {
    pub fn new(kernel: &'a Kernel, clock: (u32, Arc<Clock>)) -> Self {
        Self {
            frames: Frames::new(kernel),
            others: Others {
                kernel,
                clock,
                origins: Default::default(),
            },
            host_changes: None,
        }
    }

    pub fn touch(&mut self, step: &mut Step, touch: &Touch) {
        let (kernel, own) = (step.kernel, flags::classify(step, touch));
        let (checker, gpu) = (kernel.station.checker, kernel.origin.gpu);
        let clash = clashing_lanes(touch, touch.global);
        if let Some(lanes) = clash.filter(|_| !own.has(flag::GROUP_ATOMIC)) {
            let [first, second] =
                lanes.map(|lane| Party::Gpu("write", own.in_lane(lane).with(0xf)));
            checker.report(CLASH, (second, Some(first)), || {
                checker.locate(touch.addresses[lanes[0]], None)
            });
        }
        self.frames.revalidate();
        let (len, mut last) = (touch.bytes as u64, None);
        // Each lane's bytes, cut at the end of a page.
        let mut pieces = lanes_of(touch.global)
            .filter(|&lane| {
                clash.is_some()
                    || last.replace(touch.addresses[lane]) != Some(touch.addresses[lane])
            })
            .flat_map(|lane| {
                let address = touch.addresses[lane];
                let first = len.min(PAGE - address % PAGE);
                let rest = (first < len).then(|| (lane, address.wrapping_add(first), len - first));
                std::iter::once((lane, address, first)).chain(rest)
            })
            .peekable();
        while let Some(&(lane, start, _)) = pieces.peek() {
            let Some(frame) = self.frames.around(start, touch, own.in_lane(lane)) else {
                // The wave faults here.
                return;
            };
            let page = &mut *frame.page.lock().unwrap();
            let Page {
                writes,
                reads,
                copies,
                used_by_cpu,
            } = page;
            let copy = checker.gpus[gpu].copy(copies, gpu, frame.caching);
            let others = &mut self.others;
            let mut visit = Visit {
                step,
                others,
                touch,
                frame,
                writes,
                reads,
                copy,
                used_by_cpu,
                settled: [0; 2],
            };
            while let Some((lane, address, len)) = pieces.next_if(|it| it.1 / PAGE == start / PAGE)
            {
                let own = own.in_lane(lane);
                let len = frame.within_bounds(kernel, touch, own, address, len);
                for (word, bytes) in words(address, len) {
                    match touch.operation {
                        Operation::Load => visit.read(own.with(bytes), word),
                        _ => visit.write(own.with(bytes), word, lane),
                    }
                }
            }
            if touch.operation != Operation::Load {
                visit.note_write(own.in_lane(lane).with(0xf), start);
            }
        }
    }
}

impl Visit<'_, '_, '_> {
    #[inline(always)]
    fn memory(&self, word: u64) -> u32 {
        // SAFETY: the frame keeps its page mapped, as the interpreter's own translation does.
        unsafe { AtomicU32::from_ptr((self.frame.host + word % PAGE) as *mut u32) }.load(Relaxed)
    }

    #[cold]
    fn report(&self, problem: Problem, own: Record, other: Option<Party>, word: u64) {
        let (checker, address) = (
            self.step.kernel.station.checker,
            word + u64::from(own.bytes().trailing_zeros()),
        );
        let sides = (Party::Gpu(action_of(self.touch), own), other);
        checker.report(problem, sides, || {
            checker.locate(address, Some(self.frame.is_vram))
        });
    }

    /// The race that there is if `earlier` conflicts with this wave's access.
    fn race_with(&mut self, earlier: Record, own: Record) -> Option<Problem> {
        let Step {
            kernel,
            group,
            wave,
            ..
        } = &mut *self.step;
        if earlier.work != own.work {
            let is_same_queue = self.others.origin(earlier.work).line == kernel.origin.line;
            let problem = if is_same_queue {
                RACE_OF_PACKETS
            } else {
                RACE_OF_QUEUES
            };
            return (!self.others.has_finished(earlier.work)).then_some(problem);
        }
        let is_same_group = earlier.shares_group(own);
        let is_ordered = earlier.wave == own.wave
            || is_same_group && group.orders(earlier, *wave)
            || group.has_observed
                && (earlier.time() == LAST_TIME
                    || group.knowledge.covers(
                        earlier.group(),
                        earlier.time(),
                        &kernel.links.lock().unwrap(),
                    ));
        (!is_ordered).then_some(if is_same_group {
            RACE_OF_WAVES
        } else {
            RACE_OF_GROUPS
        })
    }

    #[inline(always)]
    fn read(&mut self, own: Record, word: u64) {
        let index = index_of(word);
        let write = self.writes.get(index);
        if write.work < self.frame.fresh_since {
            self.read_unwritten(own, word);
        }
        let is_own = write.shares_wave(own) && self.touch.path == Path::Vector;
        let is_settled = write.work == self.settled[0]
            || write.work == 0
            || is_own
            || self.judge_write(write, own, word);
        let agrees = self.copy.read(index, self.memory(word), own.bytes());
        if !agrees && is_settled && write.work != own.work && !own.has(flag::ATOMIC) {
            self.read_stale(write, own, word);
        }
        let read = self.reads.get(index);
        if self.replaces(read, write, own) {
            self.reads.set(index, own.after(read));
        }
    }

    /// Only one read of a word is kept: the one that a later write is likelier to race with.
    #[inline(always)]
    fn replaces(&mut self, read: Record, write: Record, own: Record) -> bool {
        if read.work == own.work {
            return read.wave == own.wave
                || read.shares_group(own) && self.step.group.orders(read, self.step.wave);
        }
        if read.work == self.settled[1] || read.work == 0 {
            return true;
        }
        if self.others.has_finished(read.work) {
            self.settled[1] = read.work;
            return true;
        }
        write.work != 0 && self.others.origin(write.work).line == self.others.origin(read.work).line
    }

    #[cold]
    fn read_unwritten(&mut self, own: Record, word: u64) {
        let allocation = Some(self.frame.fresh_since);
        if *self.used_by_cpu == allocation || self.touch.path == Path::Fetch {
            return;
        }
        let start = self.touch.addresses[own.lane() as usize];
        let is_written = |(other, _)| {
            other / PAGE != word / PAGE
                || self.writes.get(index_of(other)).work >= self.frame.fresh_since
        };
        let is_excused = match self.touch.path {
            // A structure is loaded with its padding.
            Path::Vector => words(start, self.touch.bytes as u64).any(is_written),
            // A scalar load may be wider than the source asked for.
            _ => word / 4 != start / 4,
        };
        if self.frame.is_used_by_cpu(|| own_memory::has_used(word)) {
            *self.used_by_cpu = allocation;
        } else if !is_excused {
            self.report(UNWRITTEN, own, None, word);
        }
    }

    #[cold]
    fn read_stale(&mut self, write: Record, own: Record, word: u64) {
        let origin = self.step.kernel.origin;
        let is_of_another = write.work != 0 && !self.others.origin(write.work).shares_l2(origin);
        let other = if is_of_another {
            Party::Gpu("write", write)
        } else {
            Party::Host("write")
        };
        self.report(STALE, own, Some(other), word);
    }

    /// Judges an access by the last write. Says whether that is over and done with.
    #[inline(never)]
    fn judge_write(&mut self, write: Record, own: Record, word: u64) -> bool {
        let (kernel, is_read) = (self.step.kernel, self.touch.operation == Operation::Load);
        let is_foreign = write.work != own.work;
        let writer = if is_foreign {
            self.others.origin(write.work)
        } else {
            kernel.origin
        };
        let needs_no_order = match is_read {
            true => own.tolerates(write),
            false => own.is_atomic_with(write),
        };
        if !own.overlaps(write) || needs_no_order && !is_foreign {
            return false;
        }
        let reads_l1 = is_read && !own.has(flag::ATOMIC) && self.touch.path != Path::Fetch;
        let problem = match self.race_with(write, own) {
            Some(_) if needs_no_order => return false,
            Some(race) => Some(race),
            None if is_foreign => {
                let accessor = (kernel.origin, self.frame.caching);
                cache::hazard(
                    &self.others.clock.1,
                    (write, writer),
                    accessor,
                    (!is_read, reads_l1),
                )
            }
            None if reads_l1 => self.hazard_within_kernel(write, own),
            None => None,
        };
        match problem {
            Some(problem) => self.report(
                problem,
                own,
                Some(Party::Gpu(action_of_write(write), write)),
                word,
            ),
            // An atomic write may be harmless where a plain one of the same work is not.
            None if is_foreign && !write.has(flag::ATOMIC) => self.settled[0] = write.work,
            None => {}
        }
        problem.is_none()
    }

    fn hazard_within_kernel(&self, write: Record, own: Record) -> Option<Problem> {
        let group = &self.step.group;
        if self.touch.path == Path::Scalar {
            let is_first = self.touch.bytes <= 4;
            return (is_first && !group.has_emptied_scalar_cache).then_some(SCALAR);
        }
        let is_cached = self.frame.caching != Caching::Bypassed;
        (is_cached && !write.shares_group(own) && !group.has_acquired).then_some(NO_ACQUIRE)
    }

    #[inline(always)]
    fn write(&mut self, mut own: Record, word: u64, lane: usize) {
        let (index, before) = (index_of(word), self.memory(word));
        let (write, read) = (self.writes.get(index), self.reads.get(index));
        let after = (self.touch.operation == Operation::Store).then(|| {
            let stored = self.touch.stored_word(lane, word);
            before & !bits_of(own.bytes()) | stored & bits_of(own.bytes())
        });
        if write.work != 0 && write.work != self.settled[0] && !write.shares_wave(own) {
            if after.is_none() {
                flags::pass_on(self, write, word);
            }
            let repeats = after
                .is_some_and(|after| after == before || self.is_pending(write, own, index, after));
            if repeats && own.overlaps(write) && self.race_with(write, own).is_some() {
                own = own.with(flag::REPEATS);
            } else {
                self.judge_write(write, own, word);
            }
        }
        if read.work != 0 && read.work != self.settled[1] && !read.shares_wave(own) {
            self.judge_read(read, own, word);
        }
        self.writes.set(index, own.after(write));
        match after {
            Some(value) => {
                let stays_dirty = self.frame.caching == Caching::Cached && !own.has(flag::ATOMIC);
                self.copy
                    .write(index, [before, value, bits_of(own.bytes())], stays_dirty);
            }
            None => {
                self.copy.drop_word(index);
                flags::count(self, own, word);
            }
        }
    }

    /// Whether `write` stores the same bytes. Its thread may not have got them to memory yet.
    #[inline(always)]
    fn is_pending(&mut self, write: Record, own: Record, index: usize, value: u32) -> bool {
        let gpu = self.step.kernel.origin.gpu;
        let is_of_this_gpus_kernel = |it: Origin| it.gpu == gpu && it.reach < Scope::Agent;
        (self.copy.last_value(index) ^ value) & bits_of(own.bytes()) == 0
            && !write.has(flag::GROUP_ATOMIC)
            && (write.work == own.work || is_of_this_gpus_kernel(self.others.origin(write.work)))
    }

    #[inline(never)]
    fn judge_read(&mut self, read: Record, own: Record, word: u64) {
        if !own.overlaps(read) || read.tolerates(own) {
            return;
        }
        match self.race_with(read, own) {
            Some(race) => self.report(race, own, Some(Party::Gpu("read", read)), word),
            None if read.work != own.work => self.settled[1] = read.work,
            None => {}
        }
    }

    /// What follows from any write to this page.
    fn note_write(&mut self, own: Record, address: u64) {
        let (kernel, frame) = (self.step.kernel, self.frame);
        let Origin {
            gpu,
            line,
            stores_show_scope,
            ..
        } = kernel.origin;
        let checker = kernel.station.checker;
        let stays_in_l2 =
            frame.caching != Caching::Bypassed && !(own.has(flag::ATOMIC) && stores_show_scope);
        if self.touch.operation == Operation::Store {
            let needs_write_back = stays_in_l2 && kernel.launch.target.has_l2_per_xcc();
            self.step.group.store(self.step.wave, needs_write_back);
        }
        if frame.caching == Caching::Cached {
            let addresses = [frame.host, address & !(PAGE - 1)];
            checker.gpus[gpu].list_dirty(self.copy, &frame.page, addresses, frame.is_vram);
        }
        if frame.caching == Caching::Bypassed && own.has(flag::SIGNALS) {
            kernel.tell_host();
        }
        // The runtime promises that its own kernels' results are in memory.
        let is_for_host = !frame.is_vram || kernel.launch.object.is_none();
        if stays_in_l2
            && is_for_host
            && self.touch.scope < Scope::System
            && !kernel.has_cached_write.swap(true, Relaxed)
        {
            checker.order().lines[line]
                .cached_writes
                .push_back((own, address));
        }
    }
}
