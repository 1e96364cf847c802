//! The state that one pass stores for the next, in a ConfigMap. Its keys and formats outlive
//! upgrades.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Client, Resource,
    api::{GetParams, Patch, PatchParams},
    core::Request,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use startline_cluster::{client::status, names::SWEEPER_STATE};
use startline_function::{ServiceError, Store};

use crate::{
    deliveries::Log, report::Report, runs::Runs, scan::Scan, share::Share, targets::MOST_AHEAD,
};

const STATE_KEY: &str = "state.json";
const REPORT_KEY: &str = "report.json";
/// How long an unused entry is kept. GitHub keeps no delivery for longer.
const KEEP_UNUSED: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A ConfigMap holds 1 MiB, the report included.
const LARGEST_STATE: usize = 800 * 1024;

/// The enterprise of each organization, by `host/organization`, as deliveries have named it.
/// GitHub's REST API tells neither this nor an enterprise's organizations.
pub type Enterprises = BTreeMap<String, String>;

#[derive(Default, Serialize)]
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
    /// For an App's log: the App's ETag, and whether it subscribes to jobs.
    pub app: Option<(String, bool)>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScanState {
    pub scan: Scan,
    pub pushes_etag: Option<String>,
    /// The ETag of an empty list of runs. GitHub's ETags cover the token and the body but not the
    /// URL, so this one makes every idle repository free. Should that change, it only costs budget.
    pub no_runs_etag: Option<String>,
    /// The same for a run without jobs.
    pub no_jobs_etag: Option<String>,
    /// By run: the ETag of a list of jobs in which none waits for us, and when it was last used.
    pub jobs_etags: BTreeMap<u64, (Timestamp, String)>,
    /// A hash of the sets. Another set may want the jobs that those ETags skip.
    pub routes: String,
    /// By repository. Forgetting one costs only calls.
    runs: ExpiringMap<Runs>,
    /// By repository and run: when a check of its jobs last failed.
    pub failed_checks: BTreeMap<String, Timestamp>,
}

impl ScanState {
    pub fn runs(&mut self, repository: &str) -> &mut Runs {
        self.runs.get(repository)
    }

    /// Drops half of what only saves calls. False if there is none.
    fn shrink(&mut self) -> bool {
        let had_any = !self.jobs_etags.is_empty() || !self.runs.0.is_empty();
        let mut keep = [false, true].into_iter().cycle();
        self.jobs_etags.retain(|_, _| keep.next() == Some(true));
        let mut keep = [false, true].into_iter().cycle();
        self.runs.0.retain(|_, _| keep.next() == Some(true));
        had_any
    }
}

/// A ConfigMap without its metadata, which could fail to be read.
#[derive(Deserialize)]
struct Data {
    #[serde(default)]
    data: BTreeMap<String, String>,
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
    pub async fn load(store: &Store, report: &Mutex<Report>) -> Result<Self, ServiceError> {
        let namespace = &store.namespaces()[0];
        let read = |client: Client| async move {
            let request = maps(namespace).get(SWEEPER_STATE, &GetParams::default());
            match client.request::<Data>(request.map_err(kube::Error::BuildRequest)?).await {
                Err(error) if status(&error) == Some(404) => Ok(None),
                found => found.map(Some),
            }
        };
        let name = format!("the ConfigMap {namespace}/{SWEEPER_STATE}");
        let found = store.cluster().call(&format!("read {name}"), read).await?;
        let Data { data } = found.ok_or_else(|| {
            ServiceError::new(format!(
                "{name} is missing: helm upgrade of the startline chart makes it"
            ))
        })?;
        let (state, dropped) =
            Self::read(data.get(STATE_KEY).map_or("{}", String::as_str), Timestamp::now());
        if !dropped.is_empty() {
            report.lock().add_off(&format!(
                "{name} held state that cannot be used, which starts afresh; let only the sweeper write it: {}",
                dropped.join(", ")
            ));
        }
        Ok(state)
    }

    /// The state, and the names of the parts of `text` that it leaves out.
    fn read(text: &str, now: Timestamp) -> (Self, Vec<String>) {
        let Ok(sections) = serde_json::from_str(text) else {
            return (Self::default(), vec![STATE_KEY.into()]);
        };
        let mut reader = Reader { sections, now, dropped: Vec::new() };
        let mut state = Self {
            shares: reader.section("shares"),
            enterprises: reader.section("enterprises"),
            hooks: ExpiringMap(reader.section("hooks")),
            logs: ExpiringMap(reader.section("logs")),
            scans: ExpiringMap(reader.section("scans")),
        };
        // A limit too low for any call would otherwise never be corrected.
        state.shares.retain(|_, share| !share.is_over(now));
        (state, reader.dropped)
    }

