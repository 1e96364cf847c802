//! Every write of a start, refused for good in every way.
//!
//! RBAC, quotas and admission refuse for real. A link in front of the API server plays the answers
//! that a healthy server cannot be made to give.

use serde_json::{Value, json};
use startline_github_double::JobSpec;
use startline_harness::{Link, Namespace, Verdict, World, eventually, reserve_port, throughout};
use startline_model::calls::{Answer, ApiCall, Harm, Reaction};

use crate::{MOMENT, assert_says, seconds};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

#[derive(Clone, Copy)]
struct Write {
    call: ApiCall,
    verb: &'static str,
    group: &'static str,
    resource: &'static str,
}

const LEASE: Write = Write::create(ApiCall::WriteLease, "coordination.k8s.io", "leases");
const BUDGET: Write = Write::create(ApiCall::WriteBudget, "policy", "poddisruptionbudgets");
const POD: Write = Write::create(ApiCall::CreatePod, "", "pods");
const SECRET: Write = Write::create(ApiCall::CreateSecret, "", "secrets");
const ID: Write = Write { call: ApiCall::RecordRunnerId, verb: "patch", ..POD };

impl Write {
    const fn create(call: ApiCall, group: &'static str, resource: &'static str) -> Self {
        Self { call, verb: "create", group, resource }
    }

    fn method(self) -> &'static str {
        if self.verb == "create" { "POST" } else { "PATCH" }
    }

    fn rule(self) -> Value {
        let operation = if self.verb == "create" { "CREATE" } else { "UPDATE" };
        json!({
            "apiGroups": [self.group], "apiVersions": ["v1"], "resources": [self.resource],
            "operations": [operation],
        })
    }
}

/// A world whose agent can be refused, and in which one job runs all along.
struct Site {
    world: World,
    link: Link,
    /// The runners' namespace, with the agent's rights.
    as_agent: Namespace,
    busy_pod: String,
    role: Value,
}

impl Site {
    async fn new() -> Self {
        let world = World::setup().runners_apart().without_agent().start().await;
        let link = Link::to(&world.cluster).await;
        world.start_agent_behind(&link).await;
        world.add_set("steady", json!({})).await;
        let busy_pod = world.running(world.queue(&["steady"])).await;
        world.known_busy(&busy_pod).await;
        let token = world.install.token_for(&world.install.agent_pod().await).await;
        let client = world.cluster.client_with(&token).await;
        let role = world.runners.list("roles").await.remove(0);
        Self {
            as_agent: Namespace { client, ..world.runners.clone() },
            world,
            link,
            busy_pod,
            role,
        }
    }

    async fn refuse(&self, write: Write, answer: Answer) {
        let verdict = match answer {
            Answer::Invalid => Verdict::Refuse(422, "Invalid"),
            Answer::ServerError => Verdict::Fail(503),
            Answer::Timeout => Verdict::Hang,
            Answer::Redirect => Verdict::Fail(307),
            Answer::Gone => Verdict::Refuse(404, "NotFound"),
            _ => return self.refuse_for_real(write, answer, json!({})).await,
        };
        let path = self.world.runners.path(write.resource);
        self.link.judge(move |method, uri| {
            let is_it = method == write.method() && uri.path().starts_with(&path);
            if is_it { verdict } else { Verdict::Pass }
        });
    }

