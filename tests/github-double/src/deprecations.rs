//! When each version of the runner stops getting jobs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;

use crate::{Github, api::Reply, render};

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

impl Github {
    /// Announces a version's end. The double's own runners have no version, and are not affected.
    pub fn deprecate_runner(&self, version: &str, at: Timestamp) {
        self.shared.update(|world| world.deprecations.0.insert(version.into(), at));
    }
}
