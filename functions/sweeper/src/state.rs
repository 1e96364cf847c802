//! The state that one pass stores for the next, in a ConfigMap. Its keys and formats outlive
//! upgrades.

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
use startline_function::{ServiceError, Store};

use crate::{deliveries::Log, report::Report, scan::Scan, share::Share};

const STATE_KEY: &str = "state.json";
const REPORT_KEY: &str = "report.json";
/// How long an unused entry is kept. GitHub keeps no delivery for longer.
const KEEP_UNUSED: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A ConfigMap holds 1 MiB, the report included.
const LARGEST_STATE: usize = 800 * 1024;

/// The enterprise of each organization, by `host/organization`, as deliveries have named it.
/// GitHub's REST API tells neither this nor an enterprise's organizations.
pub type Enterprises = BTreeMap<String, String>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// By budget id.
    shares: BTreeMap<String, Share>,
    enterprises: Enterprises,
    /// By budget id and the path of the list.
    hooks: ExpiringMap<HookList>,
    /// By the host, or the App's budget id, and the webhook's path.
    logs: ExpiringMap<LogState>,
    /// By the URL of the organization or repository.
    scans: ExpiringMap<ScanState>,
}

/// The webhooks of a repository or organization that send jobs.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HookList {
    pub ids: Vec<u64>,
    pub etag: Option<String>,
    /// When and how GitHub last refused to list them.
    pub refused: Option<(Timestamp, String)>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LogState {
    pub log: Log,
    /// The ETag of the log's first page.
    pub top_etag: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScanState {
    pub scan: Scan,
    pub pushes_etag: Option<String>,
    /// The ETag of an empty list of runs. GitHub's ETags cover the token and the body but not the
    /// URL, so this one makes every idle repository free. Should that change, it only costs budget.
    pub no_runs_etag: Option<String>,
    /// By run: the ETag of a list of jobs in which none waits for us, and when it was last used.
    pub jobs_etags: BTreeMap<u64, (Timestamp, String)>,
    /// A hash of the sets. Another set may want the jobs that those ETags skip.
    pub routes: String,
}

/// Values that are forgotten when no pass has used them for a week.
#[derive(Default, Serialize, Deserialize)]
struct ExpiringMap<T>(BTreeMap<String, (Timestamp, T)>);

impl<T: Default> ExpiringMap<T> {
    fn get(&mut self, key: &str) -> &mut T {
        let (used, value) = self.0.entry(key.into()).or_default();
        *used = Timestamp::now();
        value
    }

    fn forget_unused(&mut self, now: Timestamp) {
        self.0.retain(|_, (used, _)| now.duration_since(*used) < KEEP_UNUSED);
    }
}

impl<T: Serialize> ExpiringMap<T> {
    fn forget_largest(&mut self) -> bool {
        let largest = self.0.iter().max_by_key(|(_, value)| json!(value).to_string().len());
        largest.map(|(key, _)| key.clone()).is_some_and(|key| self.0.remove(&key).is_some())
    }
}

impl State {
    pub fn share(&mut self, budget_id: String) -> &mut Share {
        self.shares.entry(budget_id).or_default()
    }

    pub fn hooks(&mut self, key: &str) -> &mut HookList {
        self.hooks.get(key)
    }

    pub fn log(&mut self, key: &str) -> &mut LogState {
        self.logs.get(key)
    }

    pub fn scan(&mut self, url: &str) -> &mut ScanState {
        self.scans.get(url)
    }

    pub fn enterprises(&self) -> &Enterprises {
        &self.enterprises
    }

    pub fn enterprise(&self, host: &str, repository: &str) -> Option<String> {
        self.enterprises.get(&organization_key(host, repository)).cloned()
    }

    pub fn set_enterprise(&mut self, host: &str, repository: &str, slug: &str) {
        self.enterprises.insert(organization_key(host, repository), slug.into());
    }

    /// Reads the ConfigMap. No pass may run without it: it records the calls of earlier passes.
    pub async fn load(store: &Store) -> Result<Self, ServiceError> {
        let namespace = &store.namespaces()[0];
        let read = |client| async {
            Api::<ConfigMap>::namespaced(client, namespace).get_opt(SWEEPER_STATE).await
        };
        let name = format!("the ConfigMap {namespace}/{SWEEPER_STATE}");
        let found = store.cluster().call(&format!("read {name}"), read).await?;
        let found = found.ok_or_else(|| {
            ServiceError::new(format!(
                "{name} is missing: helm upgrade of the startline chart makes it"
            ))
        })?;
        let text = found.data.and_then(|mut data| data.remove(STATE_KEY));
        Ok(serde_json::from_str(text.as_deref().unwrap_or("{}")).unwrap_or_else(|error| {
            tracing::warn!("starting afresh, as {name} cannot be understood: {error}");
            Self::default()
        }))
    }

    pub async fn save(mut self, store: &Store, report: &Report) -> Result<(), ServiceError> {
        let namespace = &store.namespaces()[0];
        let (state, report) = (self.prune_to_json(Timestamp::now()), json!(report).to_string());
        let patch = Patch::Merge(json!({"data": {STATE_KEY: state, REPORT_KEY: report}}));
        let write = |client| async {
            let maps = Api::<ConfigMap>::namespaced(client, namespace);
            maps.patch(SWEEPER_STATE, &PatchParams::default(), &patch).await
        };
        let what = format!("write the ConfigMap {namespace}/{SWEEPER_STATE}");
        store.cluster().call(&what, write).await.map(drop)
    }

    /// JSON that fits in the ConfigMap. A log that is dropped for lack of room is read again from
    /// the top.
    fn prune_to_json(&mut self, now: Timestamp) -> String {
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

fn organization_key(host: &str, repository: &str) -> String {
    format!("{host}/{}", repository.split('/').next().unwrap_or_default().to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_that_is_too_large_or_long_unused_is_dropped() {
        let mut state = State::default();
        state.logs.get("small");
        state.logs.get("huge").top_etag = Some("x".repeat(LARGEST_STATE));
        let text = state.prune_to_json(Timestamp::now());
        assert!(text.contains("small") && !text.contains("huge"));
        assert!(!state.prune_to_json(Timestamp::now() + KEEP_UNUSED).contains("small"));
    }
}
