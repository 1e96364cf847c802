//! The virtual clock, chance, and the agenda of what happens next.

use std::{
    collections::BTreeMap,
    fmt::Arguments,
    ops::RangeInclusive,
    sync::atomic::{AtomicBool, Ordering},
};

use jiff::{SignedDuration, Timestamp};

use crate::{
    Tally,
    agent::Agent,
    cluster::Cluster,
    github::Github,
    lasting::LastingFault,
    nodes::Nodes,
    service::{Service, Sources},
    spares::Spares,
    sweeper::Sweeper,
};

pub const HOST: &str = "github.com";
pub const NAMESPACE: &str = "ci";

static NARRATE: AtomicBool = AtomicBool::new(false);

/// Prints all that happens from now on.
pub fn narrate() {
    NARRATE.store(true, Ordering::Relaxed);
}

type Event = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub now: Timestamp,
    /// No fault begins after this, so that the world can come to rest.
    pub calm_from: Timestamp,
    pub rng: fastrand::Rng,
    /// Nothing is left to chance, so that two runs can be compared.
    pub is_uneventful: bool,
    /// No job is gated, held back or cancelled.
    pub has_only_plain_jobs: bool,
    /// Its sets have headroom, sizes and caches.
    pub is_equipped: bool,
    pub nodes: Option<Nodes>,
    pub spares: Spares,
    pub lasting: Option<LastingFault>,
    pub tally: Tally,
    pub sources: Sources,
    pub github: Github,
    pub service: Service,
    pub cluster: Cluster,
    pub agent: Agent,
    pub sweeper: Sweeper,
    agenda: BTreeMap<(Timestamp, u64), Event>,
    scheduled: u64,
    broken: Option<String>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let now = Timestamp::constant(1_800_000_000, 0);
        Self {
            now,
            calm_from: now,
            rng: fastrand::Rng::with_seed(seed),
            is_uneventful: false,
            has_only_plain_jobs: false,
            is_equipped: false,
            nodes: None,
            spares: Spares::default(),
            lasting: None,
            tally: Tally::default(),
            sources: Sources::default(),
            github: Github::default(),
            service: Service::default(),
            cluster: Cluster::default(),
            agent: Agent::default(),
            sweeper: Sweeper::default(),
            agenda: BTreeMap::new(),
            scheduled: 0,
            broken: None,
        }
    }

    pub fn at(&mut self, time: Timestamp, event: impl FnOnce(&mut Self) + 'static) {
        self.scheduled += 1;
        self.agenda.insert((time.max(self.now), self.scheduled), Box::new(event));
    }

    /// At some time within this many seconds from now.
    pub fn after(&mut self, seconds: RangeInclusive<f64>, event: impl FnOnce(&mut Self) + 'static) {
        let time = self.now + self.span(seconds);
        self.at(time, event);
    }

    pub fn span(&mut self, seconds: RangeInclusive<f64>) -> SignedDuration {
        let (least, most) = seconds.into_inner();
        let share = if self.is_uneventful { 0.5 } else { self.rng.f64() };
        SignedDuration::from_secs_f64(least + share * (most - least))
    }

    pub fn chance(&mut self, percent: f64) -> bool {
        !self.is_uneventful && self.rng.f64() * 100.0 < percent
    }

    /// Whether this fault strikes now.
    pub fn fault(&mut self, what: &'static str, percent: f64) -> bool {
        let strikes = self.now < self.calm_from && self.chance(percent);
        if strikes {
            self.note(what, format_args!(""));
        }
        strikes
    }

    pub fn note(&mut self, what: &'static str, detail: Arguments) {
        self.tally.count(what);
        self.say(format_args!("{what} {detail}"));
    }

    pub fn say(&self, text: Arguments) {
        if NARRATE.load(Ordering::Relaxed) {
            println!("{:.3} {text}", self.now);
        }
    }

    pub fn break_promise(&mut self, how: String) {
        self.broken.get_or_insert(how);
    }

    pub fn run_for(&mut self, span: SignedDuration) -> Result<(), String> {
        let end = self.now + span;
        while let Some(next) = self.agenda.first_entry().filter(|next| next.key().0 <= end) {
            self.now = next.key().0;
            next.remove()(self);
            self.broken.take().map_or(Ok(()), Err)?;
        }
        self.now = end;
        Ok(())
    }

    /// Runs until `lack` finds nothing, which it must by the deadline. It is asked once a minute.
    pub fn run_until(
        &mut self,
        deadline: Timestamp,
        lack: impl Fn(&Self) -> Option<String>,
    ) -> Result<(), String> {
        loop {
            self.run_for(SignedDuration::from_mins(1))?;
            match lack(self) {
                None => return Ok(()),
                Some(lack) if self.now >= deadline => return Err(lack),
                Some(_) => {}
            }
        }
    }
}
