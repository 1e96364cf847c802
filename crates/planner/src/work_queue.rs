//! Which sets, or which runners of a set, are due for a reconcile, and when the others will be.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

#[derive(Debug)]
pub struct WorkQueue<K> {
    due: BTreeSet<K>,
    deadlines: BTreeMap<K, Timestamp>,
    by_deadline: BTreeSet<(Timestamp, K)>,
}

impl<K> Default for WorkQueue<K> {
    fn default() -> Self {
        Self { due: BTreeSet::new(), deadlines: BTreeMap::new(), by_deadline: BTreeSet::new() }
    }
}

impl<K: Clone + Ord> WorkQueue<K> {
    pub fn add(&mut self, keys: impl IntoIterator<Item = K>) {
        self.due.extend(keys);
    }

    /// Replaces the key's deadline.
    pub fn requeue_at(&mut self, key: &K, deadline: Option<Timestamp>) {
        if let Some(before) = self.deadlines.remove(key) {
            self.by_deadline.remove(&(before, key.clone()));
        }
        self.deadlines.extend(deadline.map(|time| (key.clone(), time)));
        self.by_deadline.extend(deadline.map(|time| (time, key.clone())));
    }

    /// Makes the keys due whose deadlines have come.
    pub fn advance_to(&mut self, now: Timestamp) {
        while let Some((_, key)) = self.by_deadline.first().filter(|(at, _)| *at <= now).cloned() {
            self.requeue_at(&key, None);
            self.due.insert(key);
        }
    }

    pub fn due(&self) -> impl Iterator<Item = &K> {
        self.due.iter()
    }

    pub fn pop(&mut self) -> Option<K> {
        self.due.pop_first()
    }

    pub fn remove(&mut self, key: &K) {
        self.due.remove(key);
        self.requeue_at(key, None);
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.by_deadline.first().map(|(time, _)| *time)
    }
}
