//! The sweeper's position in one hook's delivery log, and the failures found in it.
//!
//! GitHub lists the log newest first. Each pass reads from the top down to where the last one
//! began; what it has no time or budget for is kept as an unread range, to be read after newer
//! ones. A delivery can enter the log minutes after its own time, so as often as that is cheap, a
//! pass reads on for another [`LOOK_BACK`].

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use startline_model::text::printable;

/// How far back a pass reads again. A delivery is listed only once it has ended, which can be 30
/// seconds after its time.
pub const OVERLAP: SignedDuration = SignedDuration::from_mins(1);
/// How late a delivery may enter the log, below newer ones, and still be found.
pub const LOOK_BACK: SignedDuration = SignedDuration::from_mins(15);
/// A look back waits a minute for each so many entries that the last one read, up to a limit.
const ENTRIES_A_MINUTE: usize = 200;
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(4);
/// In how many passes GitHub must deny having a delivery before it is given up.
const MOST_MISSES: u32 = 3;
/// The age from which an event is checked before it is stored. The job's completed ScaleTarget may
/// be gone by then, and the event would revive it.
const STALE_AFTER: SignedDuration = SignedDuration::from_mins(10);
// These keep the state small enough for a ConfigMap. Reaching one costs calls, never a delivery.
const MOST_FAILURES: usize = 200;
const MOST_SETTLED: usize = 500;
const MOST_RANGES: usize = 10;

/// One entry of the log.
pub type Entry = startline_github::models::Delivery;

/// A failed delivery that has not been recovered yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub id: u64,
    pub guid: String,
    pub at: Timestamp,
    /// It is a `queued` event, so a job is waiting.
    pub urgent: bool,
}

impl Failure {
    /// Whether to ask how the job is now before believing the event.
    pub fn is_stale(&self, now: Timestamp) -> bool {
        now.duration_since(self.at) > STALE_AFTER
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Read the page at this cursor, or else the newest, and call [`Log::read`].
    Read(Option<String>),
    /// Fetch and store the payload, and call [`Log::recovered`].
    Recover(Failure),
}

/// Unread entries, from `cursor` down to `floor`.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct UnreadRange {
    cursor: Option<String>,
    floor: Option<Timestamp>,
    /// An entry with a higher id is new, whatever its time.
    #[serde(default)]
    known_id: Option<u64>,
    #[serde(default)]
    looks_back: bool,
}

