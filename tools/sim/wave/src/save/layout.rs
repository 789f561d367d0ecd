//! The control stack's entries and the waves' records, as debuggers read them.
//!
//! From the top of the stack, a group is an entry with its size and then one for each wave. Their
//! records lie from the end of the area down. A record has the vector registers, the scalar ones,
//! the hardware's and the ttmps, and in a group's first wave the LDS.

use super::ControlStack;
use crate::Target;
use crate::launch::Launch;

/// The command processor keeps two words of its own above the entries. Here they are PM4's no-op.
pub const TOP: [u32; 2] = [0xffff_1000; 2];

const IS_STATE: u32 = 1 << 31;
const ENGINE_MASK: u32 = 7;
const HWREG_AND_TTMP_BYTES: u64 = 128;
const WAVES_PER_UNIT: usize = 32;
const LDS_BYTES_PER_UNIT: u64 = 64 << 10;

/// What a generation fixes.
struct Format {
    /// A wave's entry starts with its scratch slot within its shader engine, in this many bits.
    slot_bits: u32,
    /// The positions of the entry's other fields.
    engine: u32,
    has_scratch: u32,
    first: u32,
    last: u32,
    sgpr_bytes: u64,
    /// Unused, after each record.
    gap: u64,
    /// The least that a chip of the generation has.
    vgpr_bytes_per_unit: u64,
}

const GFX9: Format = Format {
    slot_bits: 9,
    engine: 9,
    has_scratch: 15,
    first: 17,
    last: 16,
    sgpr_bytes: 4 * crate::launch::GFX9_SGPRS as u64,
    gap: 64,
    vgpr_bytes_per_unit: 512 << 10,
};

const GFX11: Format = Format {
    slot_bits: 10,
    engine: 24,
    has_scratch: 11,
    first: 12,
    last: 29,
    sgpr_bytes: 512,
    gap: 0,
    vgpr_bytes_per_unit: 256 << 10,
};

fn format(target: Target) -> Option<&'static Format> {
    match target {
        Target::Gfx90a | Target::Gfx942 => Some(&GFX9),
        Target::Gfx1100 => Some(&GFX11),
        _ => None,
    }
}

pub fn is_known(target: Target) -> bool {
    format(target).is_some()
}

pub struct SavedGroup {
    pub id: [u32; 3],
    pub resident: usize,
    pub waves: Vec<SavedWave>,
}

#[derive(Clone, Copy)]
pub struct SavedWave {
    pub address: u64,
    pub scratch_slot: Option<u32>,
}

/// The format, with the sizes of one dispatch.
pub struct Layout {
    format: &'static Format,
    /// The entry that starts each group.
    state: Vec<u32>,
    waves_per_group: usize,
    vgpr_bytes: u64,
    lds_bytes: u64,
    slots_per_xcc: u32,
    slots_per_engine: u32,
}

impl Layout {
    pub fn new(launch: &Launch) -> Option<Self> {
        let target = launch.dispatch.target;
        let format = format(target)?;
        let (vgprs, lds) = (launch.vgprs as u32, launch.lds_bytes as u32 / 512);
        let state = if target.major() == 9 {
            // The count of scalar registers includes the ttmps.
            let (sgprs, first_agpr) = (crate::launch::GFX9_SGPRS / 16, launch.isa.first_agpr);
            let first_agpr = u32::from(first_agpr) / 4 - 1;
            vec![IS_STATE | (vgprs / 8 - 1) | sgprs << 6 | lds << 9 | first_agpr << 24]
        } else {
            let wave32 = u32::from(launch.lanes == 32);
            let vgprs = vgprs / (4 << wave32) - 1;
            vec![IS_STATE | vgprs | lds << 10 | wave32 << 24, IS_STATE]
        };
        let xccs = launch.xccs() as u32;
        let engines = (launch.dispatch.scratch.shader_engines / xccs).max(1);
        let slots_per_xcc = (launch.scratch_slots() / xccs).max(1);
        Some(Self {
            format,
            state,
            waves_per_group: launch.waves_per_group,
            vgpr_bytes: (4 * launch.lanes * launch.vgprs) as u64,
            lds_bytes: launch.lds_bytes as u64,
            slots_per_xcc,
            slots_per_engine: slots_per_xcc.div_ceil(engines).min(1 << format.slot_bits),
        })
    }

    /// How many groups this many compute units hold.
    pub fn groups_in(&self, units: usize) -> usize {
        let fit = |each: u64, needed: u64| (units as u64 * each / needed.max(1)) as usize;
        let waves = fit(self.format.vgpr_bytes_per_unit, self.vgpr_bytes);
        let groups = waves.min(units * WAVES_PER_UNIT) / self.waves_per_group;
        groups.min(fit(LDS_BYTES_PER_UNIT, self.lds_bytes))
    }

    fn wave_bytes(&self) -> u64 {
        self.vgpr_bytes + self.format.sgpr_bytes + HWREG_AND_TTMP_BYTES + self.format.gap
    }

    pub fn group_bytes(&self, waves: usize) -> u64 {
        waves as u64 * self.wave_bytes() + self.lds_bytes
    }

    /// The records, from `start`, of a group whose waves have these scratch slots.
    pub fn place(&self, start: u64, slots: &[Option<u32>]) -> Vec<SavedWave> {
        let wave = |(&scratch_slot, below): (&Option<u32>, usize)| SavedWave {
            address: start + below as u64 * self.wave_bytes(),
            scratch_slot,
        };
        slots.iter().zip((0..slots.len()).rev()).map(wave).collect()
    }

    pub fn entries(&self, slots: &[Option<u32>]) -> Vec<u32> {
        let format = self.format;
        let scratch = |slot: u32| {
            let (slot, per_engine) = (slot % self.slots_per_xcc, self.slots_per_engine);
            1 << format.has_scratch | (slot / per_engine) << format.engine | (slot % per_engine)
        };
        let waves = slots.iter().enumerate().map(|(index, slot)| {
            slot.map_or(0, scratch)
                | u32::from(index == 0) << format.first
                | u32::from(index + 1 == slots.len()) << format.last
        });
        self.state.iter().copied().chain(waves).collect()
    }

    fn slot(&self, entry: u32, xcc: usize) -> Option<u32> {
        let format = self.format;
        let engine = entry >> format.engine & ENGINE_MASK;
        let first = xcc as u32 * self.slots_per_xcc + engine * self.slots_per_engine;
        (entry >> format.has_scratch & 1 != 0).then_some(first + entry % (1 << format.slot_bits))
    }

    /// The waves of each group in a stack whose records are at `start`, unless it is damaged.
    pub fn parse(
        &self,
        stack: &ControlStack,
        start: u64,
        xcc: usize,
    ) -> Option<Vec<Vec<SavedWave>>> {
        let mut words = stack.words.get(TOP.len()..).unwrap_or_default();
        let (mut groups, mut bytes) = (Vec::new(), stack.wave_bytes);
        while !words.is_empty() {
            let waves = words.get(self.state.len()..)?;
            let is_last = |entry: &u32| entry >> self.format.last & 1 != 0;
            let count = 1 + waves.iter().take(self.waves_per_group).position(is_last)?;
            let slots: Vec<_> = (waves[..count].iter().map(|&it| self.slot(it, xcc))).collect();
            words = words.strip_prefix(&self.entries(&slots)[..])?;
            bytes = bytes.checked_sub(self.group_bytes(count))?;
            groups.push(self.place(start + bytes, &slots));
        }
        (bytes == 0).then_some(groups)
    }
}
