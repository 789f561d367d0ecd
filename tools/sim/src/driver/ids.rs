use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Hands out the lowest free number, as the kernel's IDR does, so a stale id soon names a new object.
#[derive(Default)]
pub struct Ids {
    next: u32,
    freed: BinaryHeap<Reverse<u32>>,
}

impl Ids {
    /// A free number below `limit`.
    pub fn take(&mut self, limit: u32) -> Option<u32> {
        if let Some(Reverse(id)) = self.freed.pop() {
            return Some(id);
        }
        (self.next < limit).then(|| {
            self.next += 1;
            self.next - 1
        })
    }

    pub fn give_back(&mut self, id: u32) {
        self.freed.push(Reverse(id));
    }
}
