//! Where one fact goes, given the sets of the namespaces that may hear of its job. No I/O.

use std::sync::Arc;

use startline_model::ownership::{Candidate, claimants, signs_for, signs_for_runner};
use startline_model::routing::{self, Mismatch, Route};
use startline_model::{Fact, GithubUrl, RunnerName, Stage, Team};

use crate::ServiceError;
use crate::sets::{Listing, Routed};

const MOST_NAMED: usize = 10;

/// The namespaces that were asked, with their sets, and why some could not be read.
pub(crate) struct Listings<'a> {
    pub namespaces: Vec<(Arc<Team>, Arc<Listing>)>,
    pub has_teams: bool,
    /// Whose own secret signed the delivery, unless it was the one for all.
    pub signer: Option<&'a GithubUrl>,
    pub error: Option<ServiceError>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Write {
    pub namespace: String,
    pub fact: Fact,
    /// The job is another team's, so this one hears of it only if it has been handed the job.
    pub only_if_stored: bool,
    /// The namespace has others' jobs too, and the signer must not write over one of those.
    pub only_if_signers: bool,
}

impl Listings<'_> {
    /// None means that the job is someone else's.
    pub fn writes(&self, fact: &Fact) -> Vec<Write> {
        let (fact, runners) = self.with_runners_namespace(self.under_former_name(fact));
        let (host, job) = (&fact.job.host, &fact.sighting.job);
        let sets = self.sets(&fact).map(|(team, set)| Candidate {
            team,
            route: &set.route,
            standing: &set.standing,
        });
        let claims = claimants(host, job, sets);
        let owner = claims.first().map(|(set, _)| &*set.team.name).filter(|_| self.has_teams);
        let is_demand = matches!(fact.stage, Stage::Gated | Stage::Queued);
        let routes = claims.iter().map(|(set, _)| set.route);
        let routes = routes.filter(|it| !is_demand || owner.is_none_or(|own| own == it.namespace));
        let mut chosen = routing::destinations(&fact, routes, &[]);
        chosen.extend(runners);
        let write = |(team, listing): &(Arc<Team>, Arc<Listing>)| {
            let name = chosen.get(&*team.name).copied()?;
            let mut routes = listing.routed.iter().map(|set| &set.route);
            let is_others =
                |route: &Route| self.signer.is_some_and(|it| !signs_for(it, &route.url));
            // An older CRD would refuse the field, and it has no set that asks for it.
            let is_public = job.public && routes.clone().any(|it| it.repositories.deny_public);
            Some(Write {
                namespace: name.into(),
                fact: fact.clone().in_public_repository(is_public),
                only_if_stored: owner.is_some_and(|owner| owner != name) && runners != Some(name),
                only_if_signers: routes.any(is_others),
            })
        };
        let mut writes = Vec::from_iter(self.namespaces.iter().filter_map(write));
        writes.sort_by(|a, b| a.namespace.cmp(&b.namespace));
        writes
    }

    /// The sets with the job's labels that count for this delivery.
    fn sets(&self, fact: &Fact) -> impl Iterator<Item = (&Team, &Routed)> {
        let all = self.namespaces.iter();
        let all = all.flat_map(|(team, listing)| listing.routed.iter().map(|set| (&**team, set)));
        all.filter(move |(team, Routed { route, runner_group, .. })| {
            route.has_labels(&fact.sighting.job.labels)
                && self.signer.is_none_or(|signer| signs_for(signer, &route.url))
                && team.permits(&route.url, runner_group.as_deref()).is_ok()
        })
    }

    fn under_former_name(&self, fact: &Fact) -> Fact {
        let moved =
            self.sets(fact).filter_map(|(_, it)| Some((it.route.clone(), it.moved_to.clone()?)));
        let routes = self.sets(fact).map(|(_, set)| &set.route);
        routing::under_former_name(fact, routes, &Vec::from_iter(moved))
            .unwrap_or_else(|| fact.clone())
    }

    /// The fact loses the name of a runner of ours that its signer has no say about.
    fn with_runners_namespace(&self, fact: Fact) -> (Fact, Option<&str>) {
        let Some(runner) = fact.sighting.runner.as_deref().and_then(RunnerName::parse) else {
            return (fact, None);
        };
        let home = self.namespaces.iter().find(|(team, _)| runner.belongs_to(&team.name));
        let may_name = |signer| {
            home.is_some_and(|(team, listing)| {
                let routes = Vec::from_iter(listing.routed.iter().map(|set| &set.route));
                signs_for_runner(signer, &runner, team, &routes)
            })
        };
        match self.signer.is_none_or(may_name) {
            true => (fact, home.map(|(team, _)| &*team.name)),
            false => (fact.without_runner(), None),
        }
    }

    /// The message for a job that no set takes, with the sets that almost do. An organization with a
    /// secret of its own is not told of others' namespaces.
    pub fn why_not(&self, fact: &Fact) -> String {
        let (host, job) = (&fact.job.host, &fact.sighting.job);
        let is_shown = |route: &Route| self.signer.is_none_or(|it| signs_for(it, &route.url));
        let shown = self.namespaces.iter().filter(|(_, listing)| {
            self.signer.is_none() || listing.routed.iter().any(|set| is_shown(&set.route))
        });
        let names = Vec::from_iter(shown.clone().map(|(team, _)| team.name.as_str()));
        let place = match names.len() {
            0 => String::new(),
            1..=MOST_NAMED => format!(" in {}", names.join(", ")),
            count => format!(" in {count} namespaces"),
        };
        let verdict = format!("no ScaleSet{place} takes {} jobs of {}", job.labels, job.repository);
        let near_miss = |team: &Team, Routed { route, runner_group, .. }: &Routed| {
            let cause = match route.mismatch(host, job) {
                Some(Mismatch::Labels) => return None,
                Some(Mismatch::Scope) => "spec.githubConfigUrl leaves that repository out",
                Some(Mismatch::Repository) => "spec.repositories leaves that repository out",
                None | Some(Mismatch::Size)
                    if team.permits(&route.url, runner_group.as_deref()).is_err() =>
                {
                    "the limits of its namespace do not allow it"
                }
                None | Some(Mismatch::Size) => "its runner group leaves that repository out",
            };
            let Route { namespace, name, .. } = route;
            is_shown(route).then(|| format!("{namespace}/{name} has the labels, but {cause}"))
        };
        let near = shown.clone().flat_map(|(team, listing)| {
            listing.routed.iter().filter_map(|set| near_miss(team, set))
        });
        let unusable = shown.flat_map(|(_, listing)| listing.unusable.iter().cloned());
        let notes = near.chain(unusable.filter(|_| self.signer.is_none())).take(3);
        std::iter::once(verdict).chain(notes).collect::<Vec<_>>().join("; ")
    }
}
