//! `rocr doctor PROGRAM`. The conformance suite gives it what hipcc builds.

use std::io::Write;

use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::*;

/// An offload bundle with a byte of code for each target.
fn bundle(targets: &[&str]) -> Vec<u8> {
    let ids = targets.iter().map(|target| match *target {
        "amdgcnspirv" => "hip-spirv64-amd-amdhsa--amdgcnspirv".to_owned(),
        target => format!("hipv4-amdgcn-amd-amdhsa--{target}"),
    });
    let mut bytes = b"__CLANG_OFFLOAD_BUNDLE__".to_vec();
    bytes.extend((targets.len() as u64 + 1).to_le_bytes());
    for id in ids.chain(["host-x86_64-unknown-linux-gnu-".into()]) {
        bytes.extend([1000, 1, id.len() as u64].map(u64::to_le_bytes).concat());
        bytes.extend(id.bytes());
    }
    bytes.resize(1001, 0);
    bytes
}

fn compressed(version: u16, with_zstd: bool, contents: &[u8]) -> Vec<u8> {
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    zlib.write_all(contents).unwrap();
    let body = match with_zstd {
        true => compress_to_vec(contents, CompressionLevel::Fastest),
        false => zlib.finish().unwrap(),
    };
    let [own, other] = [[0, 4], [4, 4], [8, 8]][version as usize - 1];
    let total = 16 + own + other + body.len();
    let [version, method] = [version, with_zstd.into()].map(u16::to_le_bytes);
    let sizes = [
        &total.to_le_bytes()[..own],
        &contents.len().to_le_bytes()[..other],
    ]
    .concat();
    [b"CCOB", &version[..], &method, &sizes, &[0; 8], &body].concat()
}

/// Links C text, with bundles where clang puts them.
fn link(folder: &Path, name: &str, text: &str, bundles: &[Vec<u8>], options: &[&str]) -> PathBuf {
    let pages = bundles
        .iter()
        .flat_map(|it| [it.clone(), vec![0; 4096 - it.len()]]);
    std::fs::write(folder.join("bundles"), Vec::from_iter(pages.flatten())).unwrap();
    let section =
        r#"__asm__(".pushsection .hip_fatbin, \"a\"\n.incbin \"bundles\"\n.popsection");"#;
    let source = folder.join("source.c");
    std::fs::write(&source, format!("{section}\n{text}\n")).unwrap();
    compile(folder, source.to_str().unwrap(), name, options)
}

fn program_with(folder: &Path, bundles: &[Vec<u8>]) -> PathBuf {
    link(folder, "program", "int main(void) {}", bundles, &[])
}

/// The lines about targets. `machine` is the GPUs, and perhaps a variable.
#[track_caller]
fn targets(machine: &str, file: &Path, status: i32) -> String {
    let (gpus, setting) = machine.split_once(' ').unwrap_or((machine, ""));
    let mut doctor = rocr(&format!("--gpu {gpus}"), "doctor");
    let text = printed(doctor.arg(file).envs(setting.split_once('=')), status);
    let lines = text.lines().filter(|line| line.contains(" targets "));
    Vec::from_iter(lines).join("\n")
}

#[test]
fn each_mismatch_gets_the_remedy_that_works() {
    let folder = tempfile::tempdir().unwrap();
    const OVERRIDDEN: &str = "gfx1101 HSA_OVERRIDE_GFX_VERSION=11.0.0";
    #[rustfmt::skip]
    let rows: [(&str, &[&str], &[&str]); 13] = [
        ("gfx942", &["gfx1100", "gfx942"], &["ok", "has code for GPU 0 (gfx942:sramecc+:xnack-)"]),
        ("gfx1101", &["gfx11-generic"], &["ok"]),
        ("gfx1101", &["amdgcnspirv"], &["ok"]),
        (OVERRIDDEN, &["gfx1100"], &["ok"]),
        ("gfx942", &["gfx1100", "gfx803"], &["failed", "gfx1100, gfx803", "no override", "--offload-arch=gfx942"]),
        ("gfx942", &["gfx9-generic"], &["failed", "no override"]),
        ("gfx942", &["gfx942:sramecc-"], &["failed", "no override"]),
        ("gfx942", &["gfx942:xnack+"], &["failed", "HSA_XNACK=1 would run it"]),
        ("gfx942 HSA_XNACK=1", &["gfx942:sramecc+:xnack+"], &["ok"]),
        ("gfx1101", &["gfx1030", "gfx1100"], &["failed", "HSA_OVERRIDE_GFX_VERSION=11.0.0 would", "--offload-arch=gfx1101"]),
        (OVERRIDDEN, &["gfx1101", "gfx1102"], &["failed", "unsetting HSA_OVERRIDE_GFX_VERSION"]),
        ("gfx1031", &["gfx1030"], &["warning", "Debian's HIP", "HSA_OVERRIDE_GFX_VERSION=10.3.0"]),
        ("gfx942,gfx1100,gfx1100", &["gfx942"], &["warning", "not for GPU 1, 2 (gfx1100)"]),
    ];
    for (machine, built_for, parts) in rows {
        let program = program_with(folder.path(), &[bundle(built_for)]);
        assert_line(
            &targets(machine, &program, (parts[0] == "failed").into()),
            parts,
        );
    }
}