impl UnreadRange {
    fn holds(&self, entry: &Entry) -> bool {
        self.floor.is_none_or(|floor| entry.delivered_at >= floor)
            || self.known_id.is_some_and(|known| entry.id > known)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Log {
    /// When the top was last read, by GitHub's clock.
    top_read_at: Option<Timestamp>,
    /// The highest id that was there then.
    top_id: Option<u64>,
    /// When the last look back began, and how many entries it found in that span.
    looked_back_at: Option<Timestamp>,
    recent_entries: usize,
    /// The unread ranges, oldest first.
    stretches: Vec<UnreadRange>,
    failures: Vec<Failure>,
    /// GUIDs that we may meet again and need not recover.
    settled: BTreeMap<String, Timestamp>,
    /// Up to when they were dropped for lack of room. A look back would recover those again.
    crowded_out: Option<Timestamp>,
    /// By GUID: how often GitHub has denied having a failed delivery.
    misses: BTreeMap<String, u32>,
    /// The GUIDs of the failures that wait for the next pass.
    #[serde(skip)]
    deferred: BTreeSet<String>,
}

impl Log {
    /// Starts a pass: whatever was delivered since the last one is unread.
    pub fn begin(&mut self) {
        self.deferred.clear();
        self.misses.retain(|guid, _| self.failures.iter().any(|failure| failure.guid == *guid));
        if self.stretches.last().is_some_and(|newest| newest.cursor.is_none()) {
            return;
        }
        let (floor, looks_back) = (self.floor(), self.look_back_is_due());
        let mut range = UnreadRange { cursor: None, floor, known_id: self.top_id, looks_back };
        if looks_back {
            range.floor = floor.min(self.look_back_floor().max(self.crowded_out));
        } else if self.stretches.len() >= MOST_RANGES
            && let Some(newest) = self.stretches.pop()
        {
            range = UnreadRange { cursor: None, ..newest };
        }
        self.stretches.push(range);
    }

    /// `None` when the log is caught up.
    pub fn next(&self) -> Option<Step> {
        let range = self.stretches.last().filter(|_| self.failures.len() < MOST_FAILURES);
        let failures = self.failures.iter().filter(|it| !self.deferred.contains(&it.guid));
        let failure = failures.max_by_key(|failure| (failure.urgent, failure.at));
        match (range, failure) {
            (Some(UnreadRange { cursor: None, .. }), _) => Some(Step::Read(None)),
            (Some(range), None | Some(Failure { urgent: false, .. })) => {
                Some(Step::Read(range.cursor.clone()))
            }
            (_, failure) => failure.cloned().map(Step::Recover),
        }
    }

    /// Records the page that [`Step::Read`] asked for, and the cursor of the one after it.
    pub fn read(&mut self, entries: &[Entry], next: Option<String>, github_time: Timestamp) {
        let Some(range) = self.stretches.pop() else { return };
        entries.iter().filter(|it| range.holds(it)).for_each(|it| self.note(it, github_time));
        if range.cursor.is_none() {
            self.top_read_at = Some(github_time);
            self.top_id = entries.iter().map(|entry| entry.id).max().or(self.top_id);
            if range.looks_back {
                (self.looked_back_at, self.recent_entries) = (Some(github_time), 0);
            }
        }
        if range.looks_back {
            let recent =
                entries.iter().filter(|it| Some(it.delivered_at) >= self.look_back_floor());
            self.recent_entries = self.recent_entries.saturating_add(recent.count());
        }
        if next.is_some() && entries.last().is_none_or(|oldest| range.holds(oldest)) {
            self.stretches.push(UnreadRange { cursor: next, ..range });
        }
        self.forget_settled();
    }

    /// GitHub no longer knows the cursor, so the range is read again from the top.
    pub fn lose_cursor(&mut self) {
        if let Some(range) = self.stretches.last_mut() {
            range.cursor = None;
        }
    }

    /// Marks a failure as recovered, or as impossible to recover.
    pub fn recovered(&mut self, failure: &Failure) {
        self.failures.retain(|other| other.guid != failure.guid);
        self.settled.insert(failure.guid.clone(), failure.at);
    }

    /// GitHub denies having the delivery. That is believed once it has said so in several passes.
    pub fn missed(&mut self, failure: &Failure) {
        self.deferred.insert(failure.guid.clone());
        let misses = self.misses.entry(failure.guid.clone()).or_default();
        *misses = misses.saturating_add(1);
        if *misses >= MOST_MISSES {
            self.recovered(failure);
        }
    }

    /// Sends the failure to the back, so that one which keeps failing does not block the others.
    pub fn postpone(&mut self, failure: &Failure) {
        self.deferred.insert(failure.guid.clone());
        let earlier = failure.at.checked_sub(STALE_AFTER).unwrap_or(failure.at);
        for other in self.failures.iter_mut().filter(|other| other.guid == failure.guid) {
            (other.urgent, other.at) = (false, other.at.min(earlier));
        }
    }

    fn note(&mut self, entry: &Entry, now: Timestamp) {
        let (id, guid) = (entry.id, printable(&entry.guid, 64));
        let at = entry.delivered_at.clamp(Timestamp::UNIX_EPOCH, now.max(Timestamp::UNIX_EPOCH));
        if entry.event != "workflow_job" {
            return;
        }
        if entry.status == "OK" {
            self.failures.retain(|failure| failure.guid != guid);
            // Its failed first attempt is further down.
            self.settled.extend(entry.redelivery.then_some((guid, at)));
        } else if !self.settled.contains_key(&guid)
            && !self.failures.iter().any(|known| known.guid == guid)
        {
            self.failures.push(Failure {
                id,
                guid,
                at,
                urgent: entry.action.as_deref() == Some("queued"),
            });
        }
    }

    fn floor(&self) -> Option<Timestamp> {
        self.top_read_at?.checked_sub(OVERLAP).ok()
    }

    fn look_back_floor(&self) -> Option<Timestamp> {
        self.looked_back_at.or(self.top_read_at)?.checked_sub(LOOK_BACK).ok()
    }

    fn look_back_is_due(&self) -> bool {
        let minutes = (self.recent_entries / ENTRIES_A_MINUTE).min(60) as i64;
        let pause = SignedDuration::from_mins(minutes).min(LONGEST_PAUSE);
        let times = self.top_read_at.zip(self.looked_back_at);
        self.stretches.is_empty()
            && times.is_none_or(|(top, last)| top.duration_since(last).abs() >= pause)
    }

    fn forget_settled(&mut self) {
        let mut times: Vec<_> = self.settled.values().copied().collect();
        times.sort_unstable();
        let by_count = times.iter().rev().nth(MOST_SETTLED).copied();
        self.crowded_out = self.crowded_out.max(by_count);
        let by_age = self.look_back_floor().filter(|_| self.stretches.is_empty());
        self.settled.retain(|_, at| Some(*at) > by_count && Some(*at) >= by_age);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: usize = 3;

    fn entry(id: u64, second: i64, status: &str) -> Entry {
        Entry {
            id,
            guid: format!("guid-{id}"),
            delivered_at: Timestamp::from_second(second).unwrap(),
            redelivery: false,
            status: status.into(),
            event: "workflow_job".into(),
            action: Some(if id.is_multiple_of(2) { "queued" } else { "completed" }.into()),
        }
    }

    /// One pass of at most `calls` over `entries` (oldest first). Returns the ids that it
    /// recovered.
    fn pass(log: &mut Log, entries: &[Entry], second: i64, calls: usize) -> Vec<u64> {
        let mut recovered = Vec::new();
        log.begin();
        for _ in 0..calls {
            match log.next() {
                Some(Step::Read(cursor)) => {
                    let end = cursor.map_or(entries.len(), |cursor| cursor.parse().unwrap());
                    let start = end.saturating_sub(PAGE);
                    let page: Vec<_> = entries[start..end].iter().rev().cloned().collect();
                    log.read(
                        &page,
                        (start > 0).then(|| start.to_string()),
                        Timestamp::from_second(second).unwrap(),
                    );
                }
                Some(Step::Recover(failure)) => {
                    recovered.push(failure.id);
                    log.recovered(&failure);
                }
                None => break,
            }
        }
        *log = serde_json::from_str(&serde_json::to_string(log).unwrap()).unwrap();
        recovered
    }

    #[test]
    fn every_failure_is_recovered_once_however_passes_are_cut_short() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut log, mut entries, mut recovered) = (Log::default(), Vec::new(), Vec::new());
            for minute in 1..=20 {
                for _ in 0..random.usize(0..8) {
                    let status = if random.bool() { "OK" } else { "timed out" };
                    entries.push(entry((1 << 60) + entries.len() as u64, minute * 60, status));
                }
                recovered.extend(pass(&mut log, &entries, minute * 60 + 5, random.usize(0..10)));
            }
            recovered.extend(pass(&mut log, &entries, 21 * 60, usize::MAX));
            recovered.sort_unstable();
            let failed: Vec<_> =
                entries.iter().filter(|entry| entry.status != "OK").map(|entry| entry.id).collect();
            assert_eq!(recovered, failed, "seed {seed}");
        }
    }

