//! Shared virtual memory.

use crate::*;
use rocr_uapi::kfd::svm::*;

pub fn attributes() {
    let kfd = &Kfd::new();
    let (start, gpu) = (pages(16 * PAGE), kfd.gpus[0].id);
    munmap(start + 12 * PAGE, PAGE);
    let call = |op, page: u64, count: u64, kind, value| {
        let [answer] = kfd.svm(op, start + page * PAGE, count * PAGE, [[kind, value]])?;
        Ok(answer)
    };
    let set = |page, count, kind, value| call(OP_SET_ATTR, page, count, kind, value).map(drop);
    let get = |page, count, kind| call(OP_GET_ATTR, page, count, kind, gpu);
    for kind in 0..=8 {
        show!(get(0, 4, kind));
    }
    show!(
        call(2, 0, 1, 0, 0),
        set(0, 0, ATTR_ACCESS, gpu),
        set(11, 2, ATTR_ACCESS, gpu),
        get(12, 1, ATTR_ACCESS),
        kfd.svm(OP_SET_ATTR, start + 8, PAGE, [[ATTR_ACCESS, gpu]]),
        kfd.svm(OP_SET_ATTR, start, 8, [[ATTR_ACCESS, gpu]]),
        kfd.svm(OP_SET_ATTR, 0, PAGE, [[ATTR_ACCESS, gpu]]),
        kfd.svm(OP_SET_ATTR, start, PAGE, []),
        set(0, 1, 8, 0),
        set(0, 1, ATTR_ACCESS, NO_SUCH_GPU),
        set(0, 1, ATTR_ACCESS, 0),
        set(0, 1, ATTR_PREFERRED_LOC, NO_SUCH_GPU),
        set(0, 1, ATTR_PREFETCH_LOC, LOCATION_UNDEFINED),
        set(0, 4, ATTR_ACCESS, gpu),
        set(2, 4, ATTR_ACCESS_IN_PLACE, gpu),
        set(0, 2, ATTR_PREFERRED_LOC, gpu),
        set(0, 1, ATTR_PREFETCH_LOC, gpu),
        set(1, 2, ATTR_SET_FLAGS, 0x18),
        set(0, 2, ATTR_CLR_FLAGS, 2),
        set(1, 1, ATTR_GRANULARITY, 99),
    );
    for (page, count) in [(0, 1), (1, 1), (2, 2), (0, 4), (4, 4)] {
        let kinds = [
            ATTR_PREFERRED_LOC,
            ATTR_PREFETCH_LOC,
            ATTR_ACCESS,
            ATTR_SET_FLAGS,
            ATTR_CLR_FLAGS,
            ATTR_GRANULARITY,
        ];
        show!(
            kinds
                .map(|kind| get(page, count, kind))
                .into_iter()
                .collect::<Result<Vec<_>, Errno>>()
        );
    }
    let over = |page: u64, flags| kfd.allocate_at(0, start + page * PAGE, PAGE, flags);
    let (unmapped, mapped) = (over(9, GTT).unwrap(), over(10, USERPTR).unwrap());
    kfd.map(mapped, 0).unwrap();
    show!(
        ok(over(0, GTT)),
        ok(over(0, USERPTR)),
        set(10, 1, ATTR_ACCESS, gpu),
        get(10, 1, ATTR_ACCESS),
        set(9, 1, ATTR_ACCESS, gpu),
        kfd.free(unmapped),
    );
}
