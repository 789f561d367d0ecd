//! Reading an AMDGPU code object, which is untrusted input. Nothing here touches a GPU.

mod kernel;
mod version2;

use std::cell::Cell;
use std::fmt::Display;
use std::ops::Range;

use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{
    FileHeader, ProgramHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable,
};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex};
use zerocopy::FromZeros;

pub use self::kernel::KernelDescriptor;
use crate::abi::{
    HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS, HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
    HSA_STATUS_ERROR_OUT_OF_RESOURCES, HSA_STATUS_ERROR_VARIABLE_UNDEFINED, STT_AMDGPU_HSA_KERNEL,
    hsa_status_t,
};
use crate::error::Result;
use crate::gpu::{Feature, Isa, Processor};

type Header = FileHeader64<LE>;

/// The ELF ABI versions of code object versions 2 to 6.
const ABI_VERSIONS: Range<u8> = 0..5;
const MAX_IMAGE_BYTES: usize = 1 << 38;
/// How far a segment may reach past the last section: the largest page that a linker pads to.
const MAX_PADDING: u64 = 2 << 20;
/// The names of symbols and relocations add up to at most this many times the size of the file.
const MAX_NAME_REUSE: usize = 256;

#[derive(Clone, Copy)]
struct Table<'a> {
    symbols: SymbolTable<'a, Header>,
    names: &'a [u8],
}

