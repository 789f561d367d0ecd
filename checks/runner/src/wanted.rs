//! Whether the machine at hand is the one that a case describes with kfdsim's options.

use crate::machine::{Gpu, Machine};

/// What kfdsim imitates for an option that the machine at hand is never taken to satisfy.
fn imitated(option: &str, value: &str) -> String {
    match (option, value) {
        ("--dkms", _) => "AMD's DKMS driver".into(),
        ("--machine", "desktop") => "a small BAR without PCIe atomics".into(),
        ("--machine", "server") => "two sockets".into(),
        ("--machine", "cpx") => "64 partitions".into(),
        ("--vram", _) => format!("a GPU with {value} MiB"),
        ("--ram", _) => format!("a host with {value} MiB"),
        ("--no-p2p", _) => "a kernel without peer access over PCIe".into(),
        ("--stall-on-fault", _) => "GPUs that stall on a page fault".into(),
        ("--iommu", _) => "an IOMMU that translates".into(),
        ("--page-size", _) => format!("pages of {value} bytes"),
        ("--suspend-after", _) => "a GPU that suspends".into(),
        ("--early-gfx1151", _) => "a kernel that miscounts gfx1151's registers".into(),
        ("--fail", _) => "calls that fail".into(),
        ("--retire-only", _) => "kernels that take no time".into(),
        _ => format!("a machine with {option}"),
    }
}

/// The GPUs that the case is to see, in its order, or what the machine lacks.
pub fn gpus_for(options: &str, machine: &Machine) -> Result<Vec<Gpu>, String> {
    let mut chosen = machine.gpus.clone();
    let mut words = options.split_whitespace().peekable();
    while let Some(option) = words.next() {
        let value = words.next_if(|it| !it.starts_with("--")).unwrap_or("");
        match option {
            "--gpu" => {
                let mut left = machine.gpus.clone();
                let take = |name| Some(left.remove(left.iter().position(|it| it.name == name)?));
                let found: Option<_> = value.split(',').map(take).collect();
                chosen = found.ok_or_else(|| format!("needs {}", value.replace(',', " + ")))?;
            }
            "--kfd-version" => {
                let newest = value.strip_prefix("1.").and_then(|it| it.parse().ok());
                if newest.is_none_or(|newest: u32| machine.driver_minor > newest) {
                    return Err(format!("needs a kernel with interface {value} or older"));
                }
            }
            _ => return Err(format!("needs --kfdsim, for {}", imitated(option, value))),
        }
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_gets_the_gpus_that_it_names_or_is_told_what_is_lacking() {
        let text = "driver 1.11\ngpu 1 gfx90a\ngpu 2 gfx1100\ngpu 3 gfx90a";
        let machine = Machine::from_description(text, false);
        let outcome = |options| match gpus_for(options, &machine) {
            Ok(gpus) => format!("{:?}", Vec::from_iter(gpus.iter().map(|it| it.node))),
            Err(lack) => lack,
        };
        for (options, expected) in [
            ("--gpu gfx1100,gfx90a,gfx90a", "[2, 1, 3]"),
            ("--kfd-version 1.13", "[1, 2, 3]"),
            ("--gpu gfx1100,gfx1100", "needs gfx1100 + gfx1100"),
            (
                "--gpu gfx90a --kfd-version 1.3",
                "needs a kernel with interface 1.3 or older",
            ),
            (
                "--dkms --gpu gfx90a",
                "needs --kfdsim, for AMD's DKMS driver",
            ),
        ] {
            assert_eq!(outcome(options), expected);
        }
    }
}
