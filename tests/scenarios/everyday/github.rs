//! GitHub's scopes, hosts, limits and refusals.

use serde_json::{Value, json};
use startline_github_double::{
    ALL_PERMISSIONS, Fault, Github, Group, Hook, JobSpec, Limits, Options, Proxy, Scope,
};
use startline_harness::{WEBHOOK_SECRET, World, eventually, http_client, merged, throughout};

use crate::{MOMENT, assert_says, seconds};

fn short_job() -> JobSpec {
    JobSpec::new(&["linux"]).lasting(MOMENT)
}

/// Stores the double's CA, and returns the part of a set's spec that trusts it.
pub async fn trusting(world: &World) -> Value {
    let data = json!({"ca.crt": world.github.ca_pem()});
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}, "data": data});
    world.apply(&map).await;
    let source = json!({"configMapKeyRef": {"name": "ca", "key": "ca.crt"}});
    json!({"githubServerTLS": {"certificateFrom": source}})
}

#[tokio::test]
async fn runners_register_in_the_scope_and_group_that_their_set_names() {
    let world = World::new().await;
    world.github.add_enterprise("big", &["acme"]);
    let builders = world.github.add_group("acme", Group::new("Builders"));
    let shared = world.github.add_group("enterprises/big", Group::new("Shared"));
    let sets = [
        ("repo", "acme/api", None, 1),
        ("org", "acme", Some("Builders"), builders),
        ("enterprise", "enterprises/big", Some("shared"), shared),
    ];
    for (name, scope, group, _) in sets {
        let url = format!("https://github.com/{scope}");
        world.add_set(name, json!({"githubConfigUrl": url, "runnerGroup": group})).await;
    }

    for (name, scope, _, group) in sets {
        let runner = world.github.runner(&world.running(world.queue(&[name])).await).unwrap();
        assert_eq!((runner.scope, runner.group), (Scope::from(scope), group));
    }
}

#[tokio::test]
async fn an_installation_token_is_renewed_before_it_expires() {
    let world = World::new().await;
    world.github.set_quirks(|quirks| quirks.token_lifetime = seconds(10));
    world.use_app("github", "acme").await;
    world.add_set("linux", json!({})).await;
    let minted = || world.github.calls_to("POST", "/access_tokens");
    let first_expires = minted()[0].at + seconds(10);

    while jiff::Timestamp::now() < first_expires + seconds(1) {
        world.succeeded(&world.queue_many(1, short_job())).await;
    }
    world.succeeded(&world.queue_many(1, short_job())).await;

    assert!(minted().len() > 1);
    assert!(world.github.calls().iter().all(|call| call.status != 401));
}

async fn obeys_retry_after(status: u16) {
    let world = World::setup().auditing().start().await;
    world.add_set("linux", json!({})).await;
    let refusal = Fault::RateLimited { status, retry_after: Some(6) };
    world.github.fail("POST", "generate-jitconfig", 1, refusal);

    let mut jobs = world.queue_many(1, short_job());
    world.problem("linux", "Scaling", "RateLimited").await;
    jobs.extend(world.queue_many(3, short_job()));

    world.succeeded(&jobs).await;
    let calls = world.github.calls();
    let refused = calls.iter().find(|call| call.status == status).unwrap().at;
    // A call that was on its way as the refusal came cannot be called back.
    let quiet = refused + seconds(1)..refused + seconds(6);
    assert!(!calls.iter().any(|call| quiet.contains(&call.at)), "{calls:#?}");
}

#[tokio::test]
async fn no_call_is_made_before_the_retry_after_of_a_403() {
    obeys_retry_after(403).await;
}

#[tokio::test]
async fn no_call_is_made_before_the_retry_after_of_a_429() {
    obeys_retry_after(429).await;
}

#[tokio::test]
async fn a_burst_past_the_budget_waits_for_the_reset_and_is_never_refused() {
    let world = World::new().await;
    world.github.set_limits(Limits { primary: Some(10), window: seconds(8), ..Limits::default() });
    world.add_set("linux", json!({})).await;

    world.all_running(&world.queue_many(15, JobSpec::new(&["linux"]))).await;

    let refused: Vec<_> = world.github.calls().into_iter().filter(|it| it.status == 403).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}

#[tokio::test]
async fn the_last_of_a_budget_goes_to_registrations_and_not_to_audits() {
    let world = World::new().await;
    world.github.set_limits(Limits { primary: Some(100), ..Limits::default() });
    let (http, url) = (http_client(), format!("{}/repos/acme/api", world.github.api_url()));
    for _ in 0..85 {
        let other_tool = http.get(&url).bearer_auth(&world.token).header("user-agent", "other");
        other_tool.send().await.unwrap().error_for_status().unwrap();
    }
    world.add_set("linux", json!({})).await;
    world.running(world.queue(&["linux"])).await;

    // With budget to spare, a set's first audit comes at once.
    let audits = || world.github.calls_to("GET", "/actions/runners?per_page=100");
    throughout(seconds(2), "no audit", async || audits().is_empty()).await;
}

#[tokio::test]
async fn a_registration_whose_reply_is_lost_is_made_anew() {
    let world = World::new().await;
    world.add_set("linux", json!({})).await;
    world.github.fail("POST", "generate-jitconfig", 1, Fault::DropReply);

    let pod = world.running(world.queue(&["linux"])).await;

    assert_eq!(world.node.journal().created(), [pod]);
    assert_eq!((world.github.runners().len(), world.github.removed_runners().len()), (1, 1));
}

