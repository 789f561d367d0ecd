//! Finding the symbols of an executable, and their attributes.

use super::prelude::*;
use crate::code_object::{KernelDescriptor, SymbolKind};
use crate::handles;
use crate::loader::{Origin, PROGRAM, Symbol, Symbols};

/// Attributes that clients use although no header gives them for this call.
const WAVEFRONT_SIZE: hsa_executable_symbol_info_t =
    hsa_executable_symbol_info_t(HSA_CODE_SYMBOL_INFO_KERNEL_WAVEFRONT_SIZE.0);
const KERNEL_OBJECT_SIZE: hsa_executable_symbol_info_t = hsa_executable_symbol_info_t(100);
const KERNEL_OBJECT_ALIGNMENT: hsa_executable_symbol_info_t = hsa_executable_symbol_info_t(101);

fn handle(executable: hsa_executable_t, index: usize) -> hsa_executable_symbol_t {
    hsa_executable_symbol_t {
        handle: handles::whole(executable.handle) | index as u64,
    }
}

#[inline]
fn find(
    runtime: &Runtime,
    executable: hsa_executable_t,
    name: &[u8],
    agent: hsa_agent_t,
) -> Result<hsa_executable_symbol_t> {
    let index = runtime.loader.inspect(executable.handle, |executable| {
        executable.symbols.find(name, agent)
    })?;
    Ok(handle(
        executable,
        index.ok_or(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME)?,
    ))
}

/// Visits the symbols whose agents are `wanted`. No lock is held, so the callback may do anything.
fn visit_symbols(
    runtime: &Runtime,
    executable: hsa_executable_t,
    wanted: impl Fn(hsa_agent_t) -> bool,
    callback: impl Fn(hsa_executable_symbol_t) -> hsa_status_t,
) -> Result<()> {
    let indices: Vec<_> = runtime.loader.inspect(executable.handle, |executable| {
        let symbols = executable.symbols.all().iter().enumerate();
        symbols
            .filter(|(_, symbol)| wanted(symbol.agent))
            .map(|(index, _)| index)
            .collect()
    })?;
    indices
        .into_iter()
        .try_for_each(|index| checked(callback(handle(executable, index))))
}

/// `module::name`, or just the name if the module is null or empty.
pub fn qualified(module: Text, name: Text) -> Result<Vec<u8>> {
    Ok(match module.text().unwrap_or_default() {
        [] => name.text()?.to_vec(),
        module => [module, b"::", name.text()?].concat(),
    })
}

/// The module and the rest of a name of the form `module::name`.
fn split(name: &[u8]) -> (&[u8], &[u8]) {
    let is_second = |at: &usize| name[..*at].ends_with(b":");
    let colons = memchr::memrchr_iter(b':', name)
        .find(is_second)
        .map(|at| at - 1);
    colons.map_or((&[], name), |at| (&name[..at], &name[at + 2..]))
}

/// # Safety
/// The client must have asked `value` of this symbol, since it makes room by the lengths of its names.
pub unsafe fn put_info(
    symbols: &Symbols,
    symbol: &Symbol,
    kernel: impl FnOnce() -> Option<KernelDescriptor>,
    value: Answer<hsa_executable_symbol_info_t>,
) -> Result<()> {
    let name = || split(symbols.name(symbol));
    let (is_kernel, weak) = match symbol.origin {
        Origin::Loaded { kind, weak, .. } => (matches!(kind, SymbolKind::Kernel), weak),
        Origin::External(_) => (false, false),
    };
    answer!(match value {
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT | HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS => {
            value.put(symbol.address)
        }
        HSA_EXECUTABLE_SYMBOL_INFO_TYPE => value.put(if is_kernel {
            HSA_SYMBOL_KIND_KERNEL
        } else {
            HSA_SYMBOL_KIND_VARIABLE
        }),
        HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH => value.put(name().1.len() as u32),
        HSA_EXECUTABLE_SYMBOL_INFO_NAME => {
            // SAFETY: the caller has room for the length that `NAME_LENGTH` gives.
            unsafe { value.put_unsized(name().1) }
        }
        HSA_EXECUTABLE_SYMBOL_INFO_MODULE_NAME_LENGTH => value.put(name().0.len() as u32),
        HSA_EXECUTABLE_SYMBOL_INFO_MODULE_NAME => {
            // SAFETY: the caller has room for the length that `MODULE_NAME_LENGTH` gives.
            unsafe { value.put_unsized(name().0) }
        }
        HSA_EXECUTABLE_SYMBOL_INFO_AGENT => value.put(symbol.agent),
        HSA_EXECUTABLE_SYMBOL_INFO_LINKAGE => value.put(if weak {
            HSA_SYMBOL_LINKAGE_MODULE
        } else {
            HSA_SYMBOL_LINKAGE_PROGRAM
        }),
        HSA_EXECUTABLE_SYMBOL_INFO_IS_DEFINITION => value.put(true),
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_CALL_CONVENTION => value.put(0u32),
        _ => match kernel() {
            Some(kernel) => put_kernel_info(&kernel, value),
            None => put_variable_info(symbol, value),
        },
    })
}

