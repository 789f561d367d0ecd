//! In place of the tree's own tests, which run outside loom.

use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::race;

#[test]
fn a_word_is_seen_after_what_it_leads_to() {
    race(
        || {
            let tree = Branch::<Leaf>::default();
            tree.fill(7..8, 0);
            (tree, AtomicU32::new(0))
        },
        |(tree, described)| {
            described.store(1, Relaxed);
            tree.fill(7..8, 1);
        },
        |(tree, described)| assert!(tree.get(7) == Some(0) || described.load(Relaxed) == 1),
    );
}
