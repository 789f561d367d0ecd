//! Follows one queue's packets.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use kfdsim_gpu::{Auditor, Format, KernelAudit, Note, Port, QueueSetup};
use kfdsim_wave::{Dispatch, Scope};

use crate::clock::{Clock, Number};
use crate::kernel::{Kernel, Launch};
use crate::order::{Line, Order, Origin, Work};
use crate::record::{Record, flag};
use crate::transfer::Transfer;
use crate::{Checker, CodeObjects};

/// What stays the same for all of a queue's work.
#[derive(Clone)]
pub(crate) struct Station {
    pub checker: &'static Checker,
    pub code: &'static CodeObjects,
    pub port: Weak<dyn Port>,
    pub setup: QueueSetup,
    pub gpu: usize,
    pub line: usize,
}

#[derive(Default)]
struct Current {
    transfer: Option<Transfer>,
    /// What the host has written through the BAR has been flushed, since the queue's last wait or signal.
    has_flushed: bool,
    bypasses: bool,
}

pub struct Stream {
    station: Station,
    current: Mutex<Current>,
}

impl Station {
    pub fn start(
        &self,
        order: &mut Order,
        reach: Scope,
        launch: Option<Arc<Launch>>,
    ) -> (Number, Origin) {
        let origin = Origin {
            line: self.line,
            gpu: self.gpu,
            reach,
            stores_show_scope: launch
                .as_ref()
                .is_none_or(|it| it.target.stores_show_scope()),
        };
        let queue = self.setup.id;
        (
            order.start(Work {
                origin,
                queue,
                launch,
            }),
            origin,
        )
    }

    /// Adds to what the queue's later work knows.
    pub fn learn(&self, order: &mut Order, clock: &Clock) {
        let line = &mut order.lines[self.line];
        line.start.join(clock);
        line.end.join(clock);
    }
}

impl Stream {
    pub fn new(
        (checker, code): (&'static Checker, &'static CodeObjects),
        port: Weak<dyn Port>,
        setup: QueueSetup,
        gpu: usize,
    ) -> Self {
        let lines = &mut checker.order().lines;
        let vacant = lines
            .iter()
            .position(|it| it.gpu == gpu && it.port.is_none());
        let line = vacant.unwrap_or_else(|| {
            lines.push(Line::default());
            lines.len() - 1
        });
        lines[line] = Line {
            gpu,
            port: Some(port.clone()),
            ..Line::default()
        };
        let station = Station {
            checker,
            code,
            port,
            setup,
            gpu,
            line,
        };
        Self {
            station,
            current: Mutex::default(),
        }
    }

    fn begin(&self, order: &mut Order, doorbell: u64) {
        let submissions = &mut order.lines[self.station.line].submissions;
        while submissions.pop_front_if(|it| it.0 < doorbell).is_some() {}
        let host = submissions.front().map_or(&order.host, |it| &it.1).clone();
        self.station.learn(order, &host);
    }

    fn waited(&self, address: u64, value: u32) {
        let checker = self.station.checker;
        let writer = self.station.last_write(address);
        let order = &mut *checker.order();
        let signal = order.signals.get(&address);
        let mut clock = signal.map(|it| it.clock.clone()).unwrap_or_default();
        if signal.and_then(|it| it.value) != Some(value) {
            clock.join(&order.host);
        }
        if let Some(kernel) = writer.filter(|it| order.work(it.work).launch.is_some()) {
            clock.join(&order.vouched_by(kernel.work));
        }
        self.station.learn(order, &clock);
    }

    fn signal(&self, address: u64, value: u32, after_all: bool) {
        let Station { checker, line, .. } = self.station;
        let mut order = checker.order();
        let state = &order.lines[line];
        let clock = if after_all { &state.end } else { &state.start }.clone();
        let signal = order.signals.entry(address).or_default();
        signal.clock.join(&clock);
        signal.value = Some(value);
        let is_seen = !signal.is_clients || signal.is_exposed || signal.is_awaited;
        signal.is_awaited &= value != 0;
        if is_seen {
            checker.tell_host(&mut order, &clock);
        }
        let (number, _) = self.station.start(&mut order, Scope::System, None);
        drop(order);
        let record = Record::of_engine(number).with(flag::ATOMIC | flag::SIGNALS);
        self.station.mark_signal(address, record);
    }

