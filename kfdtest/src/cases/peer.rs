//! Two GPUs.

use super::support::*;

const SIZE: usize = 4 * PAGE;

/// The machine, and two GPUs of which the first reaches the second's VRAM.
fn linked_pair() -> (Kfd, Node, Node) {
    let kfd = Kfd::open();
    let reachable = |peer: &&Node| {
        kfd.gpu
            .link_to(peer)
            .is_some_and(|link| !link.Flags.has(HSA_LINKPROPERTY::NoPeerToPeerDMA))
    };
    let Some(&peer) = kfd.gpus[1..].iter().find(reachable) else {
        skip("needs GPUs that can reach each other's memory")
    };
    let gpu = kfd.gpu;
    (kfd, gpu, peer)
}

cases!(
    #[simulates("--gpu gfx1100,gfx1100 --no-p2p")]
    #[gpus(2)]
    fn a_refused_peer_does_not_spoil_the_owners_mapping() {
        let kfd = Kfd::open();
        let (owner, peer) = (kfd.gpus[0], kfd.gpus[1]);
        require(
            peer.link_to(&owner).is_none(),
            "GPUs that cannot reach each other",
        );
        let flags = HsaMemFlags { Value: VRAM };
        let memory = Memory::adopt(
            get(|it| hsaKmtAllocMemory(owner.id, SIZE as u64, flags, it)),
            SIZE,
        );
        assert_ne!(memory.map_to(&[owner.id, peer.id]), HSAKMT_STATUS_SUCCESS);
        memory.map_to(&[owner.id]).check();
        assert_usable(owner, *memory);
    }

    #[gpus(2)]
    fn host_memory_carries_data_between_gpus() {
        let kfd = Kfd::open();
        let memory = kfd.cpu.allocate(SIZE, HOST);
        upload(kfd.gpus[0], *memory, &pattern(1, SIZE));
        assert_bytes(&download(kfd.gpus[1], *memory), &pattern(1, SIZE));
        kfd.gpus.iter().for_each(|gpu| assert_usable(*gpu, *memory));
    }

    #[gpus(2)]
    fn a_gpu_uses_its_peers_vram() {
        let (_kfd, gpu, peer) = linked_pair();
        let memory = peer.allocate(SIZE, HsaMemFlags::NonPaged);
        assert_usable(gpu, *memory);
        assert_bytes(&download(peer, *memory), &pattern(2, SIZE));
    }

    #[gpus(2)]
    fn an_xgmi_engine_copies_between_gpus() {
        let (_kfd, gpu, peer) = linked_pair();
        require(gpu.properties.NumSdmaXgmiEngines > 0, "xGMI engines");
        let [here, there] = [gpu, peer].map(|owner| owner.allocate(SIZE, VRAM));
        upload(gpu, *here, &pattern(1, SIZE));
        Plan::of(HSA_QUEUE_SDMA_XGMI)
            .create(gpu)
            .unwrap()
            .run(&sdma::copy(*there, *here));
        assert_bytes(&download(peer, *there), &pattern(1, SIZE));
    }

    #[gpus(2)]
    fn a_hive_is_linked_both_ways() {
        let (_kfd, gpu, peer) = linked_pair();
        require(
            gpu.properties.HiveID != 0 && gpu.properties.HiveID == peer.properties.HiveID,
            "an xGMI hive",
        );
        for link in [gpu.link_to(&peer), peer.link_to(&gpu)] {
            assert_eq!({ link.unwrap().IoLinkType }, HSA_IOLINK_TYPE_XGMI);
        }
    }

    #[gpus(2)]
    fn mapping_to_some_gpus_unmaps_from_the_others() {
        let kfd = Kfd::open();
        let memory = kfd.cpu.allocate(SIZE, HOST);
        assert_eq!(memory.mapped_nodes().len(), kfd.gpus.len());
        for gpu in &kfd.gpus[..2] {
            memory.map_to(&[gpu.id]).check();
            assert_eq!(memory.mapped_nodes(), [gpu.id]);
            assert_usable(*gpu, *memory);
        }
        memory.map_to(&[]).is(INVALID);
    }

    #[gpus(2)]
    fn one_gpu_releases_a_queue_of_another() {
        let kfd = Kfd::open();
        let (waiter, writer) = (Queue::pm4(kfd.gpus[0]), Queue::sdma(kfd.gpus[1]));
        let gate = kfd.cpu.allocate(PAGE, PINNED);
        waiter.submit(&waiter.wait_until(gate.address, 1));
        assert_held_until(&waiter, || writer.run(&writer.write(gate.address, 1)));
    }

    #[gpus(2)]
    #[needs_hardware(NO_MIGRATION)]
    fn shared_pages_move_from_gpu_to_gpu() {
        let kfd = with_svm();
        let pages = shared_pages(kfd.gpu, &[0; SIZE]);
        set_attribute(*pages, HSA_SVM_ATTR_ACCESS, kfd.gpus[1].id).check();
        for (seed, [writer, reader]) in
            (1..).zip([[0, 1], [1, 0]].map(|it| it.map(|at| kfd.gpus[at])))
        {
            upload(writer, *pages, &pattern(seed, SIZE));
            set_attribute(*pages, HSA_SVM_ATTR_PREFETCH_LOC, reader.id).check();
            assert_bytes(&download(reader, *pages), &pattern(seed, SIZE));
        }
    }

    #[gpus(2)]
    fn every_gpu_works_at_once() {
        let kfd = Kfd::open();
        in_threads(kfd.gpus.len(), |at| {
            assert_usable(kfd.gpus[at], *kfd.gpus[at].allocate(SIZE, VRAM))
        });
    }

    #[machine("--machine desktop --gpu gfx1030,gfx1030")]
    fn vram_behind_a_small_bar_stays_with_its_gpu() {
        let kfd = Kfd::open();
        let memory = kfd.gpu.allocate(SIZE, VRAM);
        assert_eq!(memory.mapped_nodes(), [kfd.gpu.id]);
        memory.map_to(&[kfd.gpu.id, kfd.gpus[1].id]).fails();
    }
);
