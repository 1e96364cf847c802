//! Who held how much, and what that cost.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use startline_model::Held;

use crate::{Advice, By, Notices, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Prices {
    pub core_hour: f64,
    pub gib_hour: f64,
}

/// OpenCost's defaults, in dollars.
impl Default for Prices {
    fn default() -> Self {
        Self { core_hour: 0.031_611, gib_hour: 0.004_237 }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub by: By,
    pub since: Timestamp,
    pub until: Timestamp,
    pub prices: Prices,
    /// The dearest first.
    pub lines: Vec<Line>,
    /// Pods that had a node and no job. `None` under a filter by repository or workflow.
    pub idle: Option<Line>,
    pub total: Line,
    pub advice: Vec<Advice>,
    #[serde(flatten)]
    pub notices: Notices,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Line {
    pub name: String,
    pub jobs: i64,
    /// By themselves, or cut short.
    pub failed: i64,
    pub minutes: f64,
    pub core_hours: f64,
    pub gib_hours: f64,
    pub wait_p50_seconds: Option<i64>,
    pub wait_p95_seconds: Option<i64>,
    pub cost: f64,
    /// On GitHub's hosted Linux runners with as many cores, in dollars.
    pub hosted_cost: f64,
}

impl Line {
    pub fn new(name: impl Into<String>, tally: &Tally, prices: Prices) -> Self {
        let Held { pod_seconds, cpu_milli_seconds, memory_mib_seconds } = tally.held;
        let core_hours = cpu_milli_seconds as f64 / 1000.0 / 3600.0;
        let gib_hours = memory_mib_seconds as f64 / 1024.0 / 3600.0;
        let round = |value: f64| (value * 1e6).round() / 1e6;
        Self {
            name: name.into(),
            jobs: tally.jobs,
            failed: tally.failed + tally.cut_short(),
            minutes: round(pod_seconds as f64 / 60.0),
            core_hours: round(core_hours),
            gib_hours: round(gib_hours),
            wait_p50_seconds: tally.wait_percentile(50),
            wait_p95_seconds: tally.wait_percentile(95),
            cost: round(core_hours * prices.core_hour + gib_hours * prices.gib_hour),
            hosted_cost: tally.hosted_mills as f64 / 1000.0,
        }
    }
}

impl Usage {
    pub fn new(
        tallies: impl IntoIterator<Item = (String, Tally)>,
        idle: Option<Held>,
        prices: Prices,
    ) -> Self {
        let (mut lines, mut total) = (Vec::new(), Tally::default());
        for (name, tally) in tallies.into_iter().filter(|(_, tally)| tally.jobs > 0) {
            total.add(&tally);
            lines.push(Line::new(name, &tally, prices));
        }
        lines.sort_by(|a, b| {
            b.cost.total_cmp(&a.cost).then(b.jobs.cmp(&a.jobs)).then(a.name.cmp(&b.name))
        });
        let idle = idle.map(|held| {
            let mut tally = Tally::default();
            // A correction can fall into a range that the time which it corrects does not.
            tally.held = held.map(|sum| sum.max(0));
            total.add(&tally);
            Line::new("(idle)", &tally, prices)
        });
        let notices = Notices { has_samples: total.samples > 0, ..Notices::default() };
        Self {
            lines,
            idle,
            total: Line::new("(total)", &total, prices),
            prices,
            notices,
            ..Self::default()
        }
    }

    /// With the idle line and the total.
    pub fn all_lines(&self) -> impl Iterator<Item = &Line> {
        self.lines.iter().chain(&self.idle).chain([&self.total])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::JobRow;

    #[test]
    fn the_total_is_the_jobs_and_the_idle_time() {
        let mut tally = Tally::default();
        tally.count(
            &JobRow { seconds: 1800, cpu_millis: 4000, memory_mib: 8192, ..JobRow::default() },
            1,
        );
        let prices = Prices { core_hour: 0.5, gib_hour: 0.25 };
        let usage =
            Usage::new([("acme/api".into(), tally)], Some(Held::new(900, 4000, 8192)), prices);
        let shown = usage
            .all_lines()
            .map(|it| (it.jobs, it.minutes, it.core_hours, it.gib_hours, it.cost, it.hosted_cost));
        assert_eq!(
            Vec::from_iter(shown),
            [
                (1, 30.0, 2.0, 4.0, 2.0, 0.36),
                (0, 15.0, 1.0, 2.0, 1.0, 0.0),
                (1, 45.0, 3.0, 6.0, 3.0, 0.36)
            ]
        );
    }
}
