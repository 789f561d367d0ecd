//! Images and samplers.

mod checks;
pub mod fixture;
mod foreign;
mod mipmaps;
mod tiled;

use fixture::{FLAT, Fixture, RGBA, UNORM8};

unsafe fn on_each_gpu(check: impl Fn(&Fixture)) {
    let system = rocrtst::System::start();
    for gpu in 0..system.gpus.len() {
        check(&Fixture::start(gpu));
    }
}

/// Each check is a case on the machine's own GPU, and all run again on each generation. The checks
/// after the semicolon are of mipmaps.
macro_rules! image_cases {
    ($($check:ident),*; $($newer:ident),*) => {
        cases!(
            $(fn $check() {
                checks::$check(&Fixture::start(0));
            })*

            #[machine("--gpu gfx90a,gfx900,gfx1030,gfx1100,gfx1201")]
            fn on_every_generation() {
                on_each_gpu(|fixture| {
                    $(checks::$check(fixture);)*
                });
            }

            #[simulates("--gpu gfx90a,gfx900,gfx1030,gfx1100,gfx1201")]
            fn a_drivers_layout_is_used_with_the_clients_format() {
                on_each_gpu(|fixture| foreign::a_drivers_layout_is_used_with_the_clients_format(fixture));
            }

            #[simulates("--gpu gfx90a,gfx900,gfx1010,gfx1030,gfx1100,gfx1201")]
            fn a_drivers_tiled_image_is_transferred() {
                on_each_gpu(|fixture| foreign::a_drivers_tiled_image_is_transferred(fixture));
            }

            #[simulates("--gpu gfx90a,gfx900,gfx1010,gfx1030,gfx1100,gfx1201")]
            fn seeded_shapes_keep_their_texels_within_their_memory() {
                on_each_gpu(|fixture| tiled::seeded_shapes_keep_their_texels_within_their_memory(fixture));
            }

            #[simulates("--gpu gfx90a,gfx900,gfx1010,gfx1030,gfx1100,gfx1201")]
            #[env("HSA_IMAGE_ENABLE_3D_SWIZZLE_DEBUG", "1")]
            fn so_do_tiles_that_span_slices() {
                on_each_gpu(|fixture| tiled::seeded_shapes_keep_their_texels_within_their_memory(fixture));
            }

            #[simulates("--gpu gfx90a,gfx900,gfx1010,gfx1030,gfx1100,gfx1201")]
            fn copies_cross_between_tilings_and_geometries() {
                on_each_gpu(|fixture| tiled::copies_cross_between_tilings_and_geometries(fixture));
            }

            $(
                #[newer]
                #[simulates("--gpu gfx90a,gfx900,gfx1010,gfx1030,gfx1100,gfx1201")]
                fn $newer() {
                    on_each_gpu(|fixture| mipmaps::$newer(fixture));
                }
            )*

            #[newer]
            #[simulates("--gpu gfx1030,gfx1100,gfx1201")]
            fn a_sampler_chooses_and_blends_levels() {
                on_each_gpu(|fixture| mipmaps::a_sampler_chooses_and_blends_levels(fixture));
            }

            #[newer]
            #[machine("--gpu gfx1100")]
            #[needs_imitation("to make calls fail")]
            #[env("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1")]
            fn a_failing_driver_leaves_images_usable() {
                mipmaps::a_failing_driver_leaves_images_usable(&Fixture::start(0));
            }

            #[machine("--gpu gfx1100")]
            #[env("HSA_IMAGE_PRINT_SRD", "1")]
            #[prints(|text| text.contains("\nSRD:0x") && text.contains(" 0x00000007 0x00000000 \n"))]
            fn hsa_image_print_srd() {
                libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
                Fixture::start(0).image(FLAT, [7, 2, 1], RGBA, UNORM8);
                libc::fflush(std::ptr::null_mut());
            }

            #[simulates("--gpu gfx90a,gfx900,gfx1010,gfx1030,gfx1100,gfx1201")]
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
    descriptors_are_those_of_amds_runtime;
    seeded_levels_keep_their_texels_within_their_memory,
    one_level_is_a_plain_image,
    views_are_cleared_copied_and_reformatted,
    a_drivers_levels_are_used,
    anisotropy_is_rounded_down_and_needs_a_linear_filter,
    impossible_levels_are_refused
);
