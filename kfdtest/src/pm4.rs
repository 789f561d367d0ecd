//! PM4 packets.

use crate::*;

/// A NOP that is only a header.
pub const FILLER: u32 = 0xffff_1000;

fn packet(opcode: u32, body: &[&[u32]]) -> Vec<u32> {
    const TYPE_3_FOR_COMPUTE: u32 = 3 << 30 | 2;
    let body = body.concat();
    [
        &[TYPE_3_FOR_COMPUTE | (body.len() as u32 - 1) << 16 | opcode << 8],
        &*body,
    ]
    .concat()
}

pub fn nop(words: usize) -> Vec<u32> {
    packet(0x10, &[&vec![0; words - 1]])
}

pub fn write(address: u64, words: &[u32]) -> Vec<u32> {
    const TO_MEMORY_CONFIRMED_UNCACHED: u32 = 5 << 8 | 1 << 20 | 2 << 25;
    packet(
        0x37,
        &[&[TO_MEMORY_CONFIRMED_UNCACHED], &halves(address), words],
    )
}

pub fn wait_until(address: u64, value: u32) -> Vec<u32> {
    const MEMORY_EQUALS: u32 = 1 << 4 | 3;
    /// Lets the scheduler run other queues meanwhile.
    const YIELDING_POLL: u32 = 1 << 31 | 4;
    packet(
        0x3c,
        &[
            &[MEMORY_EQUALS],
            &halves(address),
            &[value, u32::MAX, YIELDING_POLL],
        ],
    )
}

/// Runs the packets that fill `buffer`, and returns.
pub fn call(buffer: Span) -> Vec<u32> {
    const VALID_UNCACHED: u32 = 1 << 23 | 2 << 28;
    packet(
        0x3f,
        &[
            &halves(buffer.address),
            &[VALID_UNCACHED | (buffer.size / 4) as u32],
        ],
    )
}

/// Waits for earlier kernels and writes the caches back, and then stores what `control` selects.
fn release(gpu: Node, control: u32, address: u64, value: u32) -> Vec<u32> {
    const FLUSH_AT_END_OF_PIPE: u32 = 0x14 | 5 << 8;
    let caches = if gpu.major() == 9 {
        1 << 15 | 1 << 17
    } else {
        0x70c << 12
    };
    packet(
        0x49,
        &[
            &[FLUSH_AT_END_OF_PIPE | caches, control],
            &halves(address),
            &[value, 0, value],
        ],
    )
}

pub fn interrupt(gpu: Node, event: &Event) -> Vec<u32> {
    const WIDE_VALUE_THEN_INTERRUPT: u32 = 2 << 29 | 2 << 24;
    release(gpu, WIDE_VALUE_THEN_INTERRUPT, event.mailbox(), event.id())
}

pub fn timestamp(gpu: Node, address: u64) -> Vec<u32> {
    const CLOCK_CONFIRMED: u32 = 3 << 29 | 3 << 24;
    release(gpu, CLOCK_CONFIRMED, address, 0)
}

/// Invalidates the caches of code and data.
pub fn acquire(gpu: Node) -> Vec<u32> {
    let (control, last): (u32, &[u32]) = match gpu.major() {
        9 => (0x28c0_0000, &[]),
        _ => (0, &[0x4381]),
    };
    packet(0x58, &[&[control, u32::MAX, 0, 0, 0, 4], last])
}

pub fn wait_for_kernels() -> Vec<u32> {
    packet(0x46, &[&[7 | 4 << 8]])
}

/// `first` counts from the first compute register.
fn set_registers(first: u32, values: &[u32]) -> Vec<u32> {
    packet(0x76, &[&[0x200 + first], values])
}

/// Sets the registers that firmware would take from the kernel's descriptor, and launches it.
pub fn dispatch(launch: &Launch) -> Vec<u32> {
    const PRIVILEGED: u32 = 1 << 20;
    const TRAP_PRESENT: u32 = 1 << 6;
    let (gpu, kernel) = (launch.gpu, launch.descriptor);
    let [rsrc3, rsrc1, rsrc2, properties] = [11, 12, 13, 14].map(|index| kernel.load(index));
    let entry = kernel
        .address
        .wrapping_add_signed((kernel.load(4) as i32).into());
    // These chips can save only privileged waves, which firmware sees to for AQL.
    let rsrc1 = rsrc1
        | if matches!(gpu.version(), [11, 0, _]) {
            PRIVILEGED
        } else {
            0
        };
    let rsrc2 = rsrc2 | if gpu.major() < 12 { TRAP_PRESENT } else { 0 };
    // The arguments' address comes after the scratch descriptor and two pointers, where those are enabled.
    let before = [4, 2, 2]
        .into_iter()
        .zip(0..)
        .map(|(words, bit)| words * (properties >> bit & 1));
    let mut user_data = [0; 16];
    user_data[before.sum::<u32>() as usize..][..2]
        .copy_from_slice(&halves(launch.arguments.address));
    let wave32 = (properties >> 10 & 1) << 15;
    [
        acquire(gpu),
        set_registers(0x04, &[0, 0, 0, GROUP_SIZE, 1, 1, 0, 0]),
        set_registers(0x0c, &halves(entry >> 8)),
        set_registers(0x12, &[rsrc1, rsrc2]),
        match gpu.version() {
            [9, 0, 10] | [9, 4 | 5, _] => set_registers(0x2d, &[rsrc3]),
            [9, ..] => Vec::new(),
            _ => set_registers(0x28, &[rsrc3]),
        },
        // No limit on waves, no scratch, and no launch to restart.
        set_registers(0x15, &[0]),
        set_registers(0x18, &[0]),
        set_registers(0x1b, &[0; 4]),
        set_registers(0x40, &user_data),
        packet(0x15, &[&[launch.items / GROUP_SIZE, 1, 1, 1 | wave32]]),
    ]
    .concat()
}
