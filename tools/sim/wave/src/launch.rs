//! The state that waves start in, from the kernel descriptor and the queue's registers.

use crate::decode::Isa;
use crate::exec::{Barrier, Group};
use crate::inst::sgpr;
use crate::save::{SaveSetup, SavedGroup};
use crate::wave::{State, UNINITIALISED, Wave, halves, hwreg};
use crate::{Cause, Dispatch, Target};

/// Firmware that preloads arguments skips the prologue that would load them.
const PRELOAD_PROLOGUE_BYTES: u64 = 256;
const LDS_GRANULE: usize = 512;
/// Every wave is given all of them, which puts VCC and FLAT_SCRATCH where instructions name them.
pub const GFX9_SGPRS: u32 = 112;

pub struct Launch<'a> {
    pub dispatch: &'a Dispatch,
    pub isa: Isa,
    pub entry: u64,
    /// Groups per axis.
    pub groups: [u32; 3],
    /// How many groups scratch has room for at once.
    pub max_resident: usize,
    pub lanes: usize,
    pub vgprs: usize,
    pub waves_per_group: usize,
    pub lds_bytes: usize,
    setup: Option<&'a SaveSetup>,
    rsrc1: u32,
    rsrc2: u32,
    user_sgprs: Vec<u32>,
    scratch: ScratchRing,
}

#[derive(Default)]
struct ScratchRing {
    wave_bytes: u64,
    /// The ring has a part for each XCC or, from gfx11, each shader engine. A group stays in one.
    parts: usize,
    waves_per_part: usize,
}

impl ScratchRing {
    fn new(dispatch: &Dispatch) -> Self {
        let scratch = &dispatch.scratch;
        let (size_bits, granule, parts) = match dispatch.target.major() {
            ..=10 => (13, 1024, scratch.xccs),
            11 => (15, 256, scratch.shader_engines),
            _ => (18, 256, scratch.shader_engines),
        };
        Self {
            wave_bytes: u64::from(scratch.tmpring_size >> 12 & ((1 << size_bits) - 1)) * granule,
            parts: parts.max(1) as usize,
            waves_per_part: scratch.tmpring_size as usize & 0xfff,
        }
    }

    /// Slots are handed out from the top, so that even a small dispatch runs off a ring that is
    /// smaller than its register says.
    fn slot(&self, resident: usize, wave: usize, waves_per_group: usize) -> Option<u32> {
        if self.wave_bytes == 0 {
            return None;
        }
        let part = self.parts - 1 - resident % self.parts;
        let from_top = resident / self.parts * waves_per_group + wave;
        Some(((part + 1) * self.waves_per_part - 1 - from_top) as u32)
    }

    /// The group that `slot` is for.
    fn resident(&self, slot: usize, waves_per_group: usize) -> Option<usize> {
        let part = slot.checked_div(self.waves_per_part)?;
        let from_top = self.waves_per_part - 1 - slot % self.waves_per_part;
        Some(from_top / waves_per_group * self.parts + self.parts.checked_sub(1 + part)?)
    }
}

