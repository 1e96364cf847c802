//! Answers the questions of the page and the command from the store.

use std::{collections::HashMap, ops::Range};

use jiff::Timestamp;
use startline_model::Held;
use startline_report::{Advice, By, Filter, Gap, JobRow, Jobs, Notices, Tally, Usage};

use crate::{
    History,
    batch::Level,
    gaps::{self, Covered},
    spans::{DAY, Grain, HOUR, LONGEST, ceiling, cover, floor},
    store::Error,
};

const MOST_POINTS: i64 = 130;
const MOST_ADVICE: usize = 50;
/// The writer says this often that nothing was missed, so a shorter lag is no gap.
const USUAL_LAG: i64 = 15;

/// One step of a chart.
#[derive(Clone, Default)]
pub struct Point {
    pub start: i64,
    pub tally: Tally,
    pub level: Option<Level>,
}

impl History {
    pub async fn jobs(&self, filter: &Filter) -> Result<Jobs, Error> {
        let kept = Filter { since: self.kept(filter).start, ..filter.clone() };
        let mut jobs = self.store.jobs(&kept, filter.limit + 1).await?;
        let has_more = jobs.len() > filter.limit;
        jobs.truncate(filter.limit);
        let last = jobs.last().filter(|_| has_more);
        // Only the gaps among the jobs that are shown.
        let since = last.map_or(filter.since, |job| job.ended_at.as_second());
        let until =
            filter.until.min(filter.before.map_or(i64::MAX, |it| it / JobRow::first_position(1)));
        let mut notices = self.notices(&Filter { since, until, ..filter.clone() }).await?;
        notices.has_samples = jobs.iter().any(|job| job.is_sample);
        Ok(Jobs { next: last.map(JobRow::position), jobs, notices })
    }

    pub async fn usage(&self, filter: &Filter) -> Result<Usage, Error> {
        let (tallies, idle, advice, notices) = tokio::try_join!(
            self.tallies(filter),
            self.idle(filter),
            self.advice(filter),
            self.notices(filter)
        )?;
        let usage = Usage::new(tallies, idle, self.settings.prices);
        let [since, until] = [filter.since, filter.until].map(time);
        let notices = Notices { has_samples: usage.notices.has_samples, ..notices };
        Ok(Usage { by: filter.by, since, until, advice, notices, ..usage })
    }

    /// The range in even steps, and the length of a step. The first and the last may reach beyond it.
    pub async fn points(&self, filter: &Filter) -> Result<(Vec<Point>, i64), Error> {
        let (range, grain) = (self.kept(filter), Grain::needed(filter, None));
        // Each point of the finest grain is made of every workflow's tally.
        let most = if grain == Grain::Workflow { MOST_POINTS / 5 } else { MOST_POINTS };
        let fits = |span: &i64| (range.end - range.start) / span < most;
        let step = grain.spans().iter().copied().find(fits).unwrap_or(LONGEST);
        let range = floor(range.start, step)..range.end;
        let starts = range.clone().step_by(step as usize);
        let mut points = Vec::from_iter(starts.map(|start| Point { start, ..Point::default() }));
        let place = |start: i64| ((start - range.start) / step) as usize;
        for (start, level) in self.store.levels(filter, range.clone()).await? {
            points[place(start)].level.get_or_insert_default().add(level);
        }
        let take = |start, _: [&str; 5], tally: &Tally| points[place(start)].tally.add(tally);
        self.store.each_tally((grain, step), range.clone(), |it| admits(filter, it), take).await?;
        Ok((points, step))
    }

    pub fn problems(&self) -> Vec<String> {
        let of_watches = Vec::from_iter(self.live.lock().problems().take(3));
        self.write_problem.lock().iter().cloned().chain(of_watches).collect()
    }

    async fn notices(&self, filter: &Filter) -> Result<Notices, Error> {
        let (settings, now) = (&self.settings, Timestamp::now());
        let mut covered = self.store.coverage().await?;
        covered.retain(|it| filter.team.iter().all(|team| *team == it.namespace));
        // What ended since then is still in the cluster, and so not lost yet.
        let lost_until = now.as_second() - settings.keep_completed.as_secs().max(USUAL_LAG);
        let is_served = |it: &Covered| {
            it.cluster == settings.cluster && settings.namespaces.contains(&it.namespace)
        };
        let kept = self.kept(filter);
        let mut gaps =
            gaps::within(kept.clone(), &covered, |it| is_served(it).then_some(lost_until));
        if filter.since < kept.start && !gaps.iter().any(|gap| gap.is_before_start) {
            gaps.insert(
                0,
                Gap { since: time(filter.since), until: time(kept.start), is_before_start: true },
            );
        }
        Ok(Notices { gaps, problems: self.problems(), has_samples: false })
    }

