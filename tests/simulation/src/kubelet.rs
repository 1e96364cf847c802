//! Pods and the runners in them, with the promises that only a node can check.

use startline_model::{Problem, Reason, RunnerName, SetKey};
use startline_planner::{Change, Effect, Exit, Grace, Pod, PodState};

use crate::{agent::Watch, world::World};

pub struct Machine {
    pub pod: Pod,
    has_node: bool,
    /// The id of the registration whose config is in its Secret.
    config: Option<u64>,
    job: Option<u64>,
}

impl Machine {
    fn is_live(&self) -> bool {
        self.pod.deleting.is_none() && !matches!(self.pod.state, PodState::Ended(_))
    }
}

impl World {
    pub fn create_pod(&mut self, key: SetKey, name: RunnerName, template: String) {
        if self.cluster.pods.contains_key(&name) {
            return;
        }
        self.note("pods", format_args!("{name}"));
        self.cluster.names_used.insert(name.clone());
        let pod = Pod {
            key: key.clone(),
            name: name.clone(),
            created: self.now,
            template,
            runner_id: None,
            busy: false,
            job_id: None,
            retiring: None,
            deleting: None,
            state: PodState::Starting,
        };
        self.cluster
            .pods
            .insert(name.clone(), Machine { pod, has_node: false, config: None, job: None });
        self.check_caps(&key);
        let (state, wait) = if self.fault("pods that wait for a node", 5.0) {
            (PodState::Unschedulable("no node".into()), 60.0..=480.0)
        } else if self.fault("pods stuck on their image", 0.5) {
            (PodState::Stuck(Problem::new(Reason::ImagePullFailed, "no image")), 10.0..=900.0)
        } else {
            (PodState::Starting, 1.0..=10.0)
        };
        self.edit_pod(&name, |machine| machine.pod.state = state);
        self.after(wait, move |world| {
            world.edit_pod(&name, |machine| machine.has_node = true);
            world.boot(name);
        });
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

    pub fn store_config(&mut self, name: RunnerName, id: u64) {
        self.edit_pod(&name, |machine| _ = machine.config.get_or_insert(id));
        self.boot(name);
    }

    fn boot(&mut self, name: RunnerName) {
        let can_start =
            |m: &&Machine| m.has_node && m.is_live() && m.pod.state != PodState::Running;
        let Some(id) = self.cluster.pods.get(&name).filter(can_start).and_then(|m| m.config) else {
            return;
        };
        self.edit_pod(&name, |machine| machine.pod.state = PodState::Running);
        self.after(1.0..=6.0, move |world| {
            if !world.github.knows(&name, id) || world.fault("runners that crash at once", 1.0) {
                world.exit(&name);
            } else if world.is_running(&name) && !world.fault("runners that stay offline", 1.0) {
                world.set_online(&name, true);
            }
        });
    }

    pub fn run_job(&mut self, name: &RunnerName, id: u64) {
        self.cluster.pods.entry(name.clone()).and_modify(|machine| machine.job = Some(id));
        let (name, length) =
            (name.clone(), if self.chance(10.0) { 300.0..=2400.0 } else { 1.0..=200.0 });
        self.after(length, move |world| {
            let Some(machine) = world.cluster.pods.get_mut(&name).filter(|m| m.job == Some(id))
            else {
                return;
            };
            machine.job = None;
            let is_deleted = machine.pod.deleting.is_some();
            world.end_job(id, "jobs run");
            if is_deleted || !world.fault("runners that hang after their job", 1.0) {
                world.after(0.0..=3.0, move |world| world.exit(&name));
            }
        });
    }

    /// A runner that GitHub has let go of finds out sooner or later.
    pub fn notice_deregistration(&mut self, name: RunnerName) {
        self.after(1.0..=120.0, move |world| {
            if world.cluster.pods.get(&name).is_some_and(|machine| machine.job.is_none()) {
                world.exit(&name);
            }
        });
    }

    fn is_running(&self, name: &RunnerName) -> bool {
        self.cluster.pods.get(name).is_some_and(|machine| machine.pod.state == PodState::Running)
    }

    /// With code 0 whatever the cause, as `run.sh` does.
    fn exit(&mut self, name: &RunnerName) {
        if !self.is_running(name) {
            return;
        }
        self.set_online(name, false);
        let exit = Exit { code: Some(0), cause: "Completed".into() };
        self.edit_pod(name, |machine| machine.pod.state = PodState::Ended(exit));
        if self.cluster.pods[name].pod.deleting.is_some() {
            self.remove_pod(name);
        }
    }

    pub fn change_pod(&mut self, name: &RunnerName, change: Change) -> Effect {
        if !self.cluster.pods.contains_key(name) {
            return Effect::PodGone;
        }
        let now = self.now;
        match change {
            Change::MarkBusy(job) => self.edit_pod(name, |machine| {
                (machine.pod.busy, machine.pod.job_id) = (true, job.map(|(job, _)| job.id));
            }),
            Change::MarkRetiring => self.edit_pod(name, |machine| machine.pod.retiring = Some(now)),
            Change::Delete(grace) => self.delete_pod(name, grace),
        }
        Effect::Applied
    }

    pub fn delete_pod(&mut self, name: &RunnerName, grace: Grace) {
        let seconds = if grace == Grace::Short { Grace::SHORT_SECONDS.into() } else { 432_000 };
        self.edit_pod(name, |machine| machine.pod.deleting = Some(seconds));
        let machine = &self.cluster.pods[name];
        match machine.job {
            Some(job) if grace == Grace::Short => {
                self.break_promise(format!("job {job} was killed with pod {name}"));
            }
            // The guard in the pod is the last line of defence, not a way to retire runners.
            Some(job) if machine.pod.job_id == Some(job) => {
                self.break_promise(format!(
                    "pod {name} was deleted though it said that job {job} runs"
                ));
            }
            Some(_) => self.note("jobs saved by the guard", format_args!("{name}")),
            None if self.is_running(name) => self.exit(name),
            None => self.remove_pod(name),
        }
    }

    /// GitHub calls a lost runner busy until it gives its job up.
    pub fn lose_node(&mut self) {
        for name in self.cluster.pods.keys().cloned().collect::<Vec<_>>() {
            if self.fault("pods lost with their nodes", 25.0) {
                self.set_online(&name, false);
                if let Some(job) = self.cluster.pods[&name].job {
                    self.after(60.0..=1800.0, move |world| {
                        world.end_job(job, "jobs lost with their nodes")
                    });
                }
                self.remove_pod(&name);
            }
        }
    }

    pub fn edit_pod(&mut self, name: &RunnerName, edit: impl FnOnce(&mut Machine)) {
        if let Some(machine) = self.cluster.pods.get_mut(name) {
            edit(machine);
            let pod = machine.pod.clone();
            self.say(format_args!("pod {name} is {:?}", pod.state));
            self.show(Watch::Pods, |planner, now| planner.put_pod(pod, now));
        }
    }

    fn remove_pod(&mut self, name: &RunnerName) {
        if let Some(Machine { pod, .. }) = self.cluster.pods.remove(name) {
            self.say(format_args!("pod {name} is gone"));
            self.show(Watch::Pods, move |planner, _| planner.forget_pod(&pod.key, &pod.name));
        }
    }
}
