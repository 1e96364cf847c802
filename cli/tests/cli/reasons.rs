//! Every reason of a set's conditions, brought about for real, and named by `explain` and `doctor`.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use serde_json::{Value, json};
use startline_github_double::{ALL_PERMISSIONS, Caller, Fault, Github, Group, JobSpec, Options};
use startline_harness::{Conduct, World, eventually, merged, reserve_port, scale_set};
use startline_model::Reason;

use crate::{assert_has, explained, finding, json_of, startline_in, with_image, words};

/// The reasons that need more than a set of their own, and the tests below that have them.
const APART: [&str; 32] = [
    "AtInstallCap",
    "QuotaExceeded",
    "RateLimited",
    "JobsStalled",
    "RunnersOffline",
    "ClusterRefused",
    "Duplicate",
    "WaitingForAdmission",
    // These two hold no job: see `doctor.rs` and `basics.rs`.
    "CredentialsExposed",
    "CrdOutdated",
    // Nor do these. `conditions.rs` has the first three, and shows that any other is passed on.
    "InvalidSchedule",
    "OverflowTargetMissing",
    "AmbiguousLabels",
    "ScopeMoved",
    "RunnersLeftBehind",
    // These are in `teams.rs`.
    "AtNamespaceCap",
    "NotAllowed",
    "PlainHttp",
    "NodeExposed",
    "OtherJobsExposed",
    // `listener.rs` has the first two, and the scenarios of the listener have the rest.
    "SessionConflict",
    "ListenerSilent",
    "Connecting",
    "JobsNotOffered",
    "WebhookSilent",
    "MessageUnreadable",
    "LabelsDiffer",
    "FilterIgnored",
    // `spares.rs` has the first. The rest hold no job, and the scenarios have them.
    "SizeFailing",
    "SizesNeedWebhook",
    "HeadroomUnavailable",
    "CacheUnavailable",
];

/// A reason, a spec that has it, and a part of the advice.
type Case = (&'static str, Value, &'static str);

async fn cases_of_credentials(world: &World, old_server: &Github, strict: &Github) -> Vec<Case> {
    let github = &world.github;
    github.add_enterprise("big", &["corp"]);
    let (app, weak) = (github.add_app(ALL_PERMISSIONS), github.classic_token(&["repo"]));
    let app = [("github_app_id", &*app.id.to_string()), ("github_app_private_key", &app.pem)];
    world.put_secret("app", &app).await;
    world.put_secret("half", &app[..1]).await;
    let tokens =
        [("old", old_server.admin_token()), ("strict", strict.admin_token()), ("weak", weak)];
    for (name, token) in [("revoked", "ghp_0".to_owned())].into_iter().chain(tokens) {
        world.put_secret(name, &[("github_token", &token)]).await;
    }
    let secret = |name| json!({"githubConfigSecret": name});
    let server =
        |name, github: &Github| merged(secret(name), json!({"githubApiUrl": github.api_url()}));
    let enterprise = json!({"githubConfigUrl": "github.com/enterprises/big"});
    let ca = json!({"certificateFrom": {"configMapKeyRef": {"name": "ca", "key": "pem"}}});
    vec![
        ("SecretMissing", secret("absent"), "absent"),
        ("SecretInvalid", secret("half"), "github_app_private_key"),
        ("CredentialRejected", secret("revoked"), "put a new one"),
        ("PermissionDenied", secret("weak"), "admin:org"),
        ("AppNotInstalled", secret("app"), "install it"),
        ("AppOnEnterprise", merged(secret("app"), enterprise), "classic token"),
        ("ScopeNotFound", json!({"githubConfigUrl": "github.com/nobody"}), "githubConfigUrl"),
        ("RunnerGroupMissing", json!({"runnerGroup": "gpu"}), "one of: Default"),
        ("JitUnsupported", server("old", old_server), "3.10"),
        ("RegistrationRefused", server("strict", strict), "not full"),
        ("CertificateInvalid", json!({"githubServerTLS": ca}), "ConfigMap"),
        (
            "GitHubUnreachable",
            json!({"githubApiUrl": format!("http://{}", reserve_port())}),
            "githubApiUrl",
        ),
    ]
}

