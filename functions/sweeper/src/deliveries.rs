//! The sweeper's position in one hook's delivery log, and the failures found in it.
//!
//! GitHub lists the log newest first. Each pass reads from the top down to where the last one
//! began; what it has no time or budget for is kept as an unread range, to be read after newer
//! ones.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// How far back a pass reads again. A delivery is listed only once it has ended, which can be 30
/// seconds after its time.
pub const OVERLAP: SignedDuration = SignedDuration::from_mins(1);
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
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Log {
    /// When the top was last read, by GitHub's clock.
    top_read_at: Option<Timestamp>,
    /// The unread ranges, oldest first.
    stretches: Vec<UnreadRange>,
    failures: Vec<Failure>,
    /// GUIDs that we may meet again and need not recover.
    settled: BTreeMap<String, Timestamp>,
}

impl Log {
    /// Starts a pass: whatever was delivered since the last one is unread.
    pub fn begin(&mut self) {
        if self.stretches.last().is_some_and(|newest| newest.cursor.is_none()) {
            return;
        }
        let mut floor = self.floor();
        if self.stretches.len() >= MOST_RANGES {
            floor = self.stretches.pop().and_then(|newest| newest.floor);
        }
        self.stretches.push(UnreadRange { cursor: None, floor });
    }

    /// `None` when the log is caught up.
    pub fn next(&self) -> Option<Step> {
        let range = self.stretches.last().filter(|_| self.failures.len() < MOST_FAILURES);
        let failure = self.failures.iter().max_by_key(|failure| (failure.urgent, failure.at));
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
        let is_unread =
            |entry: &&Entry| range.floor.is_none_or(|floor| entry.delivered_at >= floor);
        entries.iter().filter(is_unread).for_each(|entry| self.note(entry));
        if range.cursor.is_none() {
            self.top_read_at = Some(github_time);
        }
        if next.is_some() && entries.last().is_none_or(|oldest| is_unread(&oldest)) {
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

    /// Sends the failure to the back, so that one which keeps failing does not block the others.
    pub fn postpone(&mut self, failure: &Failure) {
        for other in self.failures.iter_mut().filter(|other| other.guid == failure.guid) {
            (other.urgent, other.at) = (false, other.at.min(failure.at - STALE_AFTER));
        }
    }

    fn note(&mut self, entry: &Entry) {
        let Entry { id, guid, delivered_at: at, .. } = entry.clone();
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

    fn forget_settled(&mut self) {
        let mut times: Vec<_> = self.settled.values().copied().collect();
        times.sort_unstable();
        let by_count = times.iter().rev().nth(MOST_SETTLED).copied();
        let by_age = self.floor().filter(|_| self.stretches.is_empty());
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
}
