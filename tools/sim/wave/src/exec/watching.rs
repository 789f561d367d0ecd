//! Shows a watcher what instructions do.

use super::space::{Addresses, Space};
use crate::Target;
use crate::inst::Inst;
use crate::opcodes::Encoding;
use crate::ops::{Action, Control, MemoryOp, Transfer};
use crate::simd::lanes_of;
use crate::watch::{Event, Operation, Scope, Site, Touch, Watcher};
use crate::wave::Wave;

pub struct Watch<'a> {
    pub watcher: Box<dyn Watcher + 'a>,
    pub site: Site,
}

impl Watch<'_> {
    pub fn show(&mut self, wave: &Wave, event: Event) {
        if !wave.privileged {
            self.watcher.see(&self.site, event);
        }
    }

    /// Follows an access that may have read another's flag.
    pub fn show_loaded(&mut self, wave: &Wave, touch: &Touch) {
        let observes = match touch.operation {
            Operation::Load => touch.scope > Scope::Wave,
            Operation::Store => false,
            Operation::Atomic { returns, .. } => returns,
        };
        if observes && touch.global != 0 {
            self.show(wave, Event::Loaded(touch));
        }
    }
}

/// What an instruction does to the order of memory, if it does anything.
pub fn fence_of(inst: &Inst, target: Target) -> Option<Event<'static>> {
    let Action::Control(Control::Fence | Control::Nothing | Control::Wait(_) | Control::WaitIdle) =
        inst.op.action
    else {
        return None;
    };
    let (count, scope) = (inst.immediate, inst.modifiers.scope);
    let is_wide = scope >= Scope::Agent || !target.stores_show_scope();
    Some(match inst.opcode.name {
        "waitcnt" if target.major() == 9 && count & 0xc00f == 0 => Event::StoresDone,
        "waitcnt_vscnt" | "wait_storecnt" if count & 0x3f == 0 => Event::StoresDone,
        "wait_storecnt_dscnt" if count & 0x3f00 == 0 => Event::StoresDone,
        "wait_idle" => Event::StoresDone,
        "wbl2" | "wb" if is_wide => Event::WriteBack,
        "inv" | "wbinv" if is_wide => Event::Invalidate(scope),
        "invl2" => Event::Invalidate(Scope::System),
        "wbinvl1" | "wbinvl1_vol" | "gl1_inv" => Event::Invalidate(Scope::Agent),
        "dcache_inv" | "dcache_inv_vol" => Event::InvalidateScalar,
        _ => return None,
    })
}

/// Whether a watcher needs the instruction kept out of blocks.
pub fn is_of_interest(inst: &Inst, target: Target) -> bool {
    inst.opcode.encoding == Encoding::Ds && matches!(inst.op.action, Action::Memory(_))
        || fence_of(inst, target).is_some()
}

pub fn operation_of(inst: &Inst, op: &MemoryOp) -> Operation {
    match op.transfer {
        Transfer::Load { .. } => Operation::Load,
        Transfer::Store => Operation::Store,
        Transfer::Atomic(_) | Transfer::Count(_) => Operation::Atomic {
            compares: inst.opcode.name.contains("cmp"),
            returns: inst.dst.exists(),
        },
    }
}

/// Each lane's address in global or in shared memory, and the lanes in each.
pub fn resolve(
    wave: &Wave,
    space: &Space,
    (mask, addresses): (u64, &Addresses),
    bytes: usize,
) -> (Addresses, [u64; 2]) {
    let (mut resolved, [mut global, mut shared]) = (*addresses, [0; 2]);
    match space {
        Space::Global => global = mask,
        Space::Private => {}
        Space::Lds => shared = mask,
        Space::Flat => {
            for lane in lanes_of(mask) {
                let is_in =
                    |aperture: u64| u64::from(addresses[lane] >> 32 == aperture >> 32) << lane;
                shared |= is_in(wave.shared_aperture);
                global |=
                    (1 << lane) & !is_in(wave.shared_aperture) & !is_in(wave.private_aperture);
            }
        }
        Space::Buffer(buffer) => {
            for lane in lanes_of(mask) {
                if let Some(address) = buffer.plain_address(addresses[lane], bytes as u64) {
                    (resolved[lane], global) = (address, global | 1 << lane);
                }
            }
        }
    }
    lanes_of(shared).for_each(|lane| resolved[lane] &= u64::from(u32::MAX));
    (resolved, [global, shared])
}
