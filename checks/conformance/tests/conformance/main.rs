//! Runs real clients under AMD's runtime ("stock") and under ours, on the simulator.

mod allowed;
mod attributes;
mod bench;
mod explanations;
mod mistakes;
mod statuses;
mod trace;

use bench::{Machine, Run, Runtime};
use std::collections::{BTreeMap, BTreeSet};

/// Scenarios of the probe that end well, and those in which the GPU meets an error on purpose.
const SCENARIOS: [&str; 13] = [
    "queue",
    "load",
    "dispatch",
    "copies",
    "rectangle",
    "shader",
    "peer",
    "scratch",
    "tight_scratch",
    "reclaim",
    "virtual_memory",
    "ipc",
    "restart",
];
const ERRORS: [&str; 3] = ["bad_packets", "traps", "fault"];

fn clean(run: Run) -> Run {
    assert!(
        run.reports().is_empty(),
        "the simulator reported {:#?}",
        run.reports()
    );
    run
}

/// The programs check their own results, and print a line for each case that passes.
fn checked(machine: Machine, runtime: Runtime, command: &[&str], cases: usize) -> String {
    let output = clean(machine.run(runtime, command)).output;
    assert_eq!(
        output
            .lines()
            .filter(|line| line.starts_with("ok "))
            .count(),
        cases,
        "{output}"
    );
    output
}

fn hip_programs(machine: Machine, runtime: Runtime) {
    checked(machine, runtime, &["./arithmetic"], 16);
    checked(machine, runtime, &["./arithmetic-O0"], 16);
    if machine.name.starts_with("gfx1") {
        checked(machine, runtime, &["./arithmetic-wave64"], 16);
    }
    let output = checked(machine, runtime, &["./cooperation"], 6);
    let printed = |prefix| {
        output
            .lines()
            .filter_map(|line| line.strip_prefix(prefix))
            .collect::<Vec<_>>()
    };
    assert!(
        printed("device: ").len() == 1 && printed("device: ") == printed("host: "),
        "{output}"
    );
    hip_services(machine, runtime);
}

/// The one program that needs no calls to the host, which HIP refuses without PCIe atomics.
fn hip_services(machine: Machine, runtime: Runtime) {
    let output = checked(machine, runtime, &["./runtime", "module.hsaco"], 15);
    assert!(
        output.contains("GPU 1 "),
        "the second GPU was not used:\n{output}"
    );
}

fn sharing(machine: Machine, runtime: Runtime) {
    // Linux gives gfx10.1 no global wave sync, and so no cooperative launch.
    let cases = if machine.name == "gfx1010" { 5 } else { 6 };
    checked(machine, runtime, &["./sharing"], cases);
}

/// Stock cannot run this client. It may skip only the cases that need what the machine lacks, and may
/// work around only the refusals that are listed here.
fn newest_hip(machine: Machine) {
    let (lacking, refusing): (&[&str], &[&str]) = match machine.name {
        "gfx942" | "xnack" => (&["images"], &[]),
        "desktop" => (&["a GPU within reach"], &[]),
        "old_kernel" => (&["dma-buf", "virtual memory"], &[]),
        "no_sdma" => (
            &["an engine", "images"],
            &[
                "hsa_amd_memory_async_batch_copy",
                "hsa_amd_memory_async_copy_rect",
            ],
        ),
        _ => (&[], &[]),
    };
    let command = [&["./newest-hip", "."], refusing].concat();
    let Run { output, errors, .. } = clean(machine.run(Runtime::Ours, &command));
    let lacked: BTreeSet<_> = output
        .lines()
        .filter_map(|line| Some(line.split_once(", for want of ")?.1))
        .collect();
    assert_eq!(lacked, lacking.iter().copied().collect(), "{output}");
    let refused = |function| output.contains(&format!("refused {function}("));
    assert!(refusing.iter().all(refused), "{output}");
    let is_needless = |line: &str| line.starts_with("rocr:") && !line.contains("XNACK");
    assert!(
        !refusing.is_empty() || !errors.lines().any(is_needless),
        "{errors}"
    );
}

fn same_listing(machine: Machine, program: &str) {
    let [stock, ours] = [Runtime::Stock, Runtime::Ours]
        .map(|runtime| clean(machine.run(runtime, &[program])).output);
    assert!(stock.contains("gfx"), "stock found no GPU:\n{stock}");
    let differing: Vec<_> = stock
        .lines()
        .zip(ours.lines())
        .filter(|(stock, ours)| stock != ours)
        .take(20)
        .collect();
    assert!(
        stock == ours,
        "{program} differs (stock, ours): {differing:#?}"
    );
}

fn probe(machine: Machine, runtime: Runtime, scenario: &str) -> Run {
    let mut machine = machine;
    if scenario == "tight_scratch" {
        // Room for one workgroup per compute unit, and not for the whole grid.
        let mib = if matches!(machine.name, "gfx942" | "gfx950" | "server") {
            3072
        } else {
            1024
        };
        machine = machine.with_options(&format!("--vram {mib}"));
    }
    let run = machine.run(runtime, &["./probe", ".", scenario]);
    if ERRORS.contains(&scenario) {
        run
    } else {
        clean(run)
    }
}

