//! Performance counters and PC sampling.

use super::support::*;

unsafe fn assert_sampling_works() {
    let kfd = Kfd::since(16);
    let gpu = kfd.gpu.id;
    let count = try_get(|it| hsaKmtPcSamplingQueryCapabilities(gpu, null_mut(), 0, it));
    require(
        count.is_ok_and(|count| count > 0),
        "PC sampling, which AMD's DKMS driver has on some GPUs",
    );
    let formats: Vec<HsaPcSamplingInfo> =
        get_all(count.unwrap(), |room, it: *mut HsaPcSamplingInfo| {
            hsaKmtPcSamplingQueryCapabilities(gpu, it.cast(), room, &mut 0)
        });
    let mut format = HsaPcSamplingInfo {
        value: 1 << 20,
        ..formats[0]
    };
    assert!((format.value_min..=format.value_max).contains(&{ format.value }));
    let id = get(|it| hsaKmtPcSamplingCreate(gpu, &mut format, it));
    for call in [
        hsaKmtPcSamplingStart,
        hsaKmtPcSamplingStop,
        hsaKmtPcSamplingDestroy,
    ] {
        call(gpu, id).check();
    }
    hsaKmtPcSamplingStart(gpu, id).fails();
}

cases!(
    fn counters_are_listed_by_block() {
        let kfd = Kfd::open();
        require(
            kfd.gpu.major() <= 10,
            "a GPU whose counters the library lists",
        );
        let all = get(|it| hsaKmtPmcGetCounterProperties(kfd.gpu.id, it));
        let block = &raw const (*all).Blocks[0];
        let first = (&raw const (*block).Counters).cast::<HsaCounter>();
        let counters = std::slice::from_raw_parts(first, (*block).NumCounters as usize);
        assert!((*block).NumConcurrent > 0 && counters.len() > 1);
        assert!(
            counters.is_sorted_by(|a, b| a.CounterId < b.CounterId && a.BlockIndex == b.BlockIndex)
        );
        hsaKmtPmcRegisterTrace(
            kfd.gpu.id,
            1,
            first.cast_mut(),
            &mut FromZeros::new_zeroed(),
        )
        .is(INVALID);
    }

    fn a_sampling_session_starts_and_stops() {
        assert_sampling_works();
    }

    #[machine("--dkms --gpu gfx90a")]
    fn a_sampling_session_starts_and_stops_on_the_dkms_driver() {
        assert_sampling_works();
    }

    #[machine("--dkms --gpu gfx90a")]
    fn a_counter_stream_takes_a_buffer_only_while_it_is_held() {
        let (kfd, buffer) = (Kfd::open(), Pages::new(MIB));
        let switch = || {
            hsaKmtSPMSetDestBuffer(
                kfd.gpu.id,
                MIB as u32,
                &mut 0,
                &mut 0,
                buffer.pointer(),
                &mut false,
            )
        };
        switch().fails();
        hsaKmtSPMAcquire(kfd.gpu.id).check();
        switch().check();
        hsaKmtSPMRelease(kfd.gpu.id).check();
    }
);
