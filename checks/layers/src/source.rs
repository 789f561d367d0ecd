//! What one Rust file refers to. It reads tokens, so it sees into macros, and not into comments.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, anyhow};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

#[derive(Default)]
pub struct Source {
    /// The first name of each path from the crate's root, by `crate::` or by enough `super::`.
    pub from_root: BTreeSet<String>,
    /// Those declared in files of their own.
    pub modules: BTreeSet<String>,
    pub functions: BTreeSet<String>,
    /// Every identifier outside `mod tests`.
    pub names: BTreeSet<String>,
}

fn is_word(token: Option<&TokenTree>, word: &str) -> bool {
    matches!(token, Some(TokenTree::Ident(it)) if it == word)
}

fn is_mark(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(it) if it.as_char() == mark)
}

fn after_colons(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    match tokens {
        [first, second, rest @ ..] if is_mark(first, ':') && is_mark(second, ':') => Some(rest),
        _ => None,
    }
}

impl Source {
    /// `depth` is how many `super::` lead from the file to the crate's root.
    pub fn read(file: &Path, depth: usize) -> Result<Self> {
        let tokens = std::fs::read_to_string(file)?.parse();
        let tokens = tokens.map_err(|error| anyhow!("{}: {error}", file.display()))?;
        let mut source = Self::default();
        source.scan(tokens, depth, false);
        Ok(source)
    }

    /// Follows a path that is `depth` modules below the root, for as long as it climbs.
    fn follow(&mut self, path: &[TokenTree], depth: usize) {
        match path {
            [TokenTree::Group(list), ..] => {
                let list = Vec::from_iter(list.stream());
                for path in list.split(|token| is_mark(token, ',')) {
                    self.follow(path, depth);
                }
            }
            [first, ..] if depth == 0 => drop(self.from_root.insert(first.to_string())),
            [first, rest @ ..] if is_word(Some(first), "super") => {
                self.follow(after_colons(rest).unwrap_or_default(), depth - 1)
            }
            _ => {}
        }
    }

    fn scan(&mut self, tokens: TokenStream, depth: usize, in_tests: bool) {
        let tokens = Vec::from_iter(tokens);
        for (at, token) in tokens.iter().enumerate() {
            let before = |back: usize| tokens.get(at.checked_sub(back)?);
            match token {
                TokenTree::Group(group) => {
                    let is_module =
                        group.delimiter() == Delimiter::Brace && is_word(before(2), "mod");
                    let in_tests = in_tests || is_module && is_word(before(1), "tests");
                    self.scan(group.stream(), depth + usize::from(is_module), in_tests);
                }
                TokenTree::Ident(word) => {
                    let (name, rest) = (word.to_string(), &tokens[at + 1..]);
                    if name == "crate" {
                        self.follow(after_colons(rest).unwrap_or_default(), 0);
                    } else if name == "super" && depth > 0 {
                        self.follow(&tokens[at..], depth);
                    } else if is_word(before(1), "fn") {
                        self.functions.insert(name.clone());
                    } else if is_word(before(1), "mod")
                        && rest.first().is_some_and(|it| is_mark(it, ';'))
                    {
                        self.modules.insert(name.clone());
                    }
                    self.names.extend((!in_tests).then_some(name));
                }
                _ => {}
            }
        }
    }
}