/// Each socket's pool must bind its memory to that socket.
fn numa_placement(machine: Machine, runtime: Runtime) {
    let run = probe(machine, runtime, "sockets");
    let nodes: Vec<_> = run
        .output
        .lines()
        .map(|address| trace::bound_nodes(&run.trace, address))
        .collect();
    assert_eq!(nodes, [Some(0b01), Some(0b10)]);
}

/// Compares two runtimes in every scenario, and gives each difference with the places that have it.
fn compare(machine: Machine, other: Runtime) -> BTreeMap<String, Vec<String>> {
    let mut found: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for scenario in SCENARIOS.into_iter().chain(ERRORS) {
        // A desktop's GPUs cannot reach each other.
        if scenario == "peer" && machine.name == "desktop" {
            continue;
        }
        let [stock, ours] =
            [Runtime::Stock, other].map(|runtime| probe(machine, runtime, scenario));
        assert_eq!(
            stock.output, ours.output,
            "{scenario} prints differently under stock (left) and {other:?}"
        );
        let [stock, ours] = [stock, ours].map(|run| trace::sections(&run.trace));
        assert!(
            scenario == "fault" || stock.values().any(|queues| !queues.is_empty()),
            "{scenario} gave the GPU no work"
        );
        for (difference, section) in trace::differences(&stock, &ours) {
            found
                .entry(difference)
                .or_default()
                .push(format!("{scenario}/{section}"));
        }
    }
    found
}

fn same_traces(machine: Machine) {
    let (found, allowed) = (compare(machine, Runtime::Ours), allowed::on(machine.name));
    let unlisted = found
        .iter()
        .filter(|entry| !allowed.contains(entry.0.as_str()));
    let mut problems: Vec<_> = unlisted
        .map(|(text, places)| format!("not listed: {text}\n    in {}", places.join(", ")))
        .collect();
    problems.extend(
        allowed
            .iter()
            .filter(|&&text| !found.contains_key(text))
            .map(|text| format!("listed, but gone: {text}")),
    );
    assert!(
        problems.is_empty(),
        "differences.txt is wrong for {}:\n{}",
        machine.name,
        problems.join("\n")
    );
}

/// Declares a module of tests per machine. Each names the groups of tests that it gets.
macro_rules! machines {
    ($($name:ident: $options:literal $(with $variable:literal)* => $($group:ident),+;)*) => {
        const NAMES: &[&str] = &[$(stringify!($name)),*];
        $(mod $name {
            use super::*;
            pub const MACHINE: Machine = Machine { name: stringify!($name), options: $options, variables: &[$($variable),*] };
            $(machines!(@$group);)+
        })*
    };
    (@rocminfo) => {
        #[test]
        fn rocminfo() { same_listing(MACHINE, "rocminfo") }
    };
    (@traces) => {
        #[test]
        fn traces() { same_traces(MACHINE) }
    };
    (@hip) => { machines!(@both hip_under_stock, hip_under_ours, |runtime| hip_programs(MACHINE, runtime)); };
    (@services) => { machines!(@both hip_under_stock, hip_under_ours, |runtime| hip_services(MACHINE, runtime)); };
    (@numa) => { machines!(@both numa_under_stock, numa_under_ours, |runtime| numa_placement(MACHINE, runtime)); };
    (@sharing) => { machines!(@both sharing_under_stock, sharing_under_ours, |runtime| sharing(MACHINE, runtime)); };
    (@opencl) => {
        #[test]
        fn clinfo() { same_listing(MACHINE, "clinfo") }
        machines!(@both opencl_under_stock, opencl_under_ours, |runtime| checked(MACHINE, runtime, &["./buffers"], 3));
    };
    (@pictures) => { machines!(@both opencl_images_under_stock, opencl_images_under_ours, |runtime| checked(MACHINE, runtime, &["./pictures"], 4)); };
    (@descriptors) => {
        #[test]
        fn descriptors() { same_listing(MACHINE, "./descriptors") }
    };
    (@newest_hip) => {
        #[test]
        fn newest_hip_client() { newest_hip(MACHINE) }
    };
    (@mistakes) => { machines!(@both mistakes_under_stock, mistakes_under_ours, |runtime| mistakes::are_found(MACHINE, runtime)); };
    (@statuses) => {
        #[test]
        fn statuses() { statuses::agree(MACHINE) }
    };
    (@attributes) => {
        #[test]
        fn attributes() { attributes::agree(MACHINE) }
    };
    (@images) => { machines!(@both images_under_stock, images_under_ours, |runtime| checked(MACHINE, runtime, &["./images"], 4)); };
    (@every_gpu) => { machines!(@both every_gpu_under_stock, every_gpu_under_ours, |runtime| probe(MACHINE, runtime, "every_gpu")); };
    (@queues) => { machines!(@both queues_under_stock, queues_under_ours, |runtime| for scenario in ["queue", "rectangle"] { probe(MACHINE, runtime, scenario); }); };
    (@both $stock:ident, $ours:ident, |$runtime:ident| $body:expr) => {
        #[test]
        fn $stock() { let $runtime = Runtime::Stock; $body; }
        #[test]
        fn $ours() { let $runtime = Runtime::Ours; $body; }
    };
}

