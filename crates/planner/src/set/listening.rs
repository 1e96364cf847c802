//! Connects a set's [`Listener`] to its other parts.

use jiff::Timestamp;
use startline_model::{JobMessage, RunnerName};

use super::{ScaleSet, listener::Listener};
use crate::{context::Context, event::ListenerNews, jobs::Jobs, step::Listen};

impl ScaleSet {
    /// Starts or ends the listener as the spec asks, and shows it the runners that have changed.
    pub(super) fn review_listener(&mut self, cx: &mut Context) {
        let wanted = self.setup.scale_set_to_listen_on();
        self.listener.take_if(|listener| Some(&listener.wanted().scale_set) != wanted);
        if let Some(wanted) = wanted.filter(|_| self.setup.credentials().are_verified()) {
            self.listener.get_or_insert_with(|| Listener::new(wanted.clone(), cx.now()).into());
        }
        let has_left = self.setup.policy().is_some_and(|it| it.github_scale_set.is_none());
        if has_left && self.runners.is_empty() {
            self.setup.service_mut().forget();
        }
        self.setup.service_mut().forget_old(cx.clock());
        let Some(listener) = &mut self.listener else { return };
        for runner in self.runners.due().iter().filter_map(|name| self.runners.get(name)) {
            listener.observe(runner, cx.now());
        }
        listener.hurry_audit(&mut self.audit, cx.now());
    }

    /// See `Rules::scale_set`.
    pub(super) fn scale_set_for_idle_runners(&self) -> Option<Option<u64>> {
        match self.setup.policy()?.github_scale_set {
            Some(_) => self.listener.as_ref()?.scale_set().map(Some),
            None => Some(None),
        }
    }

    pub fn listen(&self) -> Option<&Listen> {
        Some(self.listener.as_ref()?.wanted())
    }

    pub fn hear(&mut self, news: ListenerNews, jobs: &mut Jobs, now: Timestamp) {
        if self.listener.is_none() {
            return;
        }
        match &news {
            ListenerNews::Found { id, .. } => self.setup.service_mut().found(*id),
            ListenerNews::Polled { jobs: messages, .. } => {
                for message in messages {
                    self.job_reported(message, jobs, now);
                    jobs.follow_assignment(self.setup.key(), message, now);
                }
            }
            _ => {}
        }
        if let Some(listener) = &mut self.listener {
            let was_failing = listener.is_failing();
            listener.hear(news, (&self.setup, &self.runners), now);
            if was_failing && !listener.is_failing() {
                self.setup.service_mut().try_again();
            }
        }
    }

    /// A message only ever makes a runner busy. Its pod ends when the runner exits.
    fn job_reported(&mut self, job: &JobMessage, jobs: &mut Jobs, now: Timestamp) {
        let Some(name) = self.setup.own_runner(job) else { return };
        let is_news = self.runner(&name).is_none_or(|it| it.work().reported().is_none());
        self.runners.update(&name, |runner| runner.report(&job.job));
        self.orphans.had_job(&name);
        let is_early = is_news && jobs.started_early(&name, job, now);
        if let Some(listener) = self.listener.as_mut().filter(|_| is_early) {
            listener.gaps_mut().started_early(now);
        }
    }

    /// The webhook has told of one of the set's jobs.
    pub fn delivery_came(&mut self, at: Timestamp) {
        self.listener.iter_mut().for_each(|listener| listener.gaps_mut().delivery_came(at));
    }

    /// Call it before the runner is given its job.
    pub(super) fn note_plain_start(&mut self, name: &RunnerName, now: Timestamp) {
        let runner =
            self.runners.get(name).filter(|it| it.scale_set().is_none() && it.runs_on().is_none());
        if let Some(listener) = &mut self.listener
            && runner.is_some_and(|runner| runner.work().job().is_none())
        {
            listener.gaps_mut().plain_runner_took_job(now);
        }
    }
}
