//! The answer to `rocr ps`: a process's queues, waits and memory, as JSON. A connection is the question.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use nix::sys::socket::{MsgFlags, send};

use super::aql::AqlQueue;
use super::in_flight::Stage;
use super::{Queue, Queues};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::gpu::aql::{self, Launch};
use crate::hooks::long_waits::{self, LongWait};
use crate::listener::{Listener, SERVER_PATIENCE, admit};
use crate::memory::Usage;

/// How far into a queue the signals that threads wait for are sought.
const SEARCHED_PACKETS: u32 = 1 << 14;

/// How the name of a process's socket starts. The rest is random, since processes of several
/// namespaces can have one id, and a forked child keeps its parent's names taken.
pub fn socket_prefix(process: u32) -> String {
    format!("rocr-ps-{process}-")
}

/// A JSON object. Each value must display as JSON.
macro_rules! object {
    ($first:ident: $first_value:expr $(, $key:ident: $value:expr)* $(,)?) => {
        format!(
            concat!("{{\"", stringify!($first), "\":{}", $(",\"", stringify!($key), "\":{}",)* "}}"),
            $first_value $(, $value)*
        )
    };
}

/// Rust quotes printable ASCII as JSON does, and kernels' names have been escaped to that.
fn text(value: impl ToString) -> String {
    format!("{:?}", value.to_string())
}

fn hex(address: u64) -> String {
    text(format_args!("{address:#x}"))
}

fn or_null(value: Option<impl ToString>) -> String {
    value.map_or("null".to_owned(), |value| value.to_string())
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    format!("[{}]", items.join(","))
}

/// A queue's id, and the index of a packet in it.
type Place = (u64, u64);

/// When each packet was first seen by a question. Submitting one is a store by the client, which the
/// runtime never sees, so it knows no earlier time.
#[derive(Default)]
struct Sightings {
    before: HashMap<Place, Instant>,
    now: HashMap<Place, Instant>,
}

impl Sightings {
    fn seconds(&mut self, place: Place) -> f64 {
        let first = self.before.get(&place).copied();
        let first = *self
            .now
            .entry(place)
            .or_insert(first.unwrap_or_else(Instant::now));
        first.elapsed().as_secs_f64()
    }
}

impl Queues {
    pub(super) fn listen_for_ps(&self) -> Option<Listener> {
        let name = format!(
            "{}{:016x}",
            socket_prefix(std::process::id()),
            getrandom::u64().ok()?
        );
        let (queues, mut sightings) = (self.this.upgrade()?, Sightings::default());
        let listener = Listener::start("rocr-ps", &name, &self.machine.config, move |stream| {
            // Outside a container, any user whom it does not map has the id of its `nobody`.
            if admit(&stream, SERVER_PATIENCE)? == 0 {
                return Err(std::io::Error::other("it is outside this container"));
            }
            let report = queues.describe_activity(&mut sightings);
            sightings.before = std::mem::take(&mut sightings.now);
            let mut rest = report.as_bytes();
            while !rest.is_empty() {
                rest = &rest[send(stream.as_raw_fd(), rest, MsgFlags::MSG_NOSIGNAL)?..];
            }
            Ok(())
        });
        listener.ok()
    }

    fn describe_activity(&self, sightings: &mut Sightings) -> String {
        let mut queues = self.monitored_queues();
        queues.sort_by_key(|queue| queue.kit().descriptor.id());
        let of_clients = self
            .clients
            .select(|_, queue| Some(Queue::on_gpu(queue.clone())?.address()));
        let completions = self.completions(&queues);
        let is_used = |gpu: &GpuAgent| self.per_gpu[gpu.agent.index].get().is_some();
        object! {
            gpus: list(self.machine.gpus().filter(is_used).map(|gpu| self.describe_gpu(gpu))),
            queues: list(queues.iter().map(|queue| {
                self.describe_queue(queue, !of_clients.contains(&queue.address()), sightings)
            })),
            waits: list(long_waits::all().iter().map(|wait| self.describe_wait(wait, &completions))),
            memory: list(self.memory.usage().iter().map(describe_usage)),
        }
    }

