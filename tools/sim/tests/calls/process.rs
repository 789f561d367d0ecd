//! A process's settings, and its hold on each GPU.

use crate::*;
use rocr_uapi::Request;
use rocr_uapi::debug::SmiEvents;
use rocr_uapi::kfd::*;

/// The calls that name a GPU and need nothing else.
fn each_call(kfd: &Kfd, gpu_id: u32) {
    macro_rules! on_gpu {
        ($($kind:ident { $($field:ident: $value:expr),* }),*) => {
            $(print(stringify!($kind), ok(kfd.call($kind { gpu_id, $($field: $value,)* ..Default::default() })));)*
        };
    }
    on_gpu!(
        GetClockCounters {},
        GetTileConfig {},
        SetMemoryPolicy {},
        SetScratchBackingVa {},
        SetTrapHandler {},
        SmiEvents {},
        AvailableMemory {},
        ImportDmabuf { dmabuf_fd: 999 },
        AllocMemory {
            va_addr: 1 << 30,
            size: PAGE,
            flags: GTT.bits()
        }
    );
}

pub fn before_acquiring() {
    let kfd = Kfd::without_vms();
    each_call(&kfd, kfd.gpus[0].id);
    show!(kfd.event(event_type::SIGNAL));
}

pub fn acquiring() {
    let kfd = Kfd::without_vms();
    let ([first, second], again) = ([0, 1].map(|it| &kfd.gpus[it]), open("/dev/dri/renderD128"));
    show!(
        kfd.acquire(NO_SUCH_GPU, &first.render),
        kfd.acquire(first.id, &open("/dev/null")),
        kfd.acquire(first.id, &kfd.file),
        ok(kfd.call(AcquireVm {
            drm_fd: 999,
            gpu_id: first.id
        })),
        kfd.acquire(first.id, &first.render),
        kfd.acquire(first.id, &first.render),
        kfd.acquire(first.id, &again),
        kfd.acquire(first.id, &open("/dev/null")),
        kfd.acquire(second.id, &second.render),
    );
    each_call(&kfd, first.id);
    each_call(&kfd, NO_SUCH_GPU);
}

pub fn settings() {
    let kfd = Kfd::new();
    let gpu_id = kfd.gpus[0].id;
    let mut entries = [DeviceApertures::default(); 3];
    let mut apertures = |num_of_nodes| {
        let apertures_ptr = entries.as_mut_ptr() as u64;
        let reply = kfd.call(GetProcessApertures {
            apertures_ptr,
            num_of_nodes,
            pad: 0,
        })?;
        Ok((reply.num_of_nodes, entries[0]))
    };
    let policy = |default_policy, alternate_policy| {
        ok(kfd.call(SetMemoryPolicy {
            gpu_id,
            default_policy,
            alternate_policy,
            ..Default::default()
        }))
    };
    let xnack = |xnack_enabled| kfd.call(SetXnackMode { xnack_enabled });
    let enable = |mode_mask| {
        kfd.call(RuntimeEnable {
            mode_mask,
            ..Default::default()
        })
    };
    let command = |number: u32| ioctl(&kfd.file, 0xc008_4b00 | number, &mut 0u64);
    show!(
        apertures(0),
        apertures(1),
        apertures(3),
        policy(1, 0),
        policy(2, 0),
        policy(0, 2),
        xnack(-1),
        xnack(1),
        xnack(-1),
        xnack(0),
        enable(0),
        enable(1),
        enable(1),
        enable(0),
        enable(3),
        enable(0),
        command(0x80),
        ioctl(&kfd.gpus[0].render, GetVersion::NUMBER, &mut 0u64),
    );
    kfd.call(kfd.queue_arguments(queue_type::SDMA)).unwrap();
    show!(xnack(1), xnack(-1), enable(1));
}

pub fn forking() {
    let parent = Kfd::new();
    let buffer = parent.buffer(PAGE, GTT);
    in_child(|| {
        show!(parent.event(event_type::SIGNAL), parent.free(buffer));
        let own = Kfd::without_vms();
        show!(
            own.free(buffer),
            own.acquire(own.gpus[0].id, &parent.gpus[0].render),
            own.acquire(own.gpus[0].id, &own.gpus[0].render),
            // Linux 6.1 oopses if it evicts a process that has not acquired every GPU, as it may at exit.
            own.acquire(own.gpus[1].id, &own.gpus[1].render),
        );
    });
}
