//! The workflow that the demo plays.

use serde_json::json;
use startline_github_double::{Fate, JobSpec, Step};
use startline_harness::{History, World, binary, command, run};

use crate::MAX_RUNNERS;
use crate::commentary::Commentary;
use crate::style::{self, Style, heading};

const LINT: &str =
    r#"echo "Linting $GITHUB_REPOSITORY under $(cat /proc/$PPID/comm) on $RUNNER_NAME""#;

fn job(name: &str) -> JobSpec {
    JobSpec::new(&["self-hosted", "linux"]).named(name)
}

pub async fn play(world: &World, history: &History) {
    let github = &world.github;
    let run = github.start_run("acme/api");
    let mut commentary = Commentary::new(world);

    heading("A push queues lint for our runners, and docs for GitHub's own");
    let lint = github.add_job(run, job("lint").running(LINT));
    github.add_job(run, JobSpec::new(&["ubuntu-latest"]).named("docs"));
    commentary.during(finished(world, &[lint])).await;

    heading(&format!("Four tests share {MAX_RUNNERS} runners, and GitHub announces each twice"));
    github.set_fate(Fate::Repeat(2));
    let test = |shard| job(&format!("test-{shard}")).step(Step::UntilFinished);
    let tests = [1, 2, 3, 4].map(|shard| github.add_job(run, test(shard).running("echo passed")));
    github.set_fate(Fate::Send);
    let all_busy = json!({"busy": MAX_RUNNERS, "waiting": 1});
    commentary.during(world.status_shows("linux", all_busy)).await;
    let last =
        tests.iter().find(|job| github.job(**job).runner_name.is_none()).unwrap_or(&tests[3]);
    startline(world, history, &["status"]).await;
    startline(world, history, &["explain", &last.to_string()]).await;
    println!();
    let finish_all = async {
        for test in tests.iter().filter(|test| *test != last).chain([last]) {
            world.running(*test).await;
            github.finish(*test);
        }
        finished(world, &tests).await;
    };
    commentary.during(finish_all).await;

    heading("A deployment waits for approval, and costs no pod until it has it");
    let deploy = github.add_job(run, job("deploy").running("echo deployed").gated());
    commentary.during(world.settles_at(0)).await;
    println!("  {}", Style::Dim.paint("         Someone approves it."));
    github.approve(deploy);
    commentary.during(finished(world, &[deploy])).await;

    show("kubectl get scaletargets", &world.kubectl(&["get", "scaletargets"]).await.success());
    heading("The history has a row for each of them");
    history.row(deploy).await;
    for command in ["jobs", "usage"] {
        startline(world, history, &[command]).await;
    }
    summarize(world).await;
}

async fn finished(world: &World, jobs: &[u64]) {
    world.succeeded(jobs).await;
    world.github.delivered().await;
    world.at_rest().await;
}

async fn startline(world: &World, history: &History, arguments: &[&str]) {
    let mut startline = command(binary("startline"));
    startline.env("KUBECONFIG", world.cluster.admin_kubeconfig()).args(arguments);
    startline.env("STARTLINE_HISTORY_ADDRESS", &history.url);
    startline.envs(style::is_wanted().then_some(("CLICOLOR_FORCE", "1")));
    startline.envs(std::env::var_os("TZ").map(|zone| ("TZ", zone)));
    let output = run(startline).await;
    show(&format!("startline {}", arguments.join(" ")), &(output.stdout + &output.stderr));
}

fn show(command: &str, output: &str) {
    println!("\n  {}", Style::Dim.paint(&format!("$ {command}")));
    output.lines().for_each(|line| println!("{}", format!("  {line}").trim_end()));
}

async fn summarize(world: &World) {
    let (github, journal) = (&world.github, world.node.journal());
    let succeeded = github.jobs().iter().filter(|job| job.conclusion == Some("success")).count();
    let summary = format!("{succeeded} jobs ran on {} fresh pods.", journal.created().len());
    println!(
        "\n{} That took {} deliveries; {} pods and {} registrations are left.",
        Style::Bold.paint(&summary),
        github.deliveries().len(),
        world.pods().await.len(),
        github.runners().len(),
    );
    println!("To try it yourself, run `make up`.");
}