fn put_kernel_info(
    kernel: &KernelDescriptor,
    value: Answer<hsa_executable_symbol_info_t>,
) -> Result<()> {
    let attribute = value.attribute();
    answer!(match value {
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE => value.put(kernel.kernarg_bytes),
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT => {
            value.put(kernel.kernarg_alignment)
        }
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE => value.put(kernel.group_bytes),
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE => value.put(kernel.private_bytes),
        HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK => value.put(kernel.has_dynamic_stack),
        WAVEFRONT_SIZE | KERNEL_OBJECT_SIZE | KERNEL_OBJECT_ALIGNMENT => {
            let number = match attribute {
                WAVEFRONT_SIZE => kernel.wavefront_size,
                KERNEL_OBJECT_SIZE => kernel.size,
                _ => kernel.alignment,
            };
            // SAFETY: stock gives each as a `uint32_t`.
            unsafe { value.put_unsized::<u32>(&[number]) }
        }
        _ => Err(INVALID_ARGUMENT),
    })
}

fn put_variable_info(symbol: &Symbol, value: Answer<hsa_executable_symbol_info_t>) -> Result<()> {
    // Stock reports a variable in a writable section as constant, and clients may rely on it.
    let (of_program, segment, alignment, size, is_const) = match symbol.origin {
        Origin::Loaded {
            kind:
                SymbolKind::Variable {
                    alignment,
                    writable,
                },
            size,
            ..
        } => (true, HSA_VARIABLE_SEGMENT_GLOBAL, alignment, size, writable),
        Origin::Loaded { .. } => return Err(INVALID_ARGUMENT),
        Origin::External(segment) => (symbol.agent == PROGRAM, segment, 0, 0, false),
    };
    answer!(match value {
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALLOCATION if of_program => {
            value.put(HSA_VARIABLE_ALLOCATION_PROGRAM)
        }
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALLOCATION => value.put(HSA_VARIABLE_ALLOCATION_AGENT),
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SEGMENT => value.put(segment),
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ALIGNMENT => value.put(alignment),
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE => value.put(size),
        HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST => value.put(is_const),
        _ => Err(INVALID_ARGUMENT),
    })
}

entry_points!(
    fn hsa_executable_get_symbol(
        executable: hsa_executable_t,
        module_name: Text,
        symbol_name: Text,
        agent: hsa_agent_t,
        _call_convention: i32,
        symbol: Out<hsa_executable_symbol_t>,
    ) -> Result<()> {
        current!().and(symbol.check())?;
        let name = qualified(module_name, symbol_name)?;
        let runtime = current!()?;
        let of = |agent| find(runtime, executable, &name, agent);
        symbol.put(of(PROGRAM).or_else(|_| of(agent))?)
    }

    /// A kernel's name ends in `.kd`. `agent` is null for a variable of the whole program.
    fn hsa_executable_get_symbol_by_name(
        executable: hsa_executable_t,
        symbol_name: Text,
        agent: In<hsa_agent_t>,
        symbol: Out<hsa_executable_symbol_t>,
    ) -> Result<()> {
        let runtime = current!()?;
        symbol.check()?;
        symbol.put(find(
            runtime,
            executable,
            symbol_name.text()?,
            agent.get().unwrap_or(PROGRAM),
        )?)
    }

    /// Names are written without a NUL.
    fn hsa_executable_symbol_get_info(
        executable_symbol: hsa_executable_symbol_t,
        attribute: hsa_executable_symbol_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        let loader = &current!()?.loader;
        value.check()?;
        let outcome = loader.inspect(executable_symbol.handle, |executable| {
            let symbol = executable
                .symbols
                .all()
                .get(handles::part(executable_symbol.handle))?;
            // SAFETY: the client names both.
            Some(unsafe {
                put_info(
                    &executable.symbols,
                    symbol,
                    || executable.kernel(symbol),
                    value,
                )
            })
        });
        outcome
            .ok()
            .flatten()
            .unwrap_or(Err(HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL))
    }

    fn hsa_executable_iterate_symbols(
        executable: hsa_executable_t,
        callback: Option<
            unsafe extern "C" fn(
                exec: hsa_executable_t,
                symbol: hsa_executable_symbol_t,
                data: *mut c_void,
            ) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        let callback = current!().and(required(callback))?;
        // SAFETY: the client's callback takes its own data.
        visit_symbols(
            current!()?,
            executable,
            |_| true,
            |symbol| unsafe { callback(executable, symbol, data) },
        )
    }

    fn hsa_executable_iterate_agent_symbols(
        executable: hsa_executable_t,
        agent: hsa_agent_t,
        callback: Option<
            unsafe extern "C" fn(
                exec: hsa_executable_t,
                agent: hsa_agent_t,
                symbol: hsa_executable_symbol_t,
                data: *mut c_void,
            ) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        let (runtime, callback) = (current!()?, required(callback)?);
        runtime.machine.agent(agent)?;
        // SAFETY: the client's callback takes its own data.
        visit_symbols(
            current!()?,
            executable,
            |owner| owner == agent,
            |symbol| unsafe { callback(executable, agent, symbol, data) },
        )
    }

    fn hsa_executable_iterate_program_symbols(
        executable: hsa_executable_t,
        callback: Option<
            unsafe extern "C" fn(
                exec: hsa_executable_t,
                symbol: hsa_executable_symbol_t,
                data: *mut c_void,
            ) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        let callback = current!().and(required(callback))?;
        // SAFETY: the client's callback takes its own data.
        visit_symbols(
            current!()?,
            executable,
            |owner| owner == PROGRAM,
            |symbol| unsafe { callback(executable, symbol, data) },
        )
    }
);
