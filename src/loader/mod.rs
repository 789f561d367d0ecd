//! Executables: loading code objects into VRAM, linking them, and finding what is in them.

mod debugger;
mod dump;
mod options;
mod place;
mod reader;
mod stored;
mod symbols;
mod target;
mod upload;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

pub use debugger::_amdgpu_r_debug;
pub use options::Options as LoadOptions;
pub use place::Place;
pub use reader::Reader;
pub use stored::StoredObject;
pub use symbols::{Origin, Symbol, Symbols};
pub use target::setting_for;

use crate::abi::*;
use crate::agent::{Agent, Machine};
use crate::code_object::{CodeObject, KernelDescriptor, SymbolKind};
use crate::copy::Copies;
use crate::error::Result;
use crate::handles::{self, HandleTable, SharedTable};
use crate::memory::{Allocation, Memory, Options, Pool, PoolKind};
use crate::thunk::{GpuSet, lock, page_size};

/// The agent of a symbol that belongs to the whole program.
pub const PROGRAM: hsa_agent_t = hsa_agent_t { handle: 0 };

pub struct LoadedObject {
    agent: usize,
    pub reader: Arc<Reader>,
    pub file_offset: usize,
    address: usize,
    /// Absent if the client has provided the memory.
    vram: Option<Allocation>,
    /// It stays after the upload, for descriptors, and for clients that read code without the GPU's help.
    pub image: Box<[u8]>,
    /// The part that `image` lacks. If there is any, the whole object was uploaded as it was loaded.
    only_in_vram: Range<usize>,
    version: u32,
    has_variables: bool,
}

pub struct Executable {
    pub profile: hsa_profile_t,
    pub rounding: hsa_default_float_rounding_mode_t,
    pub frozen: bool,
    pub symbols: Symbols,
    pub objects: Vec<LoadedObject>,
}

pub struct Loader {
    machine: Arc<Machine>,
    memory: Arc<Memory>,
    copies: Arc<Copies>,
    pub readers: SharedTable<Reader>,
    pub stored: SharedTable<StoredObject>,
    executables: HandleTable<Executable>,
    /// The handle and length of each loaded code object, by its address in VRAM.
    by_address: Mutex<BTreeMap<usize, (u64, usize)>>,
    debugger: debugger::DebuggerList,
    /// The GPUs whose caches may hold writes to the variables of destroyed executables.
    written_gpus: AtomicU64,
}

impl LoadedObject {
    pub fn address(&self) -> usize {
        self.address
    }
}

impl Executable {
    pub fn kernel(&self, symbol: &Symbol) -> Option<KernelDescriptor> {
        let Origin::Loaded {
            object,
            kind: SymbolKind::Kernel,
            size,
            ..
        } = symbol.origin
        else {
            return None;
        };
        let object = &self.objects[object as usize];
        let bytes = &object.image[symbol.address as usize - object.address()..];
        KernelDescriptor::read(object.version, bytes, size)
    }
}

impl Loader {
    /// # Safety
    /// It must be the only one of its start-up, and be given that start-up's parts.
    pub unsafe fn new(machine: Arc<Machine>, memory: Arc<Memory>, copies: Arc<Copies>) -> Self {
        Self {
            machine,
            memory,
            copies,
            readers: Default::default(),
            stored: Default::default(),
            executables: Default::default(),
            by_address: Mutex::default(),
            debugger: Default::default(),
            written_gpus: 0.into(),
        }
    }

    pub fn create(
        &self,
        profile: hsa_profile_t,
        rounding: hsa_default_float_rounding_mode_t,
        frozen: bool,
    ) -> Result<u64> {
        self.executables.insert(Executable {
            profile,
            rounding,
            frozen,
            symbols: Symbols::default(),
            objects: Vec::new(),
        })
    }

    pub fn executables(&self) -> Vec<u64> {
        self.executables.handles()
    }

    #[inline]
    pub fn inspect<R>(&self, executable: u64, look: impl FnOnce(&Executable) -> R) -> Result<R> {
        self.executables
            .read(executable, look)
            .ok_or(HSA_STATUS_ERROR_INVALID_EXECUTABLE)
    }

