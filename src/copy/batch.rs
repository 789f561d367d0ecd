//! Operations of several pieces, which may go to several engines and still end in one decrement.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use smallvec::SmallVec;

use super::policy::{Direction, SHADER};
use super::ring::{MOST_WORDS, SdmaRing};
use super::{Copies, Ends, Order, Transfer, tiles_of};
use crate::abi::*;
use crate::agent::{Agent, GpuAgent};
use crate::error::Result;
use crate::gpu::rect::{Rect, TILE_WORDS, Tile};
use crate::gpu::sdma::{
    BROADCAST_ALIGNMENT, Change, Comparison, Encoder, LINEAR_COPY_WORDS, SWAP_ALIGNMENT,
};
use crate::signal::{OwnedSignal, Signal};

/// From this size on, two packets are as quick as one with two destinations.
const LEAST_UNPAIRED_BYTES: usize = 16 << 10;

pub enum Piece {
    Copy(Transfer),
    /// Both of its ranges are read and written.
    Swap(Transfer),
    Rect(Box<Rect>),
}

pub struct Operation<'a> {
    pub source: &'a Agent,
    /// Each with the agent that it goes to, which is a GPU unless the source is.
    pub pieces: SmallVec<[(&'a Agent, Piece); 1]>,
    pub awaited: Option<Comparison>,
    /// A word that is changed after the last piece.
    pub changed: Option<(usize, Change)>,
    pub completion: &'a Signal,
}

/// A piece, or two, as an engine takes it.
enum Step {
    Copy(Transfer),
    /// With a second destination.
    Pair(Transfer, usize),
    Swap(Transfer),
    Tiles(Vec<Tile>),
}

/// What one engine does of an operation.
struct Share<'a> {
    ring: &'a Arc<SdmaRing>,
    steps: SmallVec<[Step; 1]>,
    words: usize,
}

struct Plan<'a, 'runtime> {
    gpu: GpuAgent<'a>,
    operation: &'a Operation<'runtime>,
    /// There are none if kernels copy.
    shares: SmallVec<[Share<'a>; 1]>,
}

impl Piece {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Copy(transfer) | Self::Swap(transfer) if transfer.len() == 0)
    }
}

impl Operation<'_> {
    fn has_words(&self) -> bool {
        self.awaited.is_some() || self.changed.is_some()
    }
}

impl Share<'_> {
    fn add(&mut self, gpu: GpuAgent, piece: &Piece, pairs_below: usize) -> Result<()> {
        let dialect = &self.ring.dialect;
        let words_of = |transfer: &Transfer| {
            transfer.len().div_ceil(dialect.most_aligned_bytes()) * LINEAR_COPY_WORDS
        };
        let (step, words) = match piece {
            Piece::Copy(copy) => match self.steps.last() {
                Some(&Step::Copy(first))
                    if copy.len() < pairs_below
                        && (first.source(), first.len()) == (copy.source(), copy.len())
                        && (first.destination() ^ copy.destination())
                            .is_multiple_of(BROADCAST_ALIGNMENT) =>
                {
                    self.steps.pop();
                    (Step::Pair(first, copy.destination()), words_of(copy))
                }
                _ => (Step::Copy(*copy), words_of(copy)),
            },
            Piece::Swap(swap) => {
                ensure!(
                    gpu.traits().sdma.can_swap
                        && (swap.source() | swap.destination()).is_multiple_of(SWAP_ALIGNMENT),
                    HSA_STATUS_ERROR_INVALID_ARGUMENT,
                    "a swap needs an engine that can, and addresses that are multiples of {SWAP_ALIGNMENT}"
                );
                (Step::Swap(*swap), words_of(swap))
            }
            Piece::Rect(rect) => {
                let tiles = tiles_of(gpu, rect)?;
                let words = tiles.len() * TILE_WORDS;
                (Step::Tiles(tiles), words)
            }
        };
        self.steps.push(step);
        self.words += words;
        ensure!(
            self.words <= MOST_WORDS,
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "one operation of a batch is too long for an engine's ring"
        );
        Ok(())
    }

    fn encode(&self, operation: &Operation, encoder: &mut Encoder) {
        if let Some(comparison) = operation.awaited {
            encoder.wait_until(comparison);
            encoder.acquire();
        }
        for step in &self.steps {
            match step {
                Step::Copy(it) => encoder.copy(it.destination(), it.source(), it.len()),
                Step::Pair(it, second) => {
                    encoder.broadcast([it.destination(), *second], it.source(), it.len())
                }
                Step::Swap(it) => encoder.swap([it.source(), it.destination()], it.len()),
                Step::Tiles(tiles) => tiles.iter().for_each(|tile| encoder.copy_tile(tile)),
            }
        }
        if let Some((address, change)) = operation.changed {
            encoder.release();
            encoder.change(address, change);
        }
    }
}

