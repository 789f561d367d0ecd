//! Memory shared as dma-bufs, and by the names that AMD's DKMS driver gives it.

use super::support::*;

const SIZE: usize = 4 * PAGE;
const EXPORT_SINCE: u32 = 12;

unsafe fn export(span: Span) -> Result<(c_int, u64), HSAKMT_STATUS> {
    let mut offset = 0;
    try_get(|it| hsaKmtExportDMABufHandle(span.pointer(), span.size as u64, it, &mut offset))
        .map(|it| (it, offset))
}

unsafe fn import(dmabuf: c_int, nodes: &[u32]) -> Span {
    let info = get(|it| {
        hsaKmtRegisterGraphicsHandleToNodes(dmabuf as u64, it, nodes.len() as u64, array(nodes))
    });
    Span {
        address: info.MemoryAddress as u64,
        size: info.SizeInBytes as usize,
    }
}

/// Checks that another process reads and writes the memory that `attach` gives it.
unsafe fn assert_shared(gpu: Node, memory: &Memory, attach: impl FnOnce(Node) -> Span) {
    upload(gpu, **memory, &pattern(3, SIZE));
    let child = Child::start(|| {
        let kfd = Kfd::open();
        let span = attach(kfd.gpu).map();
        assert_bytes(&download(kfd.gpu, span), &pattern(3, SIZE));
        upload(kfd.gpu, span, &pattern(4, SIZE));
        hsaKmtUnmapMemoryToGPU(span.pointer()).check();
        hsaKmtDeregisterMemory(span.pointer()).check();
    });
    child.join();
    assert_bytes(&download(gpu, **memory), &pattern(4, SIZE));
}

unsafe fn assert_dmabuf_is_shared(flags: u32) {
    let kfd = Kfd::since(EXPORT_SINCE);
    let memory = kfd.gpu.allocate(SIZE, flags);
    let (dmabuf, _) = export(*memory).unwrap();
    assert_shared(kfd.gpu, &memory, |gpu| import(dmabuf, &[gpu.id]));
}

unsafe fn assert_name_is_shared() {
    let kfd = Kfd::open();
    let memory = kfd.gpu.allocate(SIZE, VRAM);
    let handle = try_get(|it| hsaKmtShareMemory(memory.pointer(), SIZE as u64, it));
    require(handle.is_ok(), "AMD's DKMS driver");
    assert_shared(kfd.gpu, &memory, |_| {
        let mut size = 0;
        let address = get(|it| hsaKmtRegisterSharedHandle(&handle.unwrap(), it, &mut size)) as u64;
        let span = Span {
            address,
            size: size as usize,
        };
        let info = span.info().unwrap();
        assert_eq!(
            (info.Type, info.MemFlags.Value),
            (HSA_POINTER_REGISTERED_SHARED, VRAM)
        );
        span
    });
}

cases!(
    fn vram_crosses_as_a_dmabuf() {
        assert_dmabuf_is_shared(VRAM);
    }

    fn pinned_memory_crosses_as_a_dmabuf() {
        assert_dmabuf_is_shared(PINNED);
    }

    fn an_import_outlives_its_export() {
        let kfd = Kfd::since(EXPORT_SINCE);
        let memory = kfd.gpu.allocate(SIZE, VRAM);
        upload(kfd.gpu, *memory, &pattern(1, SIZE));
        let (dmabuf, offset) = export(memory.part(PAGE + 8, 100)).unwrap();
        let span = import(dmabuf, &[kfd.gpu.id]).map();
        libc::close(dmabuf);
        drop(memory);
        assert_eq!(
            (offset, span.info().unwrap().Type),
            (PAGE as u64 + 8, HSA_POINTER_REGISTERED_GRAPHICS)
        );
        assert_bytes(&download(kfd.gpu, span), &pattern(1, SIZE));
    }

    fn memory_without_an_address_gets_one_by_import() {
        let kfd = Kfd::since(15);
        let memory = kfd
            .gpu
            .try_allocate(SIZE, VRAM | HsaMemFlags::NoAddress)
            .unwrap();
        let handle = import(export(*memory).unwrap().0, &[]);
        handle.map_to(&[kfd.gpu.id]).is(INVALID);
        let (dmabuf, flags) = (export(handle).unwrap().0, HSA_REGISTER_MEM_FLAGS::of(1));
        let info = get(|it| {
            hsaKmtRegisterGraphicsHandleToNodesExt(dmabuf as u64, it, 0, null_mut(), flags)
        });
        assert_usable(
            kfd.gpu,
            Span {
                address: info.MemoryAddress as u64,
                size: SIZE,
            }
            .map(),
        );
    }

    fn only_the_drivers_own_memory_is_exported() {
        let kfd = Kfd::since(EXPORT_SINCE);
        let (paged, vram) = (kfd.cpu.allocate(SIZE, HOST), kfd.gpu.allocate(SIZE, VRAM));
        assert!(export(*paged).is_err());
        assert_eq!(export(*Pages::new(SIZE)), Err(INVALID));
        assert_eq!(
            export(Span {
                size: SIZE + 1,
                ..*vram
            }),
            Err(INVALID)
        );
    }

    fn a_descriptor_that_is_no_dmabuf_is_refused() {
        let kfd = Kfd::open();
        let mut node = kfd.gpu.id;
        hsaKmtRegisterGraphicsHandleToNodes(0, &mut FromZeros::new_zeroed(), 1, &mut node).fails();
    }

    #[machine("--dkms")]
    #[stock_fails("has no file transfers before ROCm 7.1")]
    fn vram_goes_to_a_file_and_back() {
        let (kfd, file) = (Kfd::open(), libc::memfd_create(c"kfdtest".as_ptr(), 0));
        let [first, second] = [VRAM | HOST; 2].map(|flags| kfd.gpu.allocate(SIZE, flags));
        upload(kfd.gpu, *first, &pattern(1, SIZE));
        for (memory, direction) in [(&first, HSA_AIS_WRITE), (&second, HSA_AIS_READ)] {
            let transfer = |it| {
                hsaKmtAisReadWriteFile(
                    memory.pointer(),
                    SIZE as u64,
                    file,
                    0,
                    direction,
                    it,
                    null_mut(),
                )
            };
            assert_eq!(get(transfer), SIZE as u64);
        }
        assert_bytes(&download(kfd.gpu, *second), &pattern(1, SIZE));
    }

    fn vram_crosses_by_name() {
        assert_name_is_shared();
    }

    #[machine("--dkms")]
    fn vram_crosses_by_name_on_the_dkms_driver() {
        assert_name_is_shared();
    }
);
