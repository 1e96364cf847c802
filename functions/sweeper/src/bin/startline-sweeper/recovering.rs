//! Stores the events that GitHub failed to deliver.
//!
//! Their payloads are read from the delivery log. Asking GitHub to deliver them again would need
//! write access to the hook, and would fail again for as long as the webhook does.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;
use startline_model::{Fact, Scope, payload};
use startline_sweeper::{
    check,
    deliveries::{Entry, Failure, OVERLAP, Step},
    share::Part,
};

use crate::{
    asker::{Asker, Stop, is_shown},
    memory::{FollowedLog, Hooks},
};

/// A refusal costs budget, so it is not asked for on every pass.
const ASK_AGAIN_AFTER: SignedDuration = SignedDuration::from_mins(10);
const QUEUED_AT_MOST: SignedDuration = SignedDuration::from_hours(24);

pub async fn run(asker: &Asker<'_>) -> Result<(), Stop> {
    // First, as it needs none of the installation's budget.
    let mut any_log = asker.client.is_app() && follow(asker.as_app(), "/app/hook").await;
    let (url, mut refusal) = (&asker.area.url, None);
    let mut scopes = vec![url.scope.clone(), Scope::Organization(asker.area.owner().into())];
    scopes.dedup();
    for scope in scopes {
        let path = format!("{}/hooks", scope.api_path());
        let Hooks { ids, refused, .. } = hooks(asker, &path).await?;
        refusal = refusal.or(refused);
        for id in ids {
            any_log |= follow(asker.clone(), &format!("{path}/{id}")).await;
        }
    }
    let cause = match refusal {
        _ if any_log => return Ok(()),
        Some((_, said)) => format!(
            "GitHub does not show its hooks ({said}): give the credential \"Webhooks: read\" \
             (a classic token: the scope admin:org_hook, or repo for a repository)"
        ),
        None => {
            "it has no active hook for workflow_job: if an App's hook sends the events, give the \
                 sweeper that App's key; an enterprise's hook has no log"
                .into()
        }
    };
    Err(Stop::Denied(format!("failed deliveries are not recovered for {url}, as {cause}")))
}

/// False if there is no such log. One log's trouble does not keep the next from being read.
async fn follow(asker: Asker<'_>, hook: &str) -> bool {
    let follower = Follower::new(asker, hook);
    follower.follow().await.unwrap_or_else(|stop| {
        follower.asker.pass.note(follower.asker.area, Err(stop));
        true
    })
}

/// The hooks at `path` that are told of jobs.
async fn hooks(asker: &Asker<'_>, path: &str) -> Result<Hooks, Stop> {
    #[derive(Deserialize)]
    struct Hook {
        id: u64,
        active: bool,
        events: Vec<String>,
    }
    let (memory, now) = (asker.pass.memory, Timestamp::now());
    let key = format!("{} {path}", asker.client.budget_id());
    let known = memory.lock().hooks.get(&key).clone();
    if known.refused.as_ref().is_some_and(|(at, _)| now.duration_since(*at) < ASK_AGAIN_AFTER) {
        return Ok(known);
    }
    asker.pace()?;
    // GitHub allows 20 hooks for each event, so one page holds all in practice.
    let reply = asker.get(&format!("{path}?per_page=100"), known.etag.as_deref()).await?;
    let hooks = match (is_shown(&reply)?, reply.status) {
        (false, _) => Hooks { refused: Some((now, reply.summary())), ..Hooks::default() },
        (true, 304) => known,
        (true, _) => {
            let hears_jobs = |hook: &Hook| {
                hook.active
                    && hook.events.iter().any(|event| event == "workflow_job" || event == "*")
            };
            let ids = reply
                .json::<Vec<Hook>>()?
                .into_iter()
                .filter(hears_jobs)
                .map(|hook| hook.id)
                .collect();
            Hooks { ids, etag: reply.etag().map(Into::into), refused: None }
        }
    };
    *memory.lock().hooks.get(&key) = hooks.clone();
    Ok(hooks)
}

/// Follows one hook's delivery log.
struct Follower<'a> {
    asker: Asker<'a>,
    path: String,
    key: String,
}

impl<'a> Follower<'a> {
    fn new(asker: Asker<'a>, hook: &str) -> Self {
        let owner = if hook.starts_with("/app/") {
            asker.client.app_budget_id()
        } else {
            asker.host().into()
        };
        Self { key: format!("{owner}{hook}"), path: format!("{hook}/deliveries"), asker }
    }

    fn state<T>(&self, act: impl FnOnce(&mut FollowedLog) -> T) -> T {
        act(self.asker.pass.memory.lock().logs.get(&self.key))
    }

