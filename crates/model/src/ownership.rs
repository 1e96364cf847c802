//! Which team a job belongs to, when the sets of several match it.
//!
//! Nothing that a team can write decides that: not priority, not a narrower scope, not fewer labels.
//! Those count only among a team's own sets.

use jiff::Timestamp;

use crate::{GithubUrl, Job, RunnerName, Scope, Team, routing::Route};

/// Stands for every repository in [`Standing::group_repositories`].
pub const ANY_REPOSITORY: &str = "*";

/// What the agent has recorded about a set's present key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub key_since: Option<Timestamp>,
    /// The names of the repositories that its runner group admits, in lower case.
    pub group_repositories: Option<Vec<String>>,
}

/// How strongly a team's limits tie it to a repository, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// Its scopes or its runner group name the repository.
    Named,
    Open,
    /// Its runner group has not been read.
    Unknown,
}

impl Standing {
    /// `None` if the team may not hear of the job.
    pub fn access(&self, team: &Team, host: &str, job: &Job) -> Option<Access> {
        let name = job.repository.rsplit('/').next().unwrap_or_default();
        let names_it = |scope: &GithubUrl| {
            matches!(scope.scope, Scope::Repository { .. }) && scope.covers(host, job)
        };
        match self.group_repositories.as_deref() {
            _ if !team.covers(host, job) => None,
            _ if team.scopes().any(names_it) => Some(Access::Named),
            _ if team.runner_groups.is_empty() => Some(Access::Open),
            None => Some(Access::Unknown),
            Some([only]) if only == ANY_REPOSITORY => Some(Access::Open),
            Some(all) => {
                all.iter().any(|it| it.eq_ignore_ascii_case(name)).then_some(Access::Named)
            }
        }
    }
}

/// A set that its team's limits permit.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub team: &'a Team,
    pub route: &'a Route,
    pub standing: &'a Standing,
}

/// The sets that may run the job, best claim first: the job belongs to the first one's team. Of
/// equal claims, the set that has had its key longest wins, so copying a label gains nothing.
pub fn claimants<'a>(
    host: &str,
    job: &Job,
    sets: impl IntoIterator<Item = Candidate<'a>>,
) -> Vec<(Candidate<'a>, Access)> {
    let matching = sets.into_iter().filter(|set| set.route.is_meant_by(host, job));
    let mut claimants = Vec::from_iter(
        matching.filter_map(|set| Some((set, set.standing.access(set.team, host, job)?))),
    );
    claimants.sort_by_key(|(set, access)| {
        let since = set.standing.key_since.unwrap_or(Timestamp::MAX);
        // A set that would refuse the job's size only keeps it if no other can run it.
        (!set.route.matches(host, job), *access, since)
    });
    claimants
}

/// Whether a delivery that was signed with the secret of `signer` counts for a set at `url`.
pub fn signs_for(signer: &GithubUrl, url: &GithubUrl) -> bool {
    match (&signer.scope, &url.scope) {
        // Only its deliveries tell which organizations an enterprise has.
        (Scope::Enterprise(_), Scope::Organization(_) | Scope::Repository { .. }) => {
            signer.host == url.host
        }
        _ => signer.contains(url),
    }
}

/// Whether such a delivery may name this runner of a namespace with these sets. News of its job
/// can have a pod deleted.
pub fn signs_for_runner(
    signer: &GithubUrl,
    runner: &RunnerName,
    team: &Team,
    routes: &[&Route],
) -> bool {
    let its_own = routes.iter().filter(|route| runner.is_named_after(&route.name));
    let mut urls = Vec::from_iter(its_own.map(|route| &route.url));
    if urls.is_empty() {
        // Its set is gone, so only the operator's limits can tell whose it was.
        urls.extend(team.scopes());
    }
    !urls.is_empty() && urls.into_iter().all(|url| signs_for(signer, url))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ClaimId, Labels, SetKey};

    fn route(name: &str, url: &str) -> Route {
        let (url, labels): (_, Labels) = (url.parse().unwrap(), ["linux"].iter().collect());
        Route {
            namespace: name.into(),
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

    /// A team that is limited to a group, with a set that has had its key since this second.
    fn entry(name: &str, since: i64, admits: Option<&[&str]>) -> (Team, Route, Standing) {
        let standing = Standing {
            key_since: Timestamp::from_second(since).ok(),
            group_repositories: admits.map(|all| all.iter().map(ToString::to_string).collect()),
        };
        let team = Team { runner_groups: vec![name.into()], ..Team::named(name) };
        (team, route(name, "github.com/acme"), standing)
    }

    fn order(entries: &[(Team, Route, Standing)]) -> Vec<&str> {
        let labels = ["linux"].iter().collect();
        let job = Job { repository: "acme/Web".into(), labels, ..Job::default() };
        let sets =
            entries.iter().map(|(team, route, standing)| Candidate { team, route, standing });
        claimants("github.com", &job, sets).iter().map(|(set, _)| &*set.team.name).collect()
    }

    #[test]
    fn a_copy_gains_nothing_by_priority_or_a_narrower_scope_or_the_originals_fault() {
        let (mut copy, mut original) =
            (entry("copy", 9, Some(&["*"])), entry("web", 1, Some(&["*"])));
        copy.1 = Route { priority: i32::MAX, ..route("copy", "github.com/acme/web") };
        original.1.broken = true;
        assert_eq!(order(&[copy, original]), ["web", "copy"]);
    }

    #[test]
    fn sizes_take_no_job_from_a_set_whose_label_only_looks_like_one() {
        let [mut sized, mut literal] =
            [("sized", 1), ("literal", 9)].map(|(name, since)| entry(name, since, Some(&["*"])));
        let labels: Labels = ["linux/arm64"].iter().collect();
        (sized.1.sizes, literal.1.labels) = (Some(Default::default()), labels.clone());
        let job = Job { repository: "acme/web".into(), labels, ..Job::default() };
        let sets =
            [&sized, &literal].map(|(team, route, standing)| Candidate { team, route, standing });
        assert_eq!(claimants("github.com", &job, sets)[0].0.team.name, "literal");
    }

    #[test]
    fn a_group_that_names_the_repository_wins_and_one_that_leaves_it_out_hears_nothing() {
        let entries = [
            entry("unread", 1, None),
            entry("other", 2, Some(&["api"])),
            entry("empty", 2, Some(&[])),
            entry("open", 3, Some(&["*"])),
            entry("named", 4, Some(&["api", "web"])),
        ];
        assert_eq!(order(&entries), ["named", "open", "unread"]);
    }

    #[test]
    fn an_organizations_secret_names_only_the_runners_of_its_own_sets() {
        let routes = [
            route("own", "github.com/acme/web"),
            route("theirs", "github.com/beta"),
            route("shared", "github.com/enterprises/big"),
        ];
        let may_name = |set: &str, team: &Team| {
            let runner = RunnerName::new(set, &ClaimId::new("ci", "uid"), 1);
            signs_for_runner(&"github.com/acme".parse().unwrap(), &runner, team, &routes.each_ref())
        };
        let sets = ["own", "theirs", "shared", "gone"];
        assert_eq!(sets.map(|set| may_name(set, &Team::named("ci"))), [true, false, false, false]);
        let github_scopes = vec!["github.com/acme".to_owned().into()];
        assert!(may_name("gone", &Team { github_scopes, ..Team::named("ci") }));
    }
}
