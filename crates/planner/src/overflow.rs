//! How many jobs each set passes on to the set in its `spec.overflow.to`. The jobs stay routed
//! where they are and only their number moves, so none can bounce between two full sets.

use std::collections::BTreeMap;

use startline_model::SetKey;

/// By the set that passes jobs on: the set that gets them, and their number.
#[derive(Debug, Default)]
pub struct Overflows(BTreeMap<SetKey, (SetKey, usize)>);

impl Overflows {
    pub fn incoming(&self, key: &SetKey) -> usize {
        self.0.values().filter(|(to, _)| to == key).map(|(_, jobs)| jobs).sum()
    }

    /// Records what a set passes on now, and returns the sets whose demand this changes.
    pub fn update(&mut self, from: &SetKey, to: Option<&SetKey>, jobs: usize) -> Vec<SetKey> {
        let (before, after) = (self.0.remove(from), to.filter(|_| jobs > 0).cloned());
        let after = after.map(|to| (to, jobs));
        self.0.extend(after.clone().map(|after| (from.clone(), after)));
        if before == after {
            return Vec::new();
        }
        before.into_iter().chain(after).map(|(to, _)| to).collect()
    }
}
