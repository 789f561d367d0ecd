//! Choosing a copy engine.

use super::support::*;

const ENGINE_IDS_SINCE: u32 = 17;

/// Checks that the plan makes exactly `count` queues, twice over, and that all of them run.
#[track_caller]
fn assert_limit(gpu: Node, plan: Plan, count: u32) {
    for _ in 0..2 {
        let queues = Vec::from_iter(std::iter::from_fn(|| plan.create(gpu).ok()));
        assert_eq!(
            queues.len() as u32,
            count * u32::from(gpu.properties.NumSdmaQueuesPerEngine)
        );
        queues.iter().for_each(assert_runs);
    }
}

cases!(
    fn every_ordinary_queue_can_be_had() {
        let kfd = Kfd::open();
        assert_limit(
            kfd.gpu,
            Plan::of(HSA_QUEUE_SDMA),
            kfd.gpu.properties.NumSdmaEngines,
        );
    }

    fn every_xgmi_queue_can_be_had() {
        let kfd = Kfd::open();
        assert_limit(
            kfd.gpu,
            Plan::of(HSA_QUEUE_SDMA_XGMI),
            kfd.gpu.properties.NumSdmaXgmiEngines,
        );
    }

    fn each_engine_runs_by_its_id() {
        let kfd = Kfd::since(ENGINE_IDS_SINCE);
        let engines = kfd.gpu.properties.NumSdmaEngines + kfd.gpu.properties.NumSdmaXgmiEngines;
        (0..engines)
            .for_each(|engine| assert_runs(&Plan::on_engine(engine).create(kfd.gpu).unwrap()));
        assert!(Plan::on_engine(engines).create(kfd.gpu).is_err());
    }

    fn an_engine_has_only_its_own_queues() {
        let kfd = Kfd::since(ENGINE_IDS_SINCE);
        assert_limit(
            kfd.gpu,
            Plan::on_engine(kfd.gpu.properties.NumSdmaEngines - 1),
            1,
        );
    }

    #[machine("--kfd-version 1.16")]
    fn an_old_kernel_has_no_engine_ids() {
        assert!(Plan::on_engine(0).create(Kfd::open().gpu).is_err());
    }
);
