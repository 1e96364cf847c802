//! One pass: load, run the three parts in every area until done or stopped, save.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    time::Duration,
};

use anyhow::{Result, bail};
use futures::future::{join_all, join3};
use jiff::Timestamp;
use parking_lot::Mutex;
use startline_cluster::ScaleSet;
use startline_function::{Aws, Fault, Store};
use startline_github::Clients;
use startline_model::{Scope, text::digest};
use startline_sweeper::{check::Update, share::Part};
use tokio::sync::Semaphore;

use crate::{
    areas::{self, Area, Set, organization_key},
    asker::Asker,
    checking,
    memory::Memory,
    recovering,
    report::Report,
    scanning,
    settings::Settings,
    sources::Source,
    targets::{Placed, Targets},
};

/// Per credential. The agent needs most of GitHub's 100.
const CALLS_AT_ONCE: usize = 8;

/// What outlives a pass: connections and tokens.
pub struct Sweeper {
    settings: Settings,
    aws: Aws,
    store: Store,
    clients: Clients,
}

/// What the parts of one pass share. Its state is whole between any two awaits, so it can be cut short anywhere.
pub struct Pass<'a> {
    pub settings: &'a Settings,
    pub clients: &'a Clients,
    pub namespaces: &'a [String],
    pub started: Timestamp,
    pub targets: Targets<'a>,
    pub memory: &'a Mutex<Memory>,
    pub report: &'a Mutex<Report>,
    pub sets: Vec<Set>,
    /// Narrowest first.
    pub areas: Vec<Area<'a>>,
    turns: BTreeMap<&'a str, Semaphore>,
    logs_taken: Mutex<BTreeSet<String>>,
}

impl Sweeper {
    pub async fn from_env() -> Result<Self> {
        let (settings, aws) = (Settings::from_env()?, Aws::default());
        Ok(Self { settings, store: Store::from_env(&aws).await?, aws, clients: Clients::default() })
    }

    pub async fn sweep(&self, stop: impl Future<Output = ()>) -> Result<Report> {
        let mut stop = pin!(stop);
        let report = Mutex::new(Report { started: Timestamp::now(), ..Report::default() });
        let memory = tokio::select! {
            memory = Memory::load(&self.store) => Mutex::new(memory?),
            () = &mut stop => bail!("the pass ended before the cluster answered: check that the function reaches it"),
        };
        tokio::select! {
            () = Box::pin(self.work(&memory, &report)) => {}
            () = stop => report.lock().unfinished = true,
        }
        let (mut memory, mut report) = (memory.into_inner(), report.into_inner());
        for (area, last) in &mut report.last_full_pass {
            *last = memory.scans.get(area).scan.last_full_pass();
        }
        if let Err(fault) = memory.save(&self.store, &report).await {
            report.errors.add(&fault.to_string());
        }
        report.publish()
    }

    async fn work(&self, memory: &Mutex<Memory>, report: &Mutex<Report>) {
        let targets = Targets::new(&self.store);
        let (sources, sets) = tokio::join!(self.sources(report), self.survey(&targets, report));
        learn_enterprises(&mut memory.lock(), &targets, &sets);
        let (areas, unserved) = areas::assign(&sets, &sources, &memory.lock().enterprises);
        for url in unserved {
            report.lock().off.add(&format!(
                "nothing is swept for {url}, as no credential serves it: give the sweeper a secret with that \
                 github_config_url, and with github_api_url if the set has a githubApiUrl"
            ));
        }
        let started = report.lock().started;
        let pass = Pass {
            settings: &self.settings,
            clients: &self.clients,
            namespaces: self.store.namespaces(),
            started,
            targets,
            memory,
            report,
            sets,
            areas,
            turns: sources
                .iter()
                .map(|source| (source.name.as_str(), Semaphore::new(CALLS_AT_ONCE)))
                .collect(),
            logs_taken: Mutex::default(),
        };
        // In a new order each time, as areas that share a budget get it first come, first served.
        let mut order: Vec<_> = pass.areas.iter().collect();
        order.sort_by_cached_key(|area| digest([format!("{started} {}", area.url).as_str()], 8));
        join_all(order.into_iter().map(|area| pass.sweep(area))).await;
    }