pub struct CodeObject<'a> {
    file: &'a [u8],
    /// Each loaded segment's place in the image, and its bytes. The rest of the image is zero.
    segments: Vec<(usize, &'a [u8])>,
    sections: SectionTable<'a, Header>,
    /// The symbols that relocations refer to.
    dynamic: Table<'a>,
    /// The symbols that clients are shown.
    listed: Table<'a>,
    /// How many more bytes of names may be read. Symbols can share one long name.
    name_budget: Cell<usize>,
    pub isa: Isa,
    pub version: u32,
    pub image_size: usize,
    /// Where in the file the first segment is.
    pub file_offset: usize,
    /// Whether kernels may write to any of it, with or without a symbol that clients can see.
    pub has_variables: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum SymbolKind {
    Kernel,
    Variable { alignment: u32, writable: bool },
}

/// A kernel's descriptor or a variable that the object defines for all to use.
pub struct Definition {
    /// In [`CodeObject::names`].
    pub name: Range<usize>,
    pub offset: usize,
    pub size: u32,
    pub kind: SymbolKind,
    pub weak: bool,
}

fn invalid(reason: impl Display) -> hsa_status_t {
    explained!(
        HSA_STATUS_ERROR_INVALID_CODE_OBJECT,
        "invalid code object: {reason}"
    )
}

fn isa_of(header: &Header) -> Result<Isa> {
    let flags = header.e_flags(LE);
    let processor = Processor::by_elf_machine(flags as u8).ok_or_else(|| match flags as u8 {
        0 => invalid("it names no processor"),
        number => explained!(
            HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
            "a code object is for processor number {number:#x}, which is not supported"
        ),
    })?;
    if processor.version.is_none() && flags >> 24 == 0 {
        return Err(explained!(
            HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS,
            "a {} code object has no version",
            processor.name
        ));
    }
    let two_bits = |shift: u32| {
        [Feature::Any, Feature::Any, Feature::Off, Feature::On][(flags >> shift & 3) as usize]
    };
    Ok(match header.e_ident.abi_version {
        1 => Isa::new(
            processor,
            (flags & 0x200 != 0).into(),
            (flags & 0x100 != 0).into(),
        ),
        _ => Isa::new(processor, two_bits(10), two_bits(8)),
    })
}

impl<'a> CodeObject<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let cut_short = |error| {
            invalid(format_args!(
                "its {} bytes are truncated or corrupt ({error})",
                file.len()
            ))
        };
        if file.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") || file.starts_with(b"CCOB") {
            return Err(invalid(
                "it is an offload bundle; clang-offload-bundler --unbundle takes the object out",
            ));
        }
        let header = Header::parse(file).map_err(cut_short)?;
        if !header.is_little_endian() || header.e_machine(LE) != elf::EM_AMDGPU {
            return Err(invalid("it is not for an AMD GPU"));
        }
        if header.e_type(LE) != elf::ET_DYN {
            return Err(invalid("it has not been linked as a shared object"));
        }
        let version = u32::from(header.e_ident.abi_version) + 2;
        if !ABI_VERSIONS.contains(&header.e_ident.abi_version) {
            return Err(invalid(format_args!(
                "it is version {version}, and 2 to 6 are supported"
            )));
        }
        let sections = header.sections(LE, file).map_err(cut_short)?;
        let table = |kind| {
            let symbols = sections.symbols(LE, file, kind)?;
            let names = sections.section(symbols.string_section())?.data(LE, file)?;
            Ok::<_, object::Error>(Table { symbols, names })
        };
        let dynamic = table(elf::SHT_DYNSYM).map_err(cut_short)?;
        let isa = match version {
            2 => version2::isa(file, &sections, header.e_flags(LE)).map_err(invalid)?,
            _ => isa_of(header)?,
        };
        let mut object = Self {
            file,
            segments: Vec::new(),
            sections,
            dynamic,
            listed: table(elf::SHT_SYMTAB).unwrap_or(dynamic),
            name_budget: file.len().saturating_mul(MAX_NAME_REUSE).into(),
            isa,
            version,
            image_size: 0,
            file_offset: 0,
            has_variables: false,
        };
        let segments = header.program_headers(LE, file).map_err(cut_short)?;
        // Every object has a writable segment for what only a loader writes.
        let for_loader = segments
            .iter()
            .find(|it| it.p_type(LE) == elf::PT_GNU_RELRO);
        let extent = |it: &elf::ProgramHeader64<LE>| (it.p_vaddr(LE), it.p_memsz(LE));
        for segment in segments {
            if segment.p_type(LE) != elf::PT_LOAD {
                continue;
            }
            let bytes = segment
                .data(LE, file)
                .map_err(|()| invalid("it is truncated inside a segment"))?;
            let (start, len) = (segment.p_vaddr(LE) as usize, segment.p_memsz(LE) as usize);
            let end = start
                .checked_add(len)
                .filter(|_| bytes.len() <= len && start >= object.image_size);
            object.image_size =
                end.ok_or_else(|| invalid("its segments overlap or are out of order"))?;
            if object.segments.is_empty() {
                object.file_offset = segment.p_offset(LE) as usize;
            }
            object.segments.push((start, bytes));
            object.has_variables |= segment.p_flags(LE) & elf::PF_W != 0
                && for_loader.map(extent) != Some(extent(segment));
        }
        if object.image_size == 0 {
            return Err(invalid("it has nothing to load"));
        }
        if object.image_size > MAX_IMAGE_BYTES {
            return Err(invalid(format_args!(
                "it takes {} bytes of memory, and the limit is 256 GiB",
                object.image_size
            )));
        }
        // One wrong bit in a segment's size or address would otherwise cost gigabytes.
        let loaded = object.loaded_sections();
        let end = loaded
            .map(|it| it.sh_addr(LE).saturating_add(it.sh_size(LE)))
            .max()
            .unwrap_or(0);
        if (object.image_size as u64).saturating_sub(end) > MAX_PADDING {
            return Err(invalid(format_args!(
                "its segments take {} bytes of memory, but its sections end at {end}",
                object.image_size
            )));
        }
        Ok(object)
    }

    fn loaded_sections(&self) -> impl Iterator<Item = &'a elf::SectionHeader64<LE>> {
        self.sections
            .iter()
            .filter(|section| section.sh_flags(LE) & u64::from(elf::SHF_ALLOC) != 0)
    }

    pub fn ignore_symtab(&mut self) {
        self.listed = self.dynamic;
    }

    /// The address and bytes of each section of instructions.
    pub fn code(&self) -> impl Iterator<Item = (u64, &'a [u8])> {
        let executable = self
            .sections
            .iter()
            .filter(|section| section.sh_flags(LE) & u64::from(elf::SHF_EXECINSTR) != 0);
        executable
            .filter_map(|section| Some((section.sh_addr(LE), section.data(LE, self.file).ok()?)))
    }

    /// The object as it lies in memory, before relocation.
    pub fn image(&self) -> Result<Box<[u8]>> {
        self.image_without(0..0)
    }

    /// As [`Self::image`], with zeros in `gap`. Those take no memory if they are many.
    pub fn image_without(&self, gap: Range<usize>) -> Result<Box<[u8]>> {
        let mut image = <[u8]>::new_box_zeroed_with_elems(self.image_size)
            .map_err(|_| HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
        for (start, bytes) in &self.segments {
            let within = |offset: usize| offset.saturating_sub(*start).min(bytes.len());
            for part in [0..within(gap.start), within(gap.end)..bytes.len()] {
                image[start + part.start..start + part.end].copy_from_slice(&bytes[part]);
            }
        }
        Ok(image)
    }

    /// The place and bytes of the largest section of instructions, in whole cache lines, if they are more
    /// than `least` and need nothing of the host: they hold no symbol that clients see, and no relocation.
    pub fn plain_code(&self, least: usize) -> Option<(usize, &'a [u8])> {
        const CACHE_LINE: usize = 256;
        let (start, bytes) = self.code().max_by_key(|(_, bytes)| bytes.len())?;
        let end = (start as usize).checked_add(bytes.len())? / CACHE_LINE * CACHE_LINE;
        let code = (start as usize).checked_next_multiple_of(CACHE_LINE)?..end;
        let mut segments = self.segments.iter().filter(|_| code.len() > least);
        let bytes = segments.find_map(|(start, bytes)| {
            bytes.get(code.start.checked_sub(*start)?..code.end - start)
        })?;
        let touches = |offset: u64, len: usize| {
            (offset as usize) < code.end && code.start < (offset as usize).saturating_add(len)
        };
        let descriptor = KernelDescriptor::bytes(self.version);
        let mut symbols = self.visible_symbols();
        let mut relocations = self.relocations().ok()?.into_iter().flatten();
        let is_plain = !symbols.any(|it| touches(it.st_value(LE), descriptor))
            && !relocations.any(|it| touches(it.r_offset(LE), size_of::<u64>()));
        is_plain.then_some((code.start, bytes))
    }

    pub fn names(&self) -> &'a [u8] {
        self.listed.names
    }

    pub fn symbol_count(&self) -> usize {
        self.listed.symbols.len()
    }

    fn name_of(&self, table: &Table, symbol: &Sym64<LE>) -> Result<Range<usize>> {
        let start = symbol.st_name(LE) as usize;
        let len = table
            .names
            .get(start..)
            .and_then(|rest| memchr::memchr(0, rest));
        let len = len.ok_or_else(|| invalid("a symbol's name is out of range"))?;
        let left = self.name_budget.get().checked_sub(len);
        self.name_budget.set(left.ok_or_else(|| {
            invalid(format_args!(
                "its names add up to more than {MAX_NAME_REUSE} times its size"
            ))
        })?);
        Ok(start..start + len)
    }

    pub fn symbols(&self) -> impl Iterator<Item = Result<Definition>> {
        self.visible_symbols().map(|symbol| self.definition(symbol))
    }

    fn visible_symbols(&self) -> impl Iterator<Item = &Sym64<LE>> {
        let visible = |symbol: &&Sym64<LE>| {
            let is_object =
                symbol.st_type() == elf::STT_OBJECT && symbol.st_bind() != elf::STB_LOCAL;
            (is_object || self.is_old_kernel(symbol)) && !symbol.is_undefined(LE)
        };
        self.listed.symbols.iter().filter(visible)
    }

    fn is_old_kernel(&self, symbol: &Sym64<LE>) -> bool {
        symbol.st_type() == STT_AMDGPU_HSA_KERNEL && self.version == 2
    }

    fn definition(&self, symbol: &Sym64<LE>) -> Result<Definition> {
        let (name, offset) = (
            self.name_of(&self.listed, symbol)?,
            symbol.st_value(LE) as usize,
        );
        let (kind, len) =
            if self.names()[name.clone()].ends_with(b".kd") || self.is_old_kernel(symbol) {
                (SymbolKind::Kernel, KernelDescriptor::bytes(self.version))
            } else {
                let section = self
                    .sections
                    .section(SectionIndex(symbol.st_shndx(LE).into()))
                    .ok();
                let alignment = section.map_or(1, |section| section.sh_addralign(LE) as u32);
                let writable = section
                    .is_some_and(|section| section.sh_flags(LE) & u64::from(elf::SHF_WRITE) != 0);
                (
                    SymbolKind::Variable {
                        alignment,
                        writable,
                    },
                    if section.is_some() {
                        symbol.st_size(LE) as usize
                    } else {
                        0
                    },
                )
            };
        if len > 0 && offset.saturating_add(len) > self.image_size {
            return Err(invalid(format_args!(
                "{} lies outside it",
                self.names()[name].escape_ascii()
            )));
        }
        Ok(Definition {
            name,
            offset,
            size: symbol.st_size(LE) as u32,
            kind,
            weak: symbol.st_bind() == elf::STB_WEAK,
        })
    }

    /// Fills in the addresses in an image that GPUs will see at `base`.
    pub fn relocate(
        &self,
        image: &mut [u8],
        base: u64,
        external: impl Fn(&[u8]) -> Option<u64>,
    ) -> Result<()> {
        const ABS32_LO: u32 = 1;
        const ABS32_HI: u32 = 2;
        const ABS64: u32 = 3;
        const ABS32: u32 = 6;
        const RELATIVE64: u32 = 13;
        for relocation in self.relocations()?.into_iter().flatten() {
            let kind = relocation.r_type(LE, false);
            let target = match kind {
                RELATIVE64 => base,
                _ => self.address_of(relocation.r_sym(LE, false), base, &external)?,
            };
            let value = target
                .wrapping_add_signed(relocation.r_addend(LE))
                .to_le_bytes();
            let bytes = match kind {
                ABS64 | RELATIVE64 => &value[..],
                ABS32 | ABS32_LO => &value[..4],
                ABS32_HI => &value[4..],
                _ => {
                    return Err(invalid(format_args!(
                        "it has a relocation of unknown type {kind}"
                    )));
                }
            };
            let place = image
                .get_mut(relocation.r_offset(LE) as usize..)
                .and_then(|rest| rest.get_mut(..bytes.len()));
            place
                .ok_or_else(|| invalid("a relocation lies outside it"))?
                .copy_from_slice(bytes);
        }
        Ok(())
    }

    /// By section. Relocations that are not loaded were the linker's, and are already applied.
    fn relocations(&self) -> Result<Vec<&'a [elf::Rela64<LE>]>> {
        let (mut all, mut unread) = (Vec::new(), self.file.len());
        for section in self.loaded_sections() {
            if let Some((relocations, _)) = section.rela(LE, self.file).map_err(invalid)? {
                unread = unread
                    .checked_sub(size_of_val(relocations))
                    .ok_or_else(|| invalid("its relocation sections overlap"))?;
                all.push(relocations);
            }
        }
        Ok(all)
    }

    fn address_of(
        &self,
        index: u32,
        base: u64,
        external: impl Fn(&[u8]) -> Option<u64>,
    ) -> Result<u64> {
        let symbol = self
            .dynamic
            .symbols
            .symbol(SymbolIndex(index as usize))
            .map_err(invalid)?;
        if !symbol.is_undefined(LE) {
            let origin = if symbol.st_shndx(LE) == elf::SHN_ABS {
                0
            } else {
                base
            };
            return Ok(origin.wrapping_add(symbol.st_value(LE)));
        }
        let name = &self.dynamic.names[self.name_of(&self.dynamic, symbol)?];
        external(name)
            .or((symbol.st_bind() == elf::STB_WEAK).then_some(0))
            .ok_or_else(|| {
                explained!(
                    HSA_STATUS_ERROR_VARIABLE_UNDEFINED,
                    "a code object needs {}, which is not defined",
                    name.escape_ascii()
                )
            })
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    const SAMPLE: &[u8] = include_bytes!("../gpu/code/kernels.gfx9-4-generic.hsaco");

    #[test]
    fn variables_count_even_without_their_symbols() {
        assert!(!CodeObject::parse(SAMPLE).unwrap().has_variables);
        let mut file = include_bytes!("../../rocrtst/kernels/basic.gfx942.hsaco").to_vec();
        let sections = CodeObject::parse(&file).unwrap().sections;
        let tables = sections
            .iter()
            .filter(|it| [elf::SHT_SYMTAB, elf::SHT_DYNSYM].contains(&it.sh_type(LE)));
        for (start, len) in Vec::from_iter(tables.filter_map(|it| it.file_range(LE))) {
            file[start as usize..][..len as usize].fill(0);
        }
        let object = CodeObject::parse(&file).unwrap();
        assert!(object.has_variables && object.symbols().next().is_none());
    }

    #[test]
    fn kernels_are_found_and_every_truncation_is_refused() {
        let object = CodeObject::parse(SAMPLE).unwrap();
        let mut names: Vec<_> = object
            .symbols()
            .map(|symbol| &object.names()[symbol.unwrap().name])
            .collect();
        names.sort_unstable();
        assert_eq!(
            names,
            ["copy.kd", "copy_rows.kd", "fill.kd"].map(str::as_bytes)
        );
        for len in 0..SAMPLE.len() {
            assert_eq!(
                CodeObject::parse(&SAMPLE[..len]).err(),
                Some(HSA_STATUS_ERROR_INVALID_CODE_OBJECT),
                "{len}"
            );
        }
    }
}