impl<'a> Launch<'a> {
    /// `read_kernarg` gives the dword at an address, for arguments that the descriptor preloads.
    pub fn new(
        dispatch: &'a Dispatch,
        setup: Option<&'a SaveSetup>,
        mut read_kernarg: impl FnMut(u64) -> Result<u32, Cause>,
    ) -> Result<Self, Cause> {
        let word = |offset| dispatch.descriptor_word(offset);
        let (rsrc3, rsrc1, rsrc2, properties) = (word(44), word(48), word(52), word(56));
        let major = dispatch.target.major();
        let lanes = dispatch.lanes();
        let items: usize = dispatch
            .workgroup
            .iter()
            .map(|&size| usize::from(size))
            .product();
        if !(1..=1024).contains(&items) {
            return Err(Cause::Undefined(format!(
                "a workgroup of {:?} cannot be launched",
                dispatch.workgroup
            )));
        }
        let waves_per_group = items.div_ceil(lanes);

        let uses_scratch = rsrc2 & 1 != 0 && dispatch.private_segment_size != 0;
        let scratch = if uses_scratch {
            ScratchRing::new(dispatch)
        } else {
            ScratchRing::default()
        };
        let max_resident = scratch.parts * (scratch.waves_per_part / waves_per_group);
        if uses_scratch && (max_resident == 0 || scratch.wave_bytes == 0) {
            return Err(Cause::Undefined(format!(
                "COMPUTE_TMPRING_SIZE {:#x} has no room for a workgroup of {waves_per_group} waves",
                dispatch.scratch.tmpring_size
            )));
        }

        // From gfx10, firmware fills in INDEX_STRIDE for the kernel's wave size.
        let mut scratch_descriptor = dispatch.scratch.descriptor;
        if major >= 10 {
            scratch_descriptor[3] = scratch_descriptor[3] & !(3 << 21) | (lanes / 8).ilog2() << 21;
        }
        let optional: [&[u32]; 7] = [
            &scratch_descriptor,
            &halves(dispatch.packet_address),
            &halves(dispatch.queue_address),
            &halves(dispatch.kernarg_address),
            &halves(dispatch.dispatch_id),
            &halves(dispatch.scratch.base),
            &[dispatch.private_segment_size.next_multiple_of(4)],
        ];
        let enabled = optional
            .iter()
            .enumerate()
            .filter(|(bit, _)| properties >> bit & 1 != 0);
        let mut user_sgprs: Vec<u32> = enabled
            .flat_map(|(_, words)| words.iter().copied())
            .collect();
        let (preload_count, preload_first) = (properties >> 16 & 0x7f, properties >> 23);
        for index in preload_first..preload_first + preload_count {
            user_sgprs.push(read_kernarg(
                dispatch.kernarg_address + 4 * u64::from(index),
            )?);
        }
        user_sgprs.extend(dispatch.user_data.iter().flatten());
        user_sgprs.resize((rsrc2 >> 1 & 31) as usize, UNINITIALISED);

        let entry = dispatch.entry();
        let vgpr_granule = if dispatch.target.has_unified_registers() || lanes == 32 {
            8
        } else {
            4
        };
        let granted = vgpr_granule * (1 + (rsrc1 & 63) as usize);
        // gfx908 grants as many again, from a separate file of accumulation registers.
        let (vgprs, first_agpr) = match dispatch.target {
            Target::Gfx908 => (2 * granted, granted as u16),
            _ => (granted, 4 * (1 + (rsrc3 & 63) as u16)),
        };
        Ok(Self {
            dispatch,
            isa: Isa {
                target: dispatch.target,
                first_agpr,
            },
            entry: entry.wrapping_add(if preload_count > 0 {
                PRELOAD_PROLOGUE_BYTES
            } else {
                0
            }),
            groups: [0, 1, 2]
                .map(|axis| dispatch.grid[axis].div_ceil(dispatch.workgroup[axis].into())),
            max_resident: if uses_scratch {
                max_resident
            } else {
                usize::MAX
            },
            lanes,
            vgprs,
            waves_per_group,
            lds_bytes: (dispatch.group_segment_size as usize).next_multiple_of(LDS_GRANULE),
            setup,
            rsrc1,
            rsrc2,
            user_sgprs,
            scratch,
        })
    }

    pub fn xccs(&self) -> usize {
        self.dispatch.scratch.xccs.max(1) as usize
    }

    pub fn scratch_slots(&self) -> u32 {
        (self.scratch.parts * self.scratch.waves_per_part) as u32
    }

    /// A group is on the XCC that has its scratch.
    pub fn xcc_of(&self, resident: usize) -> usize {
        self.xccs() - 1 - resident % self.xccs()
    }

    /// The place among the residents for the `index`th group that an XCC relaunches. A wave's
    /// scratch slot fixes it.
    pub fn resident_at(&self, xcc: usize, index: usize, slot: Option<u32>) -> Option<usize> {
        let resident = match slot {
            Some(slot) => self.scratch.resident(slot as usize, self.waves_per_group)?,
            None => index * self.xccs() + self.xccs().checked_sub(1 + xcc)?,
        };
        (resident < self.max_resident).then_some(resident)
    }

