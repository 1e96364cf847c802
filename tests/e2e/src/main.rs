//! The packaged product on a real kubelet. `make e2e` runs this inside node/isolate.sh.

mod node;
mod site;
mod steps;

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::path::PathBuf;
use std::process::ExitCode;

use futures::FutureExt;
use startline_harness::Cluster;

use node::Node;
use site::{Dist, Site};

#[tokio::main]
async fn main() -> ExitCode {
    let folders: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let Ok([dist, test_images]) = <[PathBuf; 2]>::try_from(folders) else {
        eprintln!("This program runs only through `make e2e`.");
        return ExitCode::FAILURE;
    };
    let dist = Dist(dist);
    let images = [dist.image(), test_images.join("pause.tar"), test_images.join("runner.tar")];
    let node = Node::start(&images).await;
    println!("ok  a real kubelet and containerd are up");

    let site = Site::new(&node.cluster, dist).await;
    if let Err(failure) = AssertUnwindSafe(steps::all(&site)).catch_unwind().await {
        describe(&node.cluster).await;
        resume_unwind(failure);
    }
    ExitCode::SUCCESS
}

async fn describe(cluster: &Cluster) {
    for question in [
        "get pods,jobs,scalesets,scaletargets --all-namespaces",
        "get events --all-namespaces --field-selector=type=Warning",
        "logs --namespace=startline --selector=app.kubernetes.io/name=startline --prefix --tail=40",
        "logs --namespace=runners --selector=startline.dev/key --prefix",
    ] {
        let answer = cluster.kubectl(&question.split(' ').collect::<Vec<_>>()).await;
        eprintln!("---- kubectl {question} ----\n{}{}", answer.stdout, answer.stderr);
    }
}
