//! A thread of the program: its dice, its journal, and what it owns.

use std::fmt::Display;
use std::ops::RangeInclusive;

use fastrand::Rng;
use rocrtst::*;

use super::block::Block;
use super::kernels::Station;
use super::{Needs, Plan};
use crate::journal;

/// Sizes at which allocators and copy engines change their ways.
const EDGES: [usize; 7] = [4 * KIB, 64 * KIB, MIB, 2 * MIB, 4 * MIB, 1 << 30, 1 << 32];

pub struct Voice {
    pub name: String,
    pub steps: usize,
}

impl Voice {
    pub fn new(name: String) -> Self {
        Self { name, steps: 0 }
    }

    pub fn step(&mut self, what: &str) {
        self.steps += 1;
        journal::write(
            &self.name,
            journal::STEP,
            format!("{} ({what})", self.steps),
        );
    }

    pub fn end(&self) {
        journal::write(&self.name, journal::END, "");
    }
}

pub struct Actor<'a> {
    pub plan: &'a Plan,
    pub system: &'a System,
    pub voice: Voice,
    pub rng: Rng,
    /// How many actors run at once, this one included. They divide every limit between them.
    pub company: usize,
    pub blocks: Vec<Block>,
    pub stations: Vec<Station>,
}

impl<'a> Actor<'a> {
    pub fn new(plan: &'a Plan, system: &'a System, name: String, rng: Rng) -> Self {
        Self {
            plan,
            system,
            voice: Voice::new(name),
            rng,
            company: 1,
            blocks: Vec::new(),
            stations: Vec::new(),
        }
    }

    /// Takes `count` steps, and checks all that it still holds.
    pub fn live(&mut self, count: usize) {
        let allowed = self
            .plan
            .steps
            .iter()
            .filter(|step| step.needs == Needs::Nothing || self.company == 1);
        let urn: Vec<_> = allowed
            .flat_map(|step| std::iter::repeat_n(step, step.weight))
            .collect();
        for _ in 0..count {
            if let Some(step) = self.rng.choice(&urn) {
                self.voice.step(step.name);
                (step.take)(self);
            }
        }
        self.voice.step("check everything");
        self.blocks.iter().for_each(Block::check_all);
        self.voice.end();
    }

    pub fn note(&self, text: impl Display) {
        journal::write(&self.voice.name, journal::NOTE, text);
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// An index into the system's GPUs.
    pub fn gpu(&mut self) -> usize {
        self.rng.usize(..self.system.gpus.len())
    }

    pub fn amount(&mut self, range: RangeInclusive<usize>) -> usize {
        amount(&mut self.rng, range)
    }

    /// An amount that is often at, or just beside, an edge.
    pub fn size(&mut self, most: usize) -> usize {
        let near_edge = self.pick(&EDGES)
            + self.pick(&[0, 4 * KIB - 1, 4 * KIB, 4 * KIB, 4 * KIB + 1, 8 * KIB])
            - 4 * KIB;
        if self.one_in(3) && (1..=most).contains(&near_edge) {
            near_edge
        } else {
            self.amount(1..=most)
        }
    }

    /// Where `length` bytes start among `size`: at either end as often as in between.
    pub fn offset(&mut self, size: usize, length: usize) -> usize {
        let anywhere = self.rng.usize(..=size - length);
        self.pick(&[0, size - length, anywhere, anywhere & !255])
    }

    pub fn wait_state(&mut self) -> hsa_wait_state_t {
        self.pick(&[
            HSA_WAIT_STATE_BLOCKED,
            HSA_WAIT_STATE_BLOCKED,
            HSA_WAIT_STATE_ACTIVE,
        ])
    }

    pub fn wait(&mut self, signal: &Signal) {
        signal.wait_for(0, self.wait_state());
    }
}

/// A number whose order of magnitude is evenly spread.
pub fn amount(rng: &mut Rng, range: RangeInclusive<usize>) -> usize {
    let (least, most) = range.into_inner();
    let bits = rng.u32(least.ilog2()..=most.ilog2());
    rng.usize(least.max(1 << bits)..=most.min((2 << bits) - 1))
}
