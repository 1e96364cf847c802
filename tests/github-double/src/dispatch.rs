//! Which runner gets which job.

use crate::{Github, Job, Runner, Status, world::World};

impl World {
    /// Gives each idle runner the oldest job that it can take.
    pub fn dispatch(&mut self) {
        if self.jobs.dispatch_paused || self.jobs.queued.is_empty() {
            return;
        }
        let idle = self.runners.live.values().filter(|runner| runner.is_idle());
        for runner in idle.map(|runner| runner.id).collect::<Vec<_>>() {
            let mut queue = self.jobs.queued.iter().map(|id| &self.jobs.all[id]);
            if let Some(job) = queue.find(|job| self.can_take(&self.runners.live[&runner], job)) {
                self.assign(job.id, runner);
            }
        }
    }

    fn can_take(&self, runner: &Runner, job: &Job) -> bool {
        let has = |label: &String| {
            runner.labels.iter().any(|own| own.to_lowercase() == label.to_lowercase())
        };
        let Some(group) =
            self.accounts.groups.get(&runner.scope).and_then(|groups| groups.get(&runner.group))
        else {
            return false;
        };
        let in_group = match &job.spec.group {
            Some(name) => name.eq_ignore_ascii_case(&group.name),
            None => !job.spec.labels.is_empty(),
        };
        in_group
            && job.spec.labels.iter().all(has)
            && self.accounts.covers(&runner.scope, &job.repo)
            && self.accounts.admits(group, &job.repo)
            && !self.is_held(job)
    }

    fn is_held(&self, job: &Job) -> bool {
        let run = &self.jobs.runs[&job.run];
        let running =
            || self.jobs.running.iter().filter(|id| self.jobs.all[id].run == run.id).count();
        run.abandoned || run.max_parallel.is_some_and(|most| running() >= most)
    }

    fn assign(&mut self, id: u64, runner: u64) {
        let now = self.now();
        let runner = self.runners.live.get_mut(&runner).expect("no such runner");
        runner.job = Some(id);
        let job = self.jobs.get_mut(id);
        job.runner_id = Some(runner.id);
        job.runner_name = Some(runner.name.clone());
        job.runner_group =
            Some((runner.group, self.accounts.groups[&runner.scope][&runner.group].name.clone()));
        job.started_at = Some(now);
        self.set_status(id, Status::InProgress, "in_progress");
    }
}

impl Github {
    /// Stops handing out jobs, so that a test can [`Github::assign`] them.
    pub fn pause_dispatch(&self) {
        self.shared.update(|world| world.jobs.dispatch_paused = true);
    }

    pub fn resume_dispatch(&self) {
        self.shared.update(|world| world.jobs.dispatch_paused = false);
    }

    /// Gives the job to the named runner. Panics if GitHub never would.
    pub fn assign(&self, job: u64, runner: &str) {
        self.shared.update(|world| {
            let runner = world.runners.named(runner).expect("no such runner");
            let job = &world.jobs.all[&job];
            let possible =
                runner.is_idle() && job.status == Status::Queued && world.can_take(runner, job);
            assert!(possible, "{runner:?} cannot take {job:?}");
            world.assign(job.id, runner.id);
        });
    }

    /// What happens when a runner does not take the job that it was offered within a minute.
    pub fn requeue(&self, job: u64) {
        self.shared.update(|world| {
            if world.options.quirks.requeue_sends_event {
                world.announce(job, "queued");
            }
        });
    }
}
