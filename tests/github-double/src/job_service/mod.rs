//! The job service, which GitHub's real runner talks to: token, session, long poll, acquire, renew
//! and complete. Each runner has its own base URL, which its JIT config names.

mod job_message;
mod logs;

use std::{sync::Arc, time::Duration};

use jiff::SignedDuration;
use jsonwebtoken::{Algorithm, Validation};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

pub use job_message::Step;

use crate::{
    Refused, Runner,
    api::{Reply, Request},
    dispatch::Offer,
    jit_config::RUNNER_KEY,
    world::{Shared, World},
};

pub(crate) const ROUTE_PREFIX: &str = "/_runner/";
/// Shorter than the silence after which a runner counts as offline.
const LONGEST_POLL: Duration = Duration::from_secs(10);
const JOB_LOCK: SignedDuration = SignedDuration::from_mins(10);

/// The GUID that stands for one of our ids.
pub(crate) fn guid(id: u64) -> String {
    format!("00000000-0000-4000-8000-{id:012}")
}

/// Answers `<id>-<secret>/<call>`.
pub(crate) async fn respond(shared: &Arc<Shared>, route: &str, request: &Request) -> Reply {
    let (credential, call) = route.split_once('/').unwrap_or_default();
    let Ok(id) = shared.read(|world| world.identify(credential)) else {
        return Reply::not_found();
    };
    let needs_token = matches!(call, "session" | "message" | "acquirejob");
    let token = shared.read(|world| world.runners.known(id).secret.clone());
    if needs_token && request.header("authorization") != Some(&format!("Bearer {token}")) {
        return Reply::empty(401).header("www-authenticate", "Bearer");
    }
    let reply = match (request.method.as_str(), call) {
        ("GET", "message") => {
            shared.update(|world| world.note_poll(id, request));
            let message = timeout(LONGEST_POLL, when(shared, |world| world.next_message(id)));
            return message.await.unwrap_or(Reply::empty(202));
        }
        ("GET", "finished") => return when(shared, |world| world.finish_signal(id)).await,
        _ => shared.update(|world| world.serve_runner(id, call, request)),
    };
    if matches!(call, "acquirejob" | "renewjob") {
        sleep(shared.read(|world| world.options.quirks.acquire_takes)).await;
    }
    reply.unwrap_or_else(|refusal| refusal)
}

/// Holds a request until there is a reply.
async fn when(shared: &Shared, reply: impl Fn(&mut World) -> Option<Reply>) -> Reply {
    let mut changes = shared.changes.subscribe();
    loop {
        if let Some(reply) = shared.update_quietly(&reply) {
            return reply;
        }
        changes.changed().await.expect("the sender lives as long as the double");
    }
}

impl World {
    pub fn job_service_url(&self, runner: &Runner) -> String {
        let origin = self.options.job_service_origin(&self.origin);
        format!("{origin}{ROUTE_PREFIX}{}-{}/", runner.id, runner.secret)
    }

    fn serve_runner(&mut self, id: u64, call: &str, request: &Request) -> Result<Reply, Reply> {
        let body = match (request.method.as_str(), call) {
            ("POST", "token") => self.token(id, request)?,
            ("POST", "session") => self.open_session(id, &request.json()?)?,
            ("DELETE", "session") => {
                self.disconnect(id);
                json!({})
            }
            ("POST", "acquirejob") => self.acquire(id, &request.json()?)?,
            ("POST", "renewjob") => json!({"lockedUntil": self.now() + JOB_LOCK}),
            ("POST", "completejob") => self.complete_job(id, &request.json()?)?,
            _ => return self.serve_logs(id, call, request),
        };
        Ok(Reply::ok(&body))
    }

    fn token(&self, id: u64, request: &Request) -> Result<Value, Reply> {
        let mut form = form_urlencoded::parse(&request.body);
        let assertion = form.find(|(name, _)| name == "client_assertion").unwrap_or_default().1;
        let mut rules = Validation::new(Algorithm::RS256);
        rules.algorithms.push(Algorithm::PS256);
        (rules.sub, rules.validate_aud) = (Some(guid(id)), false);
        let is_signed =
            jsonwebtoken::decode::<Value>(&*assertion, &RUNNER_KEY.public, &rules).is_ok();
        let runner = self.runners.live.get(&id).filter(|_| is_signed);
        let runner = runner.ok_or(Reply::json(400, &json!({"error": "invalid_client"})))?;
        Ok(json!({"access_token": runner.secret, "token_type": "JWT", "expires_in": 3000}))
    }

