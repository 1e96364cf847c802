//! Which organizations and repositories are swept, and with which secret.

use std::{collections::BTreeMap, sync::Arc};

use startline_cluster::{Retry, SCALING, ScaleSet};
use startline_model::{
    GithubUrl, Reason, Scope, Team,
    ownership::{Candidate, Standing},
    routing::Route,
};

use crate::{secrets::GithubSecret, state::Enterprises};

/// A ScaleSet's route, and the API that its agent calls.
pub struct Set {
    pub route: Route,
    /// Why its jobs wait, if its status says so.
    pub held_up: Option<Reason>,
    pub team: Arc<Team>,
    pub standing: Standing,
    pub retry: Option<Retry>,
    api_url: String,
}

impl Set {
    /// `None` if its URL or labels are invalid, or its team's limits rule it out.
    pub fn new(set: &ScaleSet, team: &Arc<Team>) -> Option<Self> {
        let route = set.route().ok()?;
        team.permits(&route.url, set.spec.runner_group.as_deref()).ok()?;
        let api_url = set.spec.github_api_url.clone().filter(|url| !url.trim().is_empty());
        let held_up = set.problem(SCALING).map(|problem| problem.reason);
        let api_url = api_url.unwrap_or_else(|| route.url.api_url());
        Some(Self {
            api_url,
            held_up,
            retry: set.spec.retry.clone(),
            team: team.clone(),
            standing: set.standing(&route.key),
            route,
        })
    }

    pub fn candidate(&self) -> Candidate<'_> {
        Candidate { team: &self.team, route: &self.route, standing: &self.standing }
    }
}

/// An organization or repository to sweep, and the secret to use for it.
pub struct SweptScope<'a> {
    pub url: GithubUrl,
    pub secret: &'a GithubSecret,
}

impl SweptScope<'_> {
    pub fn contains(&self, host: &str, repository: &str) -> bool {
        let (owner, name) = repository.split_once('/').unwrap_or_default();
        let scope = Scope::Repository { owner: owner.to_lowercase(), name: name.to_lowercase() };
        self.url.host == host && contains(&self.url.scope, &scope)
    }
}

/// The scopes to sweep, narrowest first, and the URLs that no secret serves.
pub fn assign<'a>(
    sets: &[Set],
    secrets: &'a [GithubSecret],
    enterprises: &Enterprises,
) -> (Vec<SweptScope<'a>>, Vec<GithubUrl>) {
    let mut chosen = BTreeMap::new();
    for set in sets {
        for url in wanted(&set.route.url, secrets, enterprises) {
            let covers = |own: &GithubUrl| own.host == url.host && contains(&own.scope, &url.scope);
            let narrowest = (secrets.iter())
                .filter(|secret| secret.url().is_none_or(covers) && secret.fits_api(&set.api_url))
                .min_by_key(|secret| secret.url().map_or(u8::MAX, |url| url.scope.breadth()));
            let slot = chosen.entry((url.scope.breadth(), url)).or_insert(None);
            *slot = slot.or(narrowest);
        }
    }
    let (mut swept, mut unserved) = (Vec::new(), Vec::new());
    for ((_, url), secret) in chosen {
        match secret {
            Some(secret) => swept.push(SweptScope { url, secret }),
            None => unserved.push(url),
        }
    }
    (swept, unserved)
}

/// The set's own scope or its known organizations, and any part of it that has its own credential.
fn wanted(url: &GithubUrl, secrets: &[GithubSecret], enterprises: &Enterprises) -> Vec<GithubUrl> {
    let scopes = match &url.scope {
        Scope::Enterprise(slug) => (enterprises.iter())
            .filter(|(_, enterprise)| enterprise.eq_ignore_ascii_case(slug))
            .filter_map(|(key, _)| format!("https://{key}").parse::<GithubUrl>().ok())
            .filter(|organization| organization.host == url.host)
            .collect(),
        _ => vec![url.clone()],
    };
    let is_part = |part: &&GithubUrl| {
        scopes.iter().any(|whole| whole.host == part.host && contains(&whole.scope, &part.scope))
    };
    let parts = secrets.iter().filter_map(GithubSecret::url).filter(is_part);
    scopes.iter().chain(parts).cloned().collect()
}

/// An enterprise's token is tried for every organization on its host.
fn contains(outer: &Scope, inner: &Scope) -> bool {
    match (outer, inner) {
        (Scope::Enterprise(_), _) => true,
        (Scope::Organization(name), Scope::Repository { owner, .. }) => name == owner,
        _ => outer == inner,
    }
}

#[cfg(test)]
pub mod tests {
    use startline_model::{Labels, SetKey, routing::Repositories};

    use super::*;
    use crate::secrets::tests::secret;

    pub fn set(url: &str) -> Set {
        let (url, labels): (GithubUrl, _) = (url.parse().unwrap(), Labels::default());
        let route = Route {
            namespace: "ci".into(),
            name: "linux".into(),
            key: SetKey::new(&url, None, &labels),
            url,
            labels,
            priority: 0,
            repositories: Repositories::default(),
            sizes: None,
            broken: false,
        };
        let (team, standing) = (Team::named("ci").into(), Standing::default());
        Set { api_url: route.url.api_url(), held_up: None, retry: None, team, standing, route }
    }

    /// Each scope as `scope<-what its credential serves`.
    fn assigned(sets: &[Set], served: &[&str]) -> Vec<String> {
        let json = |url| format!(r#"{{"github_token": "t", "github_config_url": "{url}"}}"#);
        let secrets: Vec<_> = served.iter().map(|url| secret(&json(url)).unwrap()).collect();
        let enterprises = [("github.com/acme".into(), "Big".into())].into();
        let (swept, unserved) = assign(sets, &secrets, &enterprises);
        let by = |scope: &SweptScope| {
            scope.secret.url().map_or("any".into(), |url| url.scope.to_string())
        };
        let swept = swept.iter().map(|scope| format!("{}<-{}", scope.url.scope, by(scope)));
        swept.chain(unserved.iter().map(|url| format!("{}<-none", url.scope))).collect()
    }

    #[test]
    fn each_scope_gets_the_narrowest_credential_that_covers_it() {
        let sets =
            ["github.com/acme", "github.com/acme/api", "github.com/beta", "github.com/gamma"]
                .map(set);
        assert_eq!(
            assigned(
                &sets,
                &["github.com/acme", "github.com/beta", "github.com/beta/web", "git.test/gamma"]
            ),
            ["acme/api<-acme", "beta/web<-beta/web", "acme<-acme", "beta<-beta", "gamma<-none"]
        );
    }

    #[test]
    fn an_enterprise_is_swept_through_the_organizations_that_it_was_seen_in() {
        let sets = [set("github.com/enterprises/big")];
        assert_eq!(assigned(&sets, &["github.com/enterprises/big"]), ["acme<-enterprises/big"]);
        assert_eq!(
            assigned(&sets, &["github.com/enterprises/big", "github.com/acme"]),
            ["acme<-acme"]
        );
    }

    #[test]
    fn a_set_cannot_draw_the_credential_to_a_host_of_its_choice() {
        let rerouted = Set { api_url: "https://elsewhere.test".into(), ..set("github.com/beta") };
        let sets = [set("github.com/acme"), rerouted, set("elsewhere.test/gamma")];
        assert_eq!(assigned(&sets, &[""]), ["acme<-any", "gamma<-none", "beta<-none"]);
    }
}