    #[test]
    fn a_timeout_that_is_listed_behind_newer_entries_is_found() {
        let mut log = Log::default();
        assert!(pass(&mut log, &[entry(2, 1000, "OK")], 1001, 9).is_empty());
        assert_eq!(
            pass(&mut log, &[entry(1, 975, "timed out"), entry(2, 1000, "OK")], 1061, 9),
            [1]
        );
    }

    #[test]
    fn what_someone_redelivered_and_other_events_are_left_alone() {
        let again = Entry { id: 9, redelivery: true, ..entry(1, 20, "OK") };
        let push = Entry { event: "push".into(), ..entry(2, 10, "timed out") };
        assert!(
            pass(&mut Log::default(), &[entry(1, 10, "timed out"), push, again], 30, 9).is_empty()
        );
    }

    #[test]
    fn jobs_that_wait_are_recovered_first() {
        let entries = [entry(2, 10, "timed out"), entry(3, 20, "timed out")];
        assert_eq!(pass(&mut Log::default(), &entries, 30, 9), [2, 3]);
    }

    #[test]
    fn an_outage_larger_than_the_state_loses_nothing() {
        let entries: Vec<_> = (0..2000).map(|id| entry(id, id as i64, "timed out")).collect();
        let (mut log, mut recovered) = (Log::default(), std::collections::BTreeSet::new());
        for minute in 0..40 {
            recovered.extend(pass(&mut log, &entries, 3000 + minute * 60, 100));
            assert!(serde_json::to_string(&log).unwrap().len() < 64 * 1024);
        }
        assert_eq!(recovered.len(), entries.len());
    }

    #[test]
    fn a_failure_that_enters_the_log_minutes_late_is_recovered_once_in_any_place() {
        // The log may be in order of time or of arrival, and so may the ids.
        for (late, id, place) in [(10, 1, 0), (10, 99, 0), (10, 1, 25), (10, 99, 25), (90, 99, 25)]
        {
            let mut entries: Vec<_> =
                (10..40).map(|id| entry(id, 5900 + id as i64, "OK")).collect();
            let mut log = Log::default();
            assert!(pass(&mut log, &entries, 6000, 99).is_empty());
            entries.insert(place, entry(id, 6000 - late * 60, "timed out"));
            assert_eq!(pass(&mut log, &entries, 6060, 99), [id], "{late} {id} {place}");
            assert!(pass(&mut log, &entries, 6120, 99).is_empty());
        }
    }

    #[test]
    fn a_busy_log_is_read_again_only_every_few_minutes() {
        let mut entries: Vec<_> = (0..900).map(|id| entry(id + 2, id as i64, "OK")).collect();
        let mut log = Log::default();
        pass(&mut log, &entries, 900, usize::MAX);
        entries.insert(400, entry(1, 400, "timed out"));
        let found = [1, 2, 3, 4, 5, 6].map(|n| pass(&mut log, &entries, 900 + n * 60, 999).len());
        assert_eq!(found, [0, 0, 0, 0, 1, 0]);
    }

    #[test]
    fn a_delivery_is_given_up_only_when_several_passes_have_missed_it() {
        let (mut log, mut tries) = (Log::default(), Vec::new());
        pass(&mut log, &[entry(2, 10, "timed out")], 30, 1);
        for number in 1..=5 {
            log.begin();
            log.read(&[], None, Timestamp::from_second(30).unwrap());
            while let Some(Step::Recover(failure)) = log.next() {
                tries.push(number);
                log.missed(&failure);
            }
        }
        assert_eq!(tries, [1, 2, 3]);
    }
}
