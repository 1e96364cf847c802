//! Sets that tie for a label, so that only their keys decide which of them gets a job.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    Problem, Reason,
    routing::{Repositories, Route},
};

/// Nearly every set has this label, and a job that names nothing else accepts any runner.
const ANY_RUNNER: &str = "self-hosted";

/// A problem for each set that ties with another, by its name. `routes` has one set for each key.
pub fn ties<'a>(routes: impl IntoIterator<Item = &'a Route>) -> BTreeMap<String, Problem> {
    let mut by_label: BTreeMap<_, Vec<&Route>> = BTreeMap::new();
    for route in routes {
        for label in route.labels.as_slice().iter().filter(|label| *label != ANY_RUNNER) {
            // Sets with other repository patterns were told apart on purpose.
            let Repositories { allow, deny, deny_public } = &route.repositories;
            let patterns = (allow, deny, deny_public);
            by_label.entry((label, &route.url, patterns)).or_default().push(route);
        }
    }
    let fit = |route: &Route| (Reverse(route.priority), route.labels.as_slice().len());
    let mut problems = BTreeMap::new();
    for ((label, ..), mut routes) in by_label {
        routes.sort_by_key(|route| (fit(route), &route.key));
        let best = fit(routes[0]);
        routes.retain(|route| fit(route) == best);
        let [winner, second, ..] = routes[..] else { continue };
        for route in routes {
            let other = if route.key == winner.key { second } else { winner };
            problems.entry(route.name.clone()).or_insert_with(|| {
                let message = format!(
                    "this set and {} fit `runs-on: {label}` equally well, and such jobs go to {} \
                     by chance; raise spec.priority on the set that should get them",
                    other.name, winner.name
                );
                Problem::new(Reason::AmbiguousLabels, message)
            });
        }
    }
    problems
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Job, Labels, SetKey, routing::route};

    fn set(name: &str, labels: &[&str]) -> Route {
        let (url, labels): (_, Labels) =
            ("github.com/acme".parse().unwrap(), labels.iter().collect());
        Route {
            namespace: "ci".into(),
            name: name.into(),
            key: SetKey::new(&url, None, &labels),
            url,
            labels,
            priority: 0,
            repositories: Default::default(),
            sizes: None,
            broken: false,
        }
    }

    #[test]
    fn both_sets_of_a_tie_name_the_one_that_gets_the_jobs() {
        let sets = [set("small", &["linux", "small"]), set("large", &["Linux", "large"])];
        let labels = ["linux"].iter().collect();
        let job = Job { repository: "acme/api".into(), labels, ..Job::default() };
        let winner = &route("github.com", &job, &sets).unwrap().name;
        let found = ties(&sets);
        assert!(found["small"].message.contains("this set and large fit `runs-on: linux`"));
        assert!(found["large"].message.contains("this set and small"));
        assert!(found.values().all(|it| it.message.contains(&format!("go to {winner} "))));
    }

    #[test]
    fn sets_that_routing_tells_apart_do_not_tie() {
        let (small, large) = (set("small", &["linux", "small"]), set("large", &["linux", "large"]));
        let mut only_web = large.clone();
        only_web.repositories.allow = vec!["web".into()];
        for sets in [
            vec![small.clone(), Route { priority: 1, ..large.clone() }],
            vec![
                small.clone(),
                Route { url: "github.com/other".parse().unwrap(), ..large.clone() },
            ],
            vec![small.clone(), only_web],
            vec![small, large, set("linux", &["linux"])],
            vec![set("a", &["self-hosted", "a"]), set("b", &["self-hosted", "b"])],
        ] {
            assert_eq!(ties(&sets), BTreeMap::new(), "{sets:?}");
        }
    }
}
