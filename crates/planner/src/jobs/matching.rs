//! Keeps a job that the webhook calls waiting from getting a second pod, when a listener knows that
//! it has started, or that another set is to run it.
//!
//! The two sources share no job id, so what a listener tells stands for any one waiting job that is
//! like it. The guess is dropped once a target names the runner, and soon in any case, since a wrong
//! one holds a job back.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use startline_model::{Job, JobChange, JobMessage, JobRef, RunnerName, Scope, SetKey};

use super::{Entry, Hint, Jobs, Likeness, queue::FIRST_JOB};
use crate::clock::Clock;

const HINT_LASTS: SignedDuration = SignedDuration::from_mins(3);

impl Jobs {
    /// Takes in a listener's word that this runner took a job. Says whether the webhook has yet to
    /// tell of that.
    pub fn started_early(
        &mut self,
        runner: &RunnerName,
        message: &JobMessage,
        now: Timestamp,
    ) -> bool {
        let (hint, likeness) = (Hint::Started(runner.clone()), Likeness::of(&message.job));
        let is_early = !self.by_runner.contains_key(runner)
            && self.hints.add(hint, likeness, message.started_at, now + HINT_LASTS);
        self.rematch(likeness);
        is_early
    }

    /// Takes in any message of this set's listener.
    pub fn follow_assignment(&mut self, key: &SetKey, message: &JobMessage, now: Timestamp) {
        let hint = Hint::Assigned(key.clone(), message.id.clone());
        match message.change {
            JobChange::Assigned if self.is_routed_past(key, &message.job) => {
                let likeness = Likeness::of(&message.job);
                self.hints.add(hint, likeness, None, now + HINT_LASTS);
                self.rematch(likeness);
            }
            JobChange::Assigned | JobChange::Available(_) => {}
            JobChange::Started | JobChange::Completed => self.drop_hint(hint),
        }
    }

    pub fn expire_hints(&mut self, clock: &mut Clock) {
        while let Some((_, hint)) = self.hints.next_to_expire().filter(|it| clock.reached(it.0)) {
            self.drop_hint(hint);
        }
    }

    fn drop_hint(&mut self, hint: Hint) {
        self.hints.remove(hint).into_iter().for_each(|likeness| self.rematch(likeness));
    }

    /// Whether this set works, and the job is routed to another.
    fn is_routed_past(&self, key: &SetKey, job: &Job) -> bool {
        let Some(own) = self.destination(key).map(|it| &it.route).filter(|it| !it.broken) else {
            return false;
        };
        let enterprise = match &own.url.scope {
            Scope::Enterprise(slug) => Some(slug.clone()),
            _ => None,
        };
        let reference = JobRef { host: own.url.host.clone(), ..FIRST_JOB };
        self.route(&reference, &Job { enterprise, ..job.clone() }).is_some_and(|to| to != *key)
    }

    /// A start stands only for a job that was created before it, which a later attempt's job was
    /// not.
    pub(super) fn rematch(&mut self, likeness: Likeness) {
        let times = self.hints.times(likeness);
        let matched = alike(&self.by_likeness, likeness, true);
        let others = alike(&self.by_likeness, likeness, false).take(times.len());
        let mut jobs = Vec::from_iter(matched.chain(others).cloned());
        jobs.sort_by_key(|job| self.entries[job].created);
        let mut times = times.into_iter();
        for job in jobs {
            let is_matched = times.any(|started| self.entries[&job].created <= started);
            if is_matched != self.entries[&job].is_matched {
                let entry = self.remove(&job).expect("a waiting job has an entry");
                self.insert(job, Entry { is_matched, ..entry });
            }
        }
    }
}

fn alike(
    jobs: &BTreeSet<(Likeness, bool, JobRef)>,
    likeness: Likeness,
    is_matched: bool,
) -> impl Iterator<Item = &JobRef> {
    let from = jobs.range((likeness, is_matched, FIRST_JOB)..);
    from.take_while(move |it| (it.0, it.1) == (likeness, is_matched)).map(|it| &it.2)
}
