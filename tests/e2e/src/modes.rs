//! What Startline adds to a pod: a CA and a proxy, Docker's daemon, and the container hooks.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use startline_github_double::{Github, Hook, Options, Step};
use startline_harness::{WEBHOOK_SECRET, eventually, is_busy, name_of, scratch_dir};

use crate::node::GITHUB_ADDRESS;
use crate::site::{Site, job, runner, succeeded};
use crate::stopping::drain;

const BUSYBOX: &str = "localhost/busybox:1";

/// Nothing listens at the proxy, so only a `noProxy` that the runner understands lets it through.
pub async fn private_ca(site: &Site) {
    let host = "pipelines.acme.ghe.com";
    let (bind, job_service_host) = ((GITHUB_ADDRESS, 0).into(), Some(host.into()));
    let github =
        Github::with(Options { bind, tls: true, job_service_host, ..Options::default() }).await;
    github.add_hook(Hook::new(
        "acme",
        &format!("http://{}", site.function.address),
        WEBHOOK_SECRET,
    ));
    site.home.put_secret("private", &[("github_token", &github.admin_token())]).await;
    let data = json!({"root.pem": github.ca_pem()});
    site.home.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}, "data": data})).await;
    site.deploy_set(json!({
        "githubApiUrl": github.api_url(),
        "githubConfigSecret": "private",
        "githubServerTLS": {
            "certificateFrom": {"configMapKeyRef": {"name": "ca", "key": "root.pem"}},
            "runnerMountPath": "/usr/local/share/ca-certificates/",
        },
        "proxy": {
            "https": {"url": format!("http://{GITHUB_ADDRESS}:1")},
            "noProxy": ["*.acme.ghe.com", "10.96.0.2/32"],
        },
        "template": {"spec": {
            "containers": [runner(json!({}))],
            "hostAliases": [{"ip": GITHUB_ADDRESS, "hostnames": [host]}],
        }},
    }))
    .await;
    let url = format!("https://{host}:{}", github.address().port());
    let git =
        format!("GIT_TRACE_CURL=1 git ls-remote {url}/a 2>&1 | grep -o -m1 'Recv header' || true");
    let node = format!(
        r#"~/externals/node20/bin/node -e "fetch('{url}').then(() => console.log('answered'))""#
    );
    // The two doubles number their jobs alike, and a completed target would hide this one.
    site.home.kubectl(&["delete", "scaletargets", "--all"]).await.success();

    let job = github.queue_job("acme/api", job().running(&git).running(&node));

    succeeded(&github, job).await;
    let job = github.job(job);
    assert!(job.has_printed("Recv header") && job.has_printed("answered"), "{job:?}");
    github.delivered().await;
    site.home.kubectl(&["delete", "scaletargets", "--all"]).await.success();
    site.reset().await;
}

/// The socket is where ARC's older templates have it, in a read-only mount.
pub async fn dind(site: &Site) {
    let runner = runner(json!({
        "env": [{"name": "DOCKER_HOST", "value": "unix:///run/docker/docker.sock"}],
        "volumeMounts": [{"name": "dind-sock", "mountPath": "/run/docker", "readOnly": true}],
    }));
    // The image has no iptables.
    let dind =
        json!({"image": "localhost/dind:1", "extraArgs": ["--iptables=false", "--bridge=none"]});
    let mode = json!({"type": "dind", "dind": dind});
    for containers in [json!([crate::site::runner(json!({}))]), json!([runner])] {
        site.deploy_set(
            json!({"containerMode": mode, "template": {"spec": {"containers": containers}}}),
        )
        .await;
        let job = job()
            .running("echo read in a container >note; tar -cC / bin/busybox | docker import - tiny")
            .step(Step::UntilFinished)
            .running(
                r#"docker run --network=none -v "$PWD:/work" tiny /bin/busybox cat /work/note"#,
            );
        let job = site.queue(job);
        site.runners.delete("pods", &site.running(job).await).await;
        site.goes_on(job).await;
        site.finish(job).await;
        assert!(
            site.github.job(job).has_printed("read in a container"),
            "{:?}",
            site.github.job(job)
        );
        site.nothing_is_left().await;
    }
    site.reset().await;
}

/// With a proxy at which nothing listens, so the hook must reach the API server directly.
pub async fn kubernetes(site: &Site) {
    let work = scratch_dir("work");
    std::fs::set_permissions(&work, PermissionsExt::from_mode(0o777)).expect("a folder");
    let spec = json!({"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": work}});
    let volume = json!({"metadata": {"name": "work"}, "spec": spec});
    site.home.request("POST", "/api/v1/persistentvolumes", &volume).await.expect("a volume");
    let proxy = json!({"https": {"url": format!("http://{GITHUB_ADDRESS}:1")}});
    site.deploy_set(json!({"containerMode": {"type": "kubernetes"}, "proxy": proxy})).await;
    let args = r#"sh -c "until [ -e /github/workspace/go ]; do sleep 1; done; cat /github/workspace/note""#;
    let job = job()
        .in_container(BUSYBOX)
        .running("echo from $(hostname | grep -o workflow) >note")
        .step(Step::Docker { image: BUSYBOX.into(), args: args.into() });
    let job = site.queue(job);

    let pods = eventually("the runner's, the job's and the step's pods to be busy", async || {
        let pods = site.runners.list("pods").await;
        let at_work = pods.iter().filter(|pod| is_busy(pod) && pod["status"]["phase"] == "Running");
        let names: Vec<_> = at_work.map(name_of).collect();
        if names.len() == 3 { Ok(names) } else { Err((names, site.github.job(job).step_logs)) }
    })
    .await;
    let refusal = drain(site, "3s").await.expect_err("the budget holds the drain");
    for pod in pods {
        assert!(refusal.contains(&format!("error when evicting pods/\"{pod}\"")), "{refusal}");
    }
    std::fs::write(work.join("api/api/go"), "").expect("the work folder");

    succeeded(&site.github, job).await;
    assert!(site.github.job(job).has_printed("from workflow"), "{:?}", site.github.job(job));
    site.reset().await;
}
