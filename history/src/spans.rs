//! Jobs are added up over spans of several lengths, so any range is a few of those and two short ends.

use std::ops::Range;

use startline_report::{By, Filter, JobRow};

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
/// Each divides the next, and all count from the start of Unix time.
pub const SPANS: [i64; 5] = [HOUR, 6 * HOUR, DAY, 4 * DAY, LONGEST];
pub const LONGEST: i64 = 16 * DAY;

/// How finely a tally tells jobs apart. Its number is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grain {
    All = 0,
    Team = 1,
    Set = 2,
    /// And within a workflow, by the size of the pod.
    Workflow = 4,
}

impl Grain {
    pub const ALL: [Self; 4] = [Self::All, Self::Team, Self::Set, Self::Workflow];

    /// The coarsest that can tell what the filter asks, and `by` if it is given.
    pub fn needed(filter: &Filter, by: Option<By>) -> Self {
        let names_workflow = filter.repository.is_some() || filter.workflow.is_some();
        match by {
            _ if names_workflow => Self::Workflow,
            Some(By::Repository | By::Workflow | By::Size) => Self::Workflow,
            _ if filter.set.is_some() || by == Some(By::Set) => Self::Set,
            _ if filter.team.is_some() || by == Some(By::Team) => Self::Team,
            _ => Self::All,
        }
    }

    /// An hour of one workflow is about as many rows as its jobs are.
    pub fn spans(self) -> &'static [i64] {
        &SPANS[usize::from(self == Self::Workflow)..]
    }

    /// The job's names as far as this grain knows them, on a line each. No name has a line break.
    pub fn names(self, job: &JobRow) -> String {
        let names = [&*job.namespace, &job.scale_set, &job.repository, &job.workflow];
        let names = names[..self as usize].join("\n");
        if self == Self::Workflow { format!("{names}\n{}", job.size()) } else { names }
    }
}

pub fn split_names<const N: usize>(names: &str) -> [&str; N] {
    let mut lines = names.split('\n');
    std::array::from_fn(|_| lines.next().unwrap_or_default())
}

pub fn floor(second: i64, span: i64) -> i64 {
    second - second.rem_euclid(span)
}

pub fn ceiling(second: i64, span: i64) -> i64 {
    floor(second + span - 1, span)
}

/// The range in parts, each made of whole spans of one length. What fits no span has `None`.
pub fn cover(range: Range<i64>, spans: &[i64]) -> Vec<(Option<i64>, Range<i64>)> {
    let Some((&span, shorter)) = spans.split_last().filter(|_| !range.is_empty()) else {
        return Vec::from_iter((!range.is_empty()).then_some((None, range)));
    };
    let whole = ceiling(range.start, span)..floor(range.end, span);
    if whole.is_empty() {
        return cover(range, shorter);
    }
    let (before, after) =
        (cover(range.start..whole.start, shorter), cover(whole.end..range.end, shorter));
    [before, vec![(Some(span), whole)], after].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_are_the_range_with_nothing_twice_and_short_ends() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let start = random.i64(0..100 * DAY);
            let end = start + (random.i64(1..100 * DAY) >> random.u8(0..20)).max(1);
            let mut reached = start;
            for (span, part) in cover(start..end, &SPANS) {
                assert_eq!(part.start, reached);
                match span {
                    Some(span) => assert_eq!((part.start % span, part.end % span), (0, 0)),
                    None => assert!(part.end - part.start < 2 * HOUR),
                }
                reached = part.end;
            }
            assert_eq!(reached, end);
        }
    }
}
