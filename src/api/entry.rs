//! The macros that declare entry points. `include/hsa/` is generated from their invocations, so the
//! doc comments and parameter names are what C programmers read.
//!
//! Invoke them with parentheses, which lets rustfmt format the bodies.
//!
//! Each entry point is an `unsafe fn`, and its declaration is what its caller promises:
//!
//! - A parameter is as its type describes: see `In`, `Out`, `InOut` and `Text` in `arguments.rs`.
//! - A mark on a parameter names an `unsafe fn` whose safety rules the caller meets, and the body gets
//!   its result. With `#[reads(count)] agents: *const hsa_agent_t`, `agents` is `reads(&agents, count)`.
//! - The runtime is not shut down during the call, so `current!()` can lend it to the body.
//!
//! A body answers for the rest of those rules. It passes on the values that its caller gave, and keeps
//! nothing of the runtime outside the runtime.

/// Replaces each parameter that has a mark. The caller writes `unsafe` first, for its C caller's promise.
macro_rules! apply_marks {
    ($unsafe:tt $($(#[$mark:ident $(($($argument:expr),*))?])? $parameter:ident)*) => {$($(
        // SAFETY: the mark is part of what the C caller promises.
        let $parameter = $unsafe { $mark(&$parameter $($(, $argument)*)?) };
    )?)*};
}

/// Declares exported C functions. Each gets a panic boundary, and an export that jumps through the
/// function's slot in the tools' tables. `packaging/exports.map` gives it its symbol version.
macro_rules! entry_points {
    ($(
        $(#[$meta:meta])*
        fn $name:ident($($(#[$($mark:tt)*])? $parameter:ident: $type:ty),* $(,)?) $(-> $outcome:ty)? $body:block
    )*) => {$(
        extension_entry_points!(
            $(#[$meta])*
            fn $name($($(#[$($mark)*])? $parameter: $type),*) $(-> $outcome)? $body
        );

        export!($name($($parameter: $type),*) $(-> $outcome)?);
    )*};
}

macro_rules! export {
    // Its export is in `sampler.rs`, since it must see who calls.
    (hsa_ext_sampler_create_v2 $($signature:tt)*) => {};
    ($name:ident($($parameter:ident: $type:ty),*) $(-> $outcome:ty)?) => {
        const _: () = {
            type Function = unsafe extern "C" fn(
                $($type),*
            ) $(-> <$outcome as $crate::api::boundary::Outcome>::C)?;

            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C" fn export(
                $($parameter: $type),*
            ) $(-> <$outcome as $crate::api::boundary::Outcome>::C)? {
                // SAFETY: a slot holds its own function or a tool's of the same type, and the
                // caller's arguments go on unchanged.
                unsafe {
                    let function = match const { $crate::api::table::Slot::of(stringify!($name)) } {
                        Some(slot) => std::mem::transmute::<*mut std::ffi::c_void, Function>(slot.get()),
                        None => $name,
                    };
                    function($($parameter),*)
                }
            }
        };
    };
}

/// Declares C functions that clients reach only through a table.
macro_rules! extension_entry_points {
    ($(
        $(#[$meta:meta])*
        fn $name:ident($($(#[$($mark:tt)*])? $parameter:ident: $type:ty),* $(,)?) $(-> $outcome:ty)? $body:block
    )*) => {$(
        $(#[$meta])*
        // The safety rules are above, and the number of arguments is that of the C interface.
        #[allow(clippy::missing_safety_doc, clippy::too_many_arguments)]
        pub unsafe extern "C" fn $name(
            $($parameter: $type),*
        ) $(-> <$outcome as $crate::api::boundary::Outcome>::C)? {
            $crate::api::boundary::guard$(::<$outcome>)?(stringify!($name), move || {
                // SAFETY: HSA has clients finish their calls before the last `hsa_shut_down`.
                let _call = unsafe { $crate::lifecycle::Call::begin() };
                #[allow(unused_macros)]
                macro_rules! current {
                    () => { _call.runtime() };
                }
                apply_marks!(unsafe $($(#[$($mark)*])? $parameter)*);
                $body
            })
        }
    )*};
}

/// Declares families of entry points that share a signature and a body, and differ only in the
/// memory order that their names promise. Each gets the fences for its own.
macro_rules! atomic_entry_points {
    (@family [] $($rest:tt)*) => {};
    (@family [$name:ident $($others:ident)*] [$($meta:tt)*] [$($signature:tt)*] $body:block) => {
        entry_points!($($meta)* fn $name $($signature)* {
            const { $crate::api::fences::Fences::named_by(stringify!($name)) }.around(move || $body)
        });
        atomic_entry_points!(@family [$($others)*] [$($meta)*] [$($signature)*] $body);
    };
    ($(
        $(#[$meta:meta])*
        fn [$($name:ident),+ $(,)?] ($($parameters:tt)*) $(-> $outcome:ty)? $body:block
    )*) => {$(
        atomic_entry_points!(
            @family [$($name)+] [$(#[$meta])*] [($($parameters)*) $(-> $outcome)?] $body
        );
    )*};
}