#[test]
fn every_bundle_is_read_however_it_is_compressed() {
    let folder = tempfile::tempdir().unwrap();
    let (right, wrong) = (bundle(&["gfx942"]), bundle(&["gfx90a"]));
    for (version, with_zstd) in [(1, false), (2, true), (3, false), (3, true)] {
        let [first, last] = [&right, &wrong].map(|it| compressed(version, with_zstd, it));
        let program = program_with(folder.path(), &[first, right.clone(), last]);
        assert_line(
            &targets("gfx942", &program, 1),
            &["part of", "built for gfx90a,"],
        );
    }
    let program = program_with(folder.path(), &[]);
    assert_line(&targets("gfx942", &program, 0), &["ok", "is not checked"]);
}

#[test]
fn files_of_gpu_code_are_read_and_bad_ones_are_named() {
    let object = project().join("rocrtst/kernels/basic.gfx90a.hsaco");
    assert_line(&targets("gfx90a", &object, 0), &["ok", "has code for"]);
    assert_line(&targets("gfx942", &object, 1), &["built for gfx90a,"]);

    let (file, whole) = (tempfile::NamedTempFile::new().unwrap(), bundle(&["gfx942"]));
    let packed = compressed(3, true, &whole);
    let changed = |bytes: &[u8], at: usize| [&bytes[..at], &[0xff], &bytes[at + 1..]].concat();
    for (bytes, cause) in [
        (whole[..40].to_vec(), "truncated"),
        (whole[..500].to_vec(), "truncated"),
        (changed(&whole, 30), "entries"),
        (changed(&whole, 54), "an id of"),
        (changed(&packed, 4), "version 255"),
        (changed(&packed, 6), "method 255"),
        (changed(&packed, 32), "corrupt"),
    ] {
        std::fs::write(&file, bytes).unwrap();
        assert_line(
            &targets("gfx942", file.path(), 1),
            &["cannot read the GPU code", cause],
        );
    }
}

#[test]
fn a_programs_libraries_are_checked_for_targets_and_symbols() {
    let folder = tempfile::tempdir().unwrap();
    let doctor = |hip: &str, status| {
        let (folder, bundles) = (folder.path(), [bundle(&["gfx1100"])]);
        link(
            folder,
            "libamdhip64.so",
            hip,
            &bundles,
            &["-shared", "-fPIC"],
        );
        let options = "-L. -Wl,--no-as-needed,--allow-shlib-undefined,-rpath,$ORIGIN -lamdhip64";
        let options = Vec::from_iter(options.split(' '));
        let program = link(folder, "program", "int main(void) {}", &[], &options);
        printed(rocr("--gpu gfx942", "doctor").arg(program), status)
    };
    let uses = |names: &str| {
        let optional = "extern char hsa_optional __attribute__((weak));";
        let addresses = names.replace("hsa_", "&hsa_");
        format!("{optional} extern char {names}; char *used[] = {{&hsa_optional, {addresses}}};")
    };
    let text = doctor(&uses("hsa_init, hsa_queue_create"), 0);
    assert_line(&text, &["ok", "symbols", "all 2 HSA functions"]);
    assert_line(
        &text,
        &[
            "warning",
            "libamdhip64.so is built for gfx1100",
            "--offload-arch=gfx942",
        ],
    );
    assert_line(
        &doctor(&uses("hsa_init, hsa_amd_of_the_future"), 1),
        &[
            "failed",
            "libamdhip64.so needs hsa_amd_of_the_future, which this runtime lacks",
        ],
    );
    assert_line(
        &doctor(
            r#"const char *sought[] = {"hsa_init", "hsa_amd_of_the_future", "hsa_init failed"};"#,
            0,
        ),
        &["warning", "may look up hsa_amd_of_the_future, which"],
    );
}