    fn release(&self, scope: Scope, after_all: bool) {
        let Station {
            checker, gpu, line, ..
        } = self.station;
        let mut order = checker.order();
        let lines = order.lines_of(gpu);
        let Line { start, end, .. } = &mut order.lines[line];
        start.release(lines.clone(), scope);
        match after_all {
            true => end.release(lines, scope),
            false => end.join(start),
        }
        if scope == Scope::System {
            let released = if after_all { end } else { start }.clone();
            drop(order);
            checker.write_back(gpu, &released);
        }
    }

    fn acquire(&self, scope: Scope) {
        let Station {
            checker, gpu, line, ..
        } = self.station;
        let Line { start, end, .. } = &mut checker.order().lines[line];
        start.acquire(gpu);
        end.join(start);
        checker.gpus[gpu].invalidate(scope);
    }

    fn begin_transfer(&self, bytes: u64, bypasses: bool) -> Transfer {
        let station = &self.station;
        let is_direct =
            matches!(station.setup.format, Format::Sdma { .. }) && station.setup.model.major() == 9;
        // With no runtime's promises to hold it to, an engine is taken to bypass the caches.
        let reach = match bypasses || is_direct || !station.checker.sees_client.load(Relaxed) {
            true => Scope::System,
            false => Scope::Agent,
        };
        let order = &mut *station.checker.order();
        let (number, origin) = station.start(order, reach, None);
        let Line { start, end, .. } = &mut order.lines[station.line];
        let transfer = Transfer::new(number, origin, start.clone(), bytes);
        // An engine does one thing at a time.
        start.finish(station.line, number, reach);
        end.join(start);
        transfer
    }

    /// The queue's work has finished, and nothing tells whether the host has seen that.
    fn idle(&self, order: &mut Order) {
        let end = order.lines[self.station.line].end.clone();
        self.station.checker.tell_host(order, &end);
    }
}

impl Auditor for Stream {
    fn note(&self, note: Note) {
        let Station { checker, line, .. } = self.station;
        let current = &mut *self.current.lock().unwrap();
        match note {
            Note::Rung(value) => {
                let rung = &mut checker.order().lines[line].rung;
                *rung = (*rung).max(Some(value));
            }
            Note::Begin { doorbell } => self.begin(&mut checker.order(), doorbell),
            Note::Drain => {
                let Line { start, end, .. } = &mut checker.order().lines[line];
                start.join(end);
            }
            Note::Waited { address, value } => {
                current.has_flushed = false;
                self.waited(address, value);
            }
            Note::Acquire(scope) if scope >= Scope::Agent => self.acquire(scope),
            Note::Release { scope, after_all } if scope >= Scope::Agent => {
                self.release(scope, after_all)
            }
            Note::Acquire(_) | Note::Release { .. } => {}
            Note::Signal {
                address,
                value,
                after_all,
            } => {
                current.has_flushed = false;
                self.signal(address, value, after_all);
            }
            Note::FlushHostPath => current.has_flushed = true,
            Note::Bypass => current.bypasses = true,
            Note::Transfer { bytes } => {
                let bypasses = std::mem::take(&mut current.bypasses);
                current.transfer = Some(self.begin_transfer(bytes, bypasses));
            }
            Note::Move { range, access } => {
                let transfer = current.transfer.as_mut().expect("a transfer has begun");
                transfer.check(&self.station, range, access, current.has_flushed);
            }
            Note::Consumed if checker.sees_client.load(Relaxed) => {}
            Note::Consumed => self.idle(&mut checker.order()),
            Note::Stopped => {
                let order = &mut *checker.order();
                self.idle(order);
                order.lines[line].port = None;
                checker.findings.write_counts();
            }
        }
    }

    fn launch(&self, dispatch: &Dispatch) -> Box<dyn KernelAudit> {
        Box::new(Kernel::start(self.station.clone(), dispatch))
    }
}
