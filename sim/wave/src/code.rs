//! Decoded instructions by address.

use std::collections::BTreeMap;

use crate::decode::{Isa, decode};
use crate::inst::Inst;
use crate::{Access, Cause, FetchError, Machine};

const PAGE_WORDS: u64 = 512;

/// Lasts for one dispatch, so that the next one sees the machine's verdict on changed code.
pub struct Code<'a> {
    machine: &'a dyn Machine,
    isa: Isa,
    /// A run of `PAGE_WORDS` for each page that has been entered.
    slots: Vec<Option<Box<Inst>>>,
    first_slots: BTreeMap<u64, usize>,
    current: (u64, usize),
}

impl<'a> Code<'a> {
    pub fn new(machine: &'a dyn Machine, isa: Isa) -> Self {
        Self {
            machine,
            isa,
            slots: Vec::new(),
            first_slots: BTreeMap::new(),
            current: (u64::MAX, 0),
        }
    }

    #[inline]
    pub fn at(&mut self, pc: u64) -> Result<&Inst, Cause> {
        let page = pc / 4 / PAGE_WORDS;
        if page != self.current.0 {
            self.enter(page);
        }
        match &mut self.slots[self.current.1 + (pc / 4 % PAGE_WORDS) as usize] {
            Some(inst) => Ok(inst),
            empty => Ok(empty.insert(fetch_and_decode(self.machine, self.isa, pc)?)),
        }
    }

    fn enter(&mut self, page: u64) {
        let first = self.first_slots.entry(page).or_insert_with(|| {
            let first = self.slots.len();
            self.slots.resize(first + PAGE_WORDS as usize, None);
            first
        });
        self.current = (page, *first);
    }
}

#[cold]
fn fetch_and_decode(machine: &dyn Machine, isa: Isa, pc: u64) -> Result<Box<Inst>, Cause> {
    let fetch = |index| {
        let address = pc.wrapping_add(4 * index as u64);
        machine.fetch(address).map_err(|error| match error {
            FetchError::Fault => Cause::MemoryFault {
                address,
                access: Access::Execute,
            },
            FetchError::Stale => Cause::StaleCode { address },
        })
    };
    decode(isa, &fetch).map(Box::new)
}
