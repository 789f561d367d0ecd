use std::fs;
use std::path::Path;

use rocr_layers::{Layers, Source, sources};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn violations_of(page: &str, heading: &str, folder: &str) -> Vec<String> {
    let page = fs::read_to_string(Path::new(CHECKOUT).join(page)).unwrap();
    let layers = Layers::read(&page, heading, &Path::new(CHECKOUT).join(folder));
    layers.unwrap().violations().unwrap()
}

#[test]
fn the_runtime_is_layered_as_its_page_says() {
    assert_eq!(
        violations_of("docs/architecture.md", "| Part |", "."),
        [""; 0]
    );
}

#[test]
fn the_simulator_is_layered_as_its_page_says() {
    let found = violations_of("docs/kfdsim.md", "| Folder in `tools/sim` |", "tools/sim");
    assert_eq!(found, [""; 0]);
}

#[test]
fn only_the_table_of_gpus_names_a_generation() {
    let is_generation = |name: &&String| {
        let name = name.to_lowercase();
        name == "families"
            || name
                .split("gfx")
                .skip(1)
                .any(|rest| rest.starts_with(char::is_numeric))
    };
    let [src, thunk] = ["src", "thunk"].map(|folder| Path::new(CHECKOUT).join(folder));
    for (file, _) in [&src, &thunk].iter().flat_map(|it| sources(it).unwrap()) {
        // The ELF constants are part of the C interface.
        if !file.starts_with(src.join("gpu")) && !file.starts_with(src.join("abi")) {
            let names = Source::read(&file, 0).unwrap().names;
            assert_eq!(
                names.iter().find(is_generation),
                None,
                "in {}",
                file.display()
            );
        }
    }
}

/// The violations of a small crate, in which `file` has `text`.
fn with(file: &str, text: &str) -> Vec<String> {
    let page = "| Part |\n|---|\n| `src/high` |\n| `src/middle`, `src/beside.rs` |\n| `low` |\n| `lowest` |\n";
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        (
            "src/lib.rs",
            "mod high; mod middle; mod beside; use high::Lifted; fn seed() {}",
        ),
        ("src/high.rs", "use crate::{beside, middle::inner};"),
        ("src/middle/mod.rs", "mod inner; use a_low::*;"),
        ("src/middle/inner.rs", "use super::*;"),
        ("src/beside.rs", ""),
        ("low/Cargo.toml", "package.name = 'a-low'"),
        ("lowest/Cargo.toml", "package.name = 'a-lowest'"),
        (file, text),
    ] {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    Layers::read(page, "| Part |", folder.path())
        .unwrap()
        .violations()
        .unwrap()
}

#[test]
fn each_way_to_reach_upward_is_found() {
    for (file, text, culprit) in [
        ("src/middle/inner.rs", "use crate::high::Thing;", "`high`"),
        (
            "src/middle/inner.rs",
            "use crate::{seed, high::{A, B}};",
            "`high`",
        ),
        (
            "src/middle/inner.rs",
            "fn f() { crate::beside::g() }",
            "`beside`",
        ),
        (
            "src/middle/inner.rs",
            "macro_rules! m { () => { $crate::high::g() } }",
            "`high`",
        ),
        ("src/middle/inner.rs", "use super::super::high;", "`high`"),
        (
            "src/middle/inner.rs",
            "use super::{Own, super::high};",
            "`high`",
        ),
        (
            "src/middle/mod.rs",
            "mod tests { use super::super::high; }",
            "`high`",
        ),
        ("src/beside.rs", "use super::high;", "`high`"),
        ("src/beside.rs", "use crate::*;", "`*`"),
        ("src/beside.rs", "use crate::Lifted;", "`Lifted`"),
        ("lowest/src/lib.rs", "use a_low::Thing;", "`a_low`"),
        ("src/lib.rs", "mod new;", "`new`"),
    ] {
        let found = with(file, text);
        assert!(
            matches!(&found[..], [only] if only.contains(culprit)),
            "{text}: {found:?}"
        );
    }
}

#[test]
fn comments_and_imports_that_point_down_are_not() {
    let text = "/// See [`crate::high`].\npub(crate) fn f() { crate::seed() } mod tests { use super::super::*; }";
    assert_eq!(with("src/middle/inner.rs", text), [""; 0]);
}
