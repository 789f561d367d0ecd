//! The code-object calls of HSA 1.0, which readers have replaced.

use std::sync::Arc;

use super::prelude::*;
use super::{isa, symbol};
use crate::handles;
use crate::loader::{PROGRAM, StoredObject};

const UNKNOWN_OBJECT: hsa_status_t = HSA_STATUS_ERROR_INVALID_CODE_OBJECT;

fn stored(runtime: &Runtime, handle: u64) -> Result<Arc<StoredObject>> {
    runtime.loader.stored.get(handle).ok_or(UNKNOWN_OBJECT)
}

fn symbol_handle(object: hsa_code_object_t, index: usize) -> hsa_code_symbol_t {
    hsa_code_symbol_t {
        handle: handles::whole(object.handle) | index as u64,
    }
}

fn find(
    runtime: &Runtime,
    object: hsa_code_object_t,
    name: Result<&[u8]>,
    symbol: Out<hsa_code_symbol_t>,
) -> Result<()> {
    let name = symbol.check().and(name)?;
    let index = stored(runtime, object.handle)?.symbols.find(name, PROGRAM);
    symbol.put(symbol_handle(
        object,
        index.ok_or(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME)?,
    ))
}

entry_points!(
    /// Copies the object's bytes into memory that `alloc_callback` provides.
    fn hsa_code_object_serialize(
        code_object: hsa_code_object_t,
        alloc_callback: Option<
            unsafe extern "C" fn(
                size: usize,
                data: hsa_callback_data_t,
                address: *mut *mut c_void,
            ) -> hsa_status_t,
        >,
        callback_data: hsa_callback_data_t,
        _options: *const c_char,
        serialized_code_object: Out<*mut c_void>,
        serialized_code_object_size: Out<usize>,
    ) -> Result<()> {
        let allocate = current!().and(required(alloc_callback))?;
        serialized_code_object
            .check()
            .and(serialized_code_object_size.check())?;
        let (object, mut address) = (
            stored(current!()?, code_object.handle)?,
            std::ptr::null_mut(),
        );
        // SAFETY: a stored object's reader has its own copy.
        let bytes = unsafe { object.reader().bytes() };
        // SAFETY: the client's callback takes its own data.
        checked(unsafe { allocate(bytes.len(), callback_data, &mut address) })?;
        ensure!(!address.is_null(), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        // SAFETY: the callback has provided this many bytes.
        unsafe { address.copy_from_nonoverlapping(bytes.as_ptr().cast(), bytes.len()) };
        serialized_code_object
            .put(address)
            .and(serialized_code_object_size.put(bytes.len()))
    }

    /// Checks the bytes, and keeps a copy of them.
    fn hsa_code_object_deserialize(
        serialized_code_object: *mut c_void,
        serialized_code_object_size: usize,
        _options: *const c_char,
        code_object: Out<hsa_code_object_t>,
    ) -> Result<()> {
        let loader = &current!()?.loader;
        code_object.check()?;
        ensure!(
            !serialized_code_object.is_null() && serialized_code_object_size as isize > 0,
            INVALID_ARGUMENT
        );
        // SAFETY: the client passes the size of its bytes.
        let bytes = unsafe {
            std::slice::from_raw_parts(serialized_code_object.cast(), serialized_code_object_size)
        };
        code_object.put(hsa_code_object_t {
            handle: loader.stored.insert(StoredObject::new(bytes)?)?,
        })
    }

    fn hsa_code_object_destroy(code_object: hsa_code_object_t) -> Result<()> {
        current!()?
            .loader
            .stored
            .remove(code_object.handle)
            .map(drop)
            .ok_or(UNKNOWN_OBJECT)
    }

    fn hsa_code_object_get_info(
        code_object: hsa_code_object_t,
        attribute: hsa_code_object_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        current!().and(value.check())?;
        let object = stored(current!()?, code_object.handle)?;
        answer!(match value {
            HSA_CODE_OBJECT_INFO_VERSION => value.put_text(&format!("{}.0", object.version)),
            HSA_CODE_OBJECT_INFO_TYPE => value.put(HSA_CODE_OBJECT_TYPE_PROGRAM),
            HSA_CODE_OBJECT_INFO_ISA => value.put(isa::handle(object.isa)),
            // Only HSAIL recorded these.
            HSA_CODE_OBJECT_INFO_MACHINE_MODEL
            | HSA_CODE_OBJECT_INFO_PROFILE
            | HSA_CODE_OBJECT_INFO_DEFAULT_FLOAT_ROUNDING_MODE => Err(UNKNOWN_OBJECT),
            _ => Err(INVALID_ARGUMENT),
        })
    }

    fn hsa_executable_load_code_object(
        executable: hsa_executable_t,
        agent: hsa_agent_t,
        code_object: hsa_code_object_t,
        options: Text,
    ) -> Result<()> {
        let Runtime {
            loader, machine, ..
        } = current!()?;
        loader.inspect(executable.handle, |_| ())?;
        let reader = stored(current!()?, code_object.handle)?.reader().clone();
        // SAFETY: the client asks, and keeps the bytes for as long as it has the reader.
        unsafe {
            loader.load(
                executable.handle,
                Some(machine.agent(agent)?),
                reader,
                options.text().unwrap_or_default(),
                None,
            )
        }
        .map(drop)
    }

    fn hsa_code_object_get_symbol(
        code_object: hsa_code_object_t,
        symbol_name: Text,
        symbol: Out<hsa_code_symbol_t>,
    ) -> Result<()> {
        find(current!()?, code_object, symbol_name.text(), symbol)
    }

    fn hsa_code_object_get_symbol_from_name(
        code_object: hsa_code_object_t,
        module_name: Text,
        symbol_name: Text,
        symbol: Out<hsa_code_symbol_t>,
    ) -> Result<()> {
        let name = symbol::qualified(module_name, symbol_name);
        find(
            current!()?,
            code_object,
            name.as_deref().map_err(|status| *status),
            symbol,
        )
    }

    /// Names are written without a NUL.
    fn hsa_code_symbol_get_info(
        code_symbol: hsa_code_symbol_t,
        attribute: hsa_code_symbol_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        current!()
            .and(value.check())
            .and(required(attribute.name()))?;
        let unknown = HSA_STATUS_ERROR_INVALID_CODE_SYMBOL;
        let object = stored(current!()?, code_symbol.handle).map_err(|_| unknown)?;
        let symbol = object
            .symbols
            .all()
            .get(handles::part(code_symbol.handle))
            .ok_or(unknown)?;
        // SAFETY: an executable's symbols have the same attributes, under the same numbers.
        let value = unsafe { value.as_if_for(hsa_executable_symbol_info_t(attribute.0)) };
        // SAFETY: the client names both.
        unsafe { symbol::put_info(&object.symbols, symbol, || object.kernel(symbol), value) }
    }

    fn hsa_code_object_iterate_symbols(
        code_object: hsa_code_object_t,
        callback: Option<
            unsafe extern "C" fn(
                code_object: hsa_code_object_t,
                symbol: hsa_code_symbol_t,
                data: *mut c_void,
            ) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        let callback = current!().and(required(callback))?;
        (0..stored(current!()?, code_object.handle)?.symbols.all().len()).try_for_each(|index| {
            // SAFETY: the client's callback takes its own data.
            checked(unsafe { callback(code_object, symbol_handle(code_object, index), data) })
        })
    }
);
