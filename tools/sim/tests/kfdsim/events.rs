//! Events, their ages and their limit.

use crate::client::*;
use libc::{EINVAL, EIO, ENOSPC};
use rocr_uapi::kfd::*;

simulated! {
    fn the_page_has_4095_usable_slots("--gpu gfx1100") {
        let kfd = Kfd::new();
        assert_eq!(kfd.offer_event_page(kfd.buffer(PAGE, GTT)), Err(EINVAL));
        assert_eq!(kfd.offer_event_page(kfd.buffer(8 * PAGE, USERPTR)), Err(EINVAL));
        assert_eq!(kfd.offer_event_page(kfd.buffer(8 * PAGE, GTT)), Ok(1));
        assert!((2..4096).all(|id| kfd.event(event_type::SIGNAL) == Ok(id)));
        assert_eq!(kfd.event(event_type::SIGNAL), Err(ENOSPC));
        assert!(kfd.event(event_type::MEMORY).is_ok());
        kfd.call(DestroyEvent { event_id: 77, pad: 0 }).unwrap();
        assert_eq!(kfd.event(event_type::SIGNAL), Ok(77));
    }

    fn an_age_reveals_a_wake_up_that_another_waiter_took("--gpu gfx1100") {
        let kfd = Kfd::new();
        let event_id = kfd.event(event_type::SIGNAL).unwrap();
        assert_eq!(kfd.wait(event_id, 1, 1), Ok(None));
        kfd.call(SetEvent { event_id, pad: 0 }).unwrap();
        assert_eq!([kfd.wait(event_id, 0, 0), kfd.wait(event_id, 0, 0)], [Ok(Some([0; 4])), Ok(None)]);
        assert_eq!([kfd.wait(event_id, 1, 0), kfd.wait(event_id, 2, 0)], [Ok(Some([2, 0, 0, 0])), Ok(None)]);
    }

    fn an_old_kernel_has_no_ages("--gpu gfx1100 --kfd-version 1.13") {
        let kfd = Kfd::new();
        assert_eq!(kfd.wait(kfd.event(event_type::SIGNAL).unwrap(), 9, 0), Ok(None));
    }

    fn destroying_an_event_fails_its_waiter("--gpu gfx1100") {
        let kfd = Kfd::new();
        assert_eq!(kfd.call(SetEvent { event_id: kfd.event(event_type::MEMORY).unwrap(), pad: 0 }), Err(EINVAL));
        // A waiter that comes after the destruction is refused instead, and the race is run again.
        let race = || std::thread::scope(|scope| {
            let (kfd, event_id) = (&kfd, kfd.event(event_type::SIGNAL).unwrap());
            let waiter = scope.spawn(move || kfd.wait(event_id, 0, WAIT_FOREVER));
            std::thread::sleep(std::time::Duration::from_millis(5));
            kfd.call(DestroyEvent { event_id, pad: 0 }).unwrap();
            waiter.join().unwrap()
        });
        assert_eq!(std::iter::repeat_with(race).find(|outcome| *outcome != Err(EINVAL)), Some(Err(EIO)));
    }

    fn an_interrupt_needs_its_mailbox_written("--gpu gfx1100") {
        let kfd = Kfd::new();
        let page = kfd.buffer(8 * PAGE, GTT);
        let event = kfd.offer_event_page(page).unwrap();
        let mut queue = kfd.queue(queue_type::SDMA);
        queue.run(&[6, event]);
        assert_eq!(kfd.wait(event, 0, 0), Ok(None));
        queue.submit(&[sdma::fence(page.address + 8 * u64::from(event), event), vec![6, event]].concat()[..]);
        assert_eq!(kfd.wait(event, 0, WAIT_FOREVER), Ok(Some([0; 4])));
    }

    fn a_timeout_is_whole_jiffies_and_one_more("--gpu gfx1100") {
        let kfd = Kfd::new();
        let (event, start) = (kfd.event(event_type::SIGNAL).unwrap(), std::time::Instant::now());
        (0..10).for_each(|_| assert_eq!(kfd.wait(event, 0, 1), Ok(None)));
        // Each wait ends on the second tick after its start, and only the first can start late in a jiffy.
        assert!(start.elapsed().as_millis() >= 10 * 8 - 4);
    }
}
