//! An executable's symbols, found by name and agent.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::abi::*;
use crate::code_object::{Definition, SymbolKind};
use crate::error::Result;
use crate::handles::PART_BITS;

#[derive(Clone, Copy)]
pub enum Origin {
    /// Defined by the loaded code object with this index.
    Loaded {
        object: u32,
        kind: SymbolKind,
        size: u32,
        weak: bool,
    },
    /// A variable that the client provides.
    External(hsa_variable_segment_t),
}

#[derive(Clone, Copy)]
pub struct Symbol {
    /// The start and end of its name among the table's names.
    pub name: [u32; 2],
    /// Zero for a symbol of the whole program.
    pub agent: hsa_agent_t,
    pub address: u64,
    pub origin: Origin,
}

impl Definition {
    /// The symbol once its code object, the executable's `object`th, is at `base`.
    #[inline]
    pub fn placed(self, object: u32, agent: hsa_agent_t, base: u64) -> Symbol {
        let Self {
            name,
            offset,
            size,
            kind,
            weak,
        } = self;
        Symbol {
            name: [name.start as u32, name.end as u32],
            agent,
            address: base.wrapping_add(offset as u64),
            origin: Origin::Loaded {
                object,
                kind,
                size,
                weak,
            },
        }
    }
}

#[derive(Default)]
pub struct Symbols {
    names: Vec<u8>,
    list: Vec<Symbol>,
    by_name: HashTable<u32>,
    /// Seeded, since a code object could otherwise be made of names that collide.
    hasher: RandomState,
}

fn name_in<'a>(names: &'a [u8], symbol: &Symbol) -> &'a [u8] {
    &names[symbol.name[0] as usize..symbol.name[1] as usize]
}

impl Symbols {
    pub fn all(&self) -> &[Symbol] {
        &self.list
    }

    pub fn name(&self, symbol: &Symbol) -> &[u8] {
        name_in(&self.names, symbol)
    }

    #[inline]
    pub fn find(&self, name: &[u8], agent: hsa_agent_t) -> Option<usize> {
        let matches = |index: &u32| {
            let symbol = &self.list[*index as usize];
            symbol.agent == agent && self.name(symbol) == name
        };
        self.by_name
            .find(self.hasher.hash_one(name), matches)
            .map(|index| *index as usize)
    }

    /// Adds all of about `count` symbols, or none. Their names are ranges of `names`.
    pub fn extend(
        &mut self,
        names: &[u8],
        count: usize,
        mut symbols: impl Iterator<Item = Result<Symbol>>,
    ) -> Result<()> {
        let (first_name, first) = (self.names.len(), self.list.len());
        ensure!(
            first + count < 1 << PART_BITS && first_name + names.len() <= u32::MAX as usize,
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "an executable has at most {} symbols, with 4 GiB of names",
            1 << PART_BITS
        );
        self.names.extend_from_slice(names);
        self.list.reserve(count);
        self.by_name.reserve(count, |index| {
            self.hasher
                .hash_one(name_in(&self.names, &self.list[*index as usize]))
        });
        let added = symbols.try_for_each(|symbol| {
            let symbol = symbol?;
            self.push(Symbol {
                name: symbol.name.map(|offset| offset + first_name as u32),
                ..symbol
            })
        });
        if added.is_err() {
            self.by_name.retain(|index| (*index as usize) < first);
            self.list.truncate(first);
            self.names.truncate(first_name);
        }
        added
    }

    fn push(&mut self, symbol: Symbol) -> Result<()> {
        let name = name_in(&self.names, &symbol);
        let name_at = |index: &u32| name_in(&self.names, &self.list[*index as usize]);
        let is_twin = |index: &u32| {
            self.list[*index as usize].agent == symbol.agent && name_at(index) == name
        };
        let Entry::Vacant(entry) =
            self.by_name
                .entry(self.hasher.hash_one(name), is_twin, |index| {
                    self.hasher.hash_one(name_at(index))
                })
        else {
            return Err(explained!(
                HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED,
                "{} is defined twice",
                name.escape_ascii()
            ));
        };
        entry.insert(self.list.len() as u32);
        self.list.push(symbol);
        Ok(())
    }
}