fn cases_of_pods(world: &World) -> Vec<Case> {
    world.node.set_by_pod(|pod| match pod.spec.as_ref().unwrap().containers[0].image.as_deref() {
        Some("localhost/absent") => Conduct::PullFails,
        Some("localhost/huge") => Conduct::Unschedulable,
        Some("localhost/old") => Conduct::Exits(7),
        Some("localhost/broken") => Conduct::Exits(1),
        Some("localhost/stuck") => Conduct::Creating,
        _ => Conduct::Healthy,
    });
    let pod = |spec| json!({"template": {"spec": spec}});
    vec![
        ("InvalidSpec", json!({"scaleDownDelay": "5 fortnights"}), "spec.scaleDownDelay"),
        ("InvalidTemplate", pod(json!({"nodeSelectr": {}})), "nodeSelectr"),
        ("PodRefused", pod(json!({"serviceAccountName": "nobody"})), "nobody"),
        ("Suspended", json!({"suspend": true}), "spec.suspend"),
        ("ImagePullFailed", with_image("localhost/absent"), "localhost/absent"),
        ("PodNotStarting", with_image("localhost/stuck"), "\"npm\" not found"),
        ("RunnerOutdated", with_image("localhost/old"), "image"),
        ("RunnerCrashing", with_image("localhost/broken"), "exit"),
        ("Unschedulable", with_image("localhost/huge"), "Insufficient cpu"),
        ("AtMaxRunners", json!({"maxRunners": 0}), "maxRunners is 0"),
    ]
}

/// Says what a kubelet says of a container that names a missing Secret, which our node cannot.
async fn fail_to_start(world: &World) {
    let waiting =
        json!({"reason": "CreateContainerConfigError", "message": "secret \"npm\" not found"});
    eventually("a pod that is being created", async || {
        let is_it =
            |pod: &Value| pod["status"]["containerStatuses"][0]["image"] == "localhost/stuck";
        let mut pod = world.list("pods").await.into_iter().find(is_it)?;
        pod["status"]["containerStatuses"][0]["state"] = json!({"waiting": waiting});
        let name = format!("{}/status", startline_harness::name_of(&pod));
        Some(world.patch("pods", &name, &json!({"status": pod["status"]})).await)
    })
    .await;
}

#[tokio::test]
async fn whatever_breaks_a_set_is_named_for_its_job() {
    let world = World::new().await;
    let old_server =
        Github::with(Options { ghes_version: Some("3.9.0".into()), ..Options::default() }).await;
    let strict = Github::start().await;
    strict.fail("POST", "generate-jitconfig", usize::MAX, Fault::Status(422));
    let mut cases = cases_of_credentials(&world, &old_server, &strict).await;
    cases.extend(cases_of_pods(&world));
    let covered: BTreeSet<_> = cases.iter().map(|(reason, ..)| *reason).chain(APART).collect();
    assert_eq!(covered, Reason::ALL.iter().map(|reason| reason.as_str()).collect());

    for (reason, spec, _) in &cases {
        world.apply_set(&reason.to_lowercase(), spec.clone()).await;
    }
    let queue = |reason: &str| {
        let repo = if reason == "AppOnEnterprise" { "corp/api" } else { "acme/api" };
        (reason != "ScopeNotFound").then(|| world.github.queue(repo, &[&reason.to_lowercase()]))
    };
    world.github.add_hook(startline_github_double::Hook::new(
        "corp",
        &world.webhook.url(),
        startline_harness::WEBHOOK_SECRET,
    ));
    let jobs: Vec<_> = cases.iter().map(|(reason, ..)| queue(reason)).collect();
    fail_to_start(&world).await;
    let sets: Vec<_> = cases.iter().map(|(reason, ..)| (reason.to_lowercase(), *reason)).collect();
    join_all(sets.iter().map(|(set, reason)| world.problem(set, "Scaling", reason))).await;

    let report = json_of(startline_in(&world, &["doctor"])).await;
    for ((reason, _, advice), job) in cases.iter().zip(jobs) {
        let said = match job {
            Some(job) => explained(&world, job, reason).await,
            // A repository that does not exist has no jobs.
            None => {
                let would = ["explain", "--labels", "scopenotfound", "--repo", "nobody/api"];
                let story = json_of(startline_in(&world, &would)).await;
                assert_eq!(story["cause"], *reason);
                words(&story)
            }
        };
        assert_has(&said, &[&format!("Set {}", reason.to_lowercase()), advice]);
        let is_mild = ["Suspended", "Unschedulable", "AtMaxRunners"].contains(reason);
        let level = if is_mild { "warning" } else { "failed" };
        finding(&report, &format!("Set {}", reason.to_lowercase()), level, *reason);
    }
    for (secret, reason) in
        [("absent", "SecretMissing"), ("revoked", "CredentialRejected"), ("app", "AppNotInstalled")]
    {
        finding(&report, &format!("Secret {secret}"), "failed", reason);
    }
}

