//! Taking in what the watches show.

use jiff::Timestamp;
use startline_model::{JobRef, Rate, RunnerName, SetKey, Target};

use crate::{Claim, Planner, Pod, Set};

impl Planner {
    pub fn put_set(&mut self, set: Set) {
        let (name, key) = (set.route.name.clone(), set.route.key.clone());
        let before = self.sets.insert(name.clone(), set);
        if before.as_ref() == self.sets.get(&name) {
            return;
        }
        self.sets_changed = true;
        self.choose_holder(&key);
        if let Some(before) = before.filter(|before| before.route.key != key) {
            self.choose_holder(&before.route.key);
        }
    }

    pub fn forget_set(&mut self, name: &str) {
        if let Some(set) = self.sets.remove(name) {
            self.sets_changed = true;
            self.choose_holder(&set.route.key);
        }
    }

    /// A Secret or ConfigMap that the key's connection names was written or deleted.
    pub fn inputs_changed(&mut self, key: &SetKey) {
        self.pool(key).inputs_changed();
    }

    pub fn put_claim(&mut self, claim: Claim) {
        let (key, install) = (claim.key.clone(), self.install.namespace.clone());
        self.pool(&key).claiming.seen(claim, &install);
        self.choose_holder(&key);
    }

    pub fn forget_claim(&mut self, key: &SetKey, uid: &str) {
        self.pool(key).claiming.gone(uid);
    }

    pub fn put_target(&mut self, target: &Target, version: String, now: Timestamp) {
        let update = self.jobs.put(target, version, self.install.timing.keep_completed);
        let taken_in = update.runner.and_then(|name| {
            let assignment = self.jobs.assignment(&name)?;
            let pool = self.pools.values_mut().find(|pool| pool.knows(&name))?;
            pool.assign(&name, assignment);
            Some(pool.key.clone())
        });
        self.dirty.extend(taken_in.clone());
        // The spare goes to the set whose runner got through, which may not be the job's own.
        if let Some(routed_to) = update.unstalled {
            self.pool(&taken_in.unwrap_or(routed_to)).stalled_starts.push_back(now);
        }
    }

    pub fn forget_target(&mut self, job: &JobRef) {
        self.jobs.forget(job);
    }

    pub fn put_pod(&mut self, pod: Pod, now: Timestamp) {
        if pod.name.belongs_to(&self.install.namespace) {
            let key = pod.key.clone();
            self.pool(&key);
            self.pools.entry(key).and_modify(|pool| pool.see_pod(pod, &self.jobs, now));
        }
    }

    pub fn forget_pod(&mut self, key: &SetKey, name: &RunnerName) {
        if let Some(runner) = self.pool(key).runners.get_mut(name) {
            runner.see_gone();
        }
    }

    /// What GitHub's headers last said about a credential's budget.
    pub fn put_rate(&mut self, credential: &str, rate: Rate) {
        self.budgets.observe(credential, rate);
    }

    /// Of the sets with one key, the one on the claim keeps it. Otherwise the oldest gets it.
    pub(crate) fn choose_holder(&mut self, key: &SetKey) {
        let claimed = self.pool(key).claiming.own().map(|claim| claim.record.set.clone());
        let rank = |set: &&Set| (Some(&set.route.name) != claimed.as_ref(), set.created);
        let holder =
            self.sets.values().filter(|set| set.route.key == *key).min_by_key(rank).cloned();
        if self.pool(key).set != holder {
            self.sets_changed = true;
            self.pool(key).hold(holder);
        }
    }
}
