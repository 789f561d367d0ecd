//! The dump itself: an ELF core file with one note, and the memory that the kernel's dump leaves out.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::elf::{self, FileHeader64, Ident, ProgramHeader64};
use object::{LittleEndian as LE, U16, U32, U64, bytes_of};
use zerocopy::IntoBytes;

use crate::thunk::Snapshot;
use crate::thunk::uapi::debug::{DeviceSnapshot, QueueSnapshot};

const NT_AMDGPU_CORE_STATE: u32 = 33;
const NOTE_VERSION: u64 = 1;
const FILE_HEADER: usize = size_of::<FileHeader64<LE>>();
const PROGRAM_HEADER: usize = size_of::<ProgramHeader64<LE>>();
const CHUNK: usize = 4 << 20;

struct Area {
    range: Range<u64>,
    flags: u32,
}

fn note(snapshot: &Snapshot) -> Vec<u8> {
    let Snapshot {
        kfd_version,
        runtime,
        devices,
        queues,
    } = snapshot;
    let counts = [
        devices.len(),
        size_of::<DeviceSnapshot>(),
        queues.len(),
        size_of::<QueueSnapshot>(),
    ];
    let body = [
        NOTE_VERSION.as_bytes(),
        kfd_version.as_bytes(),
        (size_of_val(runtime) as u64).as_bytes(),
        counts.map(|count| count as u32).as_bytes(),
        runtime.as_bytes(),
        devices.as_bytes(),
        queues.as_bytes(),
    ]
    .concat();
    let header = [
        b"AMDGPU\0".len() as u32,
        body.len() as u32,
        NT_AMDGPU_CORE_STATE,
    ];
    [header.as_bytes(), b"AMDGPU\0\0", &body].concat()
}

/// A line of `/proc/self/maps`, if it is a mapping of a render node.
fn gpu_area(line: &str) -> Option<Area> {
    let mut fields = line.split_ascii_whitespace();
    let ((start, end), rights) = (fields.next()?.split_once('-')?, fields.next()?);
    let number = |digits| u64::from_str_radix(digits, 16).ok();
    let flag = |letter, flag| if rights.contains(letter) { flag } else { 0 };
    fields
        .nth(3)?
        .starts_with("/dev/dri/renderD")
        .then_some(Area {
            range: number(start)?..number(end)?,
            flags: elf::PF_R | flag('w', elf::PF_W) | flag('x', elf::PF_X),
        })
}

/// The areas that fit in `room` bytes. Smaller ones come first, since code and queues are small.
fn choose_areas(mut room: u64, is_wanted: impl Fn(Range<usize>) -> bool) -> io::Result<Vec<Area>> {
    let maps = fs::read("/proc/self/maps")?;
    let maps = String::from_utf8_lossy(&maps);
    let mut areas: Vec<Area> = maps.lines().filter_map(gpu_area).collect();
    areas.retain(|area| is_wanted(area.range.start as usize..area.range.end as usize));
    let (all, size) = (areas.len(), |area: &Area| area.range.end - area.range.start);
    areas.sort_by_key(size);
    areas.truncate(usize::from(elf::PN_XNUM) - 2);
    areas.retain(|area| {
        let left = room.checked_sub(size(area) + PROGRAM_HEADER as u64);
        room = left.unwrap_or(0);
        left.is_some()
    });
    if areas.len() < all {
        log::warn!(
            "the GPU core dump has room for {} of {all} blocks of memory: see ulimit -c",
            areas.len()
        );
    }
    areas.sort_by_key(|area| area.range.start);
    Ok(areas)
}

fn file_header(segments: usize) -> FileHeader64<LE> {
    FileHeader64 {
        e_ident: Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: crate::abi::ELFOSABI_AMDGPU_HSA,
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: U16::new(LE, elf::ET_CORE),
        e_machine: U16::new(LE, elf::EM_AMDGPU),
        e_version: U32::new(LE, elf::EV_CURRENT.into()),
        e_entry: U64::default(),
        e_phoff: U64::new(LE, FILE_HEADER as u64),
        e_shoff: U64::default(),
        e_flags: U32::default(),
        e_ehsize: U16::new(LE, FILE_HEADER as u16),
        e_phentsize: U16::new(LE, PROGRAM_HEADER as u16),
        e_phnum: U16::new(LE, segments as u16),
        e_shentsize: U16::default(),
        e_shnum: U16::default(),
        e_shstrndx: U16::default(),
    }
}

/// Writes at most `limit` bytes, in order, so `output` may be a pipe.
pub fn write(
    output: &mut impl Write,
    snapshot: &Snapshot,
    limit: u64,
    is_wanted: impl Fn(Range<usize>) -> bool,
) -> io::Result<()> {
    let note = note(snapshot);
    let room = limit.checked_sub((FILE_HEADER + PROGRAM_HEADER + note.len()) as u64);
    let areas = choose_areas(
        room.ok_or(io::Error::other("ulimit -c leaves no room for it"))?,
        is_wanted,
    )?;
    // This reads VRAM that the CPU cannot map, too.
    let memory = File::open("/proc/self/mem")?;

    let mut head = bytes_of(&file_header(1 + areas.len())).to_vec();
    let mut offset = (FILE_HEADER + (1 + areas.len()) * PROGRAM_HEADER) as u64;
    let loads = areas
        .iter()
        .map(|area| (elf::PT_LOAD, area.range.clone(), area.flags));
    for (kind, range, flags) in [(elf::PT_NOTE, 0..note.len() as u64, 0)]
        .into_iter()
        .chain(loads)
    {
        let size = U64::new(LE, range.end - range.start);
        head.extend(bytes_of(&ProgramHeader64 {
            p_type: U32::new(LE, kind),
            p_flags: U32::new(LE, flags),
            p_offset: U64::new(LE, offset),
            p_vaddr: U64::new(LE, range.start),
            p_paddr: U64::default(),
            p_filesz: size,
            p_memsz: size,
            p_align: U64::new(LE, 4),
        }));
        offset += size.get(LE);
    }
    output.write_all(&[head, note].concat())?;

    let mut buffer = vec![0; CHUNK];
    for Area { range, .. } in areas {
        for address in range.clone().step_by(CHUNK) {
            let chunk = &mut buffer[..CHUNK.min((range.end - address) as usize)];
            // Another thread may have freed it.
            if let Err(error) = memory.read_exact_at(chunk, address) {
                log::warn!("the GPU core dump has zeros at {address:#x}: {error}");
                chunk.fill(0);
            }
            output.write_all(chunk)?;
        }
    }
    Ok(())
}
