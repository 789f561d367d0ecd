//! One running kernel, and the watcher that each of its host threads has.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use kfdsim_gpu::KernelAudit;
use kfdsim_wave::{Dispatch, Event, Operation, Scope, Site, Target, Touch, Watcher, lanes_of};

use crate::clock::{Clock, Number};
use crate::code::CodeObject;
use crate::finding::Side;
use crate::findings::{Party, Problem};
use crate::global::GlobalMemory;
use crate::group::Group;
use crate::knowledge::{Links, Node};
use crate::order::{Order, Origin};
use crate::record::{GROUP_MASK, Record, flag};
use crate::shared::SharedMemory;
use crate::stream::Station;

/// The word that stands for the barrier of a cooperative launch.
const GRID_BARRIER: Node = Node::Word(0);

/// What names a kernel's side of a finding, long after it has ended.
pub struct Launch {
    pub target: Target,
    entry: u64,
    pub object: Option<Arc<CodeObject>>,
    grid: [u32; 3],
    workgroup: [u32; 3],
    lanes: u32,
}

impl Launch {
    fn groups(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid[axis].div_ceil(self.workgroup[axis].max(1)).max(1))
    }

    /// The same for each launch of one kernel.
    pub fn identity(&self) -> u64 {
        let object = self.object.as_ref().map_or(0, |it| Arc::as_ptr(it).addr());
        self.entry ^ (object as u64).rotate_left(32)
    }

    pub fn describe(&self, record: Record, side: &mut Side) {
        let split = |number: u32, [x, y, _]: [u32; 3]| [number % x, number / x % y, number / x / y];
        let id = split(record.group(), self.groups());
        let size = [0, 1, 2].map(|axis| {
            let before = id[axis].saturating_mul(self.workgroup[axis]);
            self.workgroup[axis]
                .min(self.grid[axis].saturating_sub(before))
                .max(1)
        });
        let (wave, pc) = (
            record.wave % 32,
            self.entry.wrapping_add_signed(record.site.into()),
        );
        let object = self.object.as_ref();
        side.by = "kernel".to_owned();
        side.kernel = object.and_then(|it| it.function_at(self.entry));
        side.source = object.and_then(|it| it.source_of(pc)).unwrap_or_default();
        (side.instruction, side.workgroup, side.wave) = (Some(record.site), Some(id), Some(wave));
        if record.bytes() != 0 {
            side.lane = Some(record.lane());
            side.thread = Some(split(wave * self.lanes + record.lane(), size));
        }
    }
}

pub struct Kernel {
    pub(crate) station: Station,
    pub number: Number,
    pub origin: Origin,
    pub launch: Arc<Launch>,
    pub dispatch: Dispatch,
    /// What is ordered before it. Flags that it reads add to that, and `gains` counts how often.
    clock: Mutex<Arc<Clock>>,
    gains: AtomicU32,
    pub links: Mutex<Links>,
    has_told_host: AtomicBool,
    pub has_cached_write: AtomicBool,
}

impl Kernel {
    pub(crate) fn start(station: Station, dispatch: &Dispatch) -> Self {
        let launch = Arc::new(Launch {
            target: dispatch.target,
            entry: dispatch.entry(),
            object: station.code.around(dispatch.entry()),
            grid: dispatch.grid,
            workgroup: dispatch.workgroup.map(u32::from),
            lanes: dispatch.lanes() as u32,
        });
        let mut order = station.checker.order();
        let (number, origin) = station.start(&mut order, Scope::Group, Some(launch.clone()));
        order.running.insert(number);
        let clock = Mutex::new(Arc::new(order.lines[station.line].start.clone()));
        drop(order);
        Self {
            station,
            number,
            origin,
            launch,
            dispatch: dispatch.clone(),
            clock,
            gains: AtomicU32::new(0),
            links: Mutex::default(),
            has_told_host: AtomicBool::new(false),
            has_cached_write: AtomicBool::new(false),
        }
    }

    /// Replaces a copy of its clock, if that is out of date.
    pub fn refresh(&self, copy: &mut (u32, Arc<Clock>)) {
        let gains = self.gains.load(Acquire);
        if gains != copy.0 {
            *copy = (gains, self.clock.lock().unwrap().clone());
        }
    }

    /// It has read a flag that vouches for `news`, and is taken to make the right fences.
    pub fn gain(&self, news: impl FnOnce(&Order) -> Clock) {
        let order = &mut *self.station.checker.order();
        let mut news = news(order);
        news.acquire(self.origin.gpu);
        self.station.learn(order, &news);
        Arc::make_mut(&mut self.clock.lock().unwrap()).join(&news);
        self.gains.fetch_add(1, Release);
    }

    /// It has written what may be a flag that the host polls.
    pub fn tell_host(&self) {
        if !self.has_told_host.swap(true, Relaxed) {
            let order = &mut *self.station.checker.order();
            let clock = order.vouched_by(self.number);
            self.station.checker.tell_host(order, &clock);
        }
    }

