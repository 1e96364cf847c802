//! Pods and the runners in them, with the promises that only a node can check.

use startline_model::{
    EndCause, Labels, Problem, Reason, RunnerName, SetKey,
    runner_log::{Ending, RunnerLog},
};
use startline_planner::{Change, Disruption, Effect, Event, Exit, Grace, Pod, PodState};

use crate::{agent::Watch, equipped::TOO_LARGE, nodes::Tenant, world::World};

pub struct Machine {
    pub pod: Pod,
    has_node: bool,
    has_volumes: bool,
    /// The job that it began, until the pod is recorded on its target.
    unrecorded: Option<u64>,
    /// The id of the registration whose config is in its Secret.
    config: Option<u64>,
    /// The job that its runner runs, or is acquiring. The guard holds the pod for either.
    job: Option<u64>,
    /// Its labels tell of the job by name, as the listener does.
    names_its_job: bool,
    /// Its worker has outlived its job, so the guard holds it.
    hangs: bool,
    /// Its node has died, so nothing in it runs and its kubelet answers nothing.
    is_silent: bool,
    /// It can show an exit that the pod's state does not, while a sidecar ignores SIGTERM.
    pub log: RunnerLog,
}

impl Machine {
    /// Whether it counts against the caps.
    fn is_live(&self) -> bool {
        let is_written_off = self.pod.deleting.is_some() && (self.hangs || self.is_silent);
        !is_written_off && !self.log.has_exited && !matches!(self.pod.state, PodState::Ended(_))
    }

    fn is_running(&self) -> bool {
        self.pod.state == PodState::Running && !self.is_silent && !self.log.has_exited
    }
}

impl World {
    pub fn create_pod(
        &mut self,
        key: SetKey,
        name: RunnerName,
        (template, runs_on, volumes): (String, Option<Labels>, Vec<String>),
    ) -> Pod {
        if let Some(machine) = self.cluster.pods.get(&name) {
            return machine.pod.clone();
        }
        self.note("pods", format_args!("{name}"));
        self.cluster.names_used.insert(name.clone());
        match &runs_on {
            Some(labels) if labels.contains(TOO_LARGE) => {
                self.break_promise(format!("{name} is too large"))
            }
            Some(_) => self.tally.count("pods with a size"),
            None => {}
        }
        let pod = Pod {
            runs_on,
            scale_set: None,
            key: key.clone(),
            name: name.clone(),
            uid: self.tally.get("pods").to_string(),
            created: self.now,
            template,
            runner_id: None,
            busy: false,
            job_id: None,
            retiring: None,
            deleting: None,
            state: PodState::Starting,
            disruption: None,
            stops_itself: false,
            has_old_guard: false,
            is_edited: false,
            lacks_secret: false,
        };
        let machine = Machine {
            pod,
            has_node: false,
            has_volumes: self.mount(&name, volumes),
            unrecorded: None,
            config: None,
            job: None,
            names_its_job: false,
            hangs: false,
            is_silent: false,
            log: RunnerLog::default(),
        };
        self.cluster.pods.insert(name.clone(), machine);
        self.check_caps(&key);
        let (state, wait) = if self.fault("pods that wait for a node", 5.0) {
            (PodState::Unschedulable("no node".into()), 60.0..=480.0)
        } else if self.fault("pods behind a gate", 0.5) {
            (PodState::Gated("a queue".into()), 10.0..=4000.0)
        } else if self.fault("pods stuck on their image", 0.5) {
            (PodState::Stuck(Problem::new(Reason::ImagePullFailed, "no image")), 10.0..=900.0)
        } else {
            (PodState::Starting, 1.0..=10.0)
        };
        self.edit_pod(&name, |machine| machine.pod.state = state);
        let created = self.cluster.pods[&name].pod.clone();
        match self.nodes {
            Some(_) => self.ask_for_node(Tenant::Runner(name)),
            None => self.after(wait, move |world| world.start_on_node(name)),
        }
        created
    }

    pub fn start_on_node(&mut self, name: RunnerName) {
        self.edit_pod(&name, |machine| {
            machine.has_node = true;
            if matches!(machine.pod.state, PodState::Gated(_) | PodState::Unschedulable(_)) {
                machine.pod.state = PodState::Starting;
            }
        });
        self.boot(name);
    }

