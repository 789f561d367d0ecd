//! Context save: the handshake between a scheduler that takes a queue off the hardware, and the
//! thread that runs the queue's kernel.

use crate::Queue;
use kfdsim_wave::{ControlStack, SaveSetup};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Condvar, Mutex};

#[derive(Default)]
enum Kernel {
    /// There is none, or its waves can only pause.
    #[default]
    None,
    Running,
    /// The scheduler has yet to take the stacks.
    Saved(Vec<ControlStack>),
    InMemory,
    /// The kernel's thread has yet to take the stacks.
    Relaunched(Vec<ControlStack>),
}

#[derive(Default)]
struct State {
    setup: Option<SaveSetup>,
    kernel: Kernel,
}

#[derive(Default)]
pub(crate) struct Context {
    wants_save: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

impl Context {
    pub fn wants_save(&self) -> bool {
        self.wants_save.load(Acquire)
    }

    /// A packet has started a kernel. Gives the means to save it, if the queue has them.
    pub fn begin_kernel(&self) -> Option<SaveSetup> {
        let mut state = self.state.lock().unwrap();
        let setup = state.setup.clone()?;
        state.kernel = Kernel::Running;
        Some(setup)
    }

    pub fn end_kernel(&self) {
        self.state.lock().unwrap().kernel = Kernel::None;
        self.changed.notify_all();
    }

    /// Lets a thread that waits for a relaunch see that its queue has stopped.
    pub fn wake(&self) {
        drop(self.state.lock().unwrap());
        self.changed.notify_all();
    }
}

impl Queue {
    /// Suspends the queue, and returns once its waves are in its save areas, with their control
    /// stacks. Without a [`SaveSetup`] they only pause.
    pub fn save(&self) -> Vec<ControlStack> {
        let context = &self.context;
        self.suspend_packets();
        let mut state = context.state.lock().unwrap();
        if state.setup.is_none() {
            drop(state);
            self.preempt();
            return Vec::new();
        }
        context.wants_save.store(true, Release);
        let is_busy = |it: &mut State| matches!(it.kernel, Kernel::Running | Kernel::Relaunched(_));
        state = context.changed.wait_while(state, is_busy).unwrap();
        context.wants_save.store(false, Release);
        let Kernel::Saved(stacks) = &mut state.kernel else {
            return Vec::new();
        };
        let stacks = std::mem::take(stacks);
        state.kernel = Kernel::InMemory;
        stacks
    }

    /// Says where a suspended queue's waves are to be saved from now on, and has those that `stacks`
    /// list relaunched when it resumes.
    pub fn restore(&self, setup: SaveSetup, stacks: Vec<ControlStack>) {
        let mut state = self.context.state.lock().unwrap();
        state.setup = Some(setup);
        if matches!(state.kernel, Kernel::InMemory) {
            state.kernel = Kernel::Relaunched(stacks);
            self.context.changed.notify_all();
        }
    }

    /// Hands the stacks to the scheduler, and waits to be given them again, unless the queue stops.
    pub(crate) fn await_relaunch(
        &self,
        stacks: Vec<ControlStack>,
    ) -> Option<(SaveSetup, Vec<ControlStack>)> {
        let context = &self.context;
        let mut state = context.state.lock().unwrap();
        state.kernel = Kernel::Saved(stacks);
        context.changed.notify_all();
        let is_off =
            |it: &mut State| !matches!(it.kernel, Kernel::Relaunched(_)) && !self.is_stopped();
        state = context.changed.wait_while(state, is_off).unwrap();
        match std::mem::replace(&mut state.kernel, Kernel::Running) {
            Kernel::Relaunched(stacks) => Some((state.setup.clone()?, stacks)),
            _ => None,
        }
    }
}