    /// `labels` limits an admission webhook to the objects that have them.
    async fn refuse_for_real(&self, write: Write, answer: Answer, labels: Value) {
        let (runners, rules) = (&self.world.runners, [write.rule()]);
        let name = &runners.name;
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
        let create = async |resource: &str, mut object: Value| {
            object["metadata"] = json!({"name": name});
            runners.request("POST", &format!("{ADMISSION}/{resource}"), &object).await.unwrap();
        };
        match answer {
            Answer::Denied => {
                let mut rules = self.role["rules"].clone();
                let is_it = |rule: &&mut Value| rule["resources"] == json!([write.resource]);
                let rule = rules.as_array_mut().unwrap().iter_mut().find(is_it).unwrap();
                rule["verbs"].as_array_mut().unwrap().retain(|verb| verb != write.verb);
                self.set_rules(&rules).await;
            }
            Answer::Quota => {
                let count = format!("count/{}.{}", write.resource, write.group);
                let spec = json!({"hard": {count.trim_end_matches('.'): "0"}});
                let kind = "ResourceQuota";
                let metadata = json!({"name": "none"});
                runners.apply(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})).await;
            }
            Answer::Policy => {
                let constraints = json!({"resourceRules": rules, "namespaceSelector": here});
                let validations = [json!({"expression": "false", "message": "not allowed here"})];
                let spec = json!({"matchConstraints": constraints, "validations": validations});
                create("validatingadmissionpolicies", json!({"spec": spec})).await;
                let spec = json!({"policyName": name, "validationActions": ["Deny"]});
                create("validatingadmissionpolicybindings", json!({"spec": spec})).await;
            }
            _ => {
                let webhook = json!({
                    "name": "down.startline.dev", "rules": rules, "namespaceSelector": here,
                    "objectSelector": {"matchLabels": labels},
                    "clientConfig": {"url": format!("https://{}/", reserve_port())},
                    "admissionReviewVersions": ["v1"], "sideEffects": "None",
                });
                create("validatingwebhookconfigurations", json!({"webhooks": [webhook]})).await;
            }
        }
        eventually("the refusal to hold", async || !self.is_allowed(write, &labels).await).await;
    }

    async fn allow(&self, write: Write) {
        self.link.restore();
        self.set_rules(&self.role["rules"]).await;
        let runners = &self.world.runners;
        runners.delete("resourcequotas", "none").await;
        for kind in ["admissionpolicybindings", "admissionpolicies", "webhookconfigurations"] {
            let path = format!("{ADMISSION}/validating{kind}/{}", runners.name);
            _ = runners.request("DELETE", &path, &Value::Null).await;
        }
        eventually("the refusal to end", async || self.is_allowed(write, &json!({})).await).await;
    }

    async fn set_rules(&self, rules: &Value) {
        let name = self.role["metadata"]["name"].as_str().unwrap();
        self.world.runners.patch("roles", name, &json!({"rules": rules})).await;
    }

    async fn is_allowed(&self, write: Write, labels: &Value) -> bool {
        let mut path = self.as_agent.path(write.resource);
        let mut object = json!({"metadata": {"name": "probe", "labels": labels}});
        if write.verb == "patch" {
            path = format!("{path}/{}", self.busy_pod);
            object = json!({"metadata": {"annotations": {"probe": "1"}}});
        } else if write.resource == "pods" {
            object["spec"] = json!({"containers": [{"name": "probe", "image": "probe"}]});
        }
        self.as_agent.request(write.method(), &format!("{path}?dryRun=All"), &object).await.is_ok()
    }

    fn registrations(&self) -> usize {
        self.world.github.calls_to("POST", "generate-jitconfig").len()
    }
}

/// A new set gets a job while the write is refused. It says so, and recovers by itself.
async fn is_named_and_recovers(site: &Site, write: Write, answer: Answer) {
    let (world, set) = (&site.world, &format!("{answer:?}").to_lowercase());
    let registered_before = site.registrations();
    site.refuse(write, answer).await;
    world.apply_set(set, json!({})).await;
    let job = world.queue(&[set]);

    let error = write.call.error(answer, "").unwrap();
    let reason = write.call.problem(&error).reason.as_str();
    let condition = match write.call.harm() {
        _ if reason == "QuotaExceeded" => "Scaling",
        Harm::Starts => "Ready",
        Harm::Listening => "Listening",
        Harm::Spare => "Configured",
        Harm::Drains => "DrainsGuarded",
        Harm::Upkeep | Harm::Agent => "Maintained",
    };
    let cause = match answer {
        Answer::Denied => "the startline chart's Roles",
        Answer::Invalid | Answer::Gone => "as the test wishes",
        Answer::Policy => "not allowed here",
        Answer::Quota => "quota: none",
        Answer::AdmissionFailure => "down.startline.dev",
        Answer::ServerError => "HTTP 503",
        Answer::Timeout => "did not answer",
        Answer::Redirect => "proxy",
    };
    assert_says(&world.problem(set, condition, reason).await, &[cause]);
    if write.call.harm() != Harm::Starts {
        world.running(job).await;
        world.ready(set).await;
    }

    site.allow(write).await;
    world.running(job).await;
    world.is_true(set, condition).await;
    world.github.finish(job);
    world.has_pods(1).await;
    assert_eq!(site.registrations(), registered_before + 1, "{answer:?}");
}

async fn every_refusal_is_named_and_recovers(write: Write) {
    let site = Site::new().await;
    for answer in Answer::ALL {
        // A quota counts objects, so it refuses no patch.
        let can_happen = answer != Answer::Quota || write.verb == "create";
        if can_happen && write.call.reaction(answer) != Reaction::Accept {
            is_named_and_recovers(&site, write, answer).await;
        }
    }
    let events = site.world.events_of("steady").await;
    assert!(events.iter().all(|event| event.starts_with("Normal")), "{events:?}");
}

