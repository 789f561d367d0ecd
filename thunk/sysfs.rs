//! Reading the small text files of sysfs.

use std::fs::File;
use std::io::Read;

use super::{Error, Result};

/// Sysfs never returns more than a page, and 64 KiB is the largest page there is.
const MAX_FILE_BYTES: u64 = 64 << 10;

pub fn read(path: &str) -> Result<String> {
    let mut text = String::with_capacity(2048);
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut text))
        .map_err(|source| Error::Read {
            path: path.to_owned(),
            source,
        })?;
    Ok(text)
}

/// The `name value` lines of a properties file whose value is a number.
pub fn entries(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.lines().filter_map(|line| {
        let (name, value) = line.trim_ascii().split_once(' ')?;
        Some((name, value.trim_ascii().parse().ok()?))
    })
}

/// Declares a struct whose fields are the properties of the same names. A missing one is zero.
macro_rules! properties {
    ($(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_meta])* pub $field: $type,)*
        }

        impl $name {
            pub fn parse(text: &str) -> Self {
                let mut parsed = Self::default();
                for (name, value) in super::sysfs::entries(text) {
                    match name {
                        $(_ if name == stringify!($field).trim_start_matches("r#") => {
                            parsed.$field = value as $type;
                        })*
                        _ => {}
                    }
                }
                parsed
            }
        }
    };
}
pub(super) use properties;

#[cfg(test)]
mod tests {
    #[test]
    fn lines_that_are_not_a_name_and_a_number_are_passed_over() {
        let text =
            "level 2\r\nsibling_map 1,0,0\n\n  size  4096 \nbroken\nhuge 99999999999999999999999";
        assert_eq!(
            super::entries(text).collect::<Vec<_>>(),
            [("level", 2), ("size", 4096)]
        );
    }
}
