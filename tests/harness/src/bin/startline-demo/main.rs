//! `make demo` and `make up`: all of Startline on this machine, with a commentary.

mod commentary;
mod desk;
mod style;
mod workflow;

use std::process::ExitCode;
use std::time::Instant;

use serde_json::json;
use startline_harness::{Cluster, Conduct, Database, History, World, binary, command, run};
use tokio::signal::unix::{SignalKind, signal};

use style::{Style, heading};

const MAX_RUNNERS: usize = 3;
const INTERRUPTED: i32 = 130;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let (stays_up, has_samples) = match &*Vec::from_iter(std::env::args().skip(1)).join(" ") {
        "play" => (false, false),
        "up" => (true, false),
        "up --samples" => (true, true),
        _ => {
            eprintln!("usage: startline-demo play | up [--samples]");
            return ExitCode::FAILURE;
        }
    };
    let mut interrupts = signal(SignalKind::interrupt()).expect("a signal handler");
    tokio::spawn(async move {
        interrupts.recv().await;
        println!("\nStopping. Every process and file of the demo goes with it.");
        // The harness's reaper sees to that, however this process ends.
        std::process::exit(if stays_up { 0 } else { INTERRUPTED });
    });

    let (world, history) = start(has_samples).await;
    if stays_up {
        desk::serve(&world, &history).await;
    } else {
        workflow::play(&world, &history).await;
    }
    ExitCode::SUCCESS
}

async fn start(has_samples: bool) -> (World, History) {
    heading("Starting Startline on loopback");
    let cluster = step("etcd, kube-apiserver and the controller manager", Cluster::shared()).await;
    let setup = World::setup().on(&cluster).in_namespace("startline").under_lambda();
    // The node has no containers, and so no peaks.
    let setup = setup.value("history", json!({"enabled": true, "measurePeaks": false}));
    let what = "helm install, the agent, and the function in AWS's Lambda emulator";
    let world = step(what, setup.start()).await;
    world.node.set(Conduct::RealRunner);
    let database = Database::sqlite();
    if has_samples {
        let mut samples = command(binary("startline-samples"));
        samples.arg(database.url());
        step("a month of sample jobs", run(samples)).await.success();
    }
    let history = step("the history, on SQLite", History::start(&world.install, &database)).await;
    let runner =
        json!({"name": "runner", "resources": {"requests": {"cpu": "2", "memory": "4Gi"}}});
    let template = json!({"spec": {"containers": [runner]}});
    let spec = json!({"maxRunners": MAX_RUNNERS, "scaleDownDelay": "5s", "template": template});
    let what = format!("the ScaleSet linux, with at most {MAX_RUNNERS} runners");
    step(&what, world.add_set("linux", spec)).await;
    println!("  {}", Style::Dim.paint("Those are real, and so is GitHub's runner in each pod. GitHub and the node are simulated."));
    (world, history)
}

async fn step<T>(what: &str, work: impl Future<Output = T>) -> T {
    let began = Instant::now();
    let done = work.await;
    let took = format!("{:.1} s", began.elapsed().as_secs_f64());
    println!("  {} {what} {}", Style::Green.paint("✓"), Style::Dim.paint(&took));
    done
}
