//! How a case is declared.

/// The exit status of a case that cannot run on this machine.
pub const SKIPPED: i32 = 77;
/// Names the file that the simulator writes its trace to, for a `#[traced]` case.
pub const TRACE_VARIABLE: &str = "ROCRTST_TRACE";
/// Starts each line of standard output that the runner reports as a figure.
pub(crate) const FIGURE: &str = "figure: ";

#[derive(Clone, Default)]
pub struct Case {
    pub name: String,
    pub body: Option<unsafe fn()>,
    pub environment: Vec<(&'static str, &'static str)>,
    pub gpus: usize,
    pub machine: Option<&'static str>,
    /// Without `--kfdsim`, `machine` need not be the one at hand.
    pub any_machine: bool,
    pub needs_imitation: Option<&'static str>,
    pub traced: bool,
    pub no_driver: bool,
    pub faults: bool,
    pub aborts: bool,
    pub prints: Option<fn(&str) -> bool>,
    pub on_stock: Option<(OnStock, &'static str)>,
    pub needs_hardware: Option<&'static str>,
    pub unchecked: Option<&'static str>,
}

/// How a case ends on AMD's library, if that is not simply by passing.
#[derive(Clone, Copy, PartialEq)]
pub enum OnStock {
    Fails,
    Hangs,
    MayFail,
    /// It asks for something that only this project's library sets out to do.
    Skipped,
}

/// The attributes that `cases!` accepts.
impl Case {
    pub fn env(&mut self, name: &'static str, value: &'static str) {
        self.environment.push((name, value));
    }

    /// Needs this many GPUs.
    pub fn gpus(&mut self, count: usize) {
        self.gpus = count;
    }

    /// Needs the machine that kfdsim makes from these options.
    pub fn machine(&mut self, options: &'static str) {
        self.machine = Some(options);
    }

    /// Runs on any machine, and with `--kfdsim` on the one that these options make.
    pub fn simulates(&mut self, options: &'static str) {
        self.machine(options);
        self.any_machine = true;
    }

    /// Needs an imitated driver of its own. The purpose continues "needs --kfdsim, ...".
    pub fn needs_imitation(&mut self, purpose: &'static str) {
        self.needs_imitation = Some(purpose);
    }

    /// Reads kfdsim's trace.
    pub fn traced(&mut self) {
        self.needs_imitation("to trace what the driver and the GPU are given");
        self.traced = true;
    }

    /// Needs a machine without `/dev/kfd`.
    pub fn no_driver(&mut self) {
        self.no_driver = true;
    }

    /// Makes the GPU fault, which can reset a real one.
    pub fn faults(&mut self) {
        self.faults = true;
        self.unchecked("makes the GPU fault");
        self.env("HSA_DISABLE_COREDUMP_ON_EXCEPTION", "1");
    }

    /// Is skipped with `--check`. The reason says what the case does on purpose, or what the checker changes.
    pub fn unchecked(&mut self, reason: &'static str) {
        self.unchecked = Some(reason);
    }

    /// Must end in `abort`.
    pub fn aborts(&mut self) {
        self.aborts = true;
    }

    /// Its standard error must satisfy `check`.
    pub fn prints(&mut self, check: fn(&str) -> bool) {
        self.prints = Some(check);
    }

    /// AMD's library always fails it, for this reason. Under `--stock` a pass is a failure.
    pub fn stock_fails(&mut self, reason: &'static str) {
        self.on_stock = Some((OnStock::Fails, reason));
    }

    /// As `stock_fails`, where the failure is a wait that is not worth sitting out.
    pub fn stock_hangs(&mut self, reason: &'static str) {
        self.on_stock = Some((OnStock::Hangs, reason));
    }

    /// Whether AMD's library passes depends on a race or on the host, so `--stock` accepts either.
    pub fn stock_may_fail(&mut self, reason: &'static str) {
        self.on_stock = Some((OnStock::MayFail, reason));
    }

    /// Tests only an addition of ours, so `--stock` skips it. The reason says what AMD's library does.
    pub fn ours_only(&mut self, reason: &'static str) {
        self.on_stock = Some((OnStock::Skipped, reason));
    }

    /// Uses a part of the interface that AMD added after 7.2.4, so `--stock` skips it.
    pub fn newer(&mut self) {
        self.ours_only("7.2.4 lacks this part of the interface");
    }

    /// Cannot fail on kfdsim for what it tests, so it is skipped there. The reason says what kfdsim does.
    pub fn needs_hardware(&mut self, reason: &'static str) {
        self.needs_hardware = Some(reason);
    }
}

/// Defines `cases()` from a list of functions, whose attributes are the methods of `Case`.
#[macro_export]
macro_rules! cases {
    (@set $case:ident doc = $text:literal) => {};
    (@set $case:ident $option:ident $(($($argument:expr),* $(,)?))?) => { $case.$option($($($argument),*)?) };
    ($($(#[$($attribute:tt)*])* fn $name:ident() $body:block)*) => {
        $(unsafe fn $name() $body)*

        pub fn cases() -> Vec<$crate::case::Case> {
            let area = module_path!().rsplit("::").next().unwrap();
            vec![$({
                let mut case = $crate::case::Case::default();
                case.name = format!("{area}::{}", stringify!($name));
                case.body = Some($name);
                $($crate::cases!(@set case $($attribute)*);)*
                case
            }),*]
        }
    };
}

/// Reports a measurement, which has no bearing on the verdict.
pub fn figure(what: &str, value: f64, unit: &str) {
    println!("{FIGURE}{what}: {value:.2} {unit}");
}

/// Ends the case without a verdict.
pub fn skip(reason: &str) -> ! {
    eprintln!("{reason}");
    exit(SKIPPED)
}

/// Ends the process without running destructors, which could hang in a runtime that has failed.
pub fn exit(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Defines `all()`, which gathers the cases of these modules.
#[macro_export]
macro_rules! areas {
    ($($area:ident),* $(,)?) => {
        pub fn all() -> Vec<$crate::case::Case> {
            [$($area::cases()),*].concat()
        }
    };
}