    /// Room for one group after another. `resident` is below `max_resident`, and picks its scratch.
    pub fn allocate(&self, resident: usize) -> Group {
        let dispatch = self.dispatch;
        let wave = || {
            Wave::new(
                self.lanes,
                self.vgprs,
                dispatch.shared_aperture,
                dispatch.private_aperture,
            )
        };
        Group {
            id: [0; 3],
            resident,
            waves: std::iter::repeat_with(wave)
                .take(self.waves_per_group)
                .collect(),
            lds: vec![u64::from(UNINITIALISED) * 0x1_0000_0001; self.lds_bytes / 8],
            barrier: Barrier::default(),
        }
    }

    /// Starts the `number`th group of the grid in `group`, all of whose waves have ended.
    pub fn start(&self, group: &mut Group, number: u64) {
        let [columns, rows, _] = self.groups.map(u64::from);
        let id = [
            number % columns,
            number / columns % rows,
            number / columns / rows,
        ]
        .map(|id| id as u32);
        let size = [0, 1, 2].map(|axis| {
            let full = u32::from(self.dispatch.workgroup[axis]);
            full.min(self.dispatch.grid[axis] - id[axis] * full)
        });
        let count = (size.iter().product::<u32>() as usize).div_ceil(self.lanes);
        group.id = id;
        group.barrier = Barrier::new(count);
        let halted = self.setup.is_some_and(|setup| setup.halts_new_waves);
        for (index, wave) in group.waves[..count].iter_mut().enumerate() {
            wave.pc = self.entry;
            wave.halt_requested = halted;
            wave.state = if halted {
                State::Halted
            } else {
                State::Running
            };
            wave.privileged = false;
            wave.barrier_ticket = None;
            self.set_hwregs(wave);
            wave.scratch_slot = self
                .scratch
                .slot(group.resident, index, self.waves_per_group);
            let scratch_offset =
                u64::from(wave.scratch_slot.unwrap_or(0)) * self.scratch.wave_bytes;
            self.set_sgprs(wave, id, [index, count], scratch_offset);
            self.set_ttmps(wave.ttmps(), id, index as u32);
            self.set_item_ids(wave, size, (index * self.lanes) as u32);
        }
    }

    /// Blank waves for the trap handler to restore `saved` into.
    pub fn relaunch(&self, saved: &SavedGroup) -> Group {
        let mut group = self.allocate(saved.resident);
        group.id = saved.id;
        group.barrier = Barrier::new(saved.waves.len());
        for (wave, saved) in group.waves.iter_mut().zip(&saved.waves) {
            wave.sgprs = [UNINITIALISED; _];
            wave.sgprs[usize::from(sgpr::NULL)] = 0;
            wave.scratch_slot = saved.scratch_slot;
            self.set_hwregs(wave);
        }
        group
    }

    fn set_hwregs(&self, wave: &mut Wave) {
        let major = self.dispatch.target.major();
        wave.hwregs = [0; _];
        // Rounding and denormal modes, then DX10_CLAMP and IEEE, which gfx12 no longer has.
        let legacy_modes = (self.rsrc1 >> 21 & 1) << 8 | (self.rsrc1 >> 23 & 1) << 9;
        wave.hwregs[hwreg::MODE] =
            self.rsrc1 >> 12 & 0xff | if major < 12 { legacy_modes } else { 0 };
        let (vgprs, first_agpr) = (self.vgprs as u32, u32::from(self.isa.first_agpr));
        let sgprs = (GFX9_SGPRS / 16 - 1) << 24;
        wave.hwregs[hwreg::GPR_ALLOC] = match major {
            9 if self.dispatch.target.has_unified_registers() => {
                (vgprs / 8 - 1) << 6 | (first_agpr / 4 - 1) << 12 | sgprs
            }
            9 => (self.rsrc1 & 63) << 8 | sgprs,
            10 => (vgprs / 4 - 1) << 8,
            _ => (vgprs / 4 - 1) << 12,
        };
        wave.hwregs[hwreg::LDS_ALLOC] = (self.lds_bytes as u32 / 256) << 12;
        wave.hwregs[hwreg::IB_STS2] = u32::from(major > 9 && self.lanes == 64) << 11;
    }

