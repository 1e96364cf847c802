//! The order in which repositories are searched for jobs that we never heard of.
//!
//! No API lists an organization's queued jobs, so each repository is asked. Recently active ones
//! alternate with a round over all of them, so that neither can starve the other. Each gets a short
//! turn, and the runs that did not fit into it are read once all have had theirs.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub const RECENT_FOR: SignedDuration = SignedDuration::from_hours(1);
const MOST_RECENT: usize = 200;
/// More than a turn holds. An earlier release stored all of a repository's runs.
const MOST_CARRIED_OVER: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// List this page of all repositories, from 1, and call [`Scan::listed_repositories`].
    Repositories { page: u32 },
    /// List the runs that have not ended, and call [`Scan::listed_runs`].
    Runs { repository: String },
    /// Read the run's jobs, and call [`Scan::read_jobs`].
    Jobs { repository: String, run: u64 },
}

/// Which of a repository's open runs to read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Turn {
    /// Before the next repository.
    pub runs: BTreeSet<u64>,
    /// In this order, if the pass has time and budget left.
    pub backlog: Vec<u64>,
    /// More jobs are likely, so the repository is to be scanned in every pass.
    pub is_active: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Recent {
    active_at: Timestamp,
    scanned_at: Option<Timestamp>,
}

/// One walk over all repositories.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Round {
    pages_listed: u32,
    all_listed: bool,
    left: VecDeque<String>,
    /// Something could not be read, so it does not count as a full pass.
    flawed: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scan {
    recent: BTreeMap<String, Recent>,
    round: Round,
    /// The current repository, and its runs whose jobs are still to be read.
    open: (String, VecDeque<u64>),
    /// The next step is the round's, not a recently active repository's.
    rounds_turn: bool,
    last_full_pass: Option<Timestamp>,
    #[serde(skip)]
    scanned_this_pass: BTreeSet<String>,
    #[serde(skip)]
    round_is_paused: bool,
    /// By repository, the runs that did not fit into its turn.
    #[serde(skip)]
    backlog: VecDeque<(String, VecDeque<u64>)>,
    #[serde(skip)]
    is_in_backlog: bool,
}

impl Scan {
    /// Starts a pass, in which each repository is scanned at most once.
    pub fn begin(&mut self, now: Timestamp) {
        self.scanned_this_pass.clear();
        self.backlog.clear();
        self.open.1.truncate(MOST_CARRIED_OVER);
        (self.round_is_paused, self.is_in_backlog) = (false, false);
        let mut times: Vec<_> = self.recent.values().map(|recent| recent.active_at).collect();
        times.sort_unstable();
        let crowded_out = times.iter().rev().nth(MOST_RECENT).copied();
        self.recent.retain(|_, recent| {
            Some(recent.active_at) > crowded_out
                && now.duration_since(recent.active_at) < RECENT_FOR
        });
    }

    /// Records a push, a job or anything else that makes more jobs likely.
    pub fn saw_activity(&mut self, repository: &str, at: Timestamp) {
        let recent = self
            .recent
            .entry(repository.to_lowercase())
            .or_insert(Recent { active_at: at, scanned_at: None });
        recent.active_at = recent.active_at.max(at);
    }

    /// When a round last ended that had read every repository.
    pub fn last_full_pass(&self) -> Option<Timestamp> {
        self.last_full_pass
    }

    /// The next step, or `None` when the pass is done. A step is returned again until its result is
    /// recorded, so a pass may stop anywhere.
    pub fn next(&mut self, now: Timestamp) -> Option<Step> {
        if let (repository, Some(&run)) = (&self.open.0, self.open.1.front()) {
            return Some(Step::Jobs { repository: repository.clone(), run });
        }
        self.round.left.retain(|repository| !self.scanned_this_pass.contains(repository));
        if self.round.all_listed && self.round.left.is_empty() {
            let ended = std::mem::take(&mut self.round);
            self.last_full_pass = if ended.flawed { self.last_full_pass } else { Some(now) };
            self.round_is_paused = true;
        }
        let unscanned = self
            .recent
            .iter()
            .filter(|(repository, _)| !self.scanned_this_pass.contains(*repository));
        let recent = unscanned
            .min_by_key(|(_, recent)| (recent.scanned_at, std::cmp::Reverse(recent.active_at)));
        let recent = recent.map(|(repository, _)| Step::Runs { repository: repository.clone() });
        let round = (!self.round_is_paused).then(|| match self.round.left.front() {
            Some(repository) => Step::Runs { repository: repository.clone() },
            None => Step::Repositories { page: self.round.pages_listed.saturating_add(1) },
        });
        let turn = if self.rounds_turn { round.or(recent) } else { recent.or(round) };
        turn.or_else(|| self.next_of_backlog())
    }

    fn next_of_backlog(&mut self) -> Option<Step> {
        self.backlog.retain(|(_, runs)| !runs.is_empty());
        let (repository, runs) = self.backlog.front_mut()?;
        let (repository, run) = (repository.clone(), runs.pop_front()?);
        self.backlog.rotate_left(1);
        (self.open, self.is_in_backlog) = ((repository.clone(), [run].into()), true);
        Some(Step::Jobs { repository, run })
    }

    /// Whether every repository has had its turn in this pass, so that what is left can wait.
    pub fn is_in_backlog(&self) -> bool {
        self.is_in_backlog
    }

    pub fn listed_repositories(
        &mut self,
        repositories: impl IntoIterator<Item = String>,
        more: bool,
    ) {
        self.round
            .left
            .extend(repositories.into_iter().map(|repository| repository.to_lowercase()));
        self.round.pages_listed = self.round.pages_listed.saturating_add(1);
        self.round.all_listed = !more;
    }

