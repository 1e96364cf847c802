//! A set's Lease (its *claim*): the lock on its key, the owner of its pods, and the counter of the
//! serial numbers in its runners' names.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use startline_model::{CallError, Problem, Reason, RunnerName, SetKey};

use crate::{
    context::Context,
    input::{Claim, ClaimRecord, Set},
    retry::{MAX_BACKOFF, Retry},
    step::{ClaimWrite, Step},
};

/// Serials are reserved in blocks, ahead of need, so that a start never waits for a write.
const BLOCK: u64 = 256;
/// A serial above this was not counted up to, but typed in. It would not fit a pod's name for long.
const MAX_SERIAL: u64 = 1_000_000_000;
/// How long the Lease of a removed set waits for its runners to be deregistered. GitHub can refuse
/// that for hours, and drops a dead runner by itself after a day.
const MAX_CLEAN_UP: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug)]
pub struct Lease {
    key: SetKey,
    /// The namespace of this install.
    install: String,
    holder: Holder,
    /// What the watch last showed of our Lease, until it has been compared with our own.
    watched: Option<ClaimRecord>,
    /// The count of serials that the watch last showed. It falls only if someone edits it.
    watched_reserved: u64,
    is_edited: bool,
    /// The highest serial in a runner's name, in case that count was lost.
    last_serial: u64,
    write: Retry,
    /// Why the API server refused the last write.
    refusal: Option<Problem>,
    unused_since: Option<Timestamp>,
}

#[derive(Debug)]
enum Holder {
    Nobody,
    /// With the serials that this process has reserved and not used.
    ThisInstall(Claim, Range<u64>),
    OtherInstall(Claim),
}

impl Lease {
    pub fn new(key: SetKey, install: &str) -> Self {
        Self {
            key,
            install: install.into(),
            holder: Holder::Nobody,
            watched: None,
            watched_reserved: 0,
            is_edited: false,
            last_serial: 0,
            write: Retry::default(),
            refusal: None,
            unused_since: None,
        }
    }

    /// The Lease, if this install holds it.
    pub fn claim(&self) -> Option<&Claim> {
        let Holder::ThisInstall(claim, _) = &self.holder else { return None };
        Some(claim)
    }

    pub fn is_absent(&self) -> bool {
        matches!(self.holder, Holder::Nobody) && !self.write.is_in_flight()
    }

    pub fn has_serial(&self) -> bool {
        matches!(&self.holder, Holder::ThisInstall(_, serials) if !serials.is_empty())
    }

    /// A name that was never used and never will be again.
    pub fn next_runner_name(&mut self) -> Option<RunnerName> {
        let Holder::ThisInstall(claim, serials) = &mut self.holder else { return None };
        let name = RunnerName::new(&claim.record.set, &claim.id(), serials.next()?);
        self.name_used(&name);
        Some(name)
    }

    pub fn name_used(&mut self, name: &RunnerName) {
        if name.serial() < MAX_SERIAL {
            self.last_serial = self.last_serial.max(name.serial());
        }
    }

    pub fn problem(&self) -> Option<Problem> {
        let Holder::OtherInstall(claim) = &self.holder else { return self.refusal.clone() };
        let (ClaimRecord { install, set, .. }, key) = (&claim.record, &self.key);
        let message = format!(
            "ScaleSet {install}/{set} of another install has the same URL, runner group and \
             labels; change one of them, or if that install is gone, delete the Lease \
             startline-{key} in the runner namespace once its jobs have ended"
        );
        Some(Problem::new(Reason::Duplicate, message))
    }

    /// Takes in what the watch shows. It lags behind our own writes, so while we hold the Lease it
    /// only tells of edits.
    pub fn observe(&mut self, claim: Claim) {
        match self.claim() {
            None => {
                let reserved = claim.record.reserved;
                self.replace(Some(claim));
                self.watched_reserved = reserved;
            }
            Some(own) if own.uid == claim.uid => {
                let before = std::mem::replace(&mut self.watched_reserved, claim.record.reserved);
                self.is_edited |= claim.record.reserved < before;
                self.watched = Some(claim.record);
            }
            Some(_) => {}
        }
    }

