//! Spreads the groups of a dispatch over host threads, and takes turns among their waves.
//!
//! A thread normally runs one group at a time. When its groups sleep or run for long, they may be
//! waiting for one that has not started, so it takes on more, as far as scratch has room.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Scope};

use crate::code::Code;
use crate::exec::{Barrier, Core, Group, Tlb};
use crate::launch::Launch;
use crate::save::{Checkpoint, SaveSetup, SavedGroup, Saver};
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
/// A thread with this many halted groups starts no more. Each is slow to save, and a kernel that
/// traps or faults usually does so in all.
const MAX_HALTED: usize = 16;

struct Grid<'a> {
    machine: &'a dyn Machine,
    launch: Launch<'a>,
    saver: Option<Saver<'a>>,
    groups: u64,
    next_group: AtomicU64,
    /// How many groups may be resident.
    room: usize,
    residents: AtomicUsize,
    /// The places among the residents that restored groups have.
    restored: BTreeSet<usize>,
    barrier: Mutex<Barrier>,
    stop: OnceLock<Stop>,
}

/// Runs every workgroup of `dispatch` to its end, or until one wave stops them all.
pub fn run(machine: &dyn Machine, dispatch: &Dispatch) -> Result<(), Stop> {
    run_from(machine, dispatch, None, Checkpoint::default()).map(drop)
}

/// As [`run`], for waves that can be saved. It goes on from a checkpoint, and gives the next if
/// [`Machine::wants_save`] before the end.
pub fn run_until_saved(
    machine: &dyn Machine,
    dispatch: &Dispatch,
    setup: &SaveSetup,
    from: Checkpoint,
) -> Result<Option<Checkpoint>, Stop> {
    run_from(machine, dispatch, Some(setup), from)
}

fn run_from(
    machine: &dyn Machine,
    dispatch: &Dispatch,
    setup: Option<&SaveSetup>,
    from: Checkpoint,
) -> Result<Option<Checkpoint>, Stop> {
    machine.enter();
    let started = Grid::start(machine, dispatch, setup, &from);
    machine.leave();
    let (grid, groups) = match started {
        Ok(Some(started)) => started,
        Err(stop) if !(matches!(stop.cause, Cause::MemoryFault { .. }) && machine.wants_save()) => {
            return Err(stop);
        }
        // No wave has run, so the areas still hold them all.
        _ => return Ok(Some(from)),
    };
    thread::scope(|scope| grid.work(groups, Some(scope)));
    if let Some(stop) = grid.stop.into_inner() {
        return Err(stop);
    }
    let next_group = grid.next_group.into_inner().min(grid.groups);
    let checkpoint = grid.saver.map(|saver| saver.finish(next_group));
    Ok(checkpoint.filter(|it| next_group < grid.groups || !it.ids.is_empty()))
}

impl<'a> Grid<'a> {
    /// Also gives the groups that it has restored. Gives nothing if the next save comes first.
    fn start(
        machine: &'a dyn Machine,
        dispatch: &'a Dispatch,
        setup: Option<&'a SaveSetup>,
        from: &Checkpoint,
    ) -> Result<Option<(Self, Vec<Group>)>, Stop> {
        let at_launch = |cause| Stop {
            pc: dispatch.kernel_object,
            group: [0; 3],
            cause,
        };
        let mut tlb = Tlb::new(machine);
        let launch = Launch::new(dispatch, setup, |address| tlb.read_dword(address));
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
        let saver = setup.map(|setup| Saver::new(&launch, setup));
        let saver = saver.transpose().map_err(at_launch)?;
        let (saved, capacity) = match &saver {
            Some(saver) => (
                saver.read(&launch, from).map_err(at_launch)?,
                saver.capacity(&launch),
            ),
            None => (Vec::new(), usize::MAX),
        };
        let grid = Grid {
            machine,
            room: if dispatch.cooperative {
                launch.max_resident
            } else {
                launch.max_resident.min(capacity).min(MAX_RESIDENT)
            },
            launch,
            saver,
            groups,
            next_group: AtomicU64::new(from.next_group),
            residents: AtomicUsize::new(0),
            restored: saved.iter().map(|group| group.resident).collect(),
            barrier: Mutex::default(),
            stop: OnceLock::new(),
        };
        Ok(grid.restore(&saved)?.map(|groups| (grid, groups)))
    }

