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

    pub struct Worker(Option<shuttle::thread::JoinHandle<()>>);

    impl Worker {
        pub fn spawn(
            _: &str,
            _: &crate::agent::Config,
            work: impl FnOnce() + Send + 'static,
        ) -> Result<Self> {
            Ok(Self(Some(shuttle::thread::spawn(work))))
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
