//! What is known of one repository's open runs, and which of them to read next.
//!
//! A repository can have hundreds that yield no job: GitHub leaves old runs `queued` for good, and a
//! gate can hold one for a month.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::scan::{RECENT_FOR, Turn};

/// The statuses of a run that can have a queued job.
pub const OPEN: [&str; 5] = ["queued", "in_progress", "waiting", "pending", "requested"];

/// How many runs of each kind a turn holds: in progress or lately changed, long unchanged, and
/// without any job when they were last read.
const LIVE_A_TURN: usize = 10;
const DORMANT_A_TURN: usize = 3;
const EMPTY_A_TURN: usize = 2;
/// The pause after a refusal starts at none and doubles, up to 2 to this power in minutes.
const MOST_DOUBLINGS: u32 = 6;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Runs {
    /// By status, the pages of the list, if it has any runs.
    lists: BTreeMap<String, Vec<Page>>,
    read: BTreeMap<u64, Read>,
    refusal: Option<Refusal>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Page {
    pub etag: Option<String>,
    /// Each run's id, and the second in which it last changed.
    pub runs: Vec<(u64, Option<i64>)>,
    pub has_next: bool,
}

/// The second in which a run's jobs were read, the one in which it had last changed by then, and
/// whether it had no job. A tuple, since there can be thousands.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Read(i64, Option<i64>, bool);

#[derive(Serialize, Deserialize)]
struct Refusal {
    at: Timestamp,
    repeats: u32,
    /// GitHub's words, or `None` for a repository that has moved.
    said: Option<String>,
}

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.lists.is_empty() && self.refusal.is_none()
    }

    /// Pages count from 0.
    pub fn page(&self, status: &str, index: usize) -> Option<&Page> {
        self.lists.get(status)?.get(index)
    }

    /// Records the pages of a list, in order.
    pub fn set_page(&mut self, status: &str, index: usize, page: Page) {
        let (pages, is_last) = (self.lists.entry(status.into()).or_default(), !page.has_next);
        match pages.get_mut(index) {
            Some(known) => *known = page,
            None => pages.push(page),
        }
        if is_last {
            pages.truncate(index + 1);
        }
        self.lists.retain(|_, pages| pages.iter().any(|it| it.has_next || !it.runs.is_empty()));
        self.refusal = None;
    }

    pub fn read_jobs(&mut self, run: u64, is_empty: bool, now: Timestamp) {
        let changed = self.listed().find(|(_, id, _)| *id == run).map(|(_, _, changed)| changed);
        self.read.extend(changed.map(|changed| (run, Read(now.as_second(), changed, is_empty))));
    }

    pub fn refused(&mut self, said: Option<String>, now: Timestamp) {
        let repeats = self.refusal.as_ref().map_or(0, |last| last.repeats.saturating_add(1));
        *self = Self { refusal: Some(Refusal { at: now, repeats, said }), ..Self::default() };
    }

    /// What the last refusal said, if it is too soon to ask again. Each costs a call.
    pub fn standing_refusal(&self, now: Timestamp) -> Option<Option<String>> {
        let Refusal { at, repeats, said } = self.refusal.as_ref()?;
        let pause = SignedDuration::from_mins((1 << MOST_DOUBLINGS.min(*repeats)) - 1);
        (now.duration_since(*at) < pause).then(|| said.clone())
    }

    /// Of each kind, runs that are new or have changed go first, newest first, and then those that
    /// were read longest ago. The statuses alternate.
    pub fn turn(&mut self, now: Timestamp) -> Turn {
        let listed: BTreeMap<_, _> =
            self.listed().map(|(status, id, changed)| (id, (status.to_owned(), changed))).collect();
        self.read.retain(|id, read| listed.get(id).is_some_and(|(_, changed)| *changed == read.1));
        let mut runs = Vec::from_iter(&listed);
        runs.sort_by_key(|&(id, (_, changed))| {
            (self.read.get(id).map(|read| read.0), Reverse((changed, id)))
        });

        let (mut kinds, mut places) = ([const { Vec::new() }; 3], BTreeMap::new());
        for (&id, (status, changed)) in runs {
            let is_recent = |at| now.as_second().saturating_sub(at) < RECENT_FOR.as_secs();
            let kind = match self.read.get(&id) {
                Some(Read(_, _, true)) => 2,
                _ if status == "in_progress" || changed.is_none_or(is_recent) => 0,
                _ => 1,
            };
            let place = places.entry((kind, status)).and_modify(|it| *it += 1).or_insert(0_usize);
            kinds[kind].push((*place, id));
        }
        let [live, dormant, empty] = kinds.map(|mut runs| {
            runs.sort_by_key(|(place, _)| *place);
            Vec::from_iter(runs.into_iter().map(|(_, id)| id))
        });
        let (live_now, live_later) = live.split_at(LIVE_A_TURN.min(live.len()));
        let (dormant_now, dormant_later) = dormant.split_at(DORMANT_A_TURN.min(dormant.len()));
        // The newest run may have been read just before it got its first job.
        let empty_now = empty.iter().take(EMPTY_A_TURN).chain(empty.iter().max());
        Turn {
            runs: live_now.iter().chain(dormant_now).chain(empty_now).copied().collect(),
            backlog: [live_later, dormant_later].concat(),
            is_active: !live.is_empty(),
        }
    }

    fn listed(&self) -> impl Iterator<Item = (&str, u64, Option<i64>)> {
        self.lists.iter().flat_map(|(status, pages)| {
            let runs = pages.iter().flat_map(|page| &page.runs);
            runs.map(|&(id, changed)| (status.as_str(), id, changed))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 24 * 3600;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn list(runs: &mut Runs, status: &str, listed: impl IntoIterator<Item = (u64, i64)>) {
        let listed = listed.into_iter().map(|(id, changed)| (id, Some(changed))).collect();
        runs.set_page(status, 0, Page { etag: None, runs: listed, has_next: false });
    }

    #[test]
    fn a_new_or_changed_run_is_in_the_first_turn_among_hundreds_of_others() {
        for (status, age) in [("queued", DAY), ("queued", 1), ("waiting", 1), ("in_progress", 1)] {
            for (own_status, id) in [("queued", 1), ("queued", 999), ("pending", 1)] {
                let (mut runs, mut lists) = (Runs::default(), BTreeMap::<_, Vec<_>>::new());
                lists.entry(status).or_default().extend((100..500).map(|id| (id, DAY - age)));
                lists.entry(own_status).or_default().push((id, DAY));
                lists.into_iter().for_each(|(status, listed)| list(&mut runs, status, listed));
                let turn = runs.turn(at(DAY));
                assert!(turn.runs.contains(&id) && turn.runs.len() <= 13, "{status} {own_status}");
                assert_eq!(turn.runs.len() + turn.backlog.len(), 401);
            }
        }
    }

    #[test]
    fn turns_alone_come_round_to_every_run() {
        for (changed, is_empty) in [(0, false), (0, true), (DAY, false)] {
            let (mut runs, mut reads) = (Runs::default(), BTreeMap::<u64, u32>::new());
            list(&mut runs, "queued", (0..30).map(|id| (id, changed)));
            for now in (0..40).map(|second| at(DAY + second)) {
                for id in runs.turn(now).runs {
                    runs.read_jobs(id, is_empty, now);
                    *reads.entry(id).or_default() += 1;
                }
            }
            assert!(reads.len() == 30 && reads.values().all(|&times| times > 1), "{reads:?}");
        }
    }

    #[test]
    fn runs_without_jobs_cost_three_reads_a_pass_until_they_change() {
        let mut runs = Runs::default();
        list(&mut runs, "queued", (0..400).map(|id| (id, DAY)));
        (0..400).for_each(|id| runs.read_jobs(id, true, at(DAY)));
        let turn = runs.turn(at(DAY));
        assert!(turn.runs.len() <= 3 && turn.backlog.is_empty() && !turn.is_active);

        list(&mut runs, "queued", (0..400).map(|id| (id, DAY + i64::from(id == 200))));
        assert!(runs.turn(at(DAY + 1)).runs.contains(&200));
    }

    #[test]
    fn a_refusal_stands_longer_each_time_and_not_at_all_the_first() {
        let mut runs = Runs::default();
        let pauses = [(); 8].map(|()| {
            runs.refused(None, at(0));
            (0..).find(|minutes| runs.standing_refusal(at(minutes * 60)).is_none()).unwrap()
        });
        assert_eq!(pauses, [0, 1, 3, 7, 15, 31, 63, 63]);
        list(&mut runs, "queued", []);
        assert!(runs.is_empty());
    }
}
