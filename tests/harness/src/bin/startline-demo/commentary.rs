//! Tells what happens, from GitHub's delivery log, its jobs and the node's journal.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use startline_github_double::Delivery;
use startline_harness::{Entry, Happening, World};

use crate::style::Style;

/// A delivery is logged only once it is answered; waiting for that keeps the lines in order.
const LAG: Duration = Duration::from_millis(400);

struct Line {
    at: Timestamp,
    source: (&'static str, Style),
    text: String,
}

const WEBHOOK: (&str, Style) = ("webhook", Style::Yellow);
const AGENT: (&str, Style) = ("agent", Style::Cyan);
const RUNNER: (&str, Style) = ("runner", Style::Green);

pub struct Commentary<'a> {
    world: &'a World,
    began: Timestamp,
    told: HashSet<(Timestamp, String)>,
}

impl<'a> Commentary<'a> {
    pub fn new(world: &'a World) -> Self {
        Self { world, began: Timestamp::now(), told: HashSet::new() }
    }

    /// Comments while `work` goes on.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        tokio::pin!(work);
        loop {
            let outcome = tokio::time::timeout(Duration::from_millis(100), &mut work).await;
            if let Ok(done) = outcome {
                self.tell_until(Timestamp::now());
                return done;
            }
            self.tell_until(Timestamp::now() - LAG);
        }
    }

    fn tell_until(&mut self, end: Timestamp) {
        let mut lines = self.lines();
        lines.retain(|line| line.at <= end);
        lines.sort_by_key(|line| line.at);
        for Line { at, source: (source, style), text } in lines {
            if self.told.insert((at, text.clone())) {
                let time = format!("{:5.1} s", at.duration_since(self.began).as_secs_f64());
                let source = style.paint(&format!("{source:7}"));
                println!("  {}  {source}  {text}", Style::Dim.paint(&time));
            }
        }
    }

    fn lines(&self) -> Vec<Line> {
        let github = &self.world.github;
        let mut lines: Vec<_> = github.deliveries().iter().map(|it| self.delivery(it)).collect();
        lines.extend(self.world.node.journal().entries.iter().filter_map(happening));
        lines.extend(github.jobs().into_iter().filter_map(|job| {
            let text = format!("{} takes {}", job.runner_name?, Style::Bold.paint(&job.spec.name));
            Some(Line { at: job.started_at?, source: RUNNER, text })
        }));
        for job in github.jobs() {
            let (name, bar) = (Style::Bold.paint(&job.spec.name), Style::Dim.paint("│"));
            let line =
                |(at, text)| Line { at, source: RUNNER, text: format!("{name} {bar} {text}") };
            lines.extend(job.output().into_iter().map(line));
        }
        lines
    }

    fn delivery(&self, delivery: &Delivery) -> Line {
        let job = self.world.github.job(delivery.event.job).spec.name;
        let reply: Value = serde_json::from_str(&delivery.reply).unwrap_or_default();
        let outcome = reply["outcome"].as_str().unwrap_or(&delivery.reply);
        let mut verdict =
            format!("→ {} {outcome} in {} ms", delivery.status, delivery.took.as_millis());
        if let Some(why) = reply["message"].as_str().filter(|_| outcome != "stored") {
            verdict = format!("{verdict}: {why}");
        }
        let (job, verdict) = (Style::Bold.paint(&job), Style::Dim.paint(&verdict));
        let action = delivery.event.action;
        let text = match delivery.event.payload()["workflow_job"]["status"].as_str() {
            Some(status) if status != action => format!("{job} {action}, but {status} {verdict}"),
            _ => format!("{job} {action} {verdict}"),
        };
        // When it was sent: the agent may act on it before GitHub has the reply.
        Line { at: delivery.at - delivery.took, source: WEBHOOK, text }
    }
}

fn happening(Entry { at, pod, what }: &Entry) -> Option<Line> {
    let (source, text) = match what {
        Happening::Created => (AGENT, format!("creates the pod {pod}")),
        Happening::Removed => (AGENT, format!("removes the pod {pod}")),
        Happening::KilledJob(job) => (RUNNER, format!("{pod} is stopped during job {job}")),
        Happening::Started | Happening::Exited(_) => return None,
    };
    Some(Line { at: *at, source, text })
}