machines! {
    one_gfx942: "--gpu gfx942" => rocminfo, opencl;
    one_gfx1100: "--gpu gfx1100" => rocminfo, opencl, pictures;
    dkms: "--dkms --gpu gfx90a" => statuses, pictures;
    textures: "--gpu gfx900,gfx90a,gfx1010,gfx1030,gfx1100,gfx1151,gfx1201" => descriptors;
    deep_textures: "--gpu gfx90a,gfx1010,gfx1030,gfx1100,gfx1201" with "HSA_IMAGE_ENABLE_3D_SWIZZLE_DEBUG=1" => descriptors;
    gfx942: "--gpu gfx942,gfx942" => rocminfo, hip, sharing, traces, newest_hip;
    gfx90a: "--gpu gfx90a,gfx90a" => rocminfo, hip, images, sharing, traces;
    gfx950: "--gpu gfx950,gfx950" => rocminfo, hip, traces;
    gfx1030: "--gpu gfx1030,gfx1030" => rocminfo, hip, images, traces;
    gfx1100: "--gpu gfx1100,gfx1100" => rocminfo, hip, images, sharing, traces, newest_hip;
    gfx1151: "--gpu gfx1151,gfx1100" => rocminfo, hip, traces;
    gfx1201: "--gpu gfx1201,gfx1201" => rocminfo, hip, images, sharing, traces, newest_hip;
    desktop: "--machine desktop --gpu gfx1030,gfx1100" => rocminfo, attributes, services, traces, newest_hip;
    mixed: "--gpu gfx90a,gfx942,gfx950,gfx1030,gfx1100,gfx1151,gfx1201" => rocminfo, attributes, every_gpu;
    server: "--machine server" => rocminfo, every_gpu, numa, traces;
    cpx: "--machine cpx" => rocminfo, every_gpu;
    old_kernel: "--gpu gfx90a,gfx90a --kfd-version 1.11" => rocminfo, every_gpu, queues, newest_hip;
    xnack: "--gpu gfx942,gfx942" with "HSA_XNACK=1" => sharing, newest_hip;
    legacy_ipc: "--dkms --gpu gfx942,gfx942" with "HSA_ENABLE_IPC_MODE_LEGACY=1" => sharing;
    no_sdma: "--gpu gfx942,gfx942" with "HSA_ENABLE_SDMA=0" => services, newest_hip;
    check_gfx942: "--check --gpu gfx942,gfx942" => hip, sharing, mistakes;
    check_gfx1100: "--check --gpu gfx1100,gfx1100" => services, images, mistakes;
    older: "--gpu gfx900,gfx906,gfx908,gfx1010" => rocminfo, attributes, queues;
    apus: "--gpu gfx90c,gfx1103,gfx1150" => rocminfo, attributes, queues;
    siblings: "--gpu gfx1102,gfx1031,gfx1101,gfx1200" => rocminfo, queues;
    gfx900: "--gpu gfx900,gfx900" => hip, images, sharing, traces;
    gfx906: "--gpu gfx906,gfx906" => hip, images, sharing, traces;
    gfx908: "--gpu gfx908,gfx908" => hip, images, sharing, traces;
    gfx90c: "--gpu gfx90c,gfx900" => hip, images, sharing, traces;
    gfx1010: "--gpu gfx1010,gfx1010" => hip, images, sharing, traces;
    gfx1103: "--gpu gfx1103,gfx1100" => hip, images, sharing, traces;
    gfx1150: "--gpu gfx1150,gfx1100" => hip, images, sharing, traces;
}

/// Stock knows only the older layout.
#[test]
fn each_caller_gets_its_own_layout_of_the_sampler_descriptor() {
    for (variables, cases) in [
        (&[][..], 2),
        (&["HSA_TOOLS_LIB=./old-tool.so"], 2),
        (&["HSA_TOOLS_LIB=./new-tool.so"], 2),
        (&["ROCR_SAMPLER_V2_MIPMAP_FILTER=1"], 1),
    ] {
        let machine = Machine {
            variables,
            ..one_gfx1100::MACHINE
        };
        checked(machine, Runtime::Ours, &["./samplers"], cases);
    }
}

/// A comparison that found differences between equal runtimes would fail at random.
#[test]
fn stock_matches_itself() {
    assert_eq!(compare(gfx942::MACHINE, Runtime::Stock), BTreeMap::new());
}