impl Copies {
    /// # Safety
    /// As for [`Self::submit_rect`], of each piece, word and signal.
    pub unsafe fn submit_batch(
        &self,
        operations: &[Operation],
        dependencies: &[&Signal],
    ) -> Result<()> {
        let mut plans = Vec::with_capacity(operations.len());
        for operation in operations {
            if let Some((first, _)) = operation.pieces.first() {
                let copier = operation.source.as_gpu().or(first.as_gpu());
                plans.push(self.plan(copier.ok_or(HSA_STATUS_ERROR_INVALID_AGENT)?, operation)?);
            }
        }
        for plan in &plans {
            let Plan { gpu, operation, .. } = *plan;
            let reports = match plan.shares.len() {
                0 => operation.pieces.len(),
                _ => 1,
            };
            // Without atomics a GPU stores the value that it expects, which another operation upsets.
            let needs_relay = reports > 1 || plans.len() > 1 && !self.engines(gpu).has_atomics;
            let relay = needs_relay.then(|| self.relay(reports, operation.completion));
            let relay = relay.transpose()?;
            let order = Order {
                dependencies,
                completion: relay.as_ref().map_or(operation.completion, |it| it),
            };
            // SAFETY: the caller's promise, and the relay's slot is held until it is zero.
            unsafe { self.carry_out(plan, order) }?;
        }
        Ok(())
    }

    fn slot_of(&self, gpu: GpuAgent, ends: Ends, piece: &Piece) -> usize {
        let direction = match piece {
            _ if ends.source.gpu.is_none() => Some(Direction::HostToGpu),
            Piece::Copy(copy) => self.direction(self.with_real_owners(ends, *copy)).unzip().1,
            _ => self.direction(ends).unzip().1,
        };
        // The size would only choose a kernel or a gang, and a batch is meant for single engines.
        direction.map_or(SHADER, |it| self.engines(gpu).policy.choose(it, 0).start)
    }

    fn plan<'a, 'runtime>(
        &'a self,
        gpu: GpuAgent<'a>,
        operation: &'a Operation<'runtime>,
    ) -> Result<Plan<'a, 'runtime>> {
        let (sdma, source) = (gpu.traits().sdma, operation.source);
        let slot_of = |(destination, piece): &(&Agent, Piece)| {
            let ends = Ends {
                destination,
                source,
            };
            self.slot_of(gpu, ends, piece)
        };
        // Otherwise the last slot takes all, since the first may be safe in only one direction.
        let can_spread = sdma.polls_reliably && !operation.has_words();
        let only_slot = (!can_spread).then(|| operation.pieces.iter().map(slot_of).max());
        let pairs_below = match self.machine.config.single_copies {
            _ if !sdma.can_broadcast => 0,
            Some(true) => 0,
            Some(false) => usize::MAX,
            None => LEAST_UNPAIRED_BYTES,
        };
        let mut plan = Plan {
            gpu,
            operation,
            shares: SmallVec::new(),
        };
        let shares = &mut plan.shares;
        for piece in &operation.pieces {
            let slot = only_slot.flatten().unwrap_or_else(|| slot_of(piece));
            let Some(ring) = self.ring(gpu, slot) else {
                shares.clear();
                break;
            };
            let known = shares.iter().position(|it| Arc::ptr_eq(it.ring, ring));
            let index = known.unwrap_or_else(|| {
                let (steps, words) = Default::default();
                shares.push(Share { ring, steps, words });
                shares.len() - 1
            });
            shares[index].add(gpu, &piece.1, pairs_below)?;
        }
        let is_copy = |(_, piece): &(_, Piece)| matches!(piece, Piece::Copy(_));
        ensure!(
            !shares.is_empty() || !operation.has_words() && operation.pieces.iter().all(is_copy),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "only an SDMA engine can swap, copy boxes, or wait for and write words"
        );
        let adds = matches!(operation.changed, Some((_, Change::Add(_))));
        ensure!(
            (sdma.polls_reliably || operation.awaited.is_none())
                && (self.engines(gpu).has_atomics || !adds),
            HSA_STATUS_ERROR_NOT_SUPPORTED,
            "this GPU's engines cannot be trusted to wait for a word, or its link has no atomics"
        );
        Ok(plan)
    }

    /// A signal that has the host decrement `completion` after `reports` decrements of its own.
    #[cold]
    fn relay(&self, reports: usize, completion: &Signal) -> Result<OwnedSignal> {
        let relay = self.signals.create_owned(reports as i64, true)?;
        // The pool holds this work, so work that owned the relay would keep the pool past a shutdown.
        let (timed, completion) = (relay.keep()?, completion.keep()?);
        let pass_on = move || {
            completion.with(|completion| {
                if let Some((agent, ticks)) = timed.with(Signal::copy_ticks).flatten() {
                    let words = completion.time_copy(agent).into_iter().zip(ticks);
                    words.for_each(|(word, tick)| word.store(tick, Release));
                }
                completion.decrement();
            });
            Ok(())
        };
        self.signals.after(&[&relay], pass_on)?;
        Ok(relay)
    }

    /// # Safety
    /// As for [`Self::submit_batch`].
    unsafe fn carry_out(&self, plan: &Plan, order: Order) -> Result<()> {
        let Plan { gpu, operation, .. } = *plan;
        let submit = |member: usize, order: Order, followers: &[&Signal]| {
            let share = &plan.shares[member];
            let encode = |encoder: &mut Encoder| share.encode(operation, encoder);
            // SAFETY: the caller's promise.
            unsafe { self.submit_packets(gpu, share.ring, order, followers, encode) }
        };
        match plan.shares.len() {
            0 => operation.pieces.iter().try_for_each(|piece| match piece.1 {
                // SAFETY: the caller's promise.
                Piece::Copy(copy) => unsafe { self.submit_to_slot(gpu, SHADER, copy, order) },
                _ => Err(HSA_STATUS_ERROR),
            }),
            1 => submit(0, order, &[]),
            // SAFETY: `submit` gives the signals only to its engine.
            members => unsafe { self.submit_together(gpu, members, order, submit) },
        }
    }
}