    pub fn inspect_object<R>(
        &self,
        handle: u64,
        look: impl FnOnce(&LoadedObject) -> R,
    ) -> Option<R> {
        self.executables.read(handle, |executable| {
            executable.objects.get(handles::part(handle)).map(look)
        })?
    }

    pub fn agent_of(&self, object: &LoadedObject) -> hsa_agent_t {
        self.machine.agents[object.agent].handle()
    }

    fn change<R>(
        &self,
        executable: u64,
        change: impl FnOnce(&mut Executable) -> Result<R>,
    ) -> Result<R> {
        let unless_frozen = |executable: &mut Executable| {
            ensure!(!executable.frozen, HSA_STATUS_ERROR_FROZEN_EXECUTABLE);
            change(executable)
        };
        self.executables
            .write(executable, unless_frozen)
            .ok_or(HSA_STATUS_ERROR_INVALID_EXECUTABLE)?
    }

    /// # Safety
    /// The executable's client must have asked, since its kernels will write to `address`.
    pub unsafe fn define(
        &self,
        executable: u64,
        agent: hsa_agent_t,
        name: &[u8],
        address: u64,
        segment: hsa_variable_segment_t,
    ) -> Result<()> {
        let symbol = Symbol {
            name: [0, name.len() as u32],
            agent,
            address,
            origin: Origin::External(segment),
        };
        self.change(executable, |executable| {
            executable.symbols.extend(name, 1, [Ok(symbol)].into_iter())
        })
    }

    /// Returns the handle of the loaded code object. A failure leaves the executable as it was.
    /// The code goes to `place` if there is one, which the client must have mapped for the agent.
    ///
    /// # Safety
    /// As for [`Reader::bytes`]. The executable's client must have asked, since its GPU will run the
    /// code.
    pub unsafe fn load(
        &self,
        handle: u64,
        agent: Option<&Agent>,
        reader: Arc<Reader>,
        options: &[u8],
        place: Option<Place>,
    ) -> Result<u64> {
        self.change(handle, |executable| {
            let appended = self
                .machine
                .config
                .loader_options
                .as_ref()
                .map_or("", |text| &text.0);
            let given = String::from_utf8_lossy(options);
            let options = LoadOptions::parse([&given, appended])?;
            let reader = options.substitute(reader)?;
            // SAFETY: the caller's promise.
            options.save("hsaco", || unsafe { reader.bytes() });
            // SAFETY: the caller's promise.
            let mut object = CodeObject::parse(unsafe { reader.bytes() })?;
            if self.machine.config.use_dynsym.0 {
                object.ignore_symtab();
            }
            options.save("isa", || dump::code(&object));
            let gpu = target::gpu_for(object.isa, agent)?;
            let (address, vram) = self.find_room(gpu.agent, object.image_size, place)?;
            let (base, agent, symbols) =
                (address as u64, gpu.agent.handle(), &mut executable.symbols);
            let streamed = vram.as_ref().and_then(|_| self.streamed_code(gpu, &object));
            // Stock's load needs nothing of the GPU, and a client may release its copy only afterwards.
            let unhindered = streamed.and_then(|_| self.copies.unhindered(gpu));
            let (start, streamed) = streamed
                .filter(|_| unhindered.is_some())
                .unwrap_or_default();
            let only_in_vram = start..start + streamed.len();
            let mut image = object.image_without(only_in_vram.clone())?;
            object.relocate(&mut image, base, |name| {
                symbols
                    .find(name, agent)
                    .or_else(|| symbols.find(name, PROGRAM))
                    .map(|index| symbols.all()[index].address)
            })?;
            let placed = LoadedObject {
                agent: gpu.agent.index,
                reader: reader.clone(),
                file_offset: object.file_offset,
                address,
                vram,
                image,
                only_in_vram,
                version: object.version,
                has_variables: object.has_variables,
            };
            // The client need not keep its bytes until it freezes the executable.
            if !streamed.is_empty() {
                self.upload(&placed, streamed)?;
            }
            drop(unhindered);
            let index = executable.objects.len();
            let defined = object
                .symbols()
                .map(|definition| Ok(definition?.placed(index as u32, agent, base)));
            symbols.extend(object.names(), object.symbol_count(), defined)?;
            let loaded = handles::whole(handle) | index as u64;
            lock(&self.by_address).insert(address, (loaded, placed.image.len()));
            if self.machine.config.log_loads.0 {
                log::warn!(
                    "loaded {} at {base:#x} on node {}: {}",
                    object.isa,
                    gpu.agent.node.id,
                    reader.uri.to_string_lossy()
                );
            }
            executable.objects.push(placed);
            options.save("exec", || dump::executable(executable));
            Ok(loaded)
        })
    }

