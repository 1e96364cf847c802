//! Registered runners.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    Github, Scope,
    auth::owned,
    world::{World, random_text},
};

#[derive(Clone, Debug)]
pub struct Runner {
    pub id: u64,
    pub name: String,
    pub scope: Scope,
    pub group: u64,
    pub labels: Vec<String>,
    pub online: bool,
    /// The job that makes it busy. A runner that dies mid-job stays busy until the job is concluded.
    pub job: Option<u64>,
    pub registered_at: Timestamp,
    /// How often its JIT config was presented. More than once is a fault of whoever holds it.
    pub connections: u32,
    pub(crate) secret: String,
    pub(crate) last_poll: Option<Timestamp>,
}

impl Runner {
    pub fn is_idle(&self) -> bool {
        self.online && self.job.is_none()
    }
}

#[derive(Default)]
pub(crate) struct Runners {
    pub live: BTreeMap<u64, Runner>,
    pub removed: BTreeMap<u64, Runner>,
}

impl Runners {
    pub fn named(&self, name: &str) -> Option<&Runner> {
        self.live.values().find(|runner| runner.name == name)
    }

    pub fn ever(&self, id: u64) -> Option<&Runner> {
        self.live.get(&id).or_else(|| self.removed.get(&id))
    }

    pub fn remove(&mut self, id: u64) {
        self.removed.extend(self.live.remove_entry(&id));
    }
}

impl World {
    pub fn register(
        &mut self,
        scope: Scope,
        name: &str,
        group: u64,
        labels: Vec<String>,
    ) -> Runner {
        let runner = Runner {
            id: self.next_id(),
            name: name.into(),
            scope,
            group,
            labels,
            online: false,
            job: None,
            registered_at: self.now(),
            connections: 0,
            secret: random_text(24),
            last_poll: None,
        };
        self.runners.live.insert(runner.id, runner.clone());
        runner
    }
}

impl Github {
    /// The runners registered now, in every scope.
    pub fn runners(&self) -> Vec<Runner> {
        self.shared.read(|world| world.runners.live.values().cloned().collect())
    }

    /// The runners that were deleted, or deregistered after their job.
    pub fn removed_runners(&self) -> Vec<Runner> {
        self.shared.read(|world| world.runners.removed.values().cloned().collect())
    }

    pub fn runner(&self, name: &str) -> Option<Runner> {
        self.shared.read(|world| world.runners.named(name).cloned())
    }

    /// Registers an offline runner without a REST call, and returns its JIT config.
    pub fn add_runner(&self, scope: &str, name: &str, labels: &[&str]) -> String {
        self.shared.update(|world| {
            let runner = world.register(scope.into(), name, 1, owned(labels));
            world.jit_config(&runner)
        })
    }

    /// Deletes a runner as an administrator can, even a busy one.
    pub fn remove_runner(&self, name: &str) {
        self.shared.update(|world| {
            world.runners.remove(world.runners.named(name).expect("no such runner").id)
        });
    }

    /// Changes how GitHub sees a runner, without the runner noticing.
    pub fn set_online(&self, name: &str, online: bool) {
        self.shared.update(|world| {
            let runner = world.runners.live.values_mut().find(|runner| runner.name == name);
            runner.expect("no such runner").online = online;
        });
    }
}
