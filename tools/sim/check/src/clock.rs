//! Vector clocks: what is known, at some point, to have finished and to have been made visible.

use kfdsim_wave::Scope;

/// Kernels, copies and signals are numbered from 1 as they start. A queue's finish in order, so one
/// number stands for all of its earlier ones.
pub type Number = u32;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Marks {
    pub finished: Number,
    /// Its writes have reached its GPU's L2 cache.
    pub in_l2: Number,
    pub in_memory: Number,
}

#[derive(Clone, Default, PartialEq)]
pub struct Clock {
    by_line: Vec<Marks>,
    /// By GPU and line: what had finished when that GPU last emptied the caches above its L2.
    acquired: Vec<Vec<Number>>,
}

fn grown<T: Default + Clone>(items: &mut Vec<T>, len: usize) -> &mut [T] {
    items.resize(items.len().max(len), T::default());
    items
}

impl Clock {
    pub fn marks(&self, line: usize) -> Marks {
        self.by_line.get(line).copied().unwrap_or_default()
    }

    pub fn acquired(&self, gpu: usize, line: usize) -> Number {
        let of_gpu = self.acquired.get(gpu);
        of_gpu.and_then(|it| it.get(line)).copied().unwrap_or(0)
    }

    /// `scope` is how far the work's writes go with no release.
    pub fn finish(&mut self, line: usize, number: Number, scope: Scope) {
        let marks = &mut grown(&mut self.by_line, line + 1)[line];
        marks.finished = marks.finished.max(number);
        self.release([line], scope);
    }

    pub fn release(&mut self, lines: impl IntoIterator<Item = usize>, scope: Scope) {
        for line in lines {
            let Some(marks) = self.by_line.get_mut(line) else {
                continue;
            };
            if scope >= Scope::Agent {
                marks.in_l2 = marks.finished;
            }
            if scope == Scope::System {
                marks.in_memory = marks.finished;
            }
        }
    }

    pub fn acquire(&mut self, gpu: usize) {
        let finished = self.by_line.iter().map(|marks| marks.finished);
        grown(&mut self.acquired, gpu + 1)[gpu] = finished.collect();
    }

    /// Takes all that has finished to be in memory.
    pub fn released(mut self) -> Self {
        self.release(0..self.by_line.len(), Scope::System);
        self
    }

    pub fn join(&mut self, other: &Self) {
        let mine = grown(&mut self.by_line, other.by_line.len());
        for (mine, theirs) in mine.iter_mut().zip(&other.by_line) {
            mine.finished = mine.finished.max(theirs.finished);
            mine.in_l2 = mine.in_l2.max(theirs.in_l2);
            mine.in_memory = mine.in_memory.max(theirs.in_memory);
        }
        let mine = grown(&mut self.acquired, other.acquired.len());
        for (mine, theirs) in mine.iter_mut().zip(&other.acquired) {
            for (mine, theirs) in grown(mine, theirs.len()).iter_mut().zip(theirs) {
                *mine = (*mine).max(*theirs);
            }
        }
    }
}