    fn find_room(
        &self,
        owner: &Agent,
        size: usize,
        place: Option<Place>,
    ) -> Result<(usize, Option<Allocation>)> {
        if let Some(place) = place.map(Place::into_range) {
            ensure!(
                place.len() >= size
                    && place.start.is_multiple_of(page_size())
                    && self.memory.is_open_to(place.clone(), owner)
                    && lock(&self.by_address)
                        .range(place.start..place.start + size)
                        .next()
                        .is_none(),
                HSA_STATUS_ERROR_INVALID_ARGUMENT,
                "code needs {size} free bytes from the start of a page, mapped for its GPU to read and write, and {place:#x?} is not that"
            );
            return Ok((place.start, None));
        }
        let pool = Pool {
            owner,
            kind: PoolKind::Coarse,
        };
        let vram = Allocation::new(&self.memory, pool, Options::EXECUTABLE, size, GpuSet::EMPTY)
            .map_err(|_| {
                explained!(
                    HSA_STATUS_ERROR_OUT_OF_RESOURCES,
                    "no room in VRAM for {size} bytes of code"
                )
            })?;
        Ok((vram.address(), Some(vram)))
    }

    pub fn freeze(&self, executable: u64) -> Result<()> {
        self.change(executable, |executable| {
            executable
                .objects
                .iter()
                .try_for_each(|object| self.make_ready_to_run(object))?;
            executable
                .objects
                .iter()
                .for_each(|object| self.debugger.add(object.address(), &object.reader));
            executable.frozen = true;
            Ok(())
        })
    }

    /// # Safety
    /// No kernel or client may use its code or variables again.
    pub unsafe fn destroy(&self, executable: u64) -> Result<()> {
        let executable = self
            .executables
            .remove(executable)
            .ok_or(HSA_STATUS_ERROR_INVALID_EXECUTABLE)?;
        for object in &executable.objects {
            lock(&self.by_address).remove(&object.address());
            if executable.frozen {
                self.debugger.remove(object.address());
            }
            if executable.frozen && object.has_variables {
                self.written_gpus.fetch_or(
                    self.machine.agents[object.agent].gpu_set().0,
                    Ordering::Relaxed,
                );
            }
        }
        Ok(())
    }

    /// The name of the kernel whose descriptor is at a GPU's `address`.
    pub fn kernel_at(&self, address: usize) -> Option<crate::queue::Kernel> {
        self.executables
            .read(self.executable_at(address)?, |executable| {
                let symbols = &executable.symbols;
                let kernel = symbols
                    .all()
                    .iter()
                    .find(|symbol| symbol.address == address as u64)?;
                let name = symbols.name(kernel);
                let name = name.strip_suffix(b".kd").unwrap_or(name);
                Some(crate::queue::Kernel {
                    name: name.escape_ascii().to_string(),
                    argument_bytes: executable.kernel(kernel)?.kernarg_bytes as usize,
                })
            })?
    }

    /// The executable that has code or data at a GPU's `address`.
    pub fn executable_at(&self, address: usize) -> Option<u64> {
        self.object_at(address).map(handles::whole)
    }

    /// It takes no executable's lock, which a freeze may hold while it waits for a GPU that has faulted.
    fn object_at(&self, address: usize) -> Option<u64> {
        let (&start, &(handle, len)) = lock(&self.by_address).range(..=address).next_back()?;
        (address - start < len).then_some(handle)
    }
}
