//! Machines, programs and moments in which a runtime is likely to hang, leak or fail in silence.

mod capacity;
mod conditions;
mod copies;
mod eviction;
mod exit;
mod explanations;
mod failures;
mod footprint;
mod fork;
mod idle;
mod kernels;
mod migration;
mod pressure;
mod processes;
mod reports;
mod reuse;
mod soak;
mod startup;
mod tour;
mod workload;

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
        eviction::cases(),
        migration::cases(),
        processes::cases(),
        failures::cases(),
        soak::cases(),
    ]
    .concat()
}
