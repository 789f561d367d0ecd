//! The findings that the user does not want to hear of.

use std::str::FromStr;

use wildmatch::WildMatch;

use crate::{Finding, Kind};

/// Each has a kind or `*`, and a pattern for part of a kernel's name or of a source line's place.
#[derive(Debug, Default)]
pub struct Suppressions(Vec<(String, WildMatch)>);

impl FromStr for Suppressions {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lines = text.trim_start_matches('\u{feff}').split('\n');
        let parse = |(number, line): (usize, &str)| {
            let (kind, pattern) = line.split_once(':').unwrap_or((line, ""));
            let (kind, pattern) = (kind.trim().to_ascii_lowercase(), pattern.trim());
            if kind != "*" && !Kind::NAMES.contains(&&*kind) || pattern.is_empty() {
                let kinds = Kind::NAMES.join(", ");
                return Err(format!(
                    "line {number} is not KIND:PATTERN, where KIND is * or one of {kinds}"
                ));
            }
            Ok((kind, WildMatch::new(&format!("*{pattern}*"))))
        };
        let rules = (1..).zip(lines.map(str::trim));
        let rules = rules.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        rules.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl Suppressions {
    pub fn cover(&self, finding: &Finding) -> bool {
        self.0.iter().any(|(kind, pattern)| {
            let mut names = finding.sides().flat_map(|side| {
                std::iter::once(side.kernel.as_ref().unwrap_or(&side.by)).chain(&side.source)
            });
            (kind == "*" || kind == finding.kind.name()) && names.any(|it| pattern.matches(it))
        })
    }
}
