//! When each version of the runner stops getting jobs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;

use crate::{Github, api::Reply, render, world::World};

#[derive(Default)]
pub(crate) struct Deprecations(BTreeMap<String, Timestamp>);

impl Deprecations {
    pub fn of(&self, version: &str) -> Reply {
        let end = self.0.get(version).copied().map(render::time);
        Reply::ok(&json!({
            "runner_version": version, "registration_deprecates_at": null, "runtime_deprecates_at": end,
        }))
    }
}

impl World {
    /// What a runner is told when it polls, if its version's time is up.
    pub fn version_refusal(&self, runner: u64) -> Option<String> {
        let version = self.runners.known(runner).version.as_ref()?;
        self.deprecations.0.get(version).filter(|end| **end <= self.now())?;
        Some(format!("Runner version v{version} is deprecated and cannot receive messages."))
    }
}

impl Github {
    /// Announces a version's end, from which on its runners are refused.
    pub fn deprecate_runner(&self, version: &str, at: Timestamp) {
        self.shared.update(|world| world.deprecations.0.insert(version.into(), at));
    }
}
