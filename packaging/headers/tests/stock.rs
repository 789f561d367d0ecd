//! Our headers and library against AMD's. `make conformance` builds the library and runs these.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rocr_headers::compile::{our_headers, output, run};
use rocr_headers::model::{Interface, Kind, Linkage, THUNK};
use rocr_headers::{probe, repository};

/// The HSAIL binary format, which no ROCm component has produced or read for years.
const HEADERS_WE_LACK: [&str; 1] = ["Brig.h"];

/// The title and date of one of AMD's documents.
const NAMES_WE_LACK: [&str; 1] = ["AMD_HSA_ABI_VERSION"];

/// The fields that AMD has added to stock's structures, as `TYPE.FIELD`.
const NEWER_FIELDS: &[&str] = &["hsa_amd_pointer_info_t.alloc_flags"];

/// The facts that AMD has changed since, each as the start of its line.
const NEWER_FACTS: &[&str] = &[
    "size hsa_ext_images_1_pfn_t",
    "size hsa_amd_pointer_info_t",
    "size AmdExtTable",
    "value HSA_AMD_EXT_API_TABLE_STEP_VERSION",
    "value HSA_AMD_INTERFACE_VERSION_MINOR",
];

static STOCK_ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    output(&mut Command::new(repository().join("scripts/rocm-root")))
        .trim()
        .into()
});

fn scratch_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

fn stock_headers() -> PathBuf {
    STOCK_ROOT.join("usr/include/hsa")
}

fn assert_same(what: &str, ours: &BTreeSet<&str>, stock: &BTreeSet<&str>) {
    let (extra, missing) = (ours - stock, stock - ours);
    assert!(
        ours == stock,
        "{what}\nonly ours: {extra:#?}\nonly stock: {missing:#?}"
    );
    println!("{} {what} are equal", ours.len());
}

/// Every public name in stock's headers.
static STOCK_NAMES: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let headers = stock_headers().read_dir().unwrap();
    let headers = headers.map(|entry| entry.unwrap().path());
    headers
        .filter(|path| path.is_file())
        .flat_map(|path| public_names(&path, false))
        .collect()
});

/// Our interface without what AMD added after stock. That cannot hide a misspelt name, since another
/// test finds each of stock's in our headers.
fn common_interface() -> Interface {
    let is_common = |name: &str| !is_public(name) || STOCK_NAMES.contains(name);
    let mut interface = Interface::read().unwrap();
    interface.functions.retain(|it| is_common(&it.name));
    interface.items.retain_mut(|item| {
        match &mut item.kind {
            Kind::Enum(values) => values.retain(|it| is_common(&it.name)),
            Kind::BitFields(fields) => fields.retain(|it| is_common(&it.name)),
            Kind::Table(table) => {
                let slots = std::mem::take(&mut table.slots).into_iter();
                table.slots = slots.filter(|it| is_common(&table.member(it))).collect();
            }
            Kind::Record(record) => record
                .fields
                .retain(|it| !NEWER_FIELDS.contains(&&*format!("{}.{}", item.name, it.name))),
            _ => {}
        }
        matches!(item.kind, Kind::BitFields(_)) || item.is_nameless() || is_common(&item.name)
    });
    interface
}

fn compare_layouts(extension: &str) {
    let program = probe::program(&common_interface(), extension == "cpp");
    let ours = run(&format!("ours.{extension}"), &program, &our_headers());
    let stock = run(&format!("stock.{extension}"), &program, &stock_headers());
    assert!(ours.lines().count() > 1000);
    let [mut ours, mut stock] = [&ours, &stock].map(|text| BTreeSet::from_iter(text.lines()));
    for fact in NEWER_FACTS {
        let is_it = |line: &&str| line.starts_with(&format!("{fact} "));
        let [ours, stock] = [&mut ours, &mut stock].map(|facts| facts.extract_if(.., is_it).next());
        // C lacks the tables.
        assert!(
            ours != stock || ours.is_none() && extension == "c",
            "{fact}"
        );
    }
    assert_same("facts", &ours, &stock);
}

#[test]
fn sizes_offsets_constants_and_types_are_equal_in_c() {
    compare_layouts("c");
}

#[test]
fn sizes_offsets_constants_and_types_are_equal_in_cpp() {
    compare_layouts("cpp");
}

#[test]
fn inline_helpers_agree() {
    let printed = run(
        "stock_helpers.cpp",
        include_str!("helpers.cpp"),
        &stock_headers(),
    );
    // Our vendor table has the slots that came after stock's.
    let expected = include_str!("helpers.txt").replace("amd 2 792 23", "amd 2 624 8");
    assert_eq!(printed, expected);
}

