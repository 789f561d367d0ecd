//! The C in `kernels/`, compiled for the GPU and for the host, must give the same results.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use kfdsim_wave::Target;

use crate::gpu::Gpu;
use crate::toolchain;

/// As in `kernels/cases.h`.
const GROUP: u16 = 256;
const ITEMS: usize = 2048;
const INPUTS_PER_ITEM: usize = 3;

/// Random bits, small numbers and the edge cases of each width, alone and side by side.
fn inputs() -> Vec<u64> {
    fn float(rng: &mut fastrand::Rng, exponent_bits: u32, mantissa_bits: u32) -> u64 {
        let (top, ones) = ((1 << exponent_bits) - 1, (1 << mantissa_bits) - 1);
        let exponent = match rng.u8(..8) {
            0 => 0,
            1 => rng.choice([1, 2, top - 1, top]).unwrap(),
            2 | 3 => rng.u64(..top),
            _ => top / 2 - 4 + rng.u64(..12),
        };
        let mantissa = match rng.u8(..8) {
            0 => rng.choice([0, 0, 1, ones]).unwrap(),
            1 => rng.u64(..16) << (mantissa_bits - 4),
            _ => rng.u64(..=ones),
        };
        (rng.u64(..2) << exponent_bits | exponent) << mantissa_bits | mantissa
    }
    let rng = &mut fastrand::Rng::with_seed(1);
    let input = |_| match rng.u8(..10) {
        0 => rng.i64(-4..70) as u64,
        1 => (1u64 << rng.u32(..64)).wrapping_sub(rng.u64(..2)),
        2 => rng.u64(..) >> rng.u32(..64),
        3 | 4 => float(rng, 11, 52),
        5 | 6 => float(rng, 8, 23) << 32 | float(rng, 8, 23),
        7 => (0..4).fold(0, |packed, _| packed << 16 | float(rng, 5, 10)),
        _ => rng.u64(..),
    };
    (0..ITEMS * INPUTS_PER_ITEM).map(input).collect()
}

fn host_results(library: &Path, case: &str, inputs: &[u64]) -> Vec<u64> {
    let (path, name) = (
        CString::new(library.as_os_str().as_bytes()).unwrap(),
        CString::new(case).unwrap(),
    );
    let mut results = vec![0; ITEMS];
    // SAFETY: the library is ours, and each of its cases has this signature and fills `ITEMS` results.
    unsafe {
        let symbol = libc::dlsym(libc::dlopen(path.as_ptr(), libc::RTLD_NOW), name.as_ptr());
        assert!(!symbol.is_null(), "the host has no {case}");
        let function: extern "C" fn(*const u64, *mut u64) = std::mem::transmute(symbol);
        function(inputs.as_ptr(), results.as_mut_ptr());
    }
    results
}

fn compare(file: &str, target: Target, flags: &str) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/shaders/kernels")
        .join(file);
    let lanes = if target.major() == 9 || flags.contains("-mwavefrontsize64") {
        64
    } else {
        32
    };
    let defines = format!("-DLANES={lanes} -DGFX=0x{}", &target.name()[3..]);
    let library = toolchain::for_host(&source, &defines);
    let mut gpu = Gpu::load(
        target,
        &toolchain::for_gpu(&source, target, &format!("{defines} {flags}")),
    );
    let kernels: Vec<String> = gpu
        .symbols
        .keys()
        .filter_map(|name| Some(name.strip_suffix(".kd")?.into()))
        .collect();
    assert!(!kernels.is_empty());
    let inputs = inputs();
    let input = gpu.allocate_u64(&inputs);
    let mut failures = Vec::new();
    for kernel in kernels {
        let expected = host_results(&library.0, kernel.trim_end_matches("_uniform"), &inputs);
        let (output, work) = (
            gpu.allocate_u64(&[0; ITEMS]),
            gpu.allocate_u64(&[0; 4 * ITEMS]),
        );
        let (grid, group) = if kernel.ends_with("_uniform") {
            (1, 1)
        } else {
            (ITEMS as u32, GROUP)
        };
        let dispatch = gpu.dispatch(&kernel, [grid, 1, 1], [group, 1, 1], &[input, output, work]);
        if let Err(stop) = kfdsim_wave::run(&gpu, &dispatch) {
            failures.push(format!("{kernel}: {stop}"));
            continue;
        }
        let results = gpu.read_u64(output);
        let checked = if grid == 1 { ITEMS / 8 } else { ITEMS };
        let wrong: Vec<usize> = (0..checked)
            .filter(|&item| results[item] != expected[item])
            .collect();
        if let Some(&item) = wrong.first() {
            let (count, got, expected) = (wrong.len(), results[item], expected[item]);
            let operands = &inputs[item * INPUTS_PER_ITEM..][..INPUTS_PER_ITEM];
            failures.push(format!("{kernel}: {count} wrong; item {item} of {operands:x?} is {got:#x}, not {expected:#x}"));
        }
    }
    assert!(
        failures.is_empty(),
        "{file} with {flags}:\n{}",
        failures[..failures.len().min(8)].join("\n")
    );
}

macro_rules! builds {
    ($($name:ident: $target:ident, $flags:literal $(, $more:ident)?;)*) => {$(
        mod $name {
            builds!(@files $target, $flags, integer real memory lanes $($more)?);
        }
    )*};
    (@files $target:ident, $flags:literal, $($file:ident)*) => {$(
        #[test]
        fn $file() {
            super::compare(concat!(stringify!($file), ".c"), super::Target::$target, $flags);
        }
    )*};
}

builds! {
    gfx900_o2: Gfx900, "-O2";
    gfx906_o1: Gfx906, "-O1";
    gfx908_o3: Gfx908, "-O3", matrix;
    gfx90a_o0: Gfx90a, "-O0", matrix;
    gfx90a_o2: Gfx90a, "-O2", matrix;
    gfx942_o0: Gfx942, "-O0", matrix;
    gfx942_o3: Gfx942, "-O3", matrix;
    gfx950_os_preloading: Gfx950, "-Os -mllvm -amdgpu-kernarg-preload-count=3", matrix;
    gfx1010_o2: Gfx1010, "-O2";
    gfx1030_o0: Gfx1030, "-O0";
    gfx1030_o3: Gfx1030, "-O3";
    gfx1030_o1_wave64: Gfx1030, "-O1 -mwavefrontsize64";
    gfx1100_o0_wave64: Gfx1100, "-O0 -mwavefrontsize64", matrix;
    gfx1100_o3: Gfx1100, "-O3", matrix;
    gfx1151_o2: Gfx1151, "-O2", matrix;
    gfx1201_o0: Gfx1201, "-O0", matrix;
    gfx1201_o3: Gfx1201, "-O3", matrix;
    gfx1201_o2_wave64: Gfx1201, "-O2 -mwavefrontsize64", matrix;
}
