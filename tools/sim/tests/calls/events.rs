//! Events and their page.

use crate::*;
use rocr_uapi::kfd::*;

pub fn set(kfd: &Kfd, event_id: u32) -> Result<(), Errno> {
    ok(kfd.call(SetEvent { event_id, pad: 0 }))
}

pub fn reset(kfd: &Kfd, event_id: u32) -> Result<(), Errno> {
    ok(kfd.call(ResetEvent { event_id, pad: 0 }))
}

pub fn destroy(kfd: &Kfd, event_id: u32) -> Result<(), Errno> {
    ok(kfd.call(DestroyEvent { event_id, pad: 0 }))
}

pub fn signals() {
    let kfd = &Kfd::new();
    let create = |event_type| {
        kfd.call(CreateEvent {
            event_type,
            ..Default::default()
        })
    };
    for kind in 0..=9 {
        show!(create(kind));
    }
    let (signal, memory) = (
        kfd.event(0).unwrap(),
        kfd.event(event_type::MEMORY).unwrap(),
    );
    let wait_for = |ids: &[u32], wait_for_all| {
        let mut list = Vec::from_iter(ids.iter().map(|&event_id| EventData {
            event_id,
            ..Default::default()
        }));
        let (events_ptr, num_events) = (list.as_mut_ptr() as u64, list.len() as u32);
        let reply = kfd.call(WaitEvents {
            events_ptr,
            num_events,
            wait_for_all,
            timeout: 1,
            wait_result: 9,
        });
        reply.map(|it| it.wait_result)
    };
    show!(
        set(kfd, 0),
        set(kfd, 99),
        set(kfd, memory),
        reset(kfd, 99),
        reset(kfd, memory),
        destroy(kfd, 0),
        destroy(kfd, 99),
        wait_for(&[], 0),
        wait_for(&[], 1),
        wait_for(&[99], 0),
        wait_for(&[signal, memory], 0),
        set(kfd, signal),
        wait_for(&[signal, memory], 1),
        wait_for(&[signal], 0),
        set(kfd, signal),
        wait_for(&[signal, 99], 0),
        wait_for(&[signal], 0),
        set(kfd, signal),
        wait_for(&[signal, signal], 1),
        set(kfd, signal),
        kfd.wait(signal, 1, 0),
        kfd.wait(signal, 1, 0),
        kfd.wait(signal, 0, 0),
        Ok::<_, Errno>(std::iter::from_fn(|| kfd.event(0).ok()).count()),
        kfd.event(0),
        kfd.event(event_type::MEMORY),
        ok(mmap(0, 16 * PAGE, Some((&kfd.file, 2 << 62)))),
        ok(mmap(0, 8 * PAGE, Some((&kfd.file, 2 << 62)))),
        Ok::<_, Errno>(std::iter::from_fn(|| kfd.event(0).ok()).count()),
        kfd.offer_event_page(kfd.buffer(8 * PAGE, GTT)),
    );
}

pub fn event_page() {
    let kfd = &Kfd::new();
    let page = kfd.buffer(8 * PAGE, GTT);
    show!(
        kfd.offer_event_page(Buffer { handle: 5, ..page }),
        kfd.offer_event_page(Buffer {
            handle: page.handle + 9,
            ..page
        }),
        kfd.offer_event_page(kfd.buffer(PAGE, GTT)),
        kfd.offer_event_page(page),
        kfd.offer_event_page(page),
        kfd.unmap(page, 0),
        kfd.free(page),
        Ok::<_, Errno>(std::iter::from_fn(|| kfd.event(0).ok()).count()),
        kfd.event(0),
    );
}