    fn core(&self) -> (Code<'_>, Core<'_>) {
        let (launch, can_save) = (&self.launch, self.saver.is_some());
        let core = Core::new(self.machine, launch.dispatch, &self.barrier, can_save);
        (Code::new(self.machine, launch.isa, core.is_watched()), core)
    }

    /// Every group is restored before any runs, since the next save overwrites their records.
    fn restore(&self, saved: &[SavedGroup]) -> Result<Option<Vec<Group>>, Stop> {
        let mut groups = Vec::new();
        let Some(saver) = self.saver.as_ref().filter(|_| !saved.is_empty()) else {
            return Ok(Some(groups));
        };
        let (mut code, mut core) = self.core();
        for saved in saved {
            let mut group = self.launch.relaunch(saved);
            self.poll(&mut core, &group, false)?;
            if self.machine.wants_save() {
                return Ok(None);
            }
            core.restore_group(&mut code, &mut group, saver.handler, &saved.waves)?;
            groups.push(group);
        }
        Ok(Some(groups))
    }

    /// Runs groups until none is left. The first thread has the `scope` to start the others in.
    fn work<'scope>(&'scope self, groups: Vec<Group>, scope: Option<&'scope Scope<'scope, '_>>) {
        self.machine.enter();
        if let Err(stop) = self.take_turns(groups, scope) {
            self.stop.get_or_init(|| stop);
        }
        self.machine.leave();
    }

    fn take_turns<'scope>(
        &'scope self,
        mut groups: Vec<Group>,
        mut scope: Option<&'scope Scope<'scope, '_>>,
    ) -> Result<(), Stop> {
        let (mut code, mut core) = self.core();
        if groups.is_empty() {
            groups.extend(self.admit(1));
        }
        let (mut polled_at, mut progressed_at) = (0, 0);
        while !groups.is_empty() && self.stop.get().is_none() {
            let mut index = 0;
            let mut idle = true;
            while index < groups.len() {
                if let Some(saver) = self.saver.as_ref().filter(|_| self.machine.wants_save()) {
                    core.tlb.revalidate();
                    return groups.iter_mut().try_for_each(|group| {
                        let place = |group: &Group| saver.place(&self.launch, group);
                        core.save_group(&mut code, group, saver.handler, place)
                    });
                }
                let group = &mut groups[index];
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
                let halted = groups.iter().filter(|it| it.has_halted_wave()).count();
                let newcomer = self.admit((halted < MAX_HALTED).into()).next();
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
                self.spread(scope, &mut groups);
            }
        }
        Ok(())
    }

    /// Starts more threads, and shares restored groups with them. Otherwise each save would leave
    /// more groups resident.
    fn spread<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, groups: &mut Vec<Group>) {
        let restored = self.restored.len().min(groups.len());
        let waiting = self.groups.saturating_sub(self.next_group.load(Relaxed)) as usize;
        let spare = waiting.saturating_add(restored.saturating_sub(1));
        let helpers = spare.min(self.launch.dispatch.threads.saturating_sub(1));
        for helper in 1..=helpers {
            let (give, take) = channel();
            let work = move || self.work(take.recv().unwrap_or_default(), None);
            // This thread finishes the grid alone if the host refuses another.
            if thread::Builder::new().spawn_scoped(scope, work).is_ok() {
                let share = (restored + helper - 1) / (helpers + 1);
                give.send(groups.split_off(groups.len() - share))
                    .expect("the thread waits for its share");
            }
        }
    }

    fn poll(&self, core: &mut Core, group: &Group, idle: bool) -> Result<(), Stop> {
        if !self.machine.poll(idle) {
            return Err(group.waves[0].stop(group.id, Cause::Cancelled));
        }
        core.tlb.revalidate();
        Ok(())
    }

    fn claim(&self) -> Option<u64> {
        Some(self.next_group.fetch_add(1, Relaxed)).filter(|&number| number < self.groups)
    }

    /// Starts up to `count` more groups.
    fn admit(&self, count: usize) -> impl Iterator<Item = Group> {
        (0..count).map_while(move |_| {
            let resident = std::iter::repeat_with(|| self.residents.fetch_add(1, Relaxed))
                .find(|resident| !self.restored.contains(resident))
                .filter(|&resident| resident < self.room)?;
            let number = self.claim()?;
            let mut group = self.launch.allocate(resident);
            self.launch.start(&mut group, number);
            Some(group)
        })
    }
}
