//! Choosing cases by wildcards: GoogleTest's filters, and lists of exclusions.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use wildmatch::WildMatch;

/// `area::case` and `area.case` are one name. Patterns need the second, since `:` separates them.
fn dotted(name: &str) -> String {
    name.replace("::", ".")
}

fn pattern(text: &str) -> WildMatch {
    WildMatch::new_case_insensitive(&dotted(text.trim()))
}

/// `WANTED:WANTED-UNWANTED:UNWANTED`, where nothing before the dash wants everything.
pub struct GtestFilter {
    wanted: Vec<WildMatch>,
    unwanted: Vec<WildMatch>,
}

impl GtestFilter {
    pub fn new(text: &str) -> Self {
        let (wanted, unwanted) = text.split_once('-').unwrap_or((text, ""));
        let patterns = |list: &str| dotted(list).split(':').map(pattern).collect();
        Self {
            wanted: patterns(if wanted.trim().is_empty() {
                "*"
            } else {
                wanted
            }),
            unwanted: patterns(unwanted),
        }
    }

    pub fn admits(&self, case: &str) -> bool {
        let any = |patterns: &[WildMatch]| patterns.iter().any(|it| it.matches(&dotted(case)));
        any(&self.wanted) && !any(&self.unwanted)
    }
}

struct Exclusion {
    gpu: WildMatch,
    case: WildMatch,
    reason: String,
}

#[derive(Default)]
pub struct Exclusions(Vec<Exclusion>);

impl Exclusions {
    pub fn read(files: &[PathBuf]) -> Result<Self> {
        let mut all = Self::default();
        for file in files {
            let name = file.display().to_string();
            let text =
                std::fs::read_to_string(file).with_context(|| format!("cannot read {name}"))?;
            all.add(&name, &text)?;
        }
        Ok(all)
    }

    fn add(&mut self, file: &str, text: &str) -> Result<()> {
        let lines = text.trim_start_matches('\u{feff}').lines();
        for (number, line) in (1..).zip(lines.flat_map(|line| line.split('\r'))) {
            let mut words = line
                .split_whitespace()
                .take_while(|word| !word.starts_with('#'));
            let Some(gpu) = words.next() else { continue };
            let names_gpus = gpu == "*" || gpu.to_ascii_lowercase().starts_with("gfx");
            let Some(case) = words.next().filter(|_| names_gpus) else {
                bail!(
                    "{file}:{number}: expected a GPU, a case and a reason, as in `gfx11* copy::* hangs`"
                );
            };
            let reason = words.collect::<Vec<_>>().join(" ");
            let separator = if reason.is_empty() { "" } else { ": " };
            self.0.push(Exclusion {
                gpu: pattern(gpu),
                case: pattern(case),
                reason: format!("excluded by line {number} of {file}{separator}{reason}"),
            });
        }
        Ok(())
    }

    pub fn reason(&self, gpu: &str, case: &str) -> Option<&str> {
        let applies = |it: &&Exclusion| it.gpu.matches(gpu) && it.case.matches(&dotted(case));
        self.0.iter().find(applies).map(|it| it.reason.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gtest_filters_take_either_spelling_and_subtract() {
        let admitted = |filter| {
            ["copy::small", "copy::large", "queue::wraps"]
                .map(|it| GtestFilter::new(filter).admits(it))
        };
        assert_eq!(admitted("copy.*"), [true, true, false]);
        assert_eq!(admitted("Copy::sm?ll: queue::*"), [true, false, true]);
        assert_eq!(admitted("-*large:queue.*"), [true, false, false]);
        assert_eq!(admitted("copy"), [false; 3]);
    }

    #[test]
    fn exclusions_apply_to_their_gpus_alone() {
        let mut list = Exclusions::default();
        let text =
            "\u{feff}# notes\r\n\r\n  GFX11*\tcopy::*  hangs  now # why\r\n* queue.wraps\r\n";
        list.add("list", text).unwrap();
        let reason = list.reason("gfx1100", "copy::large");
        assert_eq!(reason, Some("excluded by line 3 of list: hangs now"));
        assert_eq!(list.reason("gfx942", "copy::large"), None);
        assert!(list.reason("gfx942", "queue::wraps").is_some());
        for bad in ["gfx942", "copy::* hangs"] {
            assert!(
                list.add("list", bad)
                    .unwrap_err()
                    .to_string()
                    .starts_with("list:1:")
            );
        }
    }
}
