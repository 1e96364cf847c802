//! The manual's three recipes on real volumes, which the scheduler binds and the kubelet mounts.

use serde_json::{Value, json};
use startline_github_double::{Job, JobSpec};
use startline_harness::{VOLUMES, eventually, merged, repository, scratch_dir};

use crate::site::{Site, job, runner, succeeded};

const ZONE: &str = "topology.kubernetes.io/zone";
/// Each looks for its work, and does it if that is missing. There is no network to download from.
const STEPS: [&str; 4] = [
    r#"cd "$RUNNER_TOOL_CACHE"; if [ -e x64.complete ]; then echo found the tool; else
       tar -czC /home/runner bin | tar -xz; cp /bin/busybox .; touch x64.complete; fi; ./busybox true"#,
    r#"cd ~/.npm; if [ -e 999 ]; then echo found the packages; else
       for n in $(seq 999); do head -c 20000 /dev/urandom >$n; done; fi"#,
    "if docker image inspect tiny >/dev/null; then echo found the image; else
     tar -cC / bin/busybox home/runner/bin | docker import - tiny; fi",
    "docker run --network=none tiny /bin/busybox stat -c 'owned by %u:%g' /bin/busybox",
];

pub async fn recipes(site: &Site) {
    add_volumes(site).await;
    let mut values = recipe();
    site.deploy_set(values.clone()).await;

    let (first, second) = (play(site).await, play(site).await);

    assert!(finds(&first) == 0 && finds(&second) == 3, "{first:?} {second:?}");
    assert!(second.has_printed("owned by 0:0"), "{second:?}");
    let [first, second] = [first, second].map(|job| {
        let [started, ended] = [job.started_at, job.completed_at].map(|it| it.expect("a time"));
        ended.duration_since(started).as_secs_f64()
    });
    println!(
        "    The first job ran for {first:.1} s, and the second, with its caches, for {second:.1} s."
    );

    // The warm volumes are now in a zone without nodes.
    site.home
        .kubectl(&["label", "--overwrite", "node", "node", &format!("{ZONE}=b")])
        .await
        .success();
    values["caches"][0]["attachTimeout"] = json!("10s");
    site.deploy_set(values).await;
    let job = site.queue(with_steps());
    succeeded(&site.github, job).await;
    assert_eq!(finds(&site.github.job(job)), 0);
    site.home.event("linux", &["CacheUnavailable", "affinity"]).await;

    site.reset().await;
    eventually("the volumes to go", async || {
        site.runners.list(VOLUMES).await.iter().all(|it| it["spec"]["storageClassName"] != "local")
    })
    .await;
}

/// As docs/caches.md has it, with this node's images and its class.
fn recipe() -> Value {
    let page = std::fs::read_to_string(repository().join("docs/caches.md")).expect("the manual");
    let yaml =
        page.split("## Recipes").nth(1).and_then(|it| it.split("```").nth(1)?.strip_prefix("yaml"));
    let mut values: Value = serde_saphyr::from_str(yaml.expect("a recipe")).expect("YAML");
    let own = &mut values["template"]["spec"]["containers"][0];
    *own = runner(own.take());
    let caches = values["caches"].as_array_mut().into_iter().flatten();
    caches.for_each(|cache| cache["storageClassName"] = json!("local"));
    let dind =
        json!({"image": "localhost/dind:1", "extraArgs": ["--iptables=false", "--bridge=none"]});
    merged(values, json!({"containerMode": {"type": "dind", "dind": dind}}))
}

async fn add_volumes(site: &Site) {
    site.home.kubectl(&["label", "node", "node", &format!("{ZONE}=a")]).await.success();
    let class = json!({"metadata": {"name": "local"}, "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    site.home
        .request("POST", "/apis/storage.k8s.io/v1/storageclasses", &class)
        .await
        .expect("a class");
    for number in 0..3 {
        let in_zone =
            json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]});
        let spec = json!({
            "capacity": {"storage": "100Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "local",
            "local": {"path": scratch_dir("cache")}, "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
        });
        let volume = json!({"metadata": {"name": format!("cache-{number}")}, "spec": spec});
        site.home.request("POST", "/api/v1/persistentvolumes", &volume).await.expect("a volume");
    }
}

fn with_steps() -> JobSpec {
    STEPS.into_iter().fold(job(), |job, step| job.running(step))
}

/// Returns once its volumes are free again.
async fn play(site: &Site) -> Job {
    let job = site.queue(with_steps());
    succeeded(&site.github, job).await;
    eventually("the volumes to be free", async || {
        let caches = site.home.status("linux").await["caches"].take();
        if caches.as_array().into_iter().flatten().all(|it| it["free"] == 1) {
            Ok(())
        } else {
            Err(caches)
        }
    })
    .await;
    site.github.job(job)
}

fn finds(job: &Job) -> usize {
    ["tool", "packages", "image"]
        .iter()
        .filter(|it| job.has_printed(&format!("found the {it}")))
        .count()
}