    /// False if there is no such log, as for an App without a webhook.
    async fn follow(&self) -> Result<bool, Stop> {
        if !self.asker.pass.take_log(&self.key) {
            return Ok(true);
        }
        self.state(|state| {
            // An unchanged top says nothing about what is still unread below it.
            state.top_etag.take_if(|_| state.log.next().is_some());
            state.log.begin();
        });
        while let Some(step) = self.state(|state| state.log.next()) {
            self.asker.pace()?;
            match step {
                Step::Read(cursor) if !self.read(cursor.as_deref()).await? => return Ok(false),
                Step::Read(_) => {}
                Step::Recover(failure) => {
                    let outcome = self.recover(&failure).await;
                    self.state(|state| match outcome {
                        Ok(()) => state.log.recovered(&failure),
                        Err(Stop::Paused) => {}
                        Err(_) => state.log.postpone(&failure),
                    });
                    self.asker.tolerate(outcome)?;
                }
            }
        }
        Ok(true)
    }

    async fn read(&self, cursor: Option<&str>) -> Result<bool, Stop> {
        let etag = self.state(|state| state.top_etag.clone()).filter(|_| cursor.is_none());
        let query = cursor.unwrap_or("per_page=100");
        let reply = self.asker.get(&format!("{}?{query}", self.path), etag.as_deref()).await?;
        if cursor.is_some() && matches!(reply.status, 400 | 422) {
            self.state(|state| state.log.lose_cursor());
            return Err(reply.unexpected().into());
        }
        if !is_shown(&reply)? {
            return Ok(false);
        }
        let entries: Vec<Entry> = if reply.status == 304 { Vec::new() } else { reply.json()? };
        let next = reply.next_page().and_then(|path| Some(path.split_once('?')?.1.to_owned()));
        let now = reply.github_time();
        self.state(|state| {
            if cursor.is_none() && reply.status == 200 {
                // A delivery that is still under way may yet be listed below this page.
                let reaches_back = entries
                    .last()
                    .is_some_and(|oldest| now.duration_since(oldest.delivered_at) > OVERLAP);
                state.top_etag =
                    reply.etag().filter(|_| next.is_none() || reaches_back).map(Into::into);
            }
            state.log.read(&entries, next.filter(|_| reply.status == 200), now);
        });
        Ok(true)
    }

    async fn recover(&self, failure: &Failure) -> Result<(), Stop> {
        let pass = self.asker.pass;
        let reply = self.asker.get(&format!("{}/{}", self.path, failure.id), None).await?;
        if !is_shown(&reply)? {
            tracing::warn!(
                delivery = failure.guid,
                "GitHub no longer shows a failed delivery ({})",
                reply.summary()
            );
            return Ok(());
        }
        let body = reply.json::<Value>()?["request"]["payload"].to_string();
        let fact = payload::parse(body.as_bytes()).unwrap_or_else(|error| {
            tracing::warn!(
                delivery = failure.guid,
                "a failed delivery cannot be recovered: {error}"
            );
            None
        });
        let fact = match fact {
            Some(fact) if failure.is_stale(reply.github_time()) => self.still_true(fact).await?,
            fact => fact,
        };
        if let Some(fact) = fact
            && pass.targets.recover(&fact).await?
        {
            pass.report.lock().recovered += 1;
            tracing::info!(
                delivery = failure.guid,
                job = fact.job.id,
                stage = fact.stage.as_str(),
                "recovered a failed delivery"
            );
        }
        Ok(())
    }

    /// An old event must not start a runner for a job that has long since ended.
    async fn still_true(&self, fact: Fact) -> Result<Option<Fact>, Stop> {
        let (pass, host, job) = (self.asker.pass, &fact.job.host, &fact.sighting.job);
        if !pass.targets.of(&fact.job).is_empty() {
            return Ok(Some(fact));
        }
        let area = pass
            .area_of(host, &job.repository)
            .filter(|_| check::is_worth_storing(&fact, pass.namespaces));
        let Some(area) = area else { return Ok(None) };
        let asker = Asker::new(pass, area, Part::Deliveries).await?;
        let Some(current) = asker.job(&job.repository, fact.job.id).await? else {
            // A needless runner does less harm than a lost job, until GitHub gives the job up.
            let is_young = |at| pass.started.duration_since(at) < QUEUED_AT_MOST;
            return Ok(fact.sighting.at.is_none_or(is_young).then_some(fact));
        };
        let fact = current.as_read(host, &job.repository, job.enterprise.as_deref());
        Ok(check::is_worth_storing(&fact, pass.namespaces).then_some(fact))
    }
}
