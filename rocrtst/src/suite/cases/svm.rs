//! Shared virtual memory.

use super::support::*;

pub const SIZE: usize = 64 * KIB;

pub fn system() -> System {
    let system = System::start();
    if !system_info::<bool>(HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED) {
        skip("needs shared virtual memory");
    }
    system
}

/// Pages of the process that no GPU has been told of.
pub unsafe fn start() -> (System, *mut c_void) {
    let (system, flags) = (system(), HSA_AMD_VMEM_ADDRESS_NO_REGISTER.0.into());
    (
        system,
        out(|it| hsa_amd_vmem_address_reserve_align(it, SIZE, 0, 0, flags)),
    )
}

fn attribute(kind: hsa_amd_svm_attribute_t, value: u64) -> hsa_amd_svm_attribute_pair_t {
    hsa_amd_svm_attribute_pair_t {
        attribute: kind.0.into(),
        value,
    }
}

pub unsafe fn set(
    pages: *mut c_void,
    size: usize,
    list: &[(hsa_amd_svm_attribute_t, u64)],
) -> hsa_status_t {
    let mut list: Vec<_> = list
        .iter()
        .map(|(kind, value)| attribute(*kind, *value))
        .collect();
    hsa_amd_svm_attributes_set(pages, size, list.as_mut_ptr(), list.len())
}

pub unsafe fn ask(
    pages: *mut c_void,
    kind: hsa_amd_svm_attribute_t,
    value: u64,
) -> hsa_amd_svm_attribute_pair_t {
    let mut pair = attribute(kind, value);
    hsa_amd_svm_attributes_get(pages, SIZE, &mut pair, 1).check();
    pair
}

