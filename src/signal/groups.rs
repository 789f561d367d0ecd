//! Signals fall into groups by the kernel event through which a GPU announces their changes.

/// The kernel has 4096 events, and sleepers need some of their own. Slots are dealt out in strides,
/// which a prime spreads over all of these.
pub const EVENTS: usize = 1021;
/// The group of the signals that have no event.
pub const POLLED: usize = EVENTS;

/// A set of groups.
#[derive(Clone, Copy, Default)]
pub struct Groups([u64; (POLLED + 1).div_ceil(64)]);

impl Groups {
    pub fn insert(&mut self, group: usize) {
        self.0[group / 64] |= 1 << (group % 64);
    }

    pub fn remove(&mut self, group: usize) {
        self.0[group / 64] &= !(1 << (group % 64));
    }

    pub fn contains(&self, group: usize) -> bool {
        self.0[group / 64] >> (group % 64) & 1 == 1
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().enumerate().flat_map(|(word, mut rest)| {
            std::iter::from_fn(move || {
                let lowest = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
                rest &= rest - 1;
                Some(64 * word + lowest)
            })
        })
    }
}

impl FromIterator<usize> for Groups {
    fn from_iter<I: IntoIterator<Item = usize>>(members: I) -> Self {
        let mut groups = Self::default();
        members.into_iter().for_each(|group| groups.insert(group));
        groups
    }
}
