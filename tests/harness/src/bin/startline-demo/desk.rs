//! `make up`: the stack stays, and jobs are queued on request.

use std::time::Duration;

use axum::extract::{Query, State};
use axum::routing::post;
use http::StatusCode;
use serde::Deserialize;
use startline_github_double::{Github, JobSpec};
use startline_harness::{History, WEBHOOK_SECRET, World, binary, repository};
use tokio::net::TcpListener;

use crate::commentary::Commentary;
use crate::style::{Style, heading};

const MOST_JOBS: u16 = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Order {
    count: Option<u16>,
    seconds: Option<u16>,
    /// Comma-separated.
    labels: Option<String>,
}

pub async fn serve(world: &World, history: &History) {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
    let desk = listener.local_addr().expect("an address");
    let routes = axum::Router::new().route("/jobs", post(queue)).with_state(world.github.clone());
    world
        .kubectl(&["config", "set-context", "--current", "--namespace", &world.name])
        .await
        .success();

    heading("In another terminal");
    let (tools, cli) =
        (repository().join(".tools/bin"), binary("startline-demo").with_file_name(""));
    println!("  export KUBECONFIG='{}'", world.cluster.admin_kubeconfig().display());
    println!("  export PATH='{}:{}':\"$PATH\"", tools.display(), cli.display());
    // No kubelet is there to forward a port.
    println!("  export STARTLINE_HISTORY_ADDRESS='{}'", history.url);
    println!("  curl -X POST 'http://{desk}/jobs?count=5&seconds=20&labels=linux'");
    println!("  startline status --watch");
    println!("  startline jobs; startline usage; startline ui");
    println!("  kubectl get scalesets,scaletargets,pods");

    heading("Also here");
    let agent = world.agent();
    for (what, place) in [
        ("Webhook", format!("{} (secret: {WEBHOOK_SECRET})", world.webhook.url())),
        (
            "GitHub API",
            format!("{} (githubApiUrl; the Secret `github` has a token)", world.github.api_url()),
        ),
        ("The page", format!("{}/", history.url)),
        ("Metrics", format!("http://{}/metrics", agent.listening().await)),
        ("Agent log", agent.log_path().display().to_string()),
        ("Function log", world.webhook.process().log_path().display().to_string()),
    ] {
        println!("  {}  {place}", Style::Dim.paint(&format!("{what:12}")));
    }

    heading("Waiting for jobs. Ctrl-C stops everything.");
    let server = axum::serve(listener, routes).into_future();
    Commentary::new(world).during(server).await.expect("the server runs");
}

async fn queue(State(github): State<Github>, Query(order): Query<Order>) -> (StatusCode, String) {
    let count = order.count.unwrap_or(1);
    if count > MOST_JOBS {
        return (StatusCode::BAD_REQUEST, format!("count must be at most {MOST_JOBS}\n"));
    }
    let labels: Vec<_> = order.labels.as_deref().unwrap_or("linux").split(',').collect();
    let duration = Duration::from_secs(order.seconds.unwrap_or(10).into());
    let (run, earlier) = (github.start_run("acme/api"), github.jobs().len());
    for number in (earlier + 1..).take(count.into()) {
        github
            .add_job(run, JobSpec::new(&labels).named(&format!("job-{number}")).lasting(duration));
    }
    (StatusCode::OK, format!("queued {count} in acme/api\n"))
}
