//! Job after job through the whole installation, with a simulated node, to see what piles up.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use startline_github_double::{Delivery, JobSpec};
use startline_harness::{Cluster, World, eventually};

use crate::{Size, report, site::SET, usage};

const AT_ONCE: usize = 64;
const STAGES: usize = 10;
const COLUMNS: [&str; 6] = ["agent MiB", "function MiB", "targets", "pods", "Secrets", "series"];
/// How far the second half's peak may lie above the first's, in each column. The number of objects
/// swings with the machine's pace; a leak would double it.
const TOLERANCE: [f64; 6] = [1.1, 1.1, 1.3, 1.3, 1.3, 1.0];

pub async fn measure(size: Size) {
    // With the usual 15 minutes, the run would end before the first target expires.
    let setup = World::setup().unlimited().timing("keepCompleted", "20s");
    let world = setup.on(&Cluster::private(&[]).await).start().await;
    world.add_set(SET, json!({})).await;
    let (jobs, began) = (size.of(20_000), Instant::now());

    println!("  {:>8}{}", "jobs", COLUMNS.map(|name| format!("{name:>14}")).concat());
    let played = stream::iter(0..jobs).map(|number| play(&world, number)).buffer_unordered(AT_ONCE);
    let (mut stages, mut samples) = (played.chunks(jobs / STAGES), Vec::new());
    while stages.next().await.is_some() {
        let sample = sample(&world).await;
        samples.push(sample);
        print_row(&(samples.len() * jobs / STAGES).to_string(), sample);
    }
    let rate = jobs as f64 / began.elapsed().as_secs_f64();
    world.github.delivered().await;
    assert!(world.github.deliveries().iter().all(Delivery::succeeded), "a delivery failed");
    eventually("the targets to go", async || count(&world, "scaletargets").await == 0.0).await;
    world.at_rest().await;
    print_row("at rest", sample(&world).await);

    report::line("jobs a second", format!("{rate:.0}"));
    let (first, second) = samples.split_at(STAGES / 2);
    for (column, (name, most)) in COLUMNS.into_iter().zip(TOLERANCE).enumerate() {
        let peak = |half: &[[f64; 6]]| half.iter().map(|row| row[column]).fold(0.0, f64::max);
        let growth = peak(second) / peak(first);
        let (what, figure) = (format!("{name}: second half over first"), format!("{growth:.2} x"));
        report::goal(&what, figure, format!("at most {most} x"), growth <= most);
    }
}

/// Each job has a name of its own, so that anything kept by name would show.
async fn play(world: &World, number: usize) {
    let spec = JobSpec::new(&[SET]).named(&format!("job {number}"));
    let job = world.github.queue_job("acme/api", spec.lasting(Duration::from_millis(100)));
    world.succeeded(&[job]).await;
}

async fn sample(world: &World) -> [f64; 6] {
    let (_, metrics) = world.agent().get("/metrics").await;
    [
        usage::resident(world.agent().id()),
        usage::resident(world.webhook.process().id()),
        count(world, "scaletargets").await,
        count(world, "pods").await,
        count(world, "secrets").await,
        metrics.lines().filter(|line| !line.starts_with('#')).count() as f64,
    ]
}

async fn count(world: &World, resource: &str) -> f64 {
    let path = format!("{}?limit=1", world.path(resource));
    let page = world.request("GET", &path, &Value::Null).await.expect("a list");
    let shown = page["items"].as_array().map_or(0, Vec::len) as f64;
    shown + page["metadata"]["remainingItemCount"].as_f64().unwrap_or_default()
}

fn print_row(label: &str, [agent, function, counts @ ..]: [f64; 6]) {
    let counts = counts.map(|count| format!("{count:>14}")).concat();
    println!("  {label:>8}{agent:>14.1}{function:>14.1}{counts}");
}