    /// The packet that each signal completes. Signals are reused, so a pending packet outranks a kernel
    /// that has been launched, which may have finished.
    fn completions(&self, queues: &[Arc<AqlQueue>]) -> HashMap<u64, Place> {
        let mut places = HashMap::default();
        for queue in queues {
            let (descriptor, ring) = (&queue.kit().descriptor, &queue.kit().ring);
            let (id, read) = (descriptor.id(), descriptor.read_index());
            let kernels = self.dispatches_of(queue, read).into_iter();
            for it in kernels.filter(|it| it.stage == Stage::Launched) {
                places
                    .entry(it.launch.completion.handle)
                    .or_insert((id, it.index));
            }
            for index in read..descriptor
                .written()
                .min(read.saturating_add(SEARCHED_PACKETS.min(ring.packets).into()))
            {
                places.insert(
                    Launch::of(&ring.packet(index)).completion.handle,
                    (id, index),
                );
            }
        }
        places
    }

    fn describe_gpu(&self, gpu: GpuAgent) -> String {
        let per_gpu = self.per_gpu(gpu);
        object! {
            node: gpu.agent.node.id,
            name: text(gpu.agent.name()),
            stopped: gpu.is_halted(),
            fault_address: or_null(per_gpu.fault.get().map(|fault| hex(fault.0))),
            memory_bytes: gpu.agent.node.memory().size_in_bytes,
            free_bytes: or_null(self.machine.driver.available_memory(gpu.gpu.device).ok()),
            scratch_bytes: per_gpu.scratch.held_bytes(),
        }
    }

    fn describe_queue(&self, queue: &AqlQueue, is_own: bool, sightings: &mut Sightings) -> String {
        let descriptor = &queue.kit().descriptor;
        let (id, read) = (descriptor.id(), descriptor.read_index());
        let mut kernels = self.dispatches_of(queue, read);
        kernels.retain(|it| it.stage != Stage::Overtaken);
        let written = descriptor.written();
        let barrier = aql::awaited_by(&queue.kit().ring.packet(read)).filter(|_| read < written);
        object! {
            id: id,
            address: hex(queue.address() as u64),
            node: self.machine.gpu_at(queue.agent()).agent.node.id,
            internal: is_own,
            stopped: !queue.is_working(),
            written: written,
            read: read,
            barrier: or_null(barrier.map(|signals| object! {
                packet: read,
                seen_seconds: sightings.seconds((id, read)),
                signals: list(signals.into_iter().map(|signal| self.describe_signal(signal))),
            })),
            kernels: list(kernels.iter().map(|it| object! {
                packet: it.index,
                stage: text(it.stage.name()),
                seen_seconds: or_null((it.stage != Stage::Waiting).then(|| sightings.seconds((id, it.index)))),
                name: text(&it.kernel.name),
                grid: list(it.launch.grid),
                workgroup: list(it.launch.group),
            })),
        }
    }

    fn describe_signal(&self, signal: hsa_signal_t) -> String {
        object! { handle: hex(signal.handle), value: or_null(self.signals.peek(signal)) }
    }

    fn describe_wait(&self, wait: &LongWait, completions: &HashMap<u64, Place>) -> String {
        let awaited = wait.awaited;
        let condition = match awaited.condition {
            HSA_SIGNAL_CONDITION_EQ => "==",
            HSA_SIGNAL_CONDITION_NE => "!=",
            HSA_SIGNAL_CONDITION_LT => "<",
            _ => ">=",
        };
        let packet = completions.get(&awaited.signal.handle);
        object! {
            thread: wait.thread,
            seconds: wait.began.elapsed().as_secs_f64(),
            spins: wait.spins,
            signal: self.describe_signal(awaited.signal),
            condition: text(condition),
            operand: awaited.operand,
            other_signals: awaited.signals - 1,
            completed_by: or_null(packet.map(|(queue, packet)| object! { queue: queue, packet: packet })),
        }
    }
}

fn describe_usage(usage: &Usage) -> String {
    object! {
        pool: text(usage.pool),
        buffers: usage.buffers,
        bytes: usage.bytes,
        runtime_bytes: usage.own_bytes,
        cached_bytes: usage.cached_bytes,
    }
}