    pub async fn save(mut self, store: &Store, report: &Report) -> Result<(), ServiceError> {
        let namespace = &store.namespaces()[0];
        let (state, report) = (self.prune_to_json(Timestamp::now()), json!(report).to_string());
        let patch = Patch::Merge(json!({"data": {STATE_KEY: state, REPORT_KEY: report}}));
        let write = async |client: Client| {
            let request = maps(namespace).patch(SWEEPER_STATE, &PatchParams::default(), &patch);
            client.request_text(request.map_err(kube::Error::BuildRequest)?).await
        };
        let what = format!("write the ConfigMap {namespace}/{SWEEPER_STATE}");
        store.cluster().call(&what, &write).await.map(drop)
    }

    /// JSON that fits in the ConfigMap. A log that is dropped for lack of room is read again from
    /// the top.
    fn prune_to_json(&mut self, now: Timestamp) -> String {
        self.shares.retain(|_, share| !share.is_over(now));
        self.hooks.forget_unused(now);
        self.logs.forget_unused(now);
        self.scans.forget_unused(now);
        for (_, scan) in self.scans.0.values_mut() {
            scan.runs.forget_unused(now);
            scan.runs.0.retain(|_, (_, runs)| !runs.is_empty());
        }
        loop {
            let text = json!(self).to_string();
            if text.len() <= LARGEST_STATE {
                return text;
            }
            if self.scans.0.values_mut().fold(false, |any, (_, scan)| any | scan.shrink()) {
                continue;
            }
            if !(self.logs.forget_largest() || self.scans.forget_largest()) {
                return json!(Self { shares: std::mem::take(&mut self.shares), ..Self::default() })
                    .to_string();
            }
            tracing::warn!(
                "the sweeper's state outgrew its ConfigMap, so a part of it starts afresh"
            );
        }
    }
}

fn maps(namespace: &str) -> Request {
    Request::new(ConfigMap::url_path(&(), Some(namespace)))
}

/// Takes stored state apart, and leaves out each entry that is undecodable or from the future.
struct Reader {
    sections: Map<String, Value>,
    now: Timestamp,
    dropped: Vec<String>,
}

impl Reader {
    fn section<T: DeserializeOwned>(&mut self, name: &str) -> BTreeMap<String, T> {
        let entries = match self.sections.remove(name) {
            Some(Value::Object(entries)) => entries,
            other => {
                self.dropped.extend(other.map(|_| name.to_owned()));
                Map::new()
            }
        };
        let read = |(key, value): (String, Value)| {
            let entry = T::deserialize(&value).ok().filter(|_| !is_ahead(&value, self.now));
            self.dropped.extend(entry.is_none().then(|| format!("{name} of {key}")));
            Some((key, entry?))
        };
        entries.into_iter().filter_map(read).collect()
    }
}

/// Whether it holds a time in the future, until which the sweeper would wait.
fn is_ahead(value: &Value, now: Timestamp) -> bool {
    match value {
        Value::String(text) => {
            text.parse::<Timestamp>().is_ok_and(|at| at.duration_since(now) > MOST_AHEAD)
        }
        Value::Array(items) => items.iter().any(|item| is_ahead(item, now)),
        Value::Object(fields) => fields.values().any(|field| is_ahead(field, now)),
        _ => false,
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

    #[test]
    fn what_only_saves_calls_goes_before_a_log() {
        let mut state = State::default();
        state.log("log").top_etag = Some("x".repeat(LARGEST_STATE / 2));
        let etag = |run| (run, (Timestamp::now(), "x".repeat(1024)));
        state.scan("acme").jobs_etags = (0..1000).map(etag).collect();
        let (mut state, dropped) =
            State::read(&state.prune_to_json(Timestamp::now()), Timestamp::now());
        assert!(dropped.is_empty() && state.log("log").top_etag.is_some());
        assert_eq!(state.scan("acme").jobs_etags.len(), 250);
    }

    #[test]
    fn an_odd_entry_is_named_and_costs_no_other() {
        let now = Timestamp::now();
        let stored = json!({
            "shares": {"token": {"blocked_until": "9999-01-01T00:00:00Z"}},
            "hooks": 7,
            "logs": {"odd": [now, {"log": {"failures": 1}}], "worse": [now, 1], "fine": [now, {"top_etag": "e"}]},
        });
        let (mut state, dropped) = State::read(&stored.to_string(), now);
        assert_eq!(dropped, ["shares of token", "hooks", "logs of odd", "logs of worse"]);
        assert_eq!(state.log("fine").top_etag.as_deref(), Some("e"));
    }
}
