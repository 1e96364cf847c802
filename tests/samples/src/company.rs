//! The repositories, workflows and sets of a company that does not exist.

use fastrand::Rng;
use jiff::Timestamp;
use startline_model::{ClaimId, EndCause, RunnerName};
use startline_report::JobRow;

const REPOSITORIES: [&str; 12] = [
    "web",
    "api",
    "mobile",
    "billing",
    "search",
    "data-pipeline",
    "design-system",
    "infra",
    "auth",
    "docs",
    "sdk",
    "ml",
];
/// Each with its cores and its memory in GiB.
const SETS: [(&str, i64, i64); 3] = [("small", 2, 4), ("medium", 4, 8), ("large", 8, 16)];
/// A job's name, its set, its usual seconds, and the percentage of its memory that it uses.
type Step = (&'static str, usize, i64, i64);
/// Each with how often it runs.
const WORKFLOWS: [(&str, usize, &[Step]); 4] = [
    (
        "CI",
        12,
        &[
            ("lint", 0, 70, 50),
            ("build", 2, 380, 17),
            ("test (1/4)", 1, 420, 70),
            ("test (2/4)", 1, 390, 70),
            ("test (3/4)", 1, 450, 88),
            ("test (4/4)", 1, 400, 70),
        ],
    ),
    ("Security", 4, &[("dependencies", 0, 45, 40), ("scan", 1, 300, 60)]),
    ("End to end", 3, &[("chromium", 2, 780, 75), ("firefox", 2, 840, 80)]),
    ("Deploy", 1, &[("image", 1, 200, 55), ("staging", 0, 120, 40), ("production", 0, 150, 40)]),
];
/// Far from the ids of GitHub's double.
const FIRST_ID: i64 = 10_000_000_000;

pub struct Company {
    pub repositories: usize,
    pub namespaces: Vec<String>,
}

impl Company {
    pub(crate) fn namespaces(&self) -> impl Iterator<Item = String> {
        self.namespaces.iter().cloned()
    }

    /// `count` jobs that end within the hour, of which the first is the company's `first`th.
    pub(crate) fn jobs(
        &self,
        random: &mut Rng,
        first: usize,
        count: usize,
        hour: i64,
        load: f64,
    ) -> Vec<JobRow> {
        let mut rows = Vec::new();
        while rows.len() < count {
            // A few repositories have most of the runs.
            let repository = (random.f64().powi(2) * self.repositories as f64) as usize;
            let mut pick = random.usize(0..WORKFLOWS.iter().map(|it| it.1).sum::<usize>());
            let is_picked =
                |it: &&(_, usize, _)| pick.checked_sub(it.1).inspect(|left| pick = *left).is_none();
            let (workflow, _, steps) = WORKFLOWS.iter().find(is_picked).unwrap_or(&WORKFLOWS[0]);
            let (run, ends) =
                (FIRST_ID / 2 + (first + rows.len()) as i64, hour + random.i64(0..3300));
            for step in steps.iter().take(count - rows.len()) {
                let (id, namespace) =
                    (first + rows.len(), &self.namespaces[repository % self.namespaces.len()]);
                let (name, lap) = (
                    REPOSITORIES[repository % REPOSITORIES.len()],
                    repository / REPOSITORIES.len(),
                );
                let job = job(random, *step, ends, load);
                let runner =
                    RunnerName::new(&job.scale_set, &ClaimId::new(namespace, "samples"), id as u64);
                rows.push(JobRow {
                    job_id: FIRST_ID + id as i64,
                    repository: if lap == 0 {
                        format!("sample/{name}")
                    } else {
                        format!("sample/{name}-{lap}")
                    },
                    workflow: (*workflow).into(),
                    run_id: Some(run),
                    namespace: namespace.clone(),
                    runner: runner.to_string(),
                    ..job
                });
            }
        }
        rows
    }
}

fn job(random: &mut Rng, (name, set, usual, percent): Step, ends: i64, load: f64) -> JobRow {
    let (scale_set, cores, gib) = SETS[set];
    let (ended, seconds) = (ends + random.i64(0..300), usual * random.i64(60..150) / 100);
    let needs_node = random.f64() < 0.04 + 0.22 * load;
    let cap = if random.f64() < load - 0.95 { random.i64(5..200) } else { 0 };
    let (node, image) =
        if needs_node { (random.i64(35..75), random.i64(10..30)) } else { (0, random.i64(1..4)) };
    let (delivery, runner) = (random.i64(0..3), random.i64(3..6) + (4.0 * load) as i64);
    let wait = delivery + cap + node + image + runner;
    let (result, cause, detail) = match random.u32(0..10_000) {
        0..250 if percent > 85 => {
            ("failure", Some(EndCause::OutOfMemory), "container runner was OOMKilled")
        }
        250..290 => (
            "failure",
            Some(EndCause::NodeReclaimed),
            "Pod was terminated in response to imminent node shutdown.",
        ),
        290..297 => ("failure", Some(EndCause::NodeLost), "DeletionByPodGC"),
        297..305 => (
            "failure",
            Some(EndCause::EvictedForDisk),
            "The node was low on resource: ephemeral-storage.",
        ),
        305..306 => ("failure", Some(EndCause::PodDeleted), "exit code 143"),
        306..900 => ("failure", None, ""),
        900..1200 => ("cancelled", None, ""),
        _ => ("success", None, ""),
    };
    let at = |second| Timestamp::from_second(second).ok();
    let measured = |value: i64| cause.is_none().then_some(value);
    JobRow {
        ended_at: at(ended).unwrap_or_default(),
        host: "github.com".into(),
        name: name.into(),
        labels: scale_set.into(),
        result: result.into(),
        cause: cause.map_or("", EndCause::as_str).into(),
        detail: detail.into(),
        scale_set: scale_set.into(),
        node: format!("node-{:04x}", random.u16(..)),
        queued_at: at(ended - seconds - wait),
        started_at: at(ended - seconds),
        wait_seconds: Some(wait),
        delivery_seconds: Some(delivery),
        cap_seconds: Some(cap),
        node_seconds: Some(node),
        image_seconds: Some(image),
        seconds,
        cpu_millis: cores * 1000,
        memory_mib: gib * 1024,
        memory_limit_mib: Some(gib * 1024),
        runner_memory_mib: measured(gib * 1024),
        peak_memory_mib: measured(gib * 1024 * percent / 100 * random.i64(70..108) / 100),
        cpu_seconds: measured(seconds * cores * random.i64(30..80) / 100),
        ..JobRow::default()
    }
}