    fn check_caps(&mut self, key: &SetKey) {
        let live = || self.cluster.pods.values().filter(|machine| machine.is_live());
        let (route, _, bounds) = &self.cluster.kinds[key];
        let in_set = live().filter(|machine| machine.pod.key == *key).count();
        if bounds.max.is_some_and(|max| in_set > max as usize) {
            self.break_promise(format!("set {} has {in_set} pods, above its cap", route.name));
        } else if self.agent.max_runners.is_some_and(|cap| live().count() > cap) {
            self.break_promise("the install has more pods than its cap".into());
        }
    }

    fn store_config(&mut self, name: &RunnerName, id: u64) {
        self.edit_pod(name, |machine| _ = machine.config.get_or_insert(id));
        self.boot(name.clone());
    }

    pub fn crash_idle_runner(&mut self, set: &str) {
        let key = &self.cluster.sets[set].route.key;
        let is_idle = |it: &&Machine| it.pod.key == *key && it.is_running() && it.job.is_none();
        if let Some(name) = self.cluster.pods.values().find(is_idle).map(|it| it.pod.name.clone()) {
            self.exit(&name, None);
        }
    }

    fn boot(&mut self, name: RunnerName) {
        let can_start = |m: &&Machine| {
            m.has_node
                && m.has_volumes
                && m.is_live()
                && !m.is_silent
                && m.pod.state != PodState::Running
        };
        let Some(id) = self.cluster.pods.get(&name).filter(can_start).and_then(|m| m.config) else {
            return;
        };
        self.edit_pod(&name, |machine| machine.pod.state = PodState::Running);
        self.after(1.0..=6.0, move |world| {
            if world.fault("registrations dropped at once", 0.5) {
                world.github.runners.remove(&name);
            }
            if !world.github.knows(&name, id) {
                world.exit(&name, Some(Ending::Deregistered));
            } else if world.fault("runners that crash at once", 1.0) {
                world.exit(&name, None);
            } else if world.is_running(&name) && !world.fault("runners that stay offline", 1.0) {
                world.set_online(&name, true);
            }
        });
    }

    /// A listener that was killed still has its session, so an offer can go to no one.
    pub fn offer_job(&mut self, name: RunnerName, id: u64) {
        let Some(machine) = self.cluster.pods.get_mut(&name).filter(|m| m.is_running()) else {
            return self.let_offer_expire(name, id);
        };
        machine.job = Some(id);
        let takes = if self.nodes.is_none() && self.chance(5.0) { 5.0..=50.0 } else { 0.1..=1.0 };
        self.after(takes, move |world| {
            if world.has_job(&name, id) && world.acquire(&name, id) {
                return world.run_job(name, id);
            }
            world.cluster.pods.entry(name.clone()).and_modify(|machine| machine.job = None);
            world.stop_if_deleted(&name);
            world.let_offer_expire(name, id);
        });
    }

    fn run_job(&mut self, name: RunnerName, id: u64) {
        let began =
            |it: &mut Machine| (it.log.ending, it.unrecorded) = (Some(Ending::RanJob), Some(id));
        self.cluster.pods.entry(name.clone()).and_modify(began);
        let now = self.now;
        self.nodes.iter_mut().for_each(|it| it.end_idle_time(&Tenant::Runner(name.clone()), now));
        self.begin_writing(&name, self.github.jobs[&id].run);
        let exactly =
            |(usual, seed): (f64, u64)| usual * (0.8 + 0.4 * fastrand::Rng::with_seed(seed).f64());
        let seconds = self.github.jobs[&id].spec.length.map(exactly);
        let length = match seconds {
            Some(seconds) => seconds..=seconds,
            None if self.chance(10.0) => 300.0..=2400.0,
            None => 1.0..=200.0,
        };
        self.after(length, move |world| {
            if !world.has_job(&name, id) {
                return;
            }
            let hangs = world.fault("runners that hang after their job", 1.0);
            world.cluster.pods.entry(name.clone()).and_modify(|m| (m.job, m.hangs) = (None, hangs));
            world.end_writing(&name);
            world.end_job(id, "jobs run");
            if !hangs {
                world.after(0.0..=3.0, move |world| world.exit(&name, Some(Ending::RanJob)));
            }
        });
    }

