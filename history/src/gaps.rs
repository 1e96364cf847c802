//! The times of which the history may lack jobs.

use std::ops::Range;

use jiff::Timestamp;
use startline_report::Gap;

/// A time of which one namespace's jobs are all stored.
pub struct Covered {
    pub cluster: String,
    pub namespace: String,
    pub range: Range<i64>,
}

/// `covered` is sorted by cluster, namespace and time. `due` says up to when a namespace should be
/// covered by now, if it is still served.
pub fn within(
    range: Range<i64>,
    covered: &[Covered],
    due: impl Fn(&Covered) -> Option<i64>,
) -> Vec<Gap> {
    let mut holes = Vec::new();
    for own in covered.chunk_by(|a, b| (&a.cluster, &a.namespace) == (&b.cluster, &b.namespace)) {
        let mut reached = own[0].range.start;
        for Covered { range, .. } in own {
            holes.push(reached..range.start);
            reached = reached.max(range.end);
        }
        holes.extend(due(&own[0]).map(|due| reached..due));
    }
    holes.retain(|hole| !hole.is_empty());
    holes.sort_by_key(|hole| hole.start);
    holes.dedup_by(|next, merged| {
        let touches = next.start <= merged.end;
        merged.end = if touches { merged.end.max(next.end) } else { merged.end };
        touches
    });
    let first = covered.iter().map(|it| it.range.start).min().unwrap_or(range.end);
    let all =
        [(i64::MIN..first, true)].into_iter().chain(holes.into_iter().map(|hole| (hole, false)));
    let clipped = all.filter_map(|(hole, is_before_start)| {
        let (since, until) = (hole.start.max(range.start), hole.end.min(range.end));
        let [since, until] = [since, until].map(Timestamp::from_second);
        Some(Gap { since: since.ok()?, until: until.ok()?, is_before_start })
    });
    clipped.filter(|gap| gap.since < gap.until).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_where_any_served_namespace_is_not_covered() {
        let covered = [
            ("a", 100..200),
            ("a", 300..900),
            ("b", 150..250),
            ("b", 350..600),
            ("gone", 400..450),
        ];
        let covered = covered.map(|(name, range)| Covered {
            cluster: String::new(),
            namespace: name.into(),
            range,
        });
        let gaps = |range| {
            let gaps = within(range, &covered, |it| (it.namespace != "gone").then_some(800));
            Vec::from_iter(
                gaps.iter()
                    .map(|it| (it.since.as_second(), it.until.as_second(), it.is_before_start)),
            )
        };
        assert_eq!(gaps(0..1000), [(0, 100, true), (200, 350, false), (600, 800, false)]);
        assert_eq!(gaps(320..500), [(320, 350, false)]);
        assert_eq!(gaps(360..590), []);
    }
}
