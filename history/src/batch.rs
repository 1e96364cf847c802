//! What the watches have seen since the last write. All of it may be written more than once.

use std::{collections::BTreeMap, ops::Range};

use startline_model::Held;
use startline_report::JobRow;

use crate::spans::{HOUR, floor};

#[derive(Debug, Default)]
pub struct Batch {
    /// In the order in which they were seen.
    pub jobs: Vec<JobRow>,
    pub levels: BTreeMap<Place, Level>,
    /// By the set's uid: its first totals in this batch, and its last.
    pub idle: BTreeMap<String, [IdleTotal; 2]>,
    /// By namespace: times of which every job is in this batch or an earlier one.
    pub covered: BTreeMap<String, Vec<Range<i64>>>,
}

/// An hour of a set. With an empty name it is the namespace's, and with no namespace the install's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub namespace: String,
    pub set: String,
    pub start: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Level {
    /// The most runners that had a job at once.
    pub busy: i64,
    /// 0 for none.
    pub cap: i64,
    pub idle: Held,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdleTotal {
    pub namespace: String,
    pub set: String,
    pub until: i64,
    pub held: Held,
    /// It comes from a list, so it may hold all that was missed since the last one.
    pub is_listed: bool,
}

pub enum News {
    Job(Box<JobRow>),
    Level(Place, Level),
    Idle(String, IdleTotal),
    Covered(String, Range<i64>),
}

impl Level {
    pub fn add(&mut self, other: Self) {
        (self.busy, self.cap) = (self.busy.max(other.busy), self.cap.max(other.cap));
        self.idle += other.idle;
    }
}

impl Batch {
    pub fn add(&mut self, news: News) {
        match news {
            News::Job(job) => self.jobs.push(*job),
            News::Level(place, level) => self.levels.entry(place).or_default().add(level),
            News::Idle(uid, total) => {
                let [_, last] =
                    self.idle.entry(uid).or_insert_with(|| [total.clone(), total.clone()]);
                *last = total;
            }
            News::Covered(namespace, range) => {
                let ranges = self.covered.entry(namespace).or_default();
                match ranges.last_mut().filter(|last| range.start <= last.end) {
                    Some(last) => last.end = last.end.max(range.end),
                    None => ranges.push(range),
                }
            }
        }
    }

    /// Whether it has more than the passing of time.
    pub fn has_news(&self) -> bool {
        !(self.jobs.is_empty() && self.levels.is_empty() && self.idle.is_empty())
    }
}

impl IdleTotal {
    /// What it adds to the earlier total, by the hour, for the set, its namespace and the install.
    pub fn since(&self, (until, held): (i64, Held)) -> impl Iterator<Item = (Place, Level)> {
        const MOST_HOURS: i64 = 24 * 90;
        let (added, last) = (self.held - held, floor(self.until, HOUR));
        let hours = if self.is_listed {
            ((last - floor(until, HOUR)) / HOUR + 1).clamp(1, MOST_HOURS)
        } else {
            1
        };
        let share = added.map(|sum| sum / hours);
        let hourly = (0..hours).filter(move |_| added != Held::default()).map(move |back| {
            let idle = if back == 0 { added - share.map(|sum| sum * (hours - 1)) } else { share };
            (last - back * HOUR, Level { idle, ..Level::default() })
        });
        hourly.flat_map(|(start, level)| {
            Place::all_of(&self.namespace, &self.set, start).map(|it| (it, level))
        })
    }
}

impl Place {
    /// The set's, its namespace's and the install's.
    pub fn all_of(namespace: &str, set: &str, start: i64) -> [Self; 3] {
        [(namespace, set), (namespace, ""), ("", "")].map(|(namespace, set)| Self {
            namespace: namespace.into(),
            set: set.into(),
            start,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_time_that_was_missed_is_spread_over_the_hours_and_none_is_lost() {
        let hours = |is_listed| {
            let held = Held::new(110, 0, 0);
            let total = IdleTotal {
                namespace: "ci".into(),
                set: "a".into(),
                until: 2 * HOUR + 5,
                held,
                is_listed,
            };
            let own = total.since((5, Held::new(10, 0, 0))).filter(|(place, _)| place.set == "a");
            Vec::from_iter(own.map(|(place, level)| (place.start / HOUR, level.idle.pod_seconds)))
        };
        assert_eq!(hours(true), [(2, 34), (1, 33), (0, 33)]);
        assert_eq!(hours(false), [(2, 100)]);
    }
}