    /// A runner that loses its registration cancels its job, and exits.
    pub fn check_deregistration(&mut self, name: &RunnerName, removed: bool) {
        let machine = self.cluster.pods.get(name);
        match machine.filter(|machine| machine.is_running()).map(|machine| machine.job) {
            Some(Some(job)) if removed => self.break_promise(format!(
                "job {job} was cancelled, since its runner {name} was deregistered"
            )),
            Some(None) if removed => {
                self.break_promise(format!("{name} was deregistered while its container ran"));
            }
            _ => {}
        }
    }

    fn has_job(&self, name: &RunnerName, id: u64) -> bool {
        self.cluster.pods.get(name).is_some_and(|machine| machine.job == Some(id))
    }

    fn is_running(&self, name: &RunnerName) -> bool {
        self.cluster.pods.get(name).is_some_and(Machine::is_running)
    }

    /// With code 0 whatever the cause, as `run.sh` does.
    fn exit(&mut self, name: &RunnerName, ending: Option<Ending>) {
        if self.is_running(name) {
            self.set_online(name, false);
            self.end_container(name, 0, ending);
        }
    }

    fn end_container(&mut self, name: &RunnerName, code: i32, ending: Option<Ending>) {
        let exit = Exit { code: Some(code), cause: "Completed".into() };
        self.record_end(name, (ending != Some(Ending::RanJob)).then_some(EndCause::NodeReclaimed));
        let log = RunnerLog { ending, has_exited: true };
        let is_deleted = self.cluster.pods[name].pod.deleting.is_some();
        if is_deleted && self.fault("sidecars that ignore SIGTERM", 5.0) {
            self.cluster.pods.entry(name.clone()).and_modify(|machine| machine.log = log);
            return;
        }
        self.edit_pod(name, |m| (m.pod.state, m.log) = (PodState::Ended(exit), log));
        if is_deleted {
            self.remove_pod(name);
        }
    }

    fn record_end(&mut self, name: &RunnerName, cause: Option<EndCause>) {
        let job = self.cluster.pods.get_mut(name).and_then(|machine| machine.unrecorded.take());
        if let Some(job) = job.filter(|_| self.is_equipped) {
            self.record_pod(job, cause);
        }
    }

    /// `config` is the id of the registration whose config the agent holds for the pod.
    pub fn change_pod(
        &mut self,
        name: &RunnerName,
        change: Change,
        (config, scale_set): (Option<u64>, Option<u64>),
    ) -> Effect {
        // A Secret is created even if its owner has gone.
        if !self.cluster.pods.contains_key(name) && change != Change::StoreConfig {
            return Effect::PodGone;
        }
        let now = self.now;
        match change {
            Change::StoreConfig => match config {
                Some(id) => self.store_config(name, id),
                None => self.break_promise(format!("{name} has no config to store")),
            },
            Change::RecordId(id) => self.edit_pod(name, |machine| {
                (machine.pod.runner_id, machine.pod.scale_set) = (Some(id), scale_set);
            }),
            Change::MarkStarted(_) => self.edit_pod(name, |machine| {
                (machine.pod.busy, machine.names_its_job) = (true, true);
            }),
            Change::RestoreLabels { .. } => self.edit_pod(name, |it| it.pod.is_edited = false),
            Change::MarkBusy(job) => self.edit_pod(name, |machine| {
                (machine.pod.busy, machine.pod.job_id) = (true, job.map(|(job, _)| job.id));
            }),
            Change::MarkRetiring => self.edit_pod(name, |machine| machine.pod.retiring = Some(now)),
            Change::Delete(grace) => self.delete_pod(name, grace),
        }
        Effect::Applied
    }