#[tokio::test]
async fn a_cap_holds_only_the_jobs_that_have_no_pod_and_counts_those_ahead() {
    let world = World::setup().value("maxRunners", 2).start().await;
    world.add_set("linux", json!({"maxRunners": 1, "overflow": {"to": "arm"}})).await;
    world.add_set("arm", json!({})).await;
    world.node.set(Conduct::Creating);
    let mut jobs = Vec::new();
    for set in ["linux", "linux", "linux", "arm", "arm"] {
        jobs.push(world.queue(&[set]));
        world.github.delivered().await;
    }

    assert_has(
        &explained(&world, jobs[2], "AtMaxRunners").await,
        &["with 2 jobs ahead", "raise it", "overflow, set arm, does not match"],
    );
    explained(&world, jobs[0], "RunnerStarting").await;
    assert_has(
        &explained(&world, jobs[4], "AtInstallCap").await,
        &["with 1 job ahead", "2 runners"],
    );
    explained(&world, jobs[3], "RunnerStarting").await;
}

#[tokio::test]
async fn a_full_quota_a_twin_in_another_install_and_a_lost_right_are_named() {
    let world = World::setup().runners_apart().start().await;
    let quota = json!({
        "apiVersion": "v1", "kind": "ResourceQuota",
        "metadata": {"name": "no-pods"}, "spec": {"hard": {"pods": "0"}},
    });
    world.runners.apply(&quota).await;
    world.add_set("linux", json!({})).await;
    let twins = World::setup().value("runnerNamespace", &*world.runners.name).start().await;
    twins.apply(&scale_set(&twins.github, "linux", json!({}))).await;

    assert_has(&explained(&world, world.queue(&["linux"]), "QuotaExceeded").await, &["no-pods"]);
    let twin = twins.queue(&["linux"]);
    assert_has(&explained(&twins, twin, "Duplicate").await, &[&format!("{}/linux", world.name)]);

    let mut role = twins.get("roles", "startline-agent").await.unwrap();
    role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"][0] != "secrets");
    twins.patch("roles", "startline-agent", &json!({"rules": role["rules"]})).await;
    twins.apply_set("arm", json!({})).await;
    assert_has(
        &explained(&twins, twins.queue(&["arm"]), "ClusterRefused").await,
        &["Secret github"],
    );
}

#[tokio::test]
async fn what_only_github_knows_comes_from_the_agent() {
    let world = World::setup().auditing().timing("stallAfter", "2s").start().await;
    world.node.set_for_image("localhost/deaf", Conduct::Offline);
    world.github.add_group("acme", Group::new("web").only(&["acme/web"]));
    world.add_set("picky", json!({"runnerGroup": "web"})).await;
    world.add_set("deaf", with_image("localhost/deaf")).await;
    let (stalled, unheard) = (world.queue(&["picky"]), world.queue(&["deaf"]));

    assert_has(&explained(&world, stalled, "JobsStalled").await, &["runner group admits"]);
    assert_has(&explained(&world, unheard, "RunnersOffline").await, &["can reach GitHub"]);
}

#[tokio::test]
async fn a_rate_limit_is_named_with_its_end() {
    let world = World::new().await;
    world.add_set("linux", json!({})).await;
    world.github.set_budget(&Caller::Pat(world.token.clone()), 0, Duration::from_hours(1));
    let job = world.github.queue_job("acme/api", JobSpec::new(&["linux"]));

    let said = explained(&world, job, "RateLimited").await;
    let until =
        said.split([' ', ';']).find_map(|word| word.parse::<jiff::Timestamp>().ok()).unwrap();
    assert!((50..=61).contains(&until.duration_since(jiff::Timestamp::now()).as_mins()), "{said}");
    finding(
        &json_of(startline_in(&world, &["doctor"])).await,
        "Secret github",
        "warning",
        "RateLimited",
    );
}

#[tokio::test]
async fn a_pod_behind_a_scheduling_gate_waits_for_admission() {
    let world = World::new().await;
    world.node.set(Conduct::Unschedulable);
    let gates = json!({"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]});
    world.add_set("linux", json!({"template": {"spec": gates}})).await;
    let said = explained(&world, world.queue(&["linux"]), "WaitingForAdmission").await;
    assert_has(&said, &["wait for admission"]);
}
