//! No entry point goes without a case.

use std::collections::BTreeSet;

use rocr_headers::model::{Interface, Linkage};
use rocr_headers::{files_under, repository};

/// Unused code fails the lints, so a function that the suite names outside a comment is one that it
/// calls. The cases of bad arguments do not count, and nor does the benchmark.
#[test]
fn every_entry_point_is_called_by_a_case_of_its_effect() {
    let mut code = String::new();
    for file in files_under(&repository().join("rocrtst/src")).unwrap() {
        if !file.ends_with("cases/arguments.rs") && !file.parent().unwrap().ends_with("bench") {
            let text = std::fs::read_to_string(file).unwrap();
            code.extend(
                text.lines()
                    .flat_map(|line| [line.split("//").next().unwrap(), "\n"]),
            );
        }
    }
    let named: BTreeSet<_> = code
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .collect();
    let functions = Interface::read().unwrap().functions;
    let ours = functions
        .iter()
        .filter(|it| it.linkage != Linkage::Declared && it.name.starts_with("hsa_"));
    let missing: Vec<_> = ours
        .map(|it| it.name.as_str())
        .filter(|it| !named.contains(it))
        .collect();
    assert!(missing.is_empty(), "no case calls {missing:?}");
}
