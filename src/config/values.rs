//! The kinds of value that variables take.

use crate::gpu::{Processor, Version};

pub trait Value: Sized {
    const ACCEPTS: &'static str;
    /// Whether going on without the value could run code on the wrong processor.
    const ESSENTIAL: bool = false;

    /// Whether quotes are part of its syntax.
    const READS_QUOTES: bool = false;

    /// `text` has no spaces or quotes around it, unless it reads them itself.
    fn parse(text: &str) -> Option<Self>;
}

/// Stores the value of a variable. One that cannot be understood is reported and changes nothing.
pub fn assign<T: Value>(field: &mut T, name: &str, text: &str, refusal: &mut Option<String>) {
    let bare = text.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\'');
    match T::parse(if T::READS_QUOTES { text } else { bare }) {
        Some(value) => *field = value,
        None if bare.is_empty() => {}
        None if T::ESSENTIAL => *refusal = Some(format!("{name}={text:?} is not {}", T::ACCEPTS)),
        None => log::warn!("{name}={text:?} is ignored: it takes {}", T::ACCEPTS),
    }
}

/// File names.
#[derive(Clone, Debug)]
pub struct Names(pub Vec<String>);

impl Value for Names {
    const ACCEPTS: &'static str = "library names";
    const READS_QUOTES: bool = true;

    fn parse(text: &str) -> Option<Self> {
        let (mut names, mut quoted, mut characters) = (vec![String::new()], false, text.chars());
        while let Some(character) = characters.next() {
            match character {
                '"' => quoted = !quoted,
                '\\' => names.last_mut()?.extend(characters.next()),
                _ if character.is_whitespace() && !quoted => names.push(String::new()),
                _ => names.last_mut()?.push(character),
            }
        }
        names.retain(|name| !name.is_empty());
        Some(Self(names))
    }
}

#[derive(Clone, Debug)]
pub struct FileName(pub String);

impl Value for FileName {
    const ACCEPTS: &'static str = "a file name";

    fn parse(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| Self(text.to_owned()))
    }
}

/// As the kernel's `core_pattern`, before its `%` specifiers are replaced.
#[derive(Clone, Debug)]
pub enum CorePattern {
    File(String),
    Command(Vec<String>),
}

impl CorePattern {
    pub fn of(text: &str) -> Option<Self> {
        // Files of variables often keep the quotes around a whole value.
        let text = text.trim();
        let unquoted = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
        let text = unquoted('"').or(unquoted('\'')).unwrap_or(text);
        match text.strip_prefix('|') {
            Some(command) => Some(Names::parse(command)?.0)
                .filter(|words| !words.is_empty())
                .map(Self::Command),
            None => FileName::parse(text).map(|name| Self::File(name.0)),
        }
    }
}

impl Value for CorePattern {
    const ACCEPTS: &'static str = "a file name, or a vertical bar and a command";
    const READS_QUOTES: bool = true;

    fn parse(text: &str) -> Option<Self> {
        Self::of(text)
    }
}

impl Value for bool {
    const ACCEPTS: &'static str = "0 or 1";

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "1" | "true" | "on" | "yes" => Some(true),
            "0" | "false" | "off" | "no" => Some(false),
            _ => None,
        }
    }
}

impl Value for u32 {
    const ACCEPTS: &'static str = "a whole number";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct PowerOfTwo(pub u32);

impl Value for PowerOfTwo {
    const ACCEPTS: &'static str = "a power of two";

    fn parse(text: &str) -> Option<Self> {
        u32::parse(text).filter(|it| it.is_power_of_two()).map(Self)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct GuardPages(pub usize);

impl Value for GuardPages {
    const ACCEPTS: &'static str = "a whole number up to 262144";

    /// With more, some thousands of buffers would use up the process's addresses.
    fn parse(text: &str) -> Option<Self> {
        text.parse()
            .ok()
            .filter(|pages| *pages <= 1 << 18)
            .map(Self)
    }
}

impl Value for u64 {
    const ACCEPTS: &'static str = "a number of bytes";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl<T: Value> Value for Option<T> {
    const ACCEPTS: &'static str = T::ACCEPTS;

    fn parse(text: &str) -> Option<Self> {
        T::parse(text).map(Some)
    }
}

/// A number of bytes, where empty means zero.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl Value for Size {
    const ACCEPTS: &'static str = u64::ACCEPTS;

    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() {
            Some(Self(0))
        } else {
            u64::parse(text).map(Self)
        }
    }
}

/// A switch that is on when set to anything but off.
#[derive(Clone, Copy, Debug)]
pub struct NotZero(pub bool);

impl Value for NotZero {
    const ACCEPTS: &'static str = "0, or anything else";

    fn parse(text: &str) -> Option<Self> {
        Some(Self(bool::parse(text).unwrap_or(true)))
    }
}

/// A list that can be understood only once the GPUs are known.
#[derive(Clone, Debug)]
pub struct Text(pub String);

impl Value for Text {
    const ACCEPTS: &'static str = "a list";

    fn parse(text: &str) -> Option<Self> {
        Some(Self(text.to_owned()))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct GfxOverride(pub Option<Version>);

impl Value for GfxOverride {
    const ACCEPTS: &'static str = "major.minor.stepping in decimal, such as 10.3.0";
    const ESSENTIAL: bool = true;

    fn parse(text: &str) -> Option<Self> {
        if let Some(processor) = Processor::by_name(&text.to_ascii_lowercase()) {
            return processor.version.map(|version| Self(Some(version)));
        }
        let parts: Vec<u8> = text
            .split('.')
            .map(|part| part.parse().ok())
            .collect::<Option<_>>()?;
        match parts[..] {
            [0, 0, 0] => Some(Self(None)),
            [major @ ..=63, minor, stepping] => Some(Self(Some(Version(major, minor, stepping)))),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ThreadPriority(pub i32);

impl Value for ThreadPriority {
    const ACCEPTS: &'static str = "1 to 99, HIGH or MAX";

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_uppercase().as_str() {
            "MAX" => Some(Self(99)),
            "HIGH" => Some(Self(98)),
            number => number
                .parse()
                .ok()
                .filter(|priority| (1..=99).contains(priority))
                .map(Self),
        }
    }
}