    pub fn delete_pod(&mut self, name: &RunnerName, grace: Grace) {
        let seconds = i64::from(grace.seconds());
        self.edit_pod(name, |machine| {
            machine.pod.deleting = Some(machine.pod.deleting.map_or(seconds, |it| it.min(seconds)));
        });
        let machine = &self.cluster.pods[name];
        match machine.job {
            Some(job) if grace != Grace::Guarded => {
                self.break_promise(format!("job {job} was killed with pod {name}"));
            }
            // A deletion stops sidecars and ends the budget's protection, even under the guard.
            Some(job) if machine.pod.job_id == Some(job) || machine.names_its_job => {
                self.break_promise(format!(
                    "pod {name} was deleted though it said that job {job} runs"
                ));
            }
            Some(_) => self.note("jobs saved by the guard", format_args!("{name}")),
            None if grace == Grace::Force => {
                self.note("pods removed by force", format_args!("{name}"));
                self.set_online(name, false);
                self.remove_pod(name);
            }
            None if !machine.has_node => self.remove_pod(name),
            None => {
                let name = name.clone();
                self.after(0.1..=2.0, move |world| world.stop_if_deleted(&name));
            }
        }
    }

    /// What the kubelet and the guard make of a deletion.
    fn stop_if_deleted(&mut self, name: &RunnerName) {
        let Some(machine) = self.cluster.pods.get(name).filter(|m| !m.is_silent) else { return };
        let Some(seconds) = machine.pod.deleting.filter(|_| machine.job.is_none()) else { return };
        if machine.hangs && seconds > Grace::SHORT_SECONDS.into() {
            return;
        }
        if machine.is_running() {
            self.end_container(name, 0, None);
            self.time_session_out(name.clone());
        } else if machine.pod.state != PodState::Running {
            self.remove_pod(name);
        }
    }

    fn time_session_out(&mut self, name: RunnerName) {
        self.after(10.0..=90.0, move |world| world.set_online(&name, false));
    }

    /// Takes a quarter of the pods. GitHub calls a lost runner busy until it gives its job up.
    pub fn lose_node(&mut self) {
        let way = self.rng.u8(..3);
        let on_nodes = self.cluster.pods.iter().filter(|(_, m)| m.has_node && !m.is_silent);
        for name in on_nodes.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            if !self.fault("pods lost with their nodes", 25.0) {
                continue;
            }
            self.time_session_out(name.clone());
            let job = self.cluster.pods.get_mut(&name).and_then(|machine| machine.job.take());
            if let Some(job) = job.filter(|job| self.github.jobs[job].runner.is_some()) {
                self.after(60.0..=1800.0, move |world| {
                    world.end_job(job, "jobs lost with their nodes");
                });
            }
            match way {
                0 => self.remove_pod(&name),
                1 => {
                    self.edit_pod(&name, |m| m.pod.disruption = Some(Disruption::NodeGoing));
                    self.end_container(&name, 143, None);
                }
                _ => self.fall_silent(name),
            }
        }
    }

    /// Kubernetes marks the pod after a while, and deletes it five minutes later, in vain.
    fn fall_silent(&mut self, name: RunnerName) {
        self.cluster.pods.entry(name.clone()).and_modify(|machine| machine.is_silent = true);
        self.after(40.0..=50.0, move |world| {
            world.edit_pod(&name, |machine| machine.pod.disruption = Some(Disruption::NodeLost));
            world.after(300.0..=300.0, move |world| {
                let seconds = Grace::Guarded.seconds().into();
                world.edit_pod(&name, |machine| _ = machine.pod.deleting.get_or_insert(seconds));
                // Only the deletion of the Node removes what nobody else has.
                world.after(1800.0..=3600.0, move |world| world.remove_pod(&name));
            });
        });
    }

    pub fn edit_pod(&mut self, name: &RunnerName, edit: impl FnOnce(&mut Machine)) {
        if let Some(machine) = self.cluster.pods.get_mut(name) {
            edit(machine);
            let pod = machine.pod.clone();
            self.say(format_args!("pod {name} is {:?}", pod.state));
            self.show(Watch::Pods, |planner, now| planner.handle(Event::PodApplied(pod), now));
        }
    }

    fn remove_pod(&mut self, name: &RunnerName) {
        self.record_end(name, Some(EndCause::PodVanished));
        self.leave_node(&Tenant::Runner(name.clone()));
        self.unmount(name);
        if let Some(Machine { pod, .. }) = self.cluster.pods.remove(name) {
            self.say(format_args!("pod {name} is gone"));
            self.show(Watch::Pods, move |planner, now| {
                planner.handle(
                    Event::PodDeleted { key: &pod.key, name: &pod.name, uid: &pod.uid },
                    now,
                )
            });
        }
    }
}
