//! Context save, as the shader engines see it. The kernel's trap handler moves each wave to and from
//! memory. This tells it where, and keeps the control stacks that list the waves.

mod layout;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

pub use layout::{SavedGroup, SavedWave};

use self::layout::Layout;
use crate::exec::Group;
use crate::launch::Launch;
use crate::wave::State;
use crate::{Cause, Target, TrapHandler};

/// What the driver has set for a queue whose waves can be saved.
#[derive(Clone, Debug)]
pub struct SaveSetup {
    /// One for each XCC.
    pub areas: Vec<SaveArea>,
    /// Over all XCCs. No more waves are resident than these can hold.
    pub compute_units: u32,
    /// New waves are told their packet and workgroup in ttmps. gfx942 does that unasked.
    pub sets_ttmps: bool,
    /// A debugger wants new waves to start halted.
    pub halts_new_waves: bool,
}

#[derive(Clone, Debug)]
pub struct SaveArea {
    /// Where registers and LDS go, from the start up.
    pub waves: Range<u64>,
    pub stack_bytes: u64,
}

/// The waves that one XCC has saved.
#[derive(Clone, Debug, Default)]
pub struct ControlStack {
    /// From the top, whose wave is the highest in its area.
    pub words: Vec<u32>,
    /// How much of [`SaveArea::waves`] is in use.
    pub wave_bytes: u64,
}

/// How far a dispatch has come. The default is its start.
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    /// One for each area, or none.
    pub stacks: Vec<ControlStack>,
    pub(crate) next_group: u64,
    /// By the address of each group's first wave. They serve only to name a group in a [`crate::Stop`].
    pub(crate) ids: BTreeMap<u64, [u32; 3]>,
}

impl Target {
    pub fn can_save_waves(self) -> bool {
        layout::is_known(self)
    }
}

/// What has been saved in one area so far.
#[derive(Clone, Default)]
struct Filling {
    /// The entries of each group, from the bottom of the stack.
    entries: Vec<Vec<u32>>,
    words: usize,
    wave_bytes: u64,
    ids: Vec<(u64, [u32; 3])>,
}

pub struct Saver<'a> {
    pub setup: &'a SaveSetup,
    pub handler: TrapHandler,
    layout: Layout,
    fillings: Mutex<Vec<Filling>>,
}

impl<'a> Saver<'a> {
    pub fn new(launch: &Launch, setup: &'a SaveSetup) -> Result<Self, Cause> {
        let dispatch = launch.dispatch;
        let handler = dispatch.trap_handler.filter(|it| it.is_first_level);
        let has_areas = setup.areas.len() >= launch.xccs();
        let (Some(handler), Some(layout), true) = (handler, Layout::new(launch), has_areas) else {
            let why = "saving waves needs the kernel's trap handler, and an area for each XCC";
            return Err(Cause::Undefined(why.into()));
        };
        Ok(Self {
            setup,
            handler,
            layout,
            fillings: Mutex::new(vec![Filling::default(); setup.areas.len()]),
        })
    }

    /// How many groups the compute units can hold, which is what an area is sized for.
    pub fn capacity(&self, launch: &Launch) -> usize {
        let units = self.setup.compute_units as usize / self.setup.areas.len();
        self.layout.groups_in(units).max(1) * launch.xccs()
    }

    /// Finds room for the waves of `group` that have not ended.
    pub fn place(&self, launch: &Launch, group: &Group) -> Result<Vec<SavedWave>, Cause> {
        let live = group.waves.iter().filter(|it| it.state != State::Ended);
        let slots: Vec<_> = live.map(|wave| wave.scratch_slot).collect();
        if slots.is_empty() {
            return Ok(Vec::new());
        }
        let xcc = launch.xcc_of(group.resident);
        let area = &self.setup.areas[xcc];
        let filling = &mut self.fillings.lock().unwrap_or_else(PoisonError::into_inner)[xcc];
        let start = area.waves.start + filling.wave_bytes;
        let entries = self.layout.entries(&slots);
        filling.wave_bytes += self.layout.group_bytes(slots.len());
        filling.words += entries.len();
        filling.entries.push(entries);
        if area.waves.start + filling.wave_bytes > area.waves.end
            || 4 * (layout::TOP.len() + filling.words) as u64 > area.stack_bytes
        {
            return Err(Cause::SaveAreaFull {
                address: area.waves.end,
            });
        }
        let waves = self.layout.place(start, &slots);
        filling.ids.push((waves[0].address, group.id));
        Ok(waves)
    }

    /// The groups that `checkpoint` lists.
    pub fn read(&self, launch: &Launch, checkpoint: &Checkpoint) -> Result<Vec<SavedGroup>, Cause> {
        let mut groups = Vec::new();
        for (xcc, (stack, area)) in checkpoint.stacks.iter().zip(&self.setup.areas).enumerate() {
            let listed = self.layout.parse(stack, area.waves.start, xcc);
            let damaged = || Cause::Undefined("the control stack is not of this dispatch".into());
            for (index, waves) in listed.ok_or_else(damaged)?.into_iter().enumerate() {
                let resident = launch.resident_at(xcc, index, waves[0].scratch_slot);
                groups.push(SavedGroup {
                    id: *checkpoint.ids.get(&waves[0].address).ok_or_else(damaged)?,
                    resident: resident.ok_or_else(damaged)?,
                    waves,
                });
            }
        }
        Ok(groups)
    }

    pub fn finish(self, next_group: u64) -> Checkpoint {
        let fillings = self.fillings.into_inner();
        let fillings = fillings.unwrap_or_else(PoisonError::into_inner);
        let stack = |filling: &Filling| {
            let top = layout::TOP.iter().filter(|_| filling.words != 0);
            let entries = filling.entries.iter().rev().flatten();
            ControlStack {
                words: top.chain(entries).copied().collect(),
                wave_bytes: filling.wave_bytes,
            }
        };
        Checkpoint {
            stacks: fillings.iter().map(stack).collect(),
            next_group,
            ids: fillings.into_iter().flat_map(|it| it.ids).collect(),
        }
    }
}
