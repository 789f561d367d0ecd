//! What a program says that it did: lines of `ACTOR KIND TEXT` on its standard output.
//!
//! An actor is a thread or a process. Its own lines are the same in every run of a seed, apart from
//! the amounts, but they mix with other actors' lines in any order.

use std::collections::BTreeMap;
use std::fmt::Display;

/// The file that the runtime was loaded from.
pub const LIBRARY: &str = "library";
pub const STEP: &str = "step";
/// A choice that the program made, or a result that must be the same under both runtimes.
pub const NOTE: &str = "note";
/// A number of bytes that fitted, and then what they were.
pub const FITTED: &str = "fitted";
pub const END: &str = "end";

/// Writes a line in one call and with no lock, since threads and forked children share the file.
pub fn write(actor: &str, kind: &str, text: impl Display) {
    let line = format!("{actor} {kind} {text}\n");
    // SAFETY: the pointer and the length are the line's.
    let written = unsafe { libc::write(libc::STDOUT_FILENO, line.as_ptr().cast(), line.len()) };
    assert_eq!(written, line.len() as isize, "cannot write the journal");
}

pub struct Entry {
    pub kind: String,
    pub text: String,
}

#[derive(Default)]
pub struct Journal {
    pub library: Option<String>,
    pub actors: BTreeMap<String, Vec<Entry>>,
}

impl Journal {
    pub fn read(text: &str) -> Self {
        let mut journal = Self::default();
        for line in text.lines() {
            let mut parts = line.splitn(3, ' ').map(String::from);
            let [actor, kind, text] = [(); 3].map(|()| parts.next().unwrap_or_default());
            match &*kind {
                LIBRARY => journal.library = Some(text),
                STEP | NOTE | FITTED | END => journal
                    .actors
                    .entry(actor)
                    .or_default()
                    .push(Entry { kind, text }),
                _ => {}
            }
        }
        journal
    }

    pub fn steps(&self) -> usize {
        self.actors
            .values()
            .flatten()
            .filter(|entry| entry.kind == STEP)
            .count()
    }

    /// Where each actor that did not end had got to.
    pub fn unfinished(&self) -> impl Iterator<Item = String> {
        let stuck = self
            .actors
            .iter()
            .filter(|(_, entries)| entries.last().is_some_and(|it| it.kind != END));
        stuck.map(|(actor, entries)| place(actor, entries))
    }
}

/// The last step among `entries`, with its last few notes.
pub fn place(actor: &str, entries: &[Entry]) -> String {
    let start = entries.iter().rposition(|entry| entry.kind == STEP);
    let Some((step, notes)) = entries[start.unwrap_or(0)..].split_first() else {
        return format!("{actor}, at its start");
    };
    let notes = notes[notes.len().saturating_sub(4)..].iter();
    let notes: String = notes.map(|note| format!("; {}", note.text)).collect();
    format!("{actor}, step {}{notes}", step.text)
}
