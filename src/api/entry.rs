//! The macros that declare entry points. `include/hsa/` is generated from their invocations, so the
//! doc comments and parameter names are what C programmers read.
//!
//! Invoke them with parentheses, which lets rustfmt format the bodies.

/// Declares exported C functions. Each gets a panic boundary, and an export that jumps through the
/// function's slot in the tools' tables. `packaging/exports.map` gives it its symbol version.
macro_rules! entry_points {
    ($(
        $(#[$meta:meta])*
        fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $outcome:ty)? $body:block
    )*) => {$(
        extension_entry_points!(
            $(#[$meta])*
            fn $name($($parameter: $type),*) $(-> $outcome)? $body
        );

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
    )*};
}

/// Declares C functions that clients reach only through a table.
macro_rules! extension_entry_points {
    ($(
        $(#[$meta:meta])*
        fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $outcome:ty)? $body:block
    )*) => {$(
        $(#[$meta])*
        // The safety rules are those of the C interface, and so is the number of arguments.
        #[allow(clippy::missing_safety_doc, clippy::too_many_arguments)]
        pub unsafe extern "C" fn $name(
            $($parameter: $type),*
        ) $(-> <$outcome as $crate::api::boundary::Outcome>::C)? {
            $crate::api::boundary::guard$(::<$outcome>)?(stringify!($name), move || $body)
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
