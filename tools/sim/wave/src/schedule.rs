//! Spreads the groups of a dispatch over host threads, and takes turns among their waves.
//!
//! A thread normally runs one group at a time. When its groups sleep or run for long, they may be
//! waiting for one that has not started, so it takes on more, as far as scratch has room.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Scope};

use crate::code::Code;
use crate::exec::{Barrier, Core, Group, Tlb};
use crate::launch::Launch;
use crate::wave::State;
use crate::{Cause, Dispatch, Machine, Stop};

/// Instructions that a wave runs before the next has its turn.
const SLICE: u32 = 4096;
/// Instructions after which a dispatch is worth starting more threads for.
const WORTH_SPREADING: u64 = 20_000;
/// Instructions per resident group, with none ending, after which a thread doubles its groups.
const PATIENCE: u64 = 2_000_000;
/// The most groups that are resident together, unless the dispatch is cooperative.
const MAX_RESIDENT: usize = 1024;

struct Grid<'a> {
    machine: &'a dyn Machine,
    launch: Launch<'a>,
    groups: u64,
    next_group: AtomicU64,
    residents: AtomicUsize,
    barrier: Mutex<Barrier>,
    stop: OnceLock<Stop>,
}

/// Runs every workgroup of `dispatch` to its end, or until one wave stops them all.
pub fn run(machine: &dyn Machine, dispatch: &Dispatch) -> Result<(), Stop> {
    let at_launch = |cause| Stop {
        pc: dispatch.kernel_object,
        group: [0; 3],
        cause,
    };
    machine.enter();
    let mut tlb = Tlb::new(machine);
    let launch = Launch::new(dispatch, |address| tlb.read_dword(address));
    machine.leave();
    let launch = launch.map_err(at_launch)?;
    let groups = launch
        .groups
        .iter()
        .fold(1u64, |product, &count| product.saturating_mul(count.into()));
    if dispatch.cooperative && groups > launch.max_resident as u64 {
        let room = launch.max_resident;
        return Err(at_launch(Cause::Undefined(format!(
            "a cooperative launch of {groups} workgroups has scratch for {room}"
        ))));
    }
    let grid = Grid {
        machine,
        launch,
        groups,
        next_group: AtomicU64::new(0),
        residents: AtomicUsize::new(0),
        barrier: Mutex::default(),
        stop: OnceLock::new(),
    };
    thread::scope(|scope| grid.work(Some(scope)));
    grid.stop.into_inner().map_or(Ok(()), Err)
}

impl Grid<'_> {
    /// Runs groups until none is left. The first thread has the `scope` to start the others in.
    fn work<'scope>(&'scope self, scope: Option<&'scope Scope<'scope, '_>>) {
        self.machine.enter();
        if let Err(stop) = self.take_turns(scope) {
            self.stop.get_or_init(|| stop);
        }
        self.machine.leave();
    }

    fn take_turns<'scope>(
        &'scope self,
        mut scope: Option<&'scope Scope<'scope, '_>>,
    ) -> Result<(), Stop> {
        let mut code = Code::new(self.machine, self.launch.isa);
        let mut core = Core::new(self.machine, self.launch.dispatch, &self.barrier);
        let mut groups: Vec<Group> = self.admit(1).collect();
        let (mut polled_at, mut progressed_at) = (0, 0);
        while !groups.is_empty() && self.stop.get().is_none() {
            let mut index = 0;
            let mut idle = true;
            while let Some(group) = groups.get_mut(index) {
                let before = core.executed;
                idle &= core.run_group(&mut code, group, SLICE)?;
                index += 1;
                if core.executed - polled_at >= SLICE.into() || core.executed == before {
                    polled_at = core.executed;
                    self.poll(&mut core, group, false)?;
                }
                if group.waves.iter().all(|wave| wave.state == State::Ended) {
                    (progressed_at, idle) = (core.executed, false);
                    if let Some(number) = self.claim() {
                        self.launch.start(group, number);
                    } else {
                        index -= 1;
                        groups.remove(index);
                    }
                }
            }
            if idle {
                // Only one at a time: waves that wait for the host gain nothing from company.
                let newcomer = self.admit(1).next();
                self.poll(
                    &mut core,
                    &groups[0],
                    newcomer.is_none() || !self.launch.dispatch.cooperative,
                )?;
                groups.extend(newcomer);
            }
            let patience = if self.launch.dispatch.cooperative {
                0
            } else {
                PATIENCE * groups.len() as u64
            };
            if core.executed - progressed_at > patience {
                progressed_at = core.executed;
                groups.extend(self.admit(groups.len()));
            }
            if core.executed > WORTH_SPREADING
                && let Some(scope) = scope.take()
            {
                let waiting = self.groups.saturating_sub(self.next_group.load(Relaxed));
                for _ in (1..self.launch.dispatch.threads).take(waiting as usize) {
                    // This thread finishes the grid alone if the host refuses another.
                    let _ = thread::Builder::new().spawn_scoped(scope, || self.work(None));
                }
            }
        }
        Ok(())
    }

    fn poll(&self, core: &mut Core, group: &Group, idle: bool) -> Result<(), Stop> {
        if !self.machine.poll(idle) {
            return Err(Stop {
                pc: group.waves[0].pc,
                group: group.id,
                cause: Cause::Cancelled,
            });
        }
        core.tlb.revalidate();
        Ok(())
    }

    fn claim(&self) -> Option<u64> {
        Some(self.next_group.fetch_add(1, Relaxed)).filter(|&number| number < self.groups)
    }

    /// Starts up to `count` more groups.
    fn admit(&self, count: usize) -> impl Iterator<Item = Group> {
        let cap = if self.launch.dispatch.cooperative {
            usize::MAX
        } else {
            MAX_RESIDENT
        };
        let room = self.launch.max_resident.min(cap);
        (0..count).map_while(move |_| {
            let resident =
                Some(self.residents.fetch_add(1, Relaxed)).filter(|&resident| resident < room)?;
            let number = self.claim()?;
            let mut group = self.launch.allocate(resident);
            self.launch.start(&mut group, number);
            Some(group)
        })
    }
}
