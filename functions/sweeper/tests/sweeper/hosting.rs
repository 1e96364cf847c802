use std::time::Duration;

use serde_json::{Value, json};
use startline_aws_double::{AwsDouble, Upstream};
use startline_github_double::{ALL_PERMISSIONS, Caller, Fate, Fault, Github, Options, Proxy};
use startline_harness::{Emulator, Process, World, run};
use startline_model::Phase;

use crate::rig::{LINUX, Rig, secret};

#[tokio::test]
async fn under_lambda_it_reaches_eks_keeps_its_token_and_stops_before_the_deadline() {
    let rig = Rig::new().await;
    let (github, aws, cluster) = (&rig.github, AwsDouble::start().await, &rig.cluster);
    let upstream = Upstream {
        url: cluster.url(),
        token: cluster.function_token(),
        ca_pem: cluster.pki().ca.clone(),
    };
    let _eks = aws.add_cluster("ci", upstream).await;
    let app = github.add_app(ALL_PERMISSIONS);
    github.install(&app, "acme");
    let keys = json!({"github_app_id": app.id, "github_app_private_key": app.pem, "github_api_url": github.api_url()});
    let mut function = rig.command();
    function.envs(aws.env()).env_remove("KUBECONFIG").env_remove("STARTLINE_GITHUB_SECRET_DIRS");
    function.env("STARTLINE_EKS_CLUSTER", "ci").env("AWS_LAMBDA_FUNCTION_TIMEOUT", "15");
    function.env("STARTLINE_GITHUB_SECRET_ARNS", aws.put_secret("github", &keys.to_string()));
    let lambda = Emulator::start("sweeper", &function).await;
    let tick = json!({"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}});

    let jobs =
        rig.meeting(Fate::Lose, |github| [(); 2].map(|()| github.queue("acme/api", LINUX))).await;
    github.fail(
        "GET",
        &format!("/runs/{}/jobs", github.job(jobs[1]).run),
        1,
        Fault::Delay(Duration::from_hours(1)),
    );
    let reply = lambda.invoke(&tick).await;
    assert_eq!((&reply["unfinished"], &reply["found"]), (&json!(true), &json!(1)), "{reply}");

    let calls_before = github.calls().len();
    assert_eq!(lambda.invoke(&tick).await["found"], 1);
    let resumed =
        github.calls().into_iter().skip(calls_before).find(|call| call.is("GET", "/actions/"));
    assert!(resumed.unwrap().is("GET", &format!("/runs/{}/jobs", github.job(jobs[1]).run)));
    assert_eq!(
        (rig.jobs_in(Phase::Waiting).await, github.calls_to("POST", "/access_tokens").len()),
        (jobs.into(), 1)
    );
    let is_metric = |line: &Value| {
        line["_aws"].is_object() && line["Found"] == 1 && line["FunctionName"] == "sweeper"
    };
    assert!(lambda.process.json_log().iter().any(is_metric));

    aws.put_secret(
        "github",
        &json!({"github_token": "revoked", "github_api_url": github.api_url()}).to_string(),
    );
    let failure = lambda.invoke(&tick).await;
    assert!(failure["errorMessage"].as_str().unwrap().contains("CredentialRejected"), "{failure}");
}

#[tokio::test]
async fn the_charts_cron_job_has_the_rights_that_it_needs_and_saves_its_place_on_sigterm() {
    let values = json!({"enabled": true, "githubSecrets": ["github"]});
    let rig = Rig::on(World::setup().without_agent().value("sweeper", values), json!({})).await;
    let path = format!("/apis/batch/v1/namespaces/{}/cronjobs/startline-sweeper", rig.name);
    let cron_job = rig.request("GET", &path, &Value::Null).await.unwrap();
    let pod = &cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"];
    let mut command = rig.install.command_for("startline-sweeper", pod).await;
    command.env("STARTLINE_GITHUB_SECRET_DIRS", &rig.secrets[0]);

    let jobs =
        rig.meeting(Fate::Lose, |github| [(); 2].map(|()| github.queue("acme/api", LINUX))).await;
    let stuck = format!("/runs/{}/jobs", rig.github.job(jobs[1]).run);
    rig.github.fail("GET", &stuck, 1, Fault::Delay(Duration::from_hours(1)));
    let sweeper = Process::spawn("sweeper", command);
    startline_harness::eventually("the second run to be asked for", async || {
        !rig.github.calls_to("GET", &stuck).is_empty()
    })
    .await;
    assert!(sweeper.terminate().await.success());
    assert_eq!(
        (rig.jobs_in(Phase::Waiting).await, &rig.report().await["unfinished"]),
        (vec![jobs[0]], &json!(true))
    );
}

#[tokio::test]
async fn an_enterprise_server_with_its_own_ca_is_swept_through_a_proxy() {
    let github = Github::with(Options::ghes("3.16.0")).await;
    let set = json!({"githubConfigUrl": "https://ghes.test/acme", "githubApiUrl": null});
    let mut rig = Rig::on(World::setup().without_agent().github(&github), set).await;
    let (app, proxy) =
        (github.add_app(ALL_PERMISSIONS), Proxy::start(&github, Some("me:hunter2")).await);
    github.install(&app, "acme");
    let keys = [
        ("github_config_url", "https://GHES.test/Acme/\n"),
        ("github_api_url", ""),
        ("github_app_id", &format!("{}\n", app.id)),
        ("github_app_private_key", &app.pem.replace('\n', "\r\n")),
        ("github_ca_cert", &github.ca_pem().unwrap()),
        ("https_proxy", &format!("http://me:hunter2@{}", proxy.address())),
    ];
    rig.secrets = vec![secret(&github, &keys)];
    let lost = rig.meeting(Fate::Lose, |github| github.queue("acme/api", LINUX)).await;

    rig.sweep().await;
    assert!(rig.get("scaletargets", &format!("ghes.test-{lost}")).await.is_some());
    assert!(
        !proxy.tunnels().is_empty() && proxy.tunnels().iter().all(|host| host == "ghes.test:443")
    );
}

#[tokio::test]
async fn each_organization_has_its_own_credential_and_a_broken_one_stops_no_other() {
    let mut rig = Rig::new().await;
    let github = rig.github.clone();
    let mut jobs = Vec::new();
    rig.secrets.clear();
    github.set_fate(Fate::Lose);
    let tokens = ["acme", "beta", "gamma"].map(|name| (name, github.admin_token()));
    for (name, token) in &tokens {
        let url = format!("https://github.com/{name}");
        rig.apply(&startline_harness::scale_set(&github, name, json!({"githubConfigUrl": url})))
            .await;
        rig.secrets.push(secret(&github, &[("github_token", token), ("github_config_url", &url)]));
        jobs.push(github.queue(&format!("{name}/api"), &[name]));
    }
    github.revoke(&tokens[2].1);
    rig.secrets.push(secret(&github, &[("github_token", "hunter2")]));

    let errors = rig.failing_sweep().await;
    assert!(
        errors.contains("gamma: CredentialRejected") && errors.contains("add github_config_url"),
        "{errors}"
    );
    assert_eq!(rig.jobs_in(Phase::Waiting).await, jobs[..2]);
    for (name, token) in &tokens[..2] {
        assert!(
            github
                .calls_to("GET", name)
                .iter()
                .all(|call| call.caller == Caller::Pat(token.clone()))
        );
    }
}

#[tokio::test]
async fn what_keeps_it_from_working_is_named_with_its_fix() {
    let rig = Rig::new().await;
    let refusal = async |name: &str, value: &str| {
        let mut sweeper = rig.command();
        sweeper.env(name, value);
        let output = run(sweeper).await;
        assert!(!output.status.success(), "{output:?}");
        output.stdout
    };
    assert!(
        refusal("STARTLINE_GITHUB_SECRET_DIRS", " ").await.contains("STARTLINE_GITHUB_SECRET_ARNS")
    );
    assert!(
        refusal("STARTLINE_GITHUB_SECRET_DIRS", "/no/such/folder")
            .await
            .contains("mount the Secret")
    );
    assert!(refusal("STARTLINE_SWEEP_BUDGET_PERCENT", "0.2").await.contains("from 1 to 100"));

    rig.patch("configmaps", "startline-sweeper", &json!({"data": {"state.json": "{\"logs\": 7"}}))
        .await;
    assert_eq!(rig.sweep().await["errors"], json!([]));
    rig.delete("configmaps", "startline-sweeper").await;
    assert!(refusal("STARTLINE_LOG", "info").await.contains("helm upgrade"));
}
