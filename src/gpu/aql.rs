//! The AQL packets that the runtime submits itself.

use super::{pm4, split};
use crate::abi::*;

pub const PACKET_BYTES: usize = 64;
/// The first word of a slot that holds no packet.
pub const EMPTY_SLOT: u32 = HSA_PACKET_TYPE_INVALID.0;
pub const BARRIER_DEPENDENCIES: usize = 5;

pub type Packet = [u32; PACKET_BYTES / 4];

fn packet(
    kind: hsa_packet_type_t,
    fence: hsa_fence_scope_t,
    detail: u32,
    completion: usize,
) -> Packet {
    let mut packet = Packet::default();
    let fences = fence.0 << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE.0
        | fence.0 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE.0;
    packet[0] = kind.0 | fences | detail << 16;
    packet[14..].copy_from_slice(&split(completion));
    packet
}

/// Holds the queue until each of up to five signals is zero.
pub fn barrier(signals: impl Iterator<Item = usize>) -> Packet {
    let mut barrier = packet(HSA_PACKET_TYPE_BARRIER_AND, HSA_FENCE_SCOPE_NONE, 0, 0);
    for (slot, signal) in barrier[2..12].chunks_exact_mut(2).zip(signals) {
        slot.copy_from_slice(&split(signal));
    }
    barrier
}

/// Lowers a signal when the queue reaches it.
pub fn completion(signal: usize) -> Packet {
    packet(HSA_PACKET_TYPE_BARRIER_AND, HSA_FENCE_SCOPE_NONE, 0, signal)
}

/// A one-dimensional dispatch whose reads and writes are coherent with the whole system.
pub fn dispatch(
    kernel: usize,
    arguments: usize,
    group: u16,
    grid: u32,
    completion: usize,
) -> Packet {
    let mut dispatch = packet(
        HSA_PACKET_TYPE_KERNEL_DISPATCH,
        HSA_FENCE_SCOPE_SYSTEM,
        1,
        completion,
    );
    dispatch[1..6].copy_from_slice(&[u32::from(group) | 1 << 16, 1, grid, 1, 1]);
    dispatch[8..10].copy_from_slice(&split(kernel));
    dispatch[10..12].copy_from_slice(&split(arguments));
    dispatch
}

/// The same in three dimensions, with workgroups that are one deep.
pub fn dispatch_volume(
    kernel: usize,
    arguments: usize,
    [width, height]: [u32; 2],
    [x, y, z]: [u32; 3],
    completion: usize,
) -> Packet {
    let mut volume = dispatch(kernel, arguments, 0, 0, completion);
    volume[0] |= 3 << 16;
    volume[1..6].copy_from_slice(&[width | height << 16, 1, x, y, z]);
    volume
}

/// AMD's vendor packet that runs `words` words of PM4 commands at `commands`.
pub fn run_pm4(commands: usize, words: usize, completion: usize) -> Packet {
    const PM4_FORMAT: u32 = 1;
    /// The words of the packet that follow the jump and this count.
    const WORDS_LEFT: u32 = 10;
    let mut vendor = packet(
        HSA_PACKET_TYPE_VENDOR_SPECIFIC,
        HSA_FENCE_SCOPE_NONE,
        PM4_FORMAT,
        completion,
    );
    vendor[1..5].copy_from_slice(&pm4::indirect_buffer(commands, words));
    vendor[5] = WORDS_LEFT;
    vendor
}

/// AMD's two vendor packets for a dispatch whose workgroups come in clusters.
fn is_clustered(packet: &Packet) -> bool {
    let [kind, _, format, _] = packet[0].to_le_bytes();
    u32::from(kind) == HSA_PACKET_TYPE_VENDOR_SPECIFIC.0 && matches!(format, 3 | 4)
}

fn clustered_grid(packet: &Packet, group: [u32; 3]) -> [u32; 3] {
    let clusters = [packet[3], packet[4] & 0xffff, packet[4] >> 16];
    let groups_in_each = packet[5].to_le_bytes();
    [0, 1, 2]
        .map(|axis| clusters[axis].saturating_mul(u32::from(groups_in_each[axis]) * group[axis]))
}

fn address_at(packet: &Packet, word: usize) -> u64 {
    u64::from(packet[word]) | u64::from(packet[word + 1]) << 32
}

/// The signals that a packet waits for, if it is a barrier of any kind.
pub fn awaited_by(packet: &Packet) -> Option<Vec<hsa_signal_t>> {
    const BARRIER_VALUE_FORMAT: u8 = 2;
    let [kind, _, format, _] = packet[0].to_le_bytes();
    let count = match hsa_packet_type_t(kind.into()) {
        HSA_PACKET_TYPE_BARRIER_AND | HSA_PACKET_TYPE_BARRIER_OR => BARRIER_DEPENDENCIES,
        HSA_PACKET_TYPE_VENDOR_SPECIFIC if format == BARRIER_VALUE_FORMAT => 1,
        _ => return None,
    };
    let handles = (1..=count).map(|slot| address_at(packet, 2 * slot));
    let used = handles.filter(|handle| *handle != 0);
    Some(used.map(|handle| hsa_signal_t { handle }).collect())
}

/// The fields of a dispatch packet, whatever its header says.
pub struct Launch {
    pub group: [u32; 3],
    pub grid: [u32; 3],
    pub private_bytes: u32,
    pub kernel: usize,
    pub arguments: usize,
    pub completion: hsa_signal_t,
}

impl Launch {
    pub fn of(packet: &Packet) -> Self {
        let address = |word| address_at(packet, word);
        let group = [packet[1] & 0xffff, packet[1] >> 16, packet[2] & 0xffff];
        Self {
            group,
            grid: match is_clustered(packet) {
                true => clustered_grid(packet, group),
                false => [packet[3], packet[4], packet[5]],
            },
            private_bytes: packet[6],
            kernel: address(8) as usize,
            arguments: address(10) as usize,
            completion: hsa_signal_t {
                handle: address(14),
            },
        }
    }

    pub fn needing_scratch(packet: &Packet) -> Option<Self> {
        let is_dispatch =
            packet[0] & 0xff == HSA_PACKET_TYPE_KERNEL_DISPATCH.0 || is_clustered(packet);
        Some(Self::of(packet)).filter(|launch| is_dispatch && launch.private_bytes > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clustered_dispatch_needs_scratch_for_its_whole_grid() {
        let mut packet = Packet::default();
        packet[..7].copy_from_slice(&[3 << 16, 64 | 2 << 16, 1, 10, 5 | 3 << 16, 0x01_02_04, 16]);
        let grid = |packet: &Packet| Launch::needing_scratch(packet).map(|launch| launch.grid);
        assert_eq!(grid(&packet), Some([10 * 4 * 64, 5 * 2 * 2, 3]));
        packet[0] = 2 << 16;
        assert_eq!(grid(&packet), None);
    }
}
