//! Events.

use super::support::*;

unsafe fn wait_for(events: &[Event], all: bool, milliseconds: u32) -> bool {
    let mut list: Vec<_> = events.iter().map(|event| event.0).collect();
    fired(hsaKmtWaitOnMultipleEvents(
        list.as_mut_ptr(),
        list.len() as u32,
        all,
        milliseconds,
    ))
}

fn signals(count: usize) -> Vec<Event> {
    std::iter::repeat_with(Event::signal).take(count).collect()
}

fn assert_interrupts_arrive(queue: &Queue) {
    let (event, bystander) = (Event::signal(), Event::signal());
    for _ in 0..200 {
        queue.signal(&event);
        event.wait();
    }
    assert!(!event.fires_within(0) && !bystander.fires_within(0));
}

cases!(
    fn a_wait_resets_an_ordinary_event() {
        let (_kfd, event) = (Kfd::open(), Event::signal());
        hsaKmtQueryEventState(event.0).check();
        assert!(!event.fires_within(0));
        event.set();
        assert!(event.fires_within(0) && !event.fires_within(0));
    }

    fn a_manual_event_stays_set_until_it_is_reset() {
        let _kfd = Kfd::open();
        let event = Event::try_new(HSA_EVENTTYPE_SIGNAL, true, true).unwrap();
        assert!(event.fires_within(0) && event.fires_within(0));
        hsaKmtResetEvent(event.0).check();
        assert!(!event.fires_within(0));
    }

    fn a_wait_lasts_its_time() {
        let (_kfd, event, start) = (Kfd::open(), Event::signal(), std::time::Instant::now());
        assert!(!event.fires_within(50));
        assert!(start.elapsed().as_millis() >= 40);
    }

    fn one_thread_wakes_another() {
        let (_kfd, events) = (Kfd::open(), signals(2));
        in_threads(2, |thread| {
            for _ in 0..200 {
                if thread == 0 {
                    events[0].set();
                }
                events[1 - thread].wait();
                if thread == 1 {
                    events[1].set();
                }
            }
        });
        assert!(!wait_for(&events, false, 0));
    }

    fn a_wait_is_for_any_or_for_all() {
        let (_kfd, events) = (Kfd::open(), signals(5));
        events[3].set();
        assert!(wait_for(&events, false, 0));
        events[1..].iter().for_each(Event::set);
        assert!(!wait_for(&events, true, 10));
        events.iter().for_each(Event::set);
        assert!(wait_for(&events, true, 0));
    }

    fn an_age_shows_a_firing_that_another_waiter_took() {
        let (_kfd, event) = (Kfd::since(14), Event::signal());
        let mut ages = [1, 1];
        event.set();
        for age in &mut ages {
            hsaKmtWaitOnEvent_Ext(event.0, 0, age).check();
            hsaKmtWaitOnEvent_Ext(event.0, 0, age).is(HSAKMT_STATUS_WAIT_TIMEOUT);
        }
        assert_eq!(ages, [2, 2]);
    }

    fn each_event_of_a_list_has_its_own_age() {
        let (_kfd, events) = (Kfd::since(14), signals(3));
        let (mut list, mut ages) = ([0, 1, 2].map(|at| events[at].0), [1; 3]);
        events[1].set();
        hsaKmtWaitOnMultipleEvents_Ext(list.as_mut_ptr(), 3, false, 0, ages.as_mut_ptr()).check();
        assert_eq!(ages, [1, 2, 1]);
    }

    fn a_compute_queue_interrupts() {
        assert_interrupts_arrive(&Queue::pm4(Kfd::open().gpu));
    }

    fn a_copy_engine_interrupts() {
        assert_interrupts_arrive(&Queue::sdma(Kfd::open().gpu));
    }

    fn a_burst_of_interrupts_loses_none() {
        let (kfd, events) = (Kfd::open(), signals(300));
        let queue = Queue::pm4(kfd.gpu);
        events.iter().for_each(|event| queue.signal(event));
        assert!(wait_for(&events, true, FOREVER));
    }

    fn events_run_out_and_come_back() {
        let _kfd = Kfd::open();
        let another = || Event::try_new(HSA_EVENTTYPE_SIGNAL, false, false).ok();
        let take_all = || Vec::from_iter(std::iter::from_fn(another).take(5000)).len();
        let count = take_all();
        assert!((4095..=4096).contains(&count));
        assert_eq!(take_all(), count);
    }

    fn only_the_kernel_sets_its_own_events() {
        let _kfd = Kfd::open();
        for event in [HSA_EVENTTYPE_MEMORY, HSA_EVENTTYPE_HW_EXCEPTION].map(Event::of) {
            hsaKmtSetEvent(event.0).fails();
            assert!(event.mailbox() == 0 && !event.fires_within(0));
        }
    }

    fn bad_events_are_refused() {
        let _kfd = Kfd::open();
        assert_eq!(
            Event::try_new(HSA_EVENTTYPE_MAXID, false, false).err(),
            Some(INVALID)
        );
        for call in [
            hsaKmtSetEvent,
            hsaKmtResetEvent,
            hsaKmtDestroyEvent,
            hsaKmtQueryEventState,
        ] {
            call(null_mut()).is(HSAKMT_STATUS_INVALID_HANDLE);
        }
        hsaKmtWaitOnEvent(null_mut(), 0).is(HSAKMT_STATUS_INVALID_HANDLE);
    }
);