cases!(
    #[simulates("--gpu gfx942")]
    #[env("HSA_XNACK", "1")]
    fn with_xnack_a_gpu_reads_any_memory() {
        let (system, bytes) = (start_with_xnack(), pattern(4, 400));
        assert_bytes(
            &read_by_kernel(&system, system.gpu, bytes.as_ptr().cast(), 400),
            &bytes,
        );
    }

    #[simulates("--gpu gfx942")]
    fn hsa_svm_profile() {
        let log = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&log, "kept\n").unwrap();
        std::env::set_var("HSA_SVM_PROFILE", log.path());
        let (system, pages) = start();
        // The runtime's thread takes a moment to start listening.
        idle_load();
        eventually(|| known_counter(c"smi_listeners").is_none_or(|count| count == 1));
        set(
            pages,
            SIZE,
            &[(HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, system.gpu.handle)],
        )
        .check();
        for agent in [system.gpu, system.cpu] {
            let done = Signal::new(1);
            hsa_amd_svm_prefetch_async(pages, SIZE, agent, 0, null(), *done).check();
            done.wait();
        }
        libc::madvise(pages, SIZE, libc::MADV_DONTNEED);
        hsa_amd_vmem_address_free(pages, SIZE).check();
        let gpu = format!("GPU0({:#x})", system.gpu.handle);
        let range = format!("[{pages:?}, {:?}]", pages.byte_add(SIZE - 1));
        // AMD's runtime drops the events that it has not read by its shutdown.
        idle_load();
        drop(system);
        let text = std::fs::read_to_string(log).unwrap();
        let lines = text.strip_prefix("kept\n").unwrap().lines();
        let events: Vec<_> = lines
            .map(|line| {
                line.strip_prefix("ROCr HMM event: ")
                    .unwrap()
                    .split_once(' ')
                    .unwrap()
                    .1
            })
            .collect();
        let expected = [
            format!("MIGRATE_START PREFETCH CPU->{gpu} {range}"),
            format!("MIGRATE_END PREFETCH CPU->{gpu} {range}"),
            format!("MIGRATE_START PREFETCH {gpu}->CPU {range}"),
            format!("MIGRATE_END PREFETCH {gpu}->CPU {range}"),
            format!("UNMAP_FROM_GPU UNMAP_FROM_CPU {gpu} {range}"),
        ];
        let mut rest = events.iter();
        assert!(
            expected.iter().all(|line| rest.any(|it| it == line)),
            "{text}"
        );
        for line in [
            format!("QUEUE_EVICTION SVM {gpu}"),
            format!("QUEUE_RESTORE {gpu}"),
        ] {
            assert!(events.contains(&&*line), "{text}");
        }
    }

    fn a_gpu_reads_pages_that_it_was_given() {
        let ((system, pages), bytes) = (start(), pattern(3, 400));
        pages.copy_from(bytes.as_ptr().cast(), bytes.len());
        for access in [
            HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS,
            HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE,
            HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE,
        ] {
            set(pages, SIZE, &[(access, system.gpu.handle)]).check();
            assert_eq!(
                ask(pages, HSA_AMD_SVM_ATTRIB_ACCESS_QUERY, system.gpu.handle).attribute,
                access.0.into()
            );
        }
        assert_bytes(
            &read_by_kernel(&system, system.gpu, pages, bytes.len()),
            &bytes,
        );
        hsa_amd_vmem_address_free(pages, SIZE).check();
    }

    fn attributes_read_back_as_they_were_set() {
        let (system, pages) = start();
        let list = [
            (
                HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG,
                HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED.0.into(),
            ),
            (HSA_AMD_SVM_ATTRIB_MIGRATION_GRANULARITY, 4),
            (HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION, system.gpu.handle),
        ];
        set(pages, SIZE, &list).check();
        assert_eq!(
            list.map(|(kind, _)| (kind, ask(pages, kind, 0).value)),
            list
        );
        for kind in [
            HSA_AMD_SVM_ATTRIB_READ_ONLY,
            HSA_AMD_SVM_ATTRIB_READ_MOSTLY,
            HSA_AMD_SVM_ATTRIB_HIVE_LOCAL,
        ] {
            for on in [true, false] {
                set(pages, SIZE, &[(kind, on.into())]).check();
                assert_eq!(ask(pages, kind, 0).value != 0, on);
            }
        }
        set(
            pages,
            SIZE / 2,
            &[(
                HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG,
                HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED.0.into(),
            )],
        )
        .check();
        assert_eq!(
            ask(pages, HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, 0).value,
            HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE.0.into()
        );
    }

    fn bad_attributes_are_refused() {
        let (system, pages) = start();
        let twice = [
            (HSA_AMD_SVM_ATTRIB_READ_ONLY, 1),
            (HSA_AMD_SVM_ATTRIB_READ_ONLY, 0),
        ];
        set(pages, SIZE, &twice).is(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
        let torn = [
            HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE,
            HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS,
        ]
        .map(|kind| (kind, system.gpu.handle));
        set(pages, SIZE, &torn).is(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
        set(pages, SIZE, &[(HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, 0)])
            .is(HSA_STATUS_ERROR_INVALID_AGENT);
        set(pages, SIZE, &[(HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, 7)])
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        set(pages, SIZE, &[(HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION, 0)])
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
    }

    fn a_prefetch_waits_for_every_dependency() {
        let (system, pages) = start();
        set(
            pages,
            SIZE,
            &[(HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, system.gpu.handle)],
        )
        .check();
        for agent in [system.gpu, system.cpu] {
            let (gates, done) = (Signal::many(2, 1), Signal::new(1));
            hsa_amd_svm_prefetch_async(pages, SIZE, agent, 2, handles(&gates).as_ptr(), *done)
                .check();
            for gate in &gates {
                assert_held(&done, 1);
                assert_eq!(
                    ask(pages, HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION, 0).value,
                    agent.handle
                );
                gate.store(0);
            }
            done.wait();
            assert_eq!(
                ask(pages, HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION, 0).value,
                agent.handle
            );
        }
    }
);
