//! The kernel's checks on queues.

use crate::client::*;
use libc::{EBUSY, EINVAL, ENOMEM};
use rocr_uapi::kfd::svm::*;
use rocr_uapi::kfd::*;

simulated! {
    fn each_argument_is_checked("--gpu gfx942") {
        let kfd = Kfd::new();
        let good = kfd.queue_arguments(queue_type::COMPUTE_AQL);
        let two_pages = kfd.buffer(2 * PAGE, GTT).address;
        let bad = [
            CreateQueue { gpu_id: 1, ..good },
            CreateQueue { queue_percentage: 101, ..good },
            CreateQueue { queue_priority: 16, ..good },
            CreateQueue { ring_size: 3072, ..good },
            CreateQueue { ring_size: 8192, ..good },
            CreateQueue { ring_base_address: two_pages, ..good },
            CreateQueue { ring_base_address: two_pages + PAGE, ..good },
            CreateQueue { ring_base_address: pages(PAGE), ..good },
            CreateQueue { read_pointer_address: two_pages, ..good },
            CreateQueue { write_pointer_address: two_pages, ..good },
            CreateQueue { eop_buffer_address: good.ring_base_address, eop_buffer_size: 2048, ..good },
            CreateQueue { eop_buffer_address: two_pages, eop_buffer_size: PAGE, ..good },
            CreateQueue { ctl_stack_size: good.ctl_stack_size + 4096, ..good },
            CreateQueue { ctx_save_restore_size: good.ctx_save_restore_size - 4096, ..good },
            CreateQueue { ctx_save_restore_address: two_pages, ..good },
            CreateQueue { queue_type: queue_type::SDMA_BY_ENGINE_ID, sdma_engine_id: 16, ..good },
        ];
        bad.into_iter().for_each(|arguments| assert_eq!(kfd.call(arguments), Err(EINVAL), "{arguments:x?}"));
        assert_eq!((good.ctx_save_restore_size, good.ctl_stack_size), (0x162_1000, 0x3000));
        kfd.call(good).unwrap();
    }

    fn buffers_stay_mapped_while_in_use("--gpu gfx1100") {
        let kfd = Kfd::new();
        let ring = kfd.buffer(PAGE, GTT);
        let made = kfd.call(CreateQueue { ring_base_address: ring.address, ..kfd.queue_arguments(queue_type::SDMA) }).unwrap();
        assert_eq!(kfd.unmap(ring, 0), Err(EBUSY));
        let destroy = || kfd.call(DestroyQueue { queue_id: made.queue_id, pad: 0 }).map(drop);
        assert_eq!([destroy(), destroy(), kfd.unmap(ring, 0)], [Ok(()), Err(EINVAL), Ok(())]);
    }

    fn context_save_in_svm_must_be_always_mapped("--gpu gfx90a", reports "context-save area was unmapped") {
        let kfd = Kfd::new();
        let (area, size) = (pages(1 << 28), 1 << 28);
        let arguments = CreateQueue { ctx_save_restore_address: area, ..kfd.queue_arguments(queue_type::COMPUTE_AQL) };
        kfd.svm(OP_SET_ATTR, area, size, [[ATTR_ACCESS, kfd.gpus[0].id]]).unwrap();
        assert_eq!(kfd.call(arguments), Err(EINVAL));
        kfd.svm(OP_SET_ATTR, area, size, [[ATTR_SET_FLAGS, SvmFlags::GPU_ALWAYS_MAPPED.bits()]]).unwrap();
        kfd.call(arguments).unwrap();
        munmap(area, size);
    }

    fn mes_needs_the_write_pointer_in_its_own_gtt("--gpu gfx1100,gfx1100") {
        let kfd = Kfd::new();
        let good = kfd.queue_arguments(queue_type::COMPUTE_AQL);
        let foreign = kfd.buffer_on(1, PAGE, GTT);
        kfd.map(foreign, 0).unwrap();
        for buffer in [kfd.buffer(PAGE, USERPTR), foreign] {
            assert_eq!(kfd.call(CreateQueue { write_pointer_address: buffer.address, ..good }), Err(EINVAL));
        }
        kfd.call(good).unwrap();
    }

    fn sdma_queues_run_out("--gpu gfx1151") {
        let kfd = Kfd::new();
        let arguments = kfd.queue_arguments(queue_type::SDMA);
        assert_eq!(kfd.call(CreateQueue { queue_type: queue_type::SDMA_XGMI, ..arguments }), Err(ENOMEM));
        let doorbells: std::collections::HashSet<_> = (0..6).map(|_| kfd.call(arguments).unwrap().doorbell_offset).collect();
        assert_eq!((doorbells.len(), kfd.call(arguments)), (6, Err(ENOMEM)));
    }

    fn masks_and_gws_are_checked("--gpu gfx1030") {
        let kfd = Kfd::new();
        let [first, second] = [(); 2].map(|()| kfd.queue(queue_type::COMPUTE_AQL).made.queue_id);
        let mask = |bits, mask: u32| kfd.call(SetCuMask { queue_id: first, num_cu_mask: bits, cu_mask_ptr: &raw const mask as u64 }).map(drop);
        assert_eq!([mask(32, 0b1100), mask(32, 0b0110), mask(16, 0b1100)], [Ok(()), Err(EINVAL), Err(EINVAL)]);
        let gws = |queue_id| kfd.call(AllocQueueGws { queue_id, num_gws: 1, ..Default::default() }).map(drop);
        assert_eq!([gws(first), gws(second)], [Ok(()), Err(EBUSY)]);
    }
}