    pub fn deleted(&mut self, uid: &str) {
        if matches!(&self.holder, Holder::ThisInstall(it, _) | Holder::OtherInstall(it) if it.uid == uid)
        {
            self.replace(None);
        }
    }

    /// Writes the Lease if it does not record `spec`, if it was edited, or if the reserved serials run low.
    pub fn keep(&mut self, spec: Option<&Set>, cx: &mut Context) {
        self.unused_since = None;
        let Some(Set { route, connection, .. }) = spec else { return };
        if let Some(watched) = self.watched.take_if(|_| !self.write.is_in_flight()) {
            // Each of our writes raises the count, so a lower one is only the watch's lag.
            let differs =
                |own: &Claim| watched.reserved >= own.record.reserved && watched != own.record;
            self.is_edited |= self.claim().is_some_and(differs);
        }
        let needs_write = match &self.holder {
            Holder::Nobody => true,
            Holder::ThisInstall(Claim { record, .. }, serials) => {
                self.is_edited
                    || record.set != route.name
                    || record.connection != *connection
                    || serials.end - serials.start < BLOCK / 2
            }
            Holder::OtherInstall(_) => false,
        };
        if needs_write && self.write.try_begin(cx.clock()) {
            let over = self.claim().cloned();
            let first_free = over.as_ref().map_or(1, |claim| {
                let reserved = Some(claim.record.reserved).filter(|it| *it < MAX_SERIAL);
                reserved.unwrap_or_default().max(self.last_serial + 1)
            });
            self.is_edited = false;
            let record = ClaimRecord {
                install: self.install.clone(),
                set: route.name.clone(),
                connection: connection.clone(),
                reserved: first_free + BLOCK,
            };
            cx.push(Step::WriteClaim { key: self.key.clone(), over, record });
        }
    }

    /// Deletes the Lease of a set that has no ScaleSet and no runners, once GitHub `is_cleaned_up`.
    pub fn release(&mut self, is_cleaned_up: bool, cx: &mut Context) {
        let Holder::ThisInstall(claim, serials) = &mut self.holder else { return };
        let since = *self.unused_since.get_or_insert(cx.now());
        if (is_cleaned_up || cx.clock().reached(since + MAX_CLEAN_UP))
            && self.write.try_begin(cx.clock())
        {
            // A set that comes back meanwhile must not start a pod under a Lease that is going.
            *serials = 0..0;
            cx.push(Step::ReleaseClaim(claim.clone()));
        }
    }

    /// `lasting` is the write's error, if such errors have lasted.
    pub fn written(
        &mut self,
        result: Result<ClaimWrite, CallError>,
        lasting: Option<Problem>,
        now: Timestamp,
    ) {
        self.refusal = lasting;
        match result {
            Ok(ClaimWrite::Written(claim)) => {
                let end = claim.record.reserved;
                let start = match &self.holder {
                    Holder::ThisInstall(own, left)
                        if own.uid == claim.uid && left.end.checked_add(BLOCK) == Some(end) =>
                    {
                        left.start
                    }
                    _ => end.saturating_sub(BLOCK),
                };
                self.holder = Holder::ThisInstall(claim, start..end);
            }
            Ok(ClaimWrite::Lost(mut claim)) => {
                // No install takes another's Lease over, so a new holder was typed in.
                if let Some((claim, own)) = claim.as_mut().zip(self.claim())
                    && claim.uid == own.uid
                {
                    claim.record.install.clone_from(&self.install);
                    claim.record.reserved = claim.record.reserved.max(own.record.reserved);
                }
                self.replace(claim);
            }
            Err(_) => {
                self.is_edited = true;
                return self.write.failed(now, MAX_BACKOFF);
            }
        }
        self.write.succeeded();
    }

    pub fn released(&mut self, is_gone: bool, now: Timestamp) {
        if !is_gone {
            return self.write.failed(now, MAX_BACKOFF);
        }
        if self.claim().is_some() {
            self.replace(None);
        }
        self.write.succeeded();
    }

    fn replace(&mut self, claim: Option<Claim>) {
        (self.watched, self.watched_reserved) = (None, 0);
        self.holder = match claim {
            Some(claim) if claim.record.install == self.install => Holder::ThisInstall(claim, 0..0),
            Some(claim) => Holder::OtherInstall(claim),
            None => Holder::Nobody,
        };
    }
}