    pub fn listed_runs(&mut self, repository: &str, runs: BTreeSet<u64>, now: Timestamp) {
        let turn = Turn { is_active: !runs.is_empty(), runs, backlog: Vec::new() };
        self.take_turn(repository, turn, now);
    }

    /// [`Scan::listed_runs`], for runs that differ in how likely they are to hold a job.
    pub fn take_turn(&mut self, repository: &str, turn: Turn, now: Timestamp) {
        let Turn { runs, backlog, is_active } = turn;
        if is_active {
            self.saw_activity(repository, now);
        }
        self.backlog.extend((!backlog.is_empty()).then(|| (repository.into(), backlog.into())));
        if let Some(recent) = self.recent.get_mut(repository) {
            recent.scanned_at = Some(now);
        }
        self.rounds_turn = self.round.left.front().is_none_or(|next| next != repository);
        self.round.left.retain(|left| left != repository);
        self.scanned_this_pass.insert(repository.into());
        self.open = (repository.into(), runs.into_iter().collect());
    }

    pub fn read_jobs(&mut self) {
        self.open.1.pop_front();
    }

    /// Skips a step that failed. A later pass comes back to it.
    pub fn failed(&mut self, step: &Step, now: Timestamp) {
        match step {
            Step::Repositories { .. } => return self.round_is_paused = true,
            Step::Runs { repository } => self.listed_runs(repository, BTreeSet::new(), now),
            Step::Jobs { .. } => self.read_jobs(),
        }
        self.missed_something();
    }

    /// Leaves the repository's other runs to the next pass.
    pub fn end_turn(&mut self, repository: &str) {
        self.open.1.clear();
        self.backlog.retain(|(other, _)| other != repository);
    }

    /// The current round does not count as a full pass.
    pub fn missed_something(&mut self) {
        self.round.flawed = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minute(number: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_mins(number)
    }

    /// A pass of at most `steps` over r0 to r5, three to a page. Those named `busy*` have two open
    /// runs.
    fn pass(scan: &mut Scan, now: Timestamp, steps: usize, failing: &str) -> String {
        let mut trail = Vec::new();
        scan.begin(now);
        while let Some(step) = scan.next(now).filter(|_| trail.len() < steps) {
            let name = match &step {
                Step::Repositories { page } => format!("page{page}"),
                Step::Runs { repository } => repository.clone(),
                Step::Jobs { run, .. } => format!("run{run}"),
            };
            match step {
                _ if name == failing => scan.failed(&step, now),
                Step::Repositories { page } => scan.listed_repositories(
                    (page * 3 - 3..page * 3).map(|n| format!("r{n}")),
                    page < 2,
                ),
                Step::Runs { .. } if name.starts_with("busy") => {
                    scan.listed_runs(&name, [1, 2].into(), now)
                }
                Step::Runs { .. } => scan.listed_runs(&name, [].into(), now),
                Step::Jobs { .. } => scan.read_jobs(),
            }
            trail.push(name);
        }
        *scan = serde_json::from_str(&serde_json::to_string(scan).unwrap()).unwrap();
        trail.join(" ")
    }

    #[test]
    fn recent_repositories_go_first_and_take_turns_with_all_others() {
        let mut scan = Scan::default();
        scan.saw_activity("r4", minute(0));
        scan.saw_activity("R5", minute(1));
        assert_eq!(pass(&mut scan, minute(2), 99, ""), "r5 page1 r0 r4 r1 r2 page2 r3");
        assert_eq!(scan.last_full_pass(), Some(minute(2)));
        assert_eq!(pass(&mut scan, minute(62), 99, ""), "page1 r0 r1 r2 page2 r3 r4 r5");
    }

    #[test]
    fn one_step_a_pass_still_reaches_everything() {
        let mut scan = Scan::default();
        scan.saw_activity("busy-a", minute(1));
        scan.saw_activity("busy-b", minute(0));
        let trail: Vec<_> = (2..32).map(|now| pass(&mut scan, minute(now), 1, "")).collect();
        assert_eq!(trail[..9].join(" "), "busy-a run1 run2 page1 r0 busy-b run1 run2 r1");
        assert!(scan.last_full_pass().is_some());
    }

    #[test]
    fn a_round_with_a_failure_is_no_full_pass() {
        for failing in ["page2", "r1", "run2"] {
            let mut scan = Scan::default();
            scan.saw_activity("busy", minute(0));
            pass(&mut scan, minute(1), 99, failing);
            assert_eq!(scan.last_full_pass(), None, "{failing}");
            pass(&mut scan, minute(2), 99, "");
            assert_eq!(scan.last_full_pass(), Some(minute(2)), "{failing}");
        }
    }

    #[test]
    fn backlogs_wait_until_every_repository_has_had_its_turn_and_then_alternate() {
        let (mut scan, now, mut read) = (Scan::default(), minute(0), Vec::new());
        while let Some(step) = scan.next(now) {
            match step {
                Step::Repositories { .. } => {
                    scan.listed_repositories(["10", "20"].map(String::from), false)
                }
                Step::Runs { repository } => {
                    let first = repository.parse().unwrap();
                    let backlog = vec![first + 1, first + 2];
                    let turn = Turn { runs: [first].into(), backlog, is_active: false };
                    scan.take_turn(&repository, turn, now);
                }
                Step::Jobs { run, .. } => {
                    assert_eq!(scan.is_in_backlog(), run % 10 > 0);
                    read.push(run);
                    scan.read_jobs();
                }
            }
        }
        assert_eq!(read, [10, 20, 11, 21, 12, 22]);
    }
}