    /// Makes a group's release, and what it has observed, known to those that observe it.
    pub fn publish(&self, group: &mut Group) {
        if group.has_released && (!group.is_listed || !group.knowledge.unshared.is_empty()) {
            let observed = group.knowledge.unshared.drain(..);
            self.links
                .lock()
                .unwrap()
                .add(Node::Group(group.number), observed);
            group.is_listed = true;
        }
    }
}

impl Drop for Kernel {
    fn drop(&mut self) {
        let Station { checker, line, .. } = self.station;
        let mut order = checker.order();
        order.running.remove(&self.number);
        order.lines[line]
            .end
            .finish(line, self.number, Scope::Group);
        drop(order);
        checker.findings.write_counts();
    }
}

impl KernelAudit for Kernel {
    fn watcher(&self) -> Box<dyn Watcher + Send + '_> {
        let clock = (self.gains.load(Acquire), self.clock.lock().unwrap().clone());
        Box::new(Thread {
            kernel: self,
            residents: Default::default(),
            global: GlobalMemory::new(self, clock),
        })
    }
}

/// One instruction of one wave.
pub struct Step<'a> {
    pub kernel: &'a Kernel,
    pub group: &'a mut Group,
    pub wave: usize,
    /// Its record, with no lane or bytes.
    pub own: Record,
}

impl Step<'_> {
    fn report_barrier(&self, (problem, action, other): (Problem, &'static str, Record)) {
        let sides = (
            Party::Gpu("barrier", self.own),
            Some(Party::Gpu(action, other)),
        );
        self.kernel.station.checker.report(problem, sides, || None);
    }
}

pub fn action_of(touch: &Touch) -> &'static str {
    match touch.operation {
        Operation::Load => "read",
        Operation::Store => "write",
        Operation::Atomic { .. } => "atomic",
    }
}

pub fn action_of_write(record: Record) -> &'static str {
    if record.has(flag::GROUP_ATOMIC) {
        "atomic"
    } else {
        "write"
    }
}

/// Two of `lanes` that store different values at one address, in the one instruction.
pub fn clashing_lanes(touch: &Touch, lanes: u64) -> Option<[usize; 2]> {
    let address = |lane: usize| touch.addresses[lane];
    if touch.operation != Operation::Store
        || lanes_of(lanes).map(address).is_sorted_by(|a, b| a < b)
    {
        return None;
    }
    let mut sorted = Vec::from_iter(lanes_of(lanes));
    sorted.sort_by_key(|&lane| address(lane));
    let differ =
        |[a, b]: [usize; 2]| touch.stored(a)[..touch.bytes] != touch.stored(b)[..touch.bytes];
    let mut pairs = sorted.windows(2).map(|pair| [pair[0], pair[1]]);
    pairs.find(|&[a, b]| address(a) == address(b) && differ([a, b]))
}

struct Thread<'a> {
    kernel: &'a Kernel,
    residents: foldhash::HashMap<usize, Box<(Group, SharedMemory)>>,
    global: GlobalMemory<'a>,
}

impl Watcher for Thread<'_> {
    fn see(&mut self, site: &Site, event: Event) {
        let (kernel, wave) = (self.kernel, site.wave);
        let (group, shared) = &mut **self.residents.entry(site.resident).or_default();
        if group.id != Some(site.group) {
            let ([x, y, z], [columns, rows, _]) = (site.group, kernel.launch.groups());
            *group = Group::default();
            group.id = Some(site.group);
            group.number = z
                .wrapping_mul(rows)
                .wrapping_add(y)
                .wrapping_mul(columns)
                .wrapping_add(x)
                & GROUP_MASK;
        }
        let distance = site.pc.wrapping_sub(kernel.launch.entry) as i32;
        let own = Record::of_wave(
            kernel.number,
            distance,
            [group.number, wave as u32],
            group.waves[wave].time,
        );
        let mut step = Step {
            kernel,
            group,
            wave,
            own,
        };
        match event {
            Event::Touch(touch) => {
                let polled = step.group.waves[wave].last_shared_read.take();
                if touch.shared != 0 {
                    shared.touch(&mut step, touch, polled);
                }
                if touch.global != 0 {
                    self.global.touch(&mut step, touch);
                }
            }
            Event::Loaded(touch) => self.global.observe(&mut step, touch),
            Event::Barrier => {
                let problem = step.group.pass_barrier(wave, own);
                problem.into_iter().for_each(|it| step.report_barrier(it));
            }
            Event::End => group.end(wave, own),
            Event::GridArrival => {
                kernel.publish(group);
                let arrival = (Node::Group(group.number), own.time());
                let has_released = group.has_released.then_some(arrival);
                kernel.links.lock().unwrap().add(GRID_BARRIER, has_released);
            }
            Event::GridBarrier => {
                group.knowledge.observe((GRID_BARRIER, 0));
                group.has_observed = true;
            }
            Event::StoresDone => group.await_stores(wave),
            Event::WriteBack => group.release(wave),
            Event::Invalidate(scope) => {
                group.has_acquired |= group.has_observed;
                kernel.station.checker.gpus[kernel.origin.gpu].invalidate(scope);
            }
            Event::InvalidateScalar => group.has_emptied_scalar_cache = true,
        }
    }
}
