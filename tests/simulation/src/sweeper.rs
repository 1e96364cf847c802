//! A pass of the sweeper every minute, with its real decisions.

use std::collections::{BTreeMap, BTreeSet};

use startline_model::{JobRef, routing};
use startline_sweeper::{
    check::{self, Answer, QUIET_AFTER},
    deliveries::{self, Log},
    scan::{self, Scan},
    share::{DEFAULT_PERCENT, Part, Share},
};

use crate::{
    limits::Endpoint,
    world::{HOST, NAMESPACE, World},
};

const PAGE: usize = 100;

#[derive(Default)]
pub struct Sweeper {
    log: Log,
    scan: Scan,
    share: Share,
    /// The last answer to each scan request. Getting it again is a free 304.
    etags: BTreeMap<String, Vec<(u64, &'static str)>>,
}

impl World {
    pub fn sweep(&mut self) {
        if !self.fault("sweeps missed", 5.0) {
            self.sweeper.share.begin();
            self.recover_deliveries();
            self.check_targets();
            self.scan();
        }
        self.after(60.0..=60.0, Self::sweep);
    }

    /// Whether the part may make another call, and GitHub answered it.
    fn ask(&mut self, part: Part, is_free: bool) -> bool {
        let (share, now) = (&mut self.sweeper.share, self.now);
        if !share.may_start(part, DEFAULT_PERCENT, now) || !share.spend(part, DEFAULT_PERCENT, now)
        {
            return false;
        }
        if is_free {
            share.refund(part);
            return true;
        }
        let answered = self.charge(0, Endpoint::Read).is_ok();
        let rate = self.rate(0);
        self.sweeper.share.observe(&rate, now);
        answered
    }

    fn recover_deliveries(&mut self) {
        self.sweeper.log.begin();
        while let Some(step) = self.sweeper.log.next().filter(|_| self.ask(Part::Deliveries, false))
        {
            match step {
                deliveries::Step::Read(cursor) => {
                    let log = &self.github.deliveries;
                    let end =
                        cursor.map_or(log.len(), |cursor| cursor.parse().expect("our cursor"));
                    let start = end.saturating_sub(PAGE);
                    let page: Vec<_> =
                        log[start..end].iter().rev().map(|(entry, _)| entry.clone()).collect();
                    self.sweeper.log.read(&page, (start > 0).then(|| start.to_string()), self.now);
                }
                deliveries::Step::Recover(failure) => {
                    let mut fact = self.github.deliveries[failure.id as usize].1.clone();
                    if failure.is_stale(self.now) {
                        fact = self.github.read(fact.job.id).as_read(
                            HOST,
                            &fact.sighting.job.repository,
                            None,
                        );
                    }
                    self.note("deliveries recovered", format_args!("{}", fact.job));
                    self.store(&fact);
                    self.sweeper.log.recovered(&failure);
                }
            }
        }
    }

    fn check_targets(&mut self) {
        let due = |(job, (target, _)): (&JobRef, &(_, _))| {
            Some((check::due_at(target, QUIET_AFTER)?, job.clone()))
        };
        let due: BTreeSet<_> = self.cluster.targets.iter().filter_map(due).collect();
        for (time, job) in due {
            if time > self.now || !self.ask(Part::Checks, false) {
                return;
            }
            let record = &self.cluster.targets[&job].0.record;
            let update = check::settle(record, Answer::Job(&self.github.read(job.id)), self.now);
            self.apply(&job, update.fact.as_ref(), update.reading);
        }
    }

    fn scan(&mut self) {
        self.sweeper.scan.begin(self.now);
        while let Some(step) = self.sweeper.scan.next(self.now) {
            let open = self.github.open.iter().map(|id| (*id, &self.github.jobs[id]));
            let answer: Vec<_> = match &step {
                scan::Step::Repositories { .. } => vec![],
                scan::Step::Runs { repository } => {
                    let runs = open.filter(|(_, job)| job.spec.repository == repository);
                    runs.map(|(_, job)| (job.run, ""))
                        .collect::<BTreeSet<_>>()
                        .into_iter()
                        .collect()
                }
                scan::Step::Jobs { run, .. } => open
                    .filter(|(_, job)| job.run == *run)
                    .map(|(id, job)| (id, job.status))
                    .collect(),
            };
            let request = format!("{step:?}");
            if !self.ask(Part::Scan, self.sweeper.etags.get(&request) == Some(&answer)) {
                return;
            }
            let ids = answer.iter().map(|(id, _)| *id);
            match step {
                scan::Step::Repositories { .. } => {
                    let all = self.github.jobs.values().map(|job| job.spec.repository);
                    let all = all.collect::<BTreeSet<_>>().into_iter().map(String::from);
                    self.sweeper.scan.listed_repositories(all, false);
                }
                scan::Step::Runs { repository } => {
                    self.sweeper.scan.listed_runs(&repository, ids.collect(), self.now);
                }
                scan::Step::Jobs { repository, .. } => {
                    ids.for_each(|id| self.take_in(&repository, id));
                    self.sweeper.scan.read_jobs();
                }
            }
            self.sweeper.etags.insert(request, answer);
        }
    }

    fn take_in(&mut self, repository: &str, id: u64) {
        let job = self.github.read(id);
        let fact = job.as_read(HOST, repository, None);
        if let Some((target, _)) = self.cluster.targets.get(&fact.job) {
            let update = check::settle(&target.record, Answer::Job(&job), self.now);
            if update.is_news(&target.record) {
                self.apply(&fact.job, update.fact.as_ref(), update.reading);
            }
        } else if check::is_worth_storing(&fact, &[NAMESPACE.into()]) {
            let routes = self.cluster.sets.values().map(|set| &set.route);
            if routing::route(HOST, &fact.sighting.job, routes).is_some() {
                self.note("jobs found by the scan", format_args!("{id}"));
            }
            self.store(&fact);
        }
    }
}
