//! Webhooks, and the events that they are told of.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use crate::{
    App, Delivery, Fate, Github, Scope, Status, auth::reaches, deliveries::Parcel, world::World,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    /// GitHub's default.
    Form,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Account(Scope),
    App(u64),
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub(crate) owner: Owner,
    pub url: String,
    pub secret: String,
    pub format: Format,
    /// The events that it subscribes to.
    pub events: Vec<String>,
    pub active: bool,
}

impl Hook {
    /// A hook on a repository, organization or enterprise, which sends forms.
    pub fn new(scope: &str, url: &str, secret: &str) -> Self {
        Self {
            owner: Owner::Account(scope.into()),
            url: url.into(),
            secret: secret.into(),
            format: Format::Form,
            events: vec!["workflow_job".into()],
            active: true,
        }
    }

    /// An App's hook, which hears of every repository that the App is installed on.
    pub fn of_app(app: &App, url: &str, secret: &str) -> Self {
        Self { owner: Owner::App(app.id), ..Self::new("", url, secret) }.json()
    }

    pub fn json(self) -> Self {
        Self { format: Format::Json, ..self }
    }
}

/// One event, addressed to one hook.
#[derive(Clone, Debug)]
pub struct Event {
    pub hook: u64,
    pub guid: String,
    /// `workflow_job` or `ping`.
    pub name: &'static str,
    /// Empty for a ping.
    pub action: &'static str,
    /// 0 for a ping.
    pub job: u64,
    pub repository_id: Option<u64>,
    pub installation: Option<u64>,
    /// The payload, as JSON.
    pub body: Arc<str>,
}

impl Event {
    pub fn payload(&self) -> Value {
        serde_json::from_str(&self.body).expect("we wrote it")
    }
}

pub(crate) type Policy = Box<dyn FnMut(&Event) -> Fate + Send>;

#[derive(Default)]
pub(crate) struct Hooks {
    pub all: BTreeMap<u64, Hook>,
    pub policy: Option<Policy>,
    pub events: Vec<Event>,
    pub held: Vec<Event>,
    pub outbox: Vec<Parcel>,
    pub under_way: usize,
    pub log: Vec<Delivery>,
}

impl World {
    /// Tells every hook that hears of the job's repository.
    pub fn announce(&mut self, job: u64, action: &'static str) {
        let job = &self.jobs.all[&job];
        let guid = guid();
        let mut events = Vec::new();
        for (&hook, settings) in self.hooks.all.iter().filter(|(_, hook)| hook.active) {
            let installation = match &settings.owner {
                _ if !settings
                    .events
                    .iter()
                    .any(|event| event == "workflow_job" || event == "*") =>
                {
                    continue;
                }
                Owner::Account(scope) if self.accounts.covers(scope, &job.repo) => None,
                Owner::App(app)
                    if let Some(id) = self.installation_on(*app, &job.repo.as_str().into()) =>
                {
                    Some(id)
                }
                _ => continue,
            };
            let gated = job.spec.gated && job.status != Status::Completed;
            events.push(Event {
                hook,
                guid: guid.clone(),
                name: "workflow_job",
                action,
                job: job.id,
                repository_id: Some(self.accounts.repo(&job.repo).id),
                installation,
                body: self.site().job_event(job, action, installation, gated).to_string().into(),
            });
        }
        events.into_iter().for_each(|event| self.post(event));
    }

    pub fn ping(&mut self, hook: u64) {
        let payload = json!({"zen": "Keep it logically awesome.", "hook_id": hook, "hook": self.site().hook(hook)});
        self.post(Event {
            hook,
            guid: guid(),
            name: "ping",
            action: "",
            job: 0,
            repository_id: None,
            installation: None,
            body: payload.to_string().into(),
        });
    }

    pub fn installation_on(&self, app: u64, scope: &Scope) -> Option<u64> {
        let mut installations = self.credentials.installations.iter();
        installations.find(|(_, it)| it.app == app && reaches(&it.on, scope)).map(|(&id, _)| id)
    }
}

fn guid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

impl Github {
    /// Adds a hook and returns its id. Unlike GitHub, the double pings it only when asked to.
    pub fn add_hook(&self, hook: Hook) -> u64 {
        self.shared.update(|world| {
            let id = world.next_id();
            world.hooks.all.insert(id, hook);
            id
        })
    }

    pub fn edit_hook(&self, id: u64, change: impl FnOnce(&mut Hook)) {
        self.shared.update(|world| change(world.hooks.all.get_mut(&id).expect("no such hook")));
    }

    pub fn ping(&self, hook: u64) {
        self.shared.update(|world| world.ping(hook));
    }

    /// Every event so far, whatever its fate.
    pub fn events(&self) -> Vec<Event> {
        self.shared.read(|world| world.hooks.events.clone())
    }
}