    async fn sources(&self, report: &Mutex<Report>) -> Vec<Source> {
        let places = &self.settings.secrets;
        let read =
            join_all(places.iter().map(|place| Source::read(place, &self.aws, places.len() == 1)))
                .await;
        let usable = |source: Result<Source>| {
            source.map_err(|error| report.lock().errors.add(&format!("{error:#}"))).ok()
        };
        read.into_iter().filter_map(usable).collect()
    }

    /// Loads the targets, and returns the sets, of every namespace that answers.
    async fn survey(&self, targets: &Targets<'_>, report: &Mutex<Report>) -> Vec<Set> {
        let of_namespace = async |namespace: &String| {
            let both = tokio::try_join!(
                self.store.sets(namespace, Duration::ZERO),
                targets.load(namespace)
            );
            both.map(|(sets, ())| sets)
                .map_err(|fault| report.lock().errors.add(&fault.to_string()))
        };
        let listed = join_all(self.store.namespaces().iter().map(of_namespace)).await;
        listed.iter().flatten().flat_map(|sets| sets.iter()).filter_map(usable_set).collect()
    }
}

fn usable_set(set: &ScaleSet) -> Option<Set> {
    let route = set.route().ok()?;
    let api_url = set.spec.github_api_url.clone().filter(|url| !url.trim().is_empty());
    Some(Set { api_url: api_url.unwrap_or_else(|| route.url.api_url()), route })
}

fn learn_enterprises(memory: &mut Memory, targets: &Targets<'_>, sets: &[Set]) {
    let has_set = |slug: &str| {
        sets.iter().any(|set| set.route.url.scope == Scope::Enterprise(slug.to_lowercase()))
    };
    for Placed { target, .. } in targets.all() {
        let Some(job) = target.record.job() else { continue };
        if let Some(slug) = job.enterprise.clone().filter(|slug| has_set(slug)) {
            memory.enterprises.insert(organization_key(&target.record.host, &job.repository), slug);
        }
    }
}

impl<'a> Pass<'a> {
    async fn sweep(&self, area: &Area<'a>) {
        self.report.lock().last_full_pass.insert(area.url.to_string(), None);
        let asker = match Asker::new(self, area, Part::Deliveries).await {
            Ok(asker) => asker,
            Err(stop) => return self.note(area, Err(stop)),
        };
        let (checks, scan) = (asker.for_part(Part::Checks), asker.for_part(Part::Scan));
        let outcomes =
            join3(recovering::run(&asker), checking::run(&checks), scanning::run(&scan)).await;
        <[_; 3]>::from(outcomes).into_iter().for_each(|outcome| self.note(area, outcome));
    }

    pub fn area_of(&self, host: &str, repository: &str) -> Option<&Area<'a>> {
        self.areas.iter().find(|area| area.holds(host, repository))
    }

    pub fn turns(&self, source: &Source) -> &Semaphore {
        &self.turns[source.name.as_str()]
    }

    /// True for the first area that asks: several can share an App's or an organization's hook.
    pub fn take_log(&self, key: &str) -> bool {
        self.logs_taken.lock().insert(key.into())
    }

    pub fn enterprise_of(&self, host: &str, repository: &str) -> Option<String> {
        self.memory.lock().enterprises.get(&organization_key(host, repository)).cloned()
    }

    /// Writes an update, and counts it if it tells something new.
    pub async fn correct(&self, placed: &Placed, update: &Update) -> Result<(), Fault> {
        self.targets.update(placed, update).await?;
        if update.is_news(&placed.target.record) {
            let mut record = placed.target.record.clone();
            update.apply_to(&mut record);
            self.report.lock().corrected += 1;
            tracing::info!(job = record.job_id, namespace = placed.namespace, phase = ?record.phase(), "corrected a target");
        }
        Ok(())
    }
}
