//! The packaged product on a real kubelet. `make e2e` runs this inside node/isolate.sh.

mod caches;
mod deletions;
mod headroom;
mod history;
mod lifecycle;
mod listener;
mod modes;
mod node;
mod releases;
mod site;
mod stopping;
mod teams;

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use futures::{FutureExt, future::LocalBoxFuture};
use startline_harness::Cluster;

use node::Node;
use site::{Dist, Site};

#[tokio::main]
async fn main() -> ExitCode {
    let Ok([dist, last_release, test_images, only]) =
        <[String; 4]>::try_from(Vec::from_iter(std::env::args().skip(1)))
    else {
        eprintln!("This program runs only through `make e2e`.");
        return ExitCode::FAILURE;
    };
    let dist = Dist(dist.into(), "localhost/startline");
    let last_release = Dist(last_release.into(), "localhost/last-release");
    let mut images = vec![dist.image()];
    images.extend(
        ["busybox", "runner", "dind"].map(|it| Path::new(&test_images).join(format!("{it}.tar"))),
    );
    let node = Node::start(&last_release, &images).await;
    println!("ok  a real kubelet and containerd are up");

    let steps = async {
        // First, while the cluster has no CRDs.
        if releases::STEP.contains(&only) {
            take(releases::STEP, releases::up_and_back(&node.cluster, &last_release, &dist)).await;
        }
        if listener::STEP.contains(&only) {
            take(listener::STEP, listener::without_webhook(&node.cluster, &dist)).await;
        }
        take_steps(&Site::new(&node.cluster, dist.clone(), ["startline", "runners"]).await, &only)
            .await;
    };
    if let Err(failure) = AssertUnwindSafe(steps).catch_unwind().await {
        describe(&node.cluster).await;
        resume_unwind(failure);
    }
    ExitCode::SUCCESS
}

/// Each step leaves the site as it found it, with the set `linux` and no pod.
async fn take_steps(site: &Site, only: &str) {
    fn step<'a>(
        name: &'a str,
        check: impl Future<Output = ()> + 'a,
    ) -> (&'a str, LocalBoxFuture<'a, ()>) {
        (name, check.boxed_local())
    }
    let install =
        step("Helm installs the image under restricted Pod Security", lifecycle::install(site));
    let steps = [
        step(
            "a delivery becomes a pod that runs a step, and nothing is left",
            lifecycle::one_job(site),
        ),
        step("a pod that is deleted mid-job finishes the job", stopping::busy_pod(site)),
        step("an idle pod that is deleted runs its own hook and stops", stopping::idle_pod(site)),
        step(
            "a sidecar that ignores SIGTERM does not hold an idle pod",
            stopping::deaf_sidecar(site),
        ),
        step(
            "an unseen job outlasts a scale-down, a short grace and a drain",
            stopping::scale_down(site),
        ),
        step(
            "a deletion with a deadline has GitHub fail the job at once",
            stopping::deadline(site),
        ),
        step("an outdated runner is named from its log", lifecycle::outdated_runner(site)),
        step("the runner, git and node trust a private CA, past a proxy", modes::private_ca(site)),
        step(
            "dind: a job's container reads the work folder, even after a deletion",
            modes::dind(site),
        ),
        step("kubernetes mode: a job's pods are kept from a drain", modes::kubernetes(site)),
        step(
            "the history keeps a real peak, a real out-of-memory kill and an eviction",
            history::keeps(site),
        ),
        step(
            "headroom: a runner takes a placeholder's place on a full node",
            headroom::gives_way(site),
        ),
        step(
            "caches: a job finds what the last one left, and no zone strands it",
            caches::recipes(site),
        ),
        step("two teams come, run jobs under one agent, and go", teams::two(site)),
        step("100 deletions, from before the offer to the first step", deletions::all(site)),
        step(
            "an upgrade mid-job disturbs nothing, and the in-cluster webhook and sweeper work",
            lifecycle::upgrade(site),
        ),
        step(
            "uninstalling mid-job spares the job and leaves no idle runner",
            lifecycle::uninstall(site),
        ),
    ];
    let chosen: Vec<_> = steps.into_iter().filter(|(name, _)| name.contains(only)).collect();
    assert!(
        !chosen.is_empty() || [releases::STEP, listener::STEP].iter().any(|it| it.contains(only)),
        "no step has {only:?} in its name"
    );
    for (name, check) in [install].into_iter().chain(chosen) {
        take(name, check).await;
    }
}

async fn take(name: &str, check: impl Future<Output = ()>) {
    let start = Instant::now();
    check.await;
    println!("ok  {name} ({:.1} s)", start.elapsed().as_secs_f64());
}

async fn describe(cluster: &Cluster) {
    for question in [
        "get pods,jobs,scalesets,scaletargets --all-namespaces",
        "get events --all-namespaces --field-selector=type=Warning,reason!=MissingClusterDNS",
        "logs --namespace=startline --selector=app.kubernetes.io/name=startline --prefix --tail=40",
        "logs --namespace=earlier --selector=app.kubernetes.io/name=startline --prefix --tail=40",
        "logs --namespace=runners --selector=startline.dev/key --prefix --all-containers --tail=40",
    ] {
        let answer = cluster.kubectl(&question.split(' ').collect::<Vec<_>>()).await;
        eprintln!("---- kubectl {question} ----\n{}{}", answer.stdout, answer.stderr);
    }
}