#[tokio::test]
async fn every_refusal_of_the_lease() {
    every_refusal_is_named_and_recovers(LEASE).await;
}

#[tokio::test]
async fn every_refusal_of_the_disruption_budget() {
    every_refusal_is_named_and_recovers(BUDGET).await;
}

#[tokio::test]
async fn every_refusal_of_the_pod() {
    every_refusal_is_named_and_recovers(POD).await;
}

#[tokio::test]
async fn every_refusal_of_the_secret() {
    every_refusal_is_named_and_recovers(SECRET).await;
}

#[tokio::test]
async fn every_refusal_of_the_runners_id() {
    every_refusal_is_named_and_recovers(ID).await;
}

#[tokio::test]
async fn a_record_that_is_refused_holds_up_no_pod_and_is_written_later() {
    let site = Site::new().await;
    let (world, targets) = (&site.world, site.world.path("scaletargets"));
    site.link.judge(move |method, uri| {
        let is_it = method == "PATCH" && uri.path().starts_with(&targets);
        if is_it { Verdict::Refuse(422, "Invalid") } else { Verdict::Pass }
    });
    let jobs = world.queue_many(2, JobSpec::new(&["steady"]).lasting(MOMENT));
    world.succeeded(&jobs).await;
    world.has_pods(1).await;
    assert_says(
        &world.problem("steady", "Maintained", "ClusterRefused").await,
        &["cannot record a job's pod"],
    );

    site.link.restore();
    for job in jobs {
        eventually("the record", async || world.target(job).await["pod"]["set"] == "steady").await;
    }
    world.is_true("steady", "Maintained").await;
}

#[tokio::test]
async fn a_burst_costs_few_registrations_while_a_policy_engine_is_down() {
    let site = Site::new().await;
    let (world, before) = (&site.world, site.registrations());
    site.refuse(SECRET, Answer::AdmissionFailure).await;

    let jobs = world.queue_many(20, JobSpec::new(&["steady"]).lasting(MOMENT));

    world.problem("steady", "Ready", "ClusterRefused").await;
    throughout(seconds(5), "few registrations", async || site.registrations() <= before + 12).await;
    site.allow(SECRET).await;
    world.succeeded(&jobs).await;
    assert_eq!(site.registrations(), before + 20);
}

#[tokio::test]
async fn a_set_whose_pods_fail_does_not_stall_its_credentials_other_sets() {
    let site = Site::new().await;
    let world = &site.world;
    world.add_set("failing", json!({})).await;
    let labels = json!({"startline.dev/key": world.status("failing").await["key"]});
    site.refuse_for_real(POD, Answer::AdmissionFailure, labels).await;

    world.apply_set("failing", json!({"minRunners": 300})).await;

    world.problem("failing", "Ready", "ClusterRefused").await;
    world.all_running(&world.queue_many(3, JobSpec::new(&["steady"]))).await;
    world.ready("steady").await;
}

#[tokio::test]
async fn a_watch_that_is_refused_from_the_start_is_named_on_every_set() {
    let site = Site::new().await;
    let (world, pods) = (&site.world, site.world.runners.path("pods"));
    world.agent().terminate().await;
    site.link.judge(move |method, uri| {
        if method == "GET" && uri.path() == pods { Verdict::Fail(500) } else { Verdict::Pass }
    });

    world.start_agent_behind(&site.link).await;

    let message = world.problem("steady", "Ready", "ClusterRefused").await;
    assert_says(&message, &["cannot list and watch: pods"]);
    site.link.restore();
    world.ready("steady").await;
    world.running(world.queue(&["steady"])).await;
}

#[tokio::test]
async fn a_status_that_cannot_be_written_stops_no_job_and_is_named_in_an_event() {
    let site = Site::new().await;
    let world = &site.world;
    site.link.judge(|_, uri| {
        if uri.path().ends_with("/status") {
            Verdict::Refuse(422, "Invalid")
        } else {
            Verdict::Pass
        }
    });

    world.running(world.queue(&["steady"])).await;

    world.event("steady", &["Warning ClusterRefused", "cannot write a set's status"]).await;
    assert_says(
        &world.agent().get("/metrics").await.1,
        &[r#"call_failures_total{call="WriteStatus"}"#],
    );
    site.link.restore();
    world.status_shows("steady", json!({"busy": 2})).await;
}
