//! What one pass leaves for the next, in a ConfigMap.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use startline_cluster::names::SWEEPER_STATE;
use startline_function::{Fault, Store};
use startline_sweeper::{deliveries::Log, scan::Scan, share::Share};

use crate::{areas::Enterprises, report::Report};

const STATE_KEY: &str = "state.json";
const REPORT_KEY: &str = "report.json";
/// No delivery is kept for longer, so an older place in a log is worth nothing.
const KEEP_UNUSED: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A ConfigMap holds 1 MiB, the report included.
const LARGEST_STATE: usize = 800 * 1024;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// By budget id.
    pub shares: BTreeMap<String, Share>,
    pub enterprises: Enterprises,
    /// By the URL of a repository's or organization's hooks.
    pub hooks: Kept<Hooks>,
    /// By the log's URL.
    pub logs: Kept<FollowedLog>,
    /// By the area's URL.
    pub scans: Kept<AreaScan>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hooks {
    pub ids: Vec<u64>,
    pub etag: Option<String>,
    /// When and how GitHub last refused to list them.
    pub refused: Option<(Timestamp, String)>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FollowedLog {
    pub log: Log,
    pub top_etag: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AreaScan {
    pub scan: Scan,
    pub pushes_etag: Option<String>,
    /// The tag of a list without runs. GitHub's tags cover the token and the body but not the URL,
    /// so this one makes every idle repository free. Should that change, it only costs budget.
    pub no_runs_etag: Option<String>,
    /// By run: the tag of a list of jobs in which none waits for us, and when it was last used.
    pub jobs_etags: BTreeMap<u64, (Timestamp, String)>,
    /// A hash of the sets. Another set may want the jobs that those tags hide.
    pub routes: String,
}

/// Values that are forgotten when no pass has used them for a week.
#[derive(Default, Serialize, Deserialize)]
pub struct Kept<T>(BTreeMap<String, (Timestamp, T)>);

impl<T: Default> Kept<T> {
    pub fn get(&mut self, key: &str) -> &mut T {
        let (used, value) = self.0.entry(key.into()).or_default();
        *used = Timestamp::now();
        value
    }

    fn forget_unused(&mut self, now: Timestamp) {
        self.0.retain(|_, (used, _)| now.duration_since(*used) < KEEP_UNUSED);
    }
}

impl<T: Serialize> Kept<T> {
    fn forget_largest(&mut self) -> bool {
        let largest = self.0.iter().max_by_key(|(_, value)| json!(value).to_string().len());
        largest.map(|(key, _)| key.clone()).is_some_and(|key| self.0.remove(&key).is_some())
    }
}

impl Memory {
    /// Without it no pass may run: it would not know what the last ones spent.
    pub async fn load(store: &Store) -> Result<Self, Fault> {
        let namespace = &store.namespaces()[0];
        let read = |client| async {
            Api::<ConfigMap>::namespaced(client, namespace).get_opt(SWEEPER_STATE).await
        };
        let name = format!("the ConfigMap {namespace}/{SWEEPER_STATE}");
        let found = store.cluster().call(&format!("read {name}"), read).await?;
        let found = found.ok_or_else(|| {
            Fault::new(format!("{name} is missing: helm upgrade of the startline chart makes it"))
        })?;
        let text = found.data.and_then(|mut data| data.remove(STATE_KEY));
        Ok(serde_json::from_str(text.as_deref().unwrap_or("{}")).unwrap_or_else(|error| {
            tracing::warn!("starting afresh, as {name} cannot be understood: {error}");
            Self::default()
        }))
    }

    pub async fn save(mut self, store: &Store, report: &Report) -> Result<(), Fault> {
        let namespace = &store.namespaces()[0];
        let patch = Patch::Merge(
            json!({"data": {STATE_KEY: self.fitted(Timestamp::now()), REPORT_KEY: json!(report).to_string()}}),
        );
        let params = PatchParams::default();
        let write = |client| async {
            Api::<ConfigMap>::namespaced(client, namespace)
                .patch(SWEEPER_STATE, &params, &patch)
                .await
        };
        store
            .cluster()
            .call(&format!("write the ConfigMap {namespace}/{SWEEPER_STATE}"), write)
            .await
            .map(drop)
    }

    /// As JSON that fits. A log that is forgotten for lack of room is read again from the top.
    fn fitted(&mut self, now: Timestamp) -> String {
        self.shares.retain(|_, share| !share.is_over(now));
        self.hooks.forget_unused(now);
        self.logs.forget_unused(now);
        self.scans.forget_unused(now);
        loop {
            let text = json!(self).to_string();
            if text.len() <= LARGEST_STATE
                || !(self.logs.forget_largest() || self.scans.forget_largest())
            {
                return text;
            }
            tracing::warn!(
                "the sweeper's state outgrew its ConfigMap, so a part of it starts afresh"
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_that_is_too_large_or_long_unused_is_dropped() {
        let mut memory = Memory::default();
        memory.logs.get("small");
        memory.logs.get("huge").top_etag = Some("x".repeat(LARGEST_STATE));
        let text = memory.fitted(Timestamp::now());
        assert!(text.contains("small") && !text.contains("huge"));
        assert!(!memory.fitted(Timestamp::now() + KEEP_UNUSED).contains("small"));
    }
}
