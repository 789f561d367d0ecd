//! The rules of `--fail`, each of which makes some calls fail or stall.

use libc::c_int;
use std::str::FromStr;
use std::time::Duration;

/// The variable through which the launcher passes its rules, one to a line.
pub const VARIABLE: &str = "KFDSIM_FAIL";

const ERRNOS: [(&str, c_int); 11] = [
    ("EACCES", libc::EACCES),
    ("EBUSY", libc::EBUSY),
    ("EFAULT", libc::EFAULT),
    ("EINTR", libc::EINTR),
    ("EINVAL", libc::EINVAL),
    ("EIO", libc::EIO),
    ("EMFILE", libc::EMFILE),
    ("ENOENT", libc::ENOENT),
    ("ENOMEM", libc::ENOMEM),
    ("ENOSPC", libc::ENOSPC),
    ("EPERM", libc::EPERM),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Ioctl,
    Mmap,
    Open,
}

#[derive(Clone, Copy)]
pub enum Effect {
    Fail(c_int),
    Stall(Duration),
}

#[derive(Clone)]
pub struct Rule {
    pub text: String,
    /// `None` is a call of any kind.
    call: Option<Call>,
    /// The start of an ioctl's name or of a path.
    name: String,
    /// Which of the matching calls it applies to, counting from 1. `None` is all of them.
    pub nth: Option<u64>,
    pub effect: Effect,
}

impl Rule {
    pub fn matches(&self, call: Call, name: &[u8]) -> bool {
        let start = name.get(..self.name.len());
        self.call.is_none_or(|own| own == call)
            && start.is_some_and(|start| start.eq_ignore_ascii_case(self.name.as_bytes()))
    }

    fn set(&mut self, part: &str) -> Option<()> {
        let (key, value) = part.split_once('=')?;
        let value = value.trim();
        match key.trim().to_ascii_lowercase().as_str() {
            "name" => self.name = value.to_owned(),
            "nth" => self.nth = Some(value.parse().ok().filter(|nth| *nth > 0)?),
            "delay" => self.effect = Effect::Stall(Duration::from_millis(value.parse().ok()?)),
            "errno" => {
                let known = ERRNOS.iter().find(|it| it.0.eq_ignore_ascii_case(value))?;
                self.effect = Effect::Fail(known.1);
            }
            _ => return None,
        }
        Some(())
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Rule, String> {
        let mut parts = text.split(',').map(str::trim);
        let call = match parts.next().unwrap_or("").to_ascii_lowercase().as_str() {
            "ioctl" => Some(Call::Ioctl),
            "mmap" => Some(Call::Mmap),
            "open" => Some(Call::Open),
            "any" => None,
            _ => return Err("a rule starts with ioctl, mmap, open or any".to_owned()),
        };
        let mut rule = Rule {
            text: text.replace('\n', " "),
            call,
            name: String::new(),
            nth: None,
            effect: Effect::Fail(libc::ENOMEM),
        };
        for part in parts {
            rule.set(part).ok_or_else(|| {
                let errnos = ERRNOS.map(|it| it.0).join("|");
                format!("{part:?} is not name=TEXT, nth=N, delay=MILLISECONDS or errno={errnos}")
            })?;
        }
        Ok(rule)
    }
}
