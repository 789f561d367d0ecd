//! Machines, programs and moments in which a runtime is likely to hang, leak or fail in silence.

mod capacity;
mod conditions;
mod copies;
mod exit;
mod explanations;
mod failures;
mod footprint;
mod fork;
mod idle;
mod kernels;
mod pressure;
mod reports;
mod reuse;
mod soak;
mod startup;
mod tour;

pub fn cases() -> Vec<crate::case::Case> {
    [
        startup::cases(),
        kernels::cases(),
        explanations::cases(),
        idle::cases(),
        pressure::cases(),
        capacity::cases(),
        reuse::cases(),
        footprint::cases(),
        copies::cases(),
        reports::cases(),
        exit::cases(),
        fork::cases(),
        failures::cases(),
        soak::cases(),
    ]
    .concat()
}
