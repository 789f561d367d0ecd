//! What the doctor reads in a program, a library or a file of GPU code.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

use crate::bundles::{self, Targets};

pub struct Binary {
    pub path: PathBuf,
    bytes: Mmap,
}

/// Finds a program in the current folder, or else as a shell would.
pub fn find(program: &Path) -> Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&folders).map(|folder| folder.join(program));
    // ldd would take a leading dash for an option.
    let here = Path::new(".").join(program.strip_prefix(".").unwrap_or(program));
    let mut places = [here].into_iter().chain(on_path);
    places
        .find(|path| path.is_file())
        .context("there is no such file")
}

#[derive(Default)]
pub struct Libraries {
    pub found: Vec<PathBuf>,
    pub missing: Vec<String>,
}

impl Binary {
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: nothing rewrites a program that is in use. Libraries of GPU code reach gigabytes.
        let bytes = unsafe { Mmap::map(&File::open(path)?) }?;
        let path = path.to_owned();
        Ok(Self { path, bytes })
    }

    fn elf(&self) -> Result<ElfFile64<'_, Endianness>> {
        ElfFile64::parse(&*self.bytes).context("it is not a whole 64-bit ELF file")
    }

    fn section(&self, name: &str) -> Result<&[u8]> {
        let elf = self.elf()?;
        let data = elf.section_by_name(name).map(|section| section.data());
        Ok(data.transpose()?.unwrap_or_default())
    }

    fn is_code_object(&self) -> bool {
        self.elf()
            .is_ok_and(|elf| elf.elf_header().e_machine.get(elf.endian()) == object::elf::EM_AMDGPU)
    }

    pub fn is_gpu_code(&self) -> bool {
        bundles::is_bundle(&self.bytes) || self.is_code_object()
    }

    /// The targets of each piece of GPU code. A GPU needs one of each piece's.
    pub fn targets(&self) -> Result<Vec<Targets>> {
        if self.is_code_object() {
            let target = rocr::inspect::target_of_code_object(&self.bytes);
            let target = target.context("it is not a code object that this runtime loads")?;
            Ok(vec![[target].into()])
        } else if bundles::is_bundle(&self.bytes) {
            bundles::targets_of_each(&self.bytes)
        } else {
            bundles::targets_of_each(self.section(".hip_fatbin")?)
        }
    }

    /// The libraries that it starts with.
    pub fn libraries(&self) -> Result<Libraries> {
        let output = Command::new("ldd")
            .arg(&self.path)
            .env("LC_ALL", "C")
            .output();
        let output = output.context("ldd")?;
        ensure!(
            output.status.success(),
            "{}; name a program or library that uses the GPU",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        let mut libraries = Libraries::default();
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            let place = line.rsplit("=> ").next().unwrap_or_default().trim();
            if let Some(name) = line.trim().strip_suffix(" => not found") {
                libraries.missing.push(name.to_owned());
            } else if let Some((path, _)) =
                place.rsplit_once(" (0x").filter(|it| it.0.contains('/'))
            {
                libraries.found.push(path.into());
            }
        }
        Ok(libraries)
    }

    fn hsa_symbols(&self, undefined: bool) -> BTreeSet<String> {
        let Ok(elf) = self.elf() else {
            return BTreeSet::new();
        };
        // The loader does without a weak one.
        let symbols = elf.dynamic_symbols();
        let symbols =
            symbols.filter(|it| it.is_undefined() == undefined && !(undefined && it.is_weak()));
        let names = symbols.filter_map(|it| {
            it.name_bytes()
                .ok()
                .filter(|name| name.starts_with(b"hsa_"))
        });
        names.map(|name| name.escape_ascii().to_string()).collect()
    }

    pub fn hsa_imports(&self) -> BTreeSet<String> {
        self.hsa_symbols(true)
    }

    pub fn hsa_exports(&self) -> BTreeSet<String> {
        self.hsa_symbols(false)
    }

    /// The functions' names among its strings, which a HIP that opens the runtime by itself looks up.
    pub fn hsa_strings(&self) -> BTreeSet<String> {
        let strings = self
            .section(".rodata")
            .unwrap_or_default()
            .split(|byte| *byte == 0);
        let is_name = |text: &&[u8]| {
            text.starts_with(b"hsa_")
                && !text.ends_with(b"_t")
                && (text.iter()).all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        };
        strings
            .filter(is_name)
            .map(|name| name.escape_ascii().to_string())
            .collect()
    }
}