/// The words that look like public names in a header's code and macros, and optionally in what it
/// includes.
fn public_names(header: &Path, with_includes: bool) -> BTreeSet<String> {
    let options = ["-E", "-dD", "-DAMD_INTERNAL_BUILD", "-include", "elf.h"];
    let text = output(Command::new("c++").args(options).arg(header));
    let marker = format!("\"{}\"", header.display());
    let (mut names, mut inside) = (BTreeSet::new(), false);
    for line in text.lines() {
        if line.starts_with("# ") {
            inside = line.contains(&marker);
        } else if inside || with_includes {
            let code = line.split('"').step_by(2).collect::<Vec<_>>().join(" ");
            let words = code.split(|c: char| !c.is_alphanumeric() && c != '_');
            names.extend(words.filter(|word| is_public(word)).map(String::from));
        }
    }
    names
}

fn is_public(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_uppercase())
        || ["hsa", "amd", "perf_"]
            .iter()
            .any(|prefix| word.starts_with(prefix))
}

#[test]
fn each_header_gives_every_public_name() {
    let (mut headers, mut names) = (Vec::new(), BTreeSet::new());
    for entry in stock_headers().read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let (ours, stock) = (our_headers().join(&name), stock_headers().join(&name));
        if ours.exists() {
            names.extend(&public_names(&stock, false) - &public_names(&ours, true));
        } else if stock.is_file() {
            headers.push(name);
        }
    }
    println!("ours lack {headers:?} and {names:?}");
    assert_eq!(headers, HEADERS_WE_LACK);
    assert_eq!(Vec::from_iter(names), NAMES_WE_LACK);
}

#[test]
fn exports_and_their_versions_are_equal() {
    let exports = |library: PathBuf| {
        output(
            Command::new("nm")
                .args(["-D", "--defined-only", "--just-symbols"])
                .arg(library),
        )
    };
    let multiarch = output(Command::new("cc").arg("-print-multiarch"));
    let stock = exports(STOCK_ROOT.join(format!(
        "usr/lib/{}/libhsa-runtime64.so.1",
        multiarch.trim()
    )));
    let ours = exports(repository().join("target/stage/lib/libhsa-runtime64.so.1"));
    assert!(stock.contains("hsa_init@@ROCR_1"));
    // Ours adds AMD's newer functions, and those that its libhsakmt calls, in a version of their own.
    let mut expected = stock + "ROCR_RS_THUNK_1\n";
    for function in Interface::read().unwrap().functions {
        if function.linkage == Linkage::Exported && !STOCK_NAMES.contains(&function.name) {
            expected += &format!("{}@@ROCR_1\n", function.name);
        }
    }
    for function in Interface::of(&THUNK).unwrap().functions {
        expected += &format!("rocr_{}@@ROCR_RS_THUNK_1\n", function.name);
    }
    assert_same(
        "exports",
        &ours.lines().collect(),
        &expected.lines().collect(),
    );
}

#[test]
fn a_tool_built_against_stocks_headers_sees_calls_and_dispatches() {
    let (tool, program) = (scratch_file("libtracer.so"), scratch_file("axpy"));
    let compile = |compiler: &str, source: &str, result: &Path, options: &[&str]| {
        // Only the HSA headers, since the rest of that folder belongs to another C library.
        let include = scratch_file("stock-include");
        std::fs::create_dir_all(&include).unwrap();
        output(
            Command::new("ln")
                .arg("-sfn")
                .arg(stock_headers())
                .arg(include.join("hsa")),
        );
        output(
            Command::new(compiler)
                .current_dir(repository())
                .arg("-I")
                .arg(include)
                .arg(source)
                .args(options)
                .arg("-o")
                .arg(result),
        );
    };
    compile("c++", "examples/tracer.cpp", &tool, &["-shared", "-fPIC"]);
    compile(
        "cc",
        "examples/axpy.c",
        &program,
        &["-Ltarget/stage/lib", "-lhsa-runtime64"],
    );
    let mut traced = Command::new(repository().join(std::env::var("KFDSIM").unwrap()));
    traced
        .current_dir(repository())
        .arg("--")
        .arg(program)
        .arg("rocrtst/kernels");
    traced
        .env("LD_LIBRARY_PATH", "target/stage/lib")
        .env("HSA_TOOLS_LIB", format!("{tool:?}"));
    let printed = output(&mut traced);
    assert!(
        printed.contains("allocating 400000 bytes") && printed.contains("dispatching 100000"),
        "{printed}"
    );
}