    /// The part of the filter's range that is within the retention.
    fn kept(&self, filter: &Filter) -> Range<i64> {
        let since = filter.since.max(self.settings.oldest(Timestamp::now()));
        since..filter.until.max(since)
    }

    async fn tallies(&self, filter: &Filter) -> Result<HashMap<String, Tally>, Error> {
        let (grain, mut range) = (Grain::needed(filter, Some(filter.by)), self.kept(filter));
        // No job ends in the future, so the spans that are still open can be read as they are.
        if range.end >= Timestamp::now().as_second() {
            range.end = ceiling(range.end, LONGEST);
        }
        let (mut lines, mut name) = (HashMap::new(), String::new());
        let mut add = |names: [&str; 5], count: &dyn Fn(&mut Tally)| {
            write_name(&mut name, filter.by, names);
            match lines.get_mut(&name) {
                Some(tally) => count(tally),
                None => count(lines.entry(name.clone()).or_default()),
            }
        };
        for (span, part) in cover(range, grain.spans()) {
            if let Some(span) = span {
                let take = |_, names: [&str; 5], tally: &Tally| add(names, &|sum| sum.add(tally));
                self.store.each_tally((grain, span), part, |it| admits(filter, it), take).await?;
            } else {
                let take = |it: &JobRow| {
                    let size = if filter.by == By::Size { it.size() } else { String::new() };
                    let names =
                        [&*it.namespace, &it.scale_set, &it.repository, &it.workflow, &size];
                    if admits(filter, names) {
                        add(names, &|sum| sum.count(it, 1));
                    }
                };
                self.store.each_job(part, take).await?;
            }
        }
        Ok(lines)
    }

    /// Idle time belongs to no repository, and is known by the hour.
    async fn idle(&self, filter: &Filter) -> Result<Option<Held>, Error> {
        if Grain::needed(filter, None) == Grain::Workflow {
            return Ok(None);
        }
        let range = self.kept(filter);
        let levels = self.store.levels(filter, floor(range.start, HOUR)..range.end).await?;
        Ok(Some(levels.iter().fold(Held::default(), |sum, (_, level)| sum + level.idle)))
    }

    /// From the last 16 to 32 days of the range, for the jobs that ran in its last week.
    async fn advice(&self, filter: &Filter) -> Result<Vec<Advice>, Error> {
        let range = self.kept(filter);
        let spans = floor(range.end, LONGEST) - LONGEST..range.end;
        let peaks = self.store.peaks(spans, time(range.start.max(range.end - 7 * DAY))).await?;
        let own = peaks.into_iter().filter(|it| {
            filter.admits([&it.namespace, &it.scale_set, &it.repository, &it.workflow])
        });
        let (mut starved, mut roomy): (Vec<_>, Vec<_>) = own
            .filter_map(|it| it.advice(self.settings.prices))
            .partition(|it| it.peaks.out_of_memory > 0);
        starved.sort_by_key(|it| -it.peaks.out_of_memory);
        roomy.sort_by(|a, b| b.saving.total_cmp(&a.saving));
        starved.truncate(MOST_ADVICE / 2);
        Ok(starved.into_iter().chain(roomy).take(MOST_ADVICE).collect())
    }
}

fn admits(filter: &Filter, [names @ .., _size]: [&str; 5]) -> bool {
    filter.admits(names)
}

fn write_name(name: &mut String, by: By, [namespace, set, repository, workflow, size]: [&str; 5]) {
    let repository = if repository.is_empty() { "(unknown)" } else { repository };
    name.clear();
    name.extend(match by {
        By::Repository => [repository, "", ""],
        By::Workflow => [repository, " › ", workflow],
        By::Set => [namespace, "/", if set.is_empty() { "(no set)" } else { set }],
        By::Team => [namespace, "", ""],
        By::Size => [if size.is_empty() { "(no requests)" } else { size }, "", ""],
    });
}

pub fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}
