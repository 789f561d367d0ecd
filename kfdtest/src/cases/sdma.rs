//! What copy engines do.

use super::support::*;

cases!(
    fn copies_of_any_size_and_alignment_touch_nothing_else() {
        let kfd = Kfd::open();
        let (queue, source) = (
            Queue::sdma(kfd.gpu),
            kfd.cpu.host_with(&pattern(1, 2 * PAGE)),
        );
        for (to, from, size) in [(0, 0, 1), (1, 0, 3), (3, 5, 255), (2, 7, PAGE + 1)] {
            let (target, mut expected) = (kfd.cpu.allocate(2 * PAGE, HOST), vec![0; 2 * PAGE]);
            queue.run(&sdma::copy(target.part(to, size), source.part(from, size)));
            expected[to..to + size].copy_from_slice(&source.part(from, size).read());
            assert_bytes(&target.read(), &expected);
        }
    }

    fn a_fill_stops_at_its_ends() {
        let kfd = Kfd::open();
        let target = kfd.cpu.allocate(PAGE, HOST);
        Queue::sdma(kfd.gpu).run(&sdma::fill(target.part(4, 400), 0x1234_5678));
        let expected = [vec![0u32], vec![0x1234_5678; 100], vec![0]].concat();
        assert_bytes(&target.part(0, 408).read(), expected.as_bytes());
    }

    fn writes_and_fences_land_in_order() {
        let kfd = Kfd::open();
        let target = kfd.cpu.allocate(PAGE, HOST);
        let packets = [
            sdma::write(target.address, &[1, 2, 3]),
            sdma::nop(5),
            sdma::fence(kfd.gpu, target.address + 4, 9),
        ];
        Queue::sdma(kfd.gpu).run(&packets.concat());
        assert_eq!([0, 1, 2, 3].map(|index| target.load(index)), [1, 9, 3, 0]);
    }

    fn a_timestamp_lies_between_two_readings_of_the_clock() {
        assert_stamps(&Queue::sdma(Kfd::open().gpu), sdma::timestamp);
    }

    fn two_queues_copy_at_once() {
        let kfd = Kfd::open();
        in_threads(2, |thread| {
            let (bytes, memory) = (pattern(thread as u64, MIB), kfd.gpu.allocate(MIB, VRAM));
            upload(kfd.gpu, *memory, &bytes);
            assert_bytes(&download(kfd.gpu, *memory), &bytes);
        });
    }

    fn bandwidth() {
        const SIZE: usize = 8 * MIB + PAGE;
        let kfd = Kfd::open();
        let (queue, bytes) = (Queue::sdma(kfd.gpu), pattern(1, SIZE));
        let (source, result) = (kfd.cpu.host_with(&bytes), kfd.cpu.allocate(SIZE, HOST));
        let (first, second) = (kfd.gpu.allocate(SIZE, VRAM), kfd.gpu.allocate(SIZE, VRAM));
        for (name, to, from) in [
            ("to VRAM", &first, &source),
            ("within VRAM", &second, &first),
            ("from VRAM", &result, &second),
        ] {
            let start = std::time::Instant::now();
            queue.run(&sdma::copy(**to, **from).repeat(4));
            figure(
                name,
                4.0 * SIZE as f64 / start.elapsed().as_secs_f64() / 1e9,
                "GB/s",
            );
        }
        assert_bytes(&result.read(), &bytes);
    }
);
