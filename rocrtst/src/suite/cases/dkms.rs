//! File transfers and counter streams, which only AMD's DKMS driver has.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use super::support::*;

const SIZE: usize = 16 * KIB;

type Transfer =
    unsafe fn(hsa_amd_ais_file_handle_t, *mut c_void, u64, i64, *mut u64, *mut i32) -> hsa_status_t;

/// The status, the bytes moved, and the error number.
unsafe fn transfer(
    how: Transfer,
    file: &File,
    offset: usize,
    memory: *mut c_void,
    size: usize,
) -> (hsa_status_t, usize, i32) {
    let handle = hsa_amd_ais_file_handle_t {
        handle: file.as_raw_fd() as usize as _,
    };
    let (mut moved, mut error) = (0, 0);
    let status = how(
        handle,
        memory,
        size as u64,
        offset as i64,
        &mut moved,
        &mut error,
    );
    (status, moved as usize, -error)
}

/// The status, and the bytes that the last buffer got.
unsafe fn stream_to(gpu: hsa_agent_t, buffer: *mut c_void, size: usize) -> (hsa_status_t, u32) {
    let (mut timeout, mut copied, mut lost) = (1, u32::MAX, true);
    let status =
        hsa_amd_spm_set_dest_buffer(gpu, size, &mut timeout, &mut copied, buffer, &mut lost);
    assert!(!lost);
    (status, copied)
}

cases!(
    #[machine("--dkms --gpu gfx942")]
    fn vram_goes_to_a_file_and_back() {
        let (system, file, bytes) = (
            System::start(),
            tempfile::tempfile().unwrap(),
            pattern(1, SIZE),
        );
        let (_neighbour, source) = (system.vram(SIZE), system.vram(SIZE).holding(&bytes));
        let written = transfer(
            hsa_amd_ais_file_write,
            &file,
            4 * KIB,
            source.at(8 * KIB),
            8 * KIB,
        );
        assert_eq!(written, (HSA_STATUS_SUCCESS, 8 * KIB, 0));
        let mut stored = vec![0; 8 * KIB];
        file.read_exact_at(&mut stored, 4 * KIB as u64).unwrap();
        assert_bytes(&stored, &bytes[8 * KIB..]);
        // The file ends before the memory does.
        let target = system.vram(SIZE).holding(&bytes);
        let read = transfer(hsa_amd_ais_file_read, &file, 4 * KIB, target.address, SIZE);
        assert_eq!(read, (HSA_STATUS_SUCCESS, 8 * KIB, 0));
        assert_bytes(&target.download(), &stored.repeat(2));
    }

    #[machine("--dkms --gpu gfx942")]
    fn a_failed_transfer_gives_the_kernels_reason() {
        let (system, file) = (System::start(), tempfile::NamedTempFile::new().unwrap());
        let (vram, host, read_only) = (
            system.vram(SIZE),
            system.host(SIZE),
            File::open(&file).unwrap(),
        );
        let write = |file, memory, size| transfer(hsa_amd_ais_file_write, file, 0, memory, size);
        assert_eq!(
            write(&read_only, vram.address, SIZE),
            (HSA_STATUS_ERROR, 0, libc::EBADF)
        );
        assert_eq!(
            write(file.as_file(), host.address, SIZE),
            (HSA_STATUS_ERROR, 0, libc::EINVAL)
        );
        write(file.as_file(), vram.address, 4 * MIB)
            .0
            .is(HSA_STATUS_ERROR);
        write(file.as_file(), vram.address, 0)
            .0
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        assert_eq!(read_only.metadata().unwrap().len(), 0);
    }

    #[machine("--dkms --gpu gfx942")]
    fn a_counter_stream_fills_one_buffer_after_another() {
        const VERSION: u32 = 4;
        let system = System::start();
        let (gpu, [first, second]) = (system.gpu, [(); 2].map(|()| system.host(SIZE)));
        stream_to(gpu, first.address, SIZE).0.is(HSA_STATUS_ERROR);
        hsa_amd_spm_acquire(gpu).check();
        hsa_amd_spm_acquire(gpu).is(HSA_STATUS_ERROR);
        stream_to(gpu, first.address, 64).0.is(HSA_STATUS_ERROR);
        for next in [first.address, second.address] {
            assert_eq!(stream_to(gpu, next, SIZE), (HSA_STATUS_SUCCESS, 0));
        }
        // Each of the eight XCCs has a part, with a header that is written when the buffer is replaced.
        let headers = |buffer: &Buffer| buffer.words().iter().filter(|it| **it == VERSION).count();
        assert_eq!([headers(&first), headers(&second)], [8, 0]);
        stream_to(gpu, null_mut(), SIZE).0.check();
        assert_eq!(headers(&second), 8);
        hsa_amd_spm_release(gpu).check();
        hsa_amd_spm_release(gpu).is(HSA_STATUS_ERROR);
    }

    #[simulates("--gpu gfx942")]
    fn linux_has_neither() {
        let (system, file) = (System::start(), tempfile::tempfile().unwrap());
        let vram = system.vram(SIZE);
        for how in [hsa_amd_ais_file_read, hsa_amd_ais_file_write] {
            transfer(how, &file, 0, vram.address, SIZE)
                .0
                .is(HSA_STATUS_ERROR);
        }
        hsa_amd_spm_acquire(system.gpu).is(HSA_STATUS_ERROR);
        hsa_amd_spm_acquire(system.cpu).is(HSA_STATUS_ERROR_INVALID_AGENT);
        hsa_amd_spm_release(system.gpu).is(HSA_STATUS_ERROR);
    }
);
