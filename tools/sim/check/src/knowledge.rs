//! What a kernel's workgroups learn of each other through flags and counters.
//!
//! Only the links are kept. They are followed when two workgroups touch the same word, which is rare.

use std::ops::Range;

use foldhash::HashMap;

/// Past this many links, all of a kernel's workgroups count as ordered.
const MOST_LINKS: usize = 1 << 22;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    Group(u32),
    /// All that have changed the word at this address by an atomic.
    Word(u64),
}

/// For a group, the time before which its accesses are vouched for.
pub type Link = (Node, u32);

#[derive(Default)]
pub struct Links {
    /// A group is here once it has made a release.
    from: HashMap<Node, Vec<Link>>,
    count: usize,
}

impl Links {
    pub fn has(&self, node: Node) -> bool {
        self.from.contains_key(&node)
    }

    pub fn add(&mut self, node: Node, links: impl IntoIterator<Item = Link>) {
        if self.count < MOST_LINKS {
            let known = self.from.entry(node).or_default();
            for link in links {
                if known.last() != Some(&link) {
                    known.push(link);
                    self.count += 1;
                }
            }
        }
    }
}

/// What one workgroup has learned.
#[derive(Default)]
pub struct Knowledge {
    /// What it has observed, and not yet passed on.
    pub unshared: Vec<Link>,
    /// What it has observed, and not yet followed.
    unfollowed: Vec<Link>,
    /// Links of these nodes that have yet to be followed.
    frontier: Vec<(Node, Range<usize>)>,
    /// For each node reached: its time, and how many of its links are accounted for.
    reached: HashMap<Node, (u32, usize)>,
}

impl Knowledge {
    pub fn observe(&mut self, link: Link) {
        for list in [&mut self.unshared, &mut self.unfollowed] {
            if !list.iter().rev().take(64).any(|it| *it == link) {
                list.push(link);
            }
        }
    }

    /// Whether a group's access at `time` is ordered before now. The newest links are tried first.
    pub fn covers(&mut self, group: u32, time: u32, links: &Links) -> bool {
        let target = Node::Group(group);
        while links.count < MOST_LINKS && self.reached.get(&target).is_none_or(|it| it.0 <= time) {
            let Some((node, time)) = self.next_link(links) else {
                return false;
            };
            let (reached, seen) = self.reached.entry(node).or_default();
            let count = links.from.get(&node).map_or(0, Vec::len);
            *reached = time.max(*reached);
            self.frontier
                .push((node, std::mem::replace(seen, count)..count));
        }
        true
    }

    fn next_link(&mut self, links: &Links) -> Option<Link> {
        if let Some(link) = self.unfollowed.pop() {
            return Some(link);
        }
        loop {
            let (node, indices) = self.frontier.last_mut()?;
            match indices.next_back() {
                Some(index) => return Some(links.from[node][index]),
                None => self.frontier.pop(),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_and_a_flag_pass_knowledge_on() {
        let (mut links, mut third) = (Links::default(), Knowledge::default());
        links.add(Node::Word(8), [(Node::Group(0), 2), (Node::Group(1), 5)]);
        links.add(Node::Group(2), [(Node::Word(8), 0)]);
        assert!(!third.covers(0, 1, &links));
        third.observe((Node::Group(2), 1));
        let mut covers = |group, time| third.covers(group, time, &links);
        assert_eq!([covers(0, 1), covers(1, 4), covers(2, 0)], [true; 3]);
        assert_eq!([covers(0, 2), covers(2, 1), covers(3, 0)], [false; 3]);
    }
}