    fn set_sgprs(
        &self,
        wave: &mut Wave,
        id: [u32; 3],
        [index, count]: [usize; 2],
        scratch_offset: u64,
    ) {
        let target = self.dispatch.target;
        let passes_offset = !target.sets_flat_scratch();
        let enabled = |bit: u32| self.rsrc2 >> bit & 1 != 0;
        let info = u32::from(index == 0) << 31
            | count as u32
            | if target.major() > 9 {
                (index as u32) << 20
            } else {
                0
            };
        let system = [
            (enabled(7) && target.major() < 12, id[0]),
            (enabled(8) && target.major() < 12, id[1]),
            (enabled(9) && target.major() < 12, id[2]),
            (enabled(10), info),
            (enabled(0) && passes_offset, scratch_offset as u32),
        ];
        let system = system
            .into_iter()
            .filter_map(|(enabled, value)| enabled.then_some(value));
        wave.sgprs = [UNINITIALISED; _];
        wave.sgprs[sgpr::TTMP.into()..].fill(0);
        for (register, value) in wave
            .sgprs
            .iter_mut()
            .zip(self.user_sgprs.iter().copied().chain(system))
        {
            *register = value;
        }
        if !passes_offset {
            *wave.flat_scratch(target.major()) =
                halves(self.dispatch.scratch.base.wrapping_add(scratch_offset));
        }
    }

    fn set_ttmps(&self, ttmps: &mut [u32; 16], id: [u32; 3], wave: u32) {
        let packet = self.dispatch.packet_index & 0x1ff_ffff;
        let is_asked = self.setup.is_none_or(|setup| setup.sets_ttmps);
        match self.dispatch.target {
            Target::Gfx1201 => {
                const Y_AND_Z_VALID: u32 = 1 << 30;
                let has_y_and_z = self.rsrc2 >> 8 & 3 != 0 || self.groups[1..] != [1, 1];
                let (y_and_z, valid) = match has_y_and_z {
                    true => (id[1] & 0xffff | id[2] << 16, Y_AND_Z_VALID),
                    false => (UNINITIALISED, 0),
                };
                ttmps[7..10].copy_from_slice(&[y_and_z, packet | wave << 25 | valid, id[0]]);
            }
            Target::Gfx942 | Target::Gfx950 => {
                ttmps[8..12].copy_from_slice(&[id[0], id[1], id[2], wave | packet << 6])
            }
            _ if is_asked => ttmps[6..12].copy_from_slice(&[packet, 0, id[0], id[1], id[2], wave]),
            _ => ttmps[4..11].fill(UNINITIALISED),
        }
    }

    fn set_item_ids(&self, wave: &mut Wave, size: [u32; 3], first_item: u32) {
        let active = (size.iter().product::<u32>() - first_item).min(self.lanes as u32);
        wave.set_exec(u64::MAX >> (64 - active));
        let axes = 1 + (self.rsrc2 >> 11 & 3).min(2) as usize;
        let mut id = [
            first_item % size[0],
            first_item / size[0] % size[1],
            first_item / size[0] / size[1],
        ];
        let is_packed = self.dispatch.target.packs_item_ids();
        for lane in 0..active as usize {
            if !is_packed {
                (0..axes).for_each(|axis| wave.row_mut(axis)[lane] = id[axis]);
            } else {
                wave.row_mut(0)[lane] =
                    (id[0] | id[1] << 10 | id[2] << 20) & ((1 << (10 * axes)) - 1);
            }
            for axis in 0..3 {
                id[axis] += 1;
                if id[axis] < size[axis] {
                    break;
                }
                id[axis] = 0;
            }
        }
    }
}
