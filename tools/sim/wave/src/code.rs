//! Decoded instructions by address.

use std::collections::BTreeMap;

use crate::decode::{Isa, decode};
use crate::exec::{Step, is_of_interest};
use crate::inst::Inst;
use crate::{Access, Cause, FetchError, Machine};

pub type Decoded = Result<Inst, Cause>;

const PAGE_WORDS: u64 = 512;

/// Lasts for one dispatch, so that the next one sees the machine's verdict on changed code.
pub struct Code<'a> {
    machine: &'a dyn Machine,
    isa: Isa,
    is_watched: bool,
    /// A run of `PAGE_WORDS` for each page that has been entered.
    slots: Vec<Option<Box<Step>>>,
    first_slots: BTreeMap<u64, usize>,
    current: (u64, usize),
}

impl<'a> Code<'a> {
    pub fn new(machine: &'a dyn Machine, isa: Isa, is_watched: bool) -> Self {
        Self {
            machine,
            isa,
            is_watched,
            slots: Vec::new(),
            first_slots: BTreeMap::new(),
            current: (u64::MAX, 0),
        }
    }

    /// Also gives a way to decode other addresses.
    #[inline(always)]
    pub fn at(&mut self, pc: u64) -> Result<(&mut Step, impl Fn(u64) -> Decoded), Cause> {
        let (machine, isa, is_watched) = (self.machine, self.isa, self.is_watched);
        let decode = move |pc| fetch_and_decode(machine, isa, is_watched, pc);
        let page = pc / 4 / PAGE_WORDS;
        if page != self.current.0 {
            self.enter(page);
        }
        let step = match &mut self.slots[self.current.1 + (pc / 4 % PAGE_WORDS) as usize] {
            Some(step) => step,
            empty => empty.insert(Box::new(Step::new(decode(pc)?))),
        };
        Ok((step, decode))
    }

    fn enter(&mut self, page: u64) {
        let first = self.first_slots.entry(page).or_insert_with(|| {
            let first = self.slots.len();
            self.slots.resize_with(first + PAGE_WORDS as usize, || None);
            first
        });
        self.current = (page, *first);
    }
}

#[cold]
fn fetch_and_decode(machine: &dyn Machine, isa: Isa, is_watched: bool, pc: u64) -> Decoded {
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
    // An instruction is large, and this way it is not copied.
    if !is_watched {
        return decode(isa, &fetch);
    }
    let mut inst = decode(isa, &fetch)?;
    inst.modifiers.is_watched = is_of_interest(&inst, isa.target);
    Ok(inst)
}