    fn open_session(&mut self, id: u64, session: &Value) -> Result<Value, Reply> {
        let version = session["agent"]["version"].as_str().unwrap_or_default();
        match self.connect(id, version) {
            Ok(()) => {}
            Err(Refused::AlreadyUsed) => return Err(Reply::error(409, "A session exists")),
            Err(_) => return Err(Reply::error(403, "The runner is not registered")),
        }
        self.runners.known_mut(id).last_poll = Some(self.now());
        Ok(json!({"sessionId": guid(id), "ownerName": session["ownerName"]}))
    }

    fn note_poll(&mut self, id: u64, request: &Request) {
        let now = self.now();
        let runner = self.runners.known_mut(id);
        runner.last_poll = Some(now);
        runner
            .polls_disabling_update
            .push(request.param("disableUpdate").as_deref() == Some("true"));
    }

    fn next_message(&mut self, id: u64) -> Option<Reply> {
        let runner = self.runners.known(id);
        let job = runner.job.map(|job| &self.jobs.all[&job]);
        // After its job, a runner is about to exit and needs no news.
        let is_done = job.is_some_and(|job| job.completed_at.is_some() && !job.killed);
        if !self.runners.live.contains_key(&id) && !is_done {
            return Some(broker_error(404, "RunnerNotFound", "The runner was not found."));
        }
        if let Some(refusal) = self.version_refusal(id) {
            return Some(broker_error(403, "RunnerVersionTooOld", &refusal));
        }
        let service = self.job_service_url(runner);
        let runner = self.runners.known_mut(id);
        let (kind, body) = match (&mut runner.offer, runner.job) {
            (Some(Offer { job, sent: sent @ false, .. }), _) => {
                *sent = true;
                let request = json!({"runner_request_id": guid(*job), "run_service_url": service});
                ("RunnerJobRequest", request)
            }
            (_, Some(job)) if std::mem::take(&mut runner.must_cancel) => {
                ("JobCancellation", json!({"jobId": guid(job), "timeout": "00:05:00"}))
            }
            _ => return None,
        };
        let message =
            json!({"messageId": self.next_id(), "messageType": kind, "body": body.to_string()});
        Some(Reply::ok(&message))
    }

    fn acquire(&mut self, id: u64, request: &Value) -> Result<Value, Reply> {
        let offered = self.runners.live.get(&id).and_then(|runner| runner.offer.as_ref());
        let job = offered
            .map(|offer| offer.job)
            .filter(|job| request["jobMessageId"] == guid(*job) && self.jobs.queued.contains(job));
        let Some(job) = job else {
            let (source, message) = ("actions-run-service", "The job is not this runner's.");
            let refusal = json!({"source": source, "statusCode": 409, "errorMessage": message});
            return Err(Reply::json(409, &refusal));
        };
        self.start_job(job, id);
        Ok(self.job_message(&self.jobs.all[&job], self.runners.known(id)))
    }

    fn complete_job(&mut self, id: u64, report: &Value) -> Result<Value, Reply> {
        let job = self.runners.known(id).job.filter(|job| report["jobId"] == guid(*job));
        let conclusion = match report["conclusion"].as_str() {
            Some("succeeded") => "success",
            Some("canceled") => "cancelled",
            _ => "failure",
        };
        self.complete(job.ok_or_else(Reply::not_found)?, conclusion);
        Ok(json!({}))
    }

    /// What [`Step::UntilFinished`] waits for.
    fn finish_signal(&self, id: u64) -> Option<Reply> {
        let job = &self.jobs.all[&self.runners.known(id).job?];
        job.may_finish.then(|| Reply::empty(204))
    }
}

fn broker_error(status: u16, kind: &str, message: &str) -> Reply {
    let source = "actions-broker-listener";
    Reply::json(status, &json!({"source": source, "errorKind": kind, "errorMessage": message}))
}
