//! The little that the shipped files need of the rest of the runtime.

pub mod agent {
    use crate::thunk::Driver;

    #[derive(Default)]
    pub struct Config {
        pub interrupts: bool,
        pub mwaitx: bool,
        pub poll_handlers: bool,
        pub wait_abort_seconds: u32,
        pub handler_priority: Option<()>,
    }

    #[derive(Default)]
    pub struct Machine {
        pub driver: Driver,
        pub config: Config,
    }

    impl Machine {
        pub fn first_device(&self) -> Option<()> {
            Some(())
        }
    }

    #[derive(Clone, Copy)]
    pub struct GpuAgent;

    impl GpuAgent {
        pub fn check_running(self) -> crate::error::Result<()> {
            Ok(())
        }
    }
}

pub mod gpu {
    pub mod sdma {
        pub struct SignalWord {
            pub address: usize,
            pub value: i64,
        }
    }
}

pub mod worker {
    use crate::error::Result;

    pub struct Worker(Option<loom::thread::JoinHandle<()>>);

    impl Worker {
        pub fn spawn(
            _: &str,
            _: &crate::agent::Config,
            work: impl FnOnce() + Send + 'static,
        ) -> Result<Self> {
            Ok(Self(Some(crate::spawn(work))))
        }

        pub fn join_if(self, is_woken: bool) {
            assert!(is_woken);
        }
    }

    impl Drop for Worker {
        fn drop(&mut self) {
            if !std::thread::panicking() {
                self.0.take().unwrap().join().unwrap();
            }
        }
    }

    /// No handler in the model waits for the others.
    pub fn is_runtime_thread() -> bool {
        false
    }

    pub fn keep_timers_exact() {}

    pub fn set_priority((): ()) {}
}

pub mod hooks {
    pub struct Tables;

    pub mod long_waits {
        use crate::abi::{hsa_signal_condition_t, hsa_signal_t};

        pub struct Awaited {
            pub signal: hsa_signal_t,
            pub condition: hsa_signal_condition_t,
            pub operand: i64,
            pub signals: usize,
        }

        impl Awaited {
            pub fn has_just_timed_out(&self) -> bool {
                false
            }
        }

        pub struct Listed;

        impl Listed {
            pub fn new(_: Awaited, _: bool, _: std::time::Duration) -> Self {
                Self
            }

            pub fn time_out(self) {}
        }
    }
}

pub mod runtime {
    use std::cell::Cell;

    use loom::cell::UnsafeCell;

    use crate::agent::Machine;
    use crate::hooks::Tables;

    thread_local! {
        /// How many have started and not stopped.
        pub static RUNNING: Cell<u32> = const { Cell::new(0) };
        /// What a tool does while the runtime starts.
        pub static TOOL: Cell<fn()> = const { Cell::new(|| ()) };
    }

    pub struct Runtime {
        pub machine: Machine,
        /// Loom reports a use of these that is not ordered after the start and before the drop.
        parts: UnsafeCell<()>,
        is_stopped: std::sync::atomic::AtomicBool,
    }

    // SAFETY: the cell holds nothing.
    unsafe impl Sync for Runtime {}

    impl Runtime {
        /// # Safety
        /// As for the real one.
        pub unsafe fn start(_: &Tables) -> crate::thunk::Result<Self> {
            assert_eq!(RUNNING.replace(1), 0, "two runtimes run at once");
            Ok(Self {
                machine: Machine::default(),
                parts: UnsafeCell::new(()),
                is_stopped: false.into(),
            })
        }

        /// # Safety
        /// As for the real one.
        pub unsafe fn start_tools(&self) {
            TOOL.get()();
        }

        /// Says whether the runtime has yet to be stopped.
        pub fn work(&self) -> bool {
            self.parts.with(|_| ());
            !self.is_stopped.load(std::sync::atomic::Ordering::Relaxed)
        }

        /// # Safety
        /// As for the real one.
        pub unsafe fn stop(&self) {
            assert!(self.work(), "the runtime is stopped twice");
            self.is_stopped
                .store(true, std::sync::atomic::Ordering::Relaxed);
            RUNNING.set(0);
        }
    }

    impl Drop for Runtime {
        fn drop(&mut self) {
            if !std::thread::panicking() {
                self.parts.with_mut(|_| ());
            }
        }
    }
}