/// The proxy tunnels every name to the double, so nothing leaves the machine.
async fn calls_only(api_host: &str, options: Options) {
    let site = options.web_url.clone();
    let github = Github::with(options).await;
    let proxy = Proxy::start(&github, Some("octo:p@ss")).await;
    let world = World::setup().github(&github).start().await;
    world.use_app("github", "acme").await;
    world.put_secret("proxy", &[("username", "octo"), ("password", "p@ss")]).await;
    let spec = json!({
        "githubConfigUrl": format!("{site}/acme"),
        "githubApiUrl": null,
        "proxy": {"https": {"url": proxy.url(), "credentialSecretRef": "proxy"}},
    });
    world.add_set("linux", merged(spec, trusting(&world).await)).await;

    world.succeeded(&world.queue_many(1, short_job())).await;

    assert_eq!(github.calls_to("POST", "/access_tokens").len(), 1);
    let tunnels = proxy.tunnels();
    assert!(!tunnels.is_empty() && tunnels.iter().all(|to| *to == format!("{api_host}:443")));
}

#[tokio::test]
async fn every_call_goes_through_the_proxy_to_the_sets_own_host() {
    let cloud = |site: &str| Options { web_url: site.into(), tls: true, ..Options::default() };
    // First the name that cannot exist: an agent that ignored the proxy would get no further.
    calls_only("ghes.test", Options::ghes("3.15")).await;
    calls_only("api.acme.ghe.com", cloud("https://acme.ghe.com")).await;
    calls_only("api.github.com", cloud("https://github.com")).await;
}

#[tokio::test]
async fn an_enterprise_server_too_old_for_jit_runners_is_named() {
    let github = Github::with(Options::ghes("3.9")).await;
    let world = World::setup().github(&github).start().await;
    let spec = json!({"githubConfigUrl": "https://ghes.test/acme", "minRunners": 1});

    world.apply_set("linux", merged(trusting(&world).await, spec)).await;

    assert_says(&world.problem("linux", "Ready", "JitUnsupported").await, &["3.10"]);
}

#[tokio::test]
async fn each_refusal_has_its_own_reason_and_holds_up_no_other_set() {
    let world = World::new().await;
    let github = &world.github;
    github.add_enterprise("big", &["acme"]);
    let weak = github.fine_grained_token("acme", &["actions:read"]);
    world.put_secret("weak", &[("github_token", &weak)]).await;
    world.put_secret("revoked", &[("github_token", "ghp_revoked")]).await;
    world.use_app("app", "enterprises/big").await;
    let enterprise = "https://github.com/enterprises/big";
    let sets = [
        ("group", json!({"runnerGroup": "gpus"}), "RunnerGroupMissing", "gpus"),
        ("weak", json!({"githubConfigSecret": "weak"}), "PermissionDenied", "admin:org"),
        ("revoked", json!({"githubConfigSecret": "revoked"}), "CredentialRejected", "token"),
        (
            "app",
            json!({"githubConfigSecret": "app", "githubConfigUrl": enterprise}),
            "AppOnEnterprise",
            "manage_runners:enterprise",
        ),
    ];
    for (name, spec, ..) in &sets {
        world.apply_set(name, spec.clone()).await;
    }
    world.add_set("linux", json!({})).await;

    for (name, _, reason, fix) in sets {
        assert_says(&world.problem(name, "Ready", reason).await, &[fix]);
        world.queue(&[name]);
    }
    world.running(world.queue(&["linux"])).await;
    assert_eq!(world.node.journal().created().len(), 1);
}

#[tokio::test]
async fn each_organization_is_served_with_its_own_credential() {
    let world = World::new().await;
    world.github.add_repo("umbrella/lab");
    world.github.add_hook(Hook::new("umbrella", &world.webhook.url(), WEBHOOK_SECRET));
    for org in ["acme", "umbrella"] {
        let token = world.github.fine_grained_token(org, ALL_PERMISSIONS);
        world.put_secret(org, &[("github_token", &token)]).await;
        let url = format!("https://github.com/{org}");
        let spec = json!({"githubConfigUrl": url, "githubConfigSecret": org, "labels": ["linux"]});
        world.add_set(org, spec).await;
    }

    let jobs = ["acme/api", "umbrella/lab"].map(|repo| world.github.queue_job(repo, short_job()));

    world.succeeded(&jobs).await;
    let callers = |org: &str| {
        let calls = world.github.calls().into_iter().filter(|call| call.path.contains(org));
        calls.map(|call| call.caller).collect::<std::collections::BTreeSet<_>>()
    };
    let (acme, umbrella) = (callers("/acme"), callers("/umbrella"));
    assert!(acme.len() == 1 && umbrella.len() == 1 && acme != umbrella, "{acme:?} {umbrella:?}");
}

#[tokio::test]
async fn a_job_runs_once_github_is_back() {
    let world = World::new().await;
    world.add_set("linux", json!({})).await;
    world.github.on_call(|_| Some(Fault::Status(502)));
    let job = world.queue_many(1, short_job());
    let failures = || world.github.calls().iter().filter(|call| call.status == 502).count();
    eventually("a few failed calls", async || failures() >= 3).await;

    world.github.clear_faults();

    world.succeeded(&job).await;
    world.at_rest().await;
}
