//! The notes in which a code object of version 2 gives its version and its target.

use object::LittleEndian as LE;
use object::elf::FileHeader64;
use object::read::elf::{SectionHeader, SectionTable};
use zerocopy::FromBytes;

use crate::abi::{NT_AMD_HSA_CODE_OBJECT_VERSION, NT_AMD_HSA_HSAIL, NT_AMD_HSA_ISA_VERSION};
use crate::gpu::{Feature, Isa, Processor, Version};

/// `flags` are the ELF header's. The error says what is wrong with the object.
pub fn isa(
    file: &[u8],
    sections: &SectionTable<FileHeader64<LE>>,
    flags: u32,
) -> Result<Isa, &'static str> {
    // Sections can overlap, and reading each would take time in the square of the file's size.
    let first_notes = || {
        sections
            .iter()
            .find_map(|section| section.notes(LE, file).ok()?)
    };
    let note = |kind| {
        let mut notes = first_notes()?.map_while(Result::ok);
        notes
            .find(|note| note.name() == b"AMD" && note.n_type(LE) == kind)
            .map(|note| note.desc())
    };
    let version =
        note(NT_AMD_HSA_CODE_OBJECT_VERSION).and_then(|it| u32::read_from_prefix(it).ok());
    if version.is_none_or(|(major, _)| major != 2) {
        return Err("it is not of versions 2 to 6");
    }
    let target = note(NT_AMD_HSA_ISA_VERSION).and_then(|it| <[u32; 4]>::read_from_prefix(it).ok());
    // An odd stepping is the one before it with XNACK. No later processor has this version.
    let Some(([_name_sizes, 9, 0, stepping @ (0..=7 | 12)], _)) = target else {
        return Err("it is version 2, and not for gfx900, gfx902, gfx904, gfx906 or gfx90c");
    };
    let xnack = match note(NT_AMD_HSA_HSAIL) {
        Some(_) => flags & 1 != 0,
        None => stepping & 1 != 0,
    };
    let processor = Processor::by_version(Version(9, 0, stepping as u8 & !1));
    Ok(Isa::new(
        processor.ok_or("its processor is not supported")?,
        Feature::Off,
        xnack.into(),
    ))
}
