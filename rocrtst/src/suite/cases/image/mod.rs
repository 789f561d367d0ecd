//! Images and samplers.

mod checks;
pub mod fixture;
mod foreign;

use fixture::{FLAT, Fixture, RGBA, UNORM8};

unsafe fn on_each_gpu(check: impl Fn(&Fixture)) {
    let system = rocrtst::System::start();
    for gpu in 0..system.gpus.len() {
        check(&Fixture::start(gpu));
    }
}

/// Each check is a case on the machine's own GPU, and all run again on each generation.
macro_rules! image_cases {
    ($($check:ident),*) => {
        cases!(
            $(fn $check() {
                checks::$check(&Fixture::start(0));
            })*

            #[machine("--gpu gfx90a,gfx1030,gfx1100,gfx1201")]
            fn on_every_generation() {
                on_each_gpu(|fixture| {
                    $(checks::$check(fixture);)*
                });
            }

            #[simulates("--gpu gfx90a,gfx1030,gfx1100,gfx1201")]
            fn a_drivers_layout_is_used_with_the_clients_format() {
                on_each_gpu(|fixture| foreign::a_drivers_layout_is_used_with_the_clients_format(fixture));
            }

            #[machine("--gpu gfx1100")]
            #[env("HSA_IMAGE_PRINT_SRD", "1")]
            #[prints(|text| text.contains("\nSRD:0x") && text.contains(" 0x00000007 0x00000000 \n"))]
            fn hsa_image_print_srd() {
                libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
                Fixture::start(0).image(FLAT, [7, 2, 1], RGBA, UNORM8);
                libc::fflush(std::ptr::null_mut());
            }

            #[simulates("--gpu gfx90a,gfx1030,gfx1100,gfx1201")]
            #[stock_fails("faults on memory that the GPU has not been given")]
            fn ordinary_memory_keeps_the_bytes_between_its_rows() {
                on_each_gpu(|fixture| checks::ordinary_memory_keeps_the_bytes_between_its_rows(fixture));
            }

            #[simulates("--gpu gfx1100,gfx1100")]
            #[gpus(2)]
            #[stock_fails("refuses images of two GPUs")]
            fn a_copy_crosses_between_gpus() {
                checks::a_copy_crosses_between_gpus(&Fixture::start(0), &Fixture::start(1));
            }

            #[simulates("--gpu gfx1100")]
            #[stock_fails("its converting kernel gets its arguments in the wrong order")]
            fn a_copy_from_srgb_converts() {
                checks::a_copy_from_srgb_converts(&Fixture::start(0));
            }
        );
    };
}

image_cases!(
    a_kernel_and_an_export_see_what_was_imported,
    regions_change_nothing_around_them,
    clears_and_kernels_agree_on_every_format,
    channel_orders_are_as_named,
    a_linear_image_is_the_clients_own_array,
    samplers_filter_and_wrap,
    each_axis_of_a_sampler_has_its_own_mode,
    the_stated_limit_and_capability_hold,
    impossible_images_are_refused,
    descriptors_are_those_of_amds_runtime
);
