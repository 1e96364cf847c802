//! Which credential looks after which organization or repository.

use std::collections::BTreeMap;

use startline_model::{GithubUrl, Scope, routing::Route, text::tidy};

use crate::sources::Source;

/// A set's route, and the API that its agent uses.
pub struct Set {
    pub route: Route,
    pub api_url: String,
}

/// One organization or repository to sweep.
pub struct Area<'a> {
    pub url: GithubUrl,
    pub source: &'a Source,
}

impl Area<'_> {
    pub fn holds(&self, host: &str, repository: &str) -> bool {
        let (owner, name) = repository.split_once('/').unwrap_or_default();
        let scope = Scope::Repository { owner: owner.to_lowercase(), name: name.to_lowercase() };
        self.url.host == host && contains(&self.url.scope, &scope)
    }

    pub fn owner(&self) -> &str {
        let (Scope::Repository { owner, .. }
        | Scope::Organization(owner)
        | Scope::Enterprise(owner)) = &self.url.scope;
        owner
    }
}

/// The enterprise of each organization, as deliveries have named it. GitHub's REST API tells
/// neither this nor an enterprise's organizations. The key is [`organization_key`].
pub type Enterprises = BTreeMap<String, String>;

pub fn organization_key(host: &str, repository: &str) -> String {
    format!("{host}/{}", repository.split('/').next().unwrap_or_default().to_lowercase())
}

/// The areas, narrowest first, and the URLs that no credential serves.
pub fn assign<'a>(
    sets: &[Set],
    sources: &'a [Source],
    enterprises: &Enterprises,
) -> (Vec<Area<'a>>, Vec<GithubUrl>) {
    let mut chosen = BTreeMap::new();
    for set in sets {
        for url in wanted(&set.route.url, sources, enterprises) {
            let able = sources.iter().filter(|source| serves(source, &url, &set.api_url));
            let narrowest = able.min_by_key(|source| {
                source.url.as_ref().map_or(u8::MAX, |url| url.scope.breadth())
            });
            let slot = chosen.entry((url.scope.breadth(), url)).or_insert(None);
            *slot = slot.or(narrowest);
        }
    }
    let (mut areas, mut unserved) = (Vec::new(), Vec::new());
    for ((_, url), source) in chosen {
        match source {
            Some(source) => areas.push(Area { url, source }),
            None => unserved.push(url),
        }
    }
    (areas, unserved)
}

/// The set's own scope or its known organizations, and any part of it that has its own credential.
fn wanted(url: &GithubUrl, sources: &[Source], enterprises: &Enterprises) -> Vec<GithubUrl> {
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
    let parts = sources.iter().filter_map(|source| source.url.as_ref()).filter(is_part);
    scopes.iter().chain(parts).cloned().collect()
}

fn serves(source: &Source, url: &GithubUrl, set_api: &str) -> bool {
    let plain = |api: &str| tidy(api).trim_end_matches('/').to_lowercase();
    let same_api = plain(&source.api_url()) == plain(set_api);
    match &source.url {
        None => same_api,
        Some(own) => {
            own.host == url.host
                && contains(&own.scope, &url.scope)
                && (same_api || source.api_override.is_some())
        }
    }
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
mod tests {
    use startline_model::{Labels, SetKey, routing::Repositories};

    use super::*;
    use crate::sources::tests::source;

    fn set(url: &str) -> Set {
        let (url, labels): (GithubUrl, _) = (url.parse().unwrap(), Labels::default());
        let route = Route {
            namespace: "ci".into(),
            name: "linux".into(),
            key: SetKey::new(&url, None, &labels),
            url,
            labels,
            priority: 0,
            repositories: Repositories::default(),
            broken: false,
        };
        Set { api_url: route.url.api_url(), route }
    }

    /// Each area as `scope<-what its credential serves`.
    fn assigned(sets: &[Set], served: &[&str]) -> Vec<String> {
        let json = |url| format!(r#"{{"github_token": "t", "github_config_url": "{url}"}}"#);
        let sources: Vec<_> = served.iter().map(|url| source(&json(url)).unwrap()).collect();
        let enterprises = [("github.com/acme".into(), "Big".into())].into();
        let (areas, unserved) = assign(sets, &sources, &enterprises);
        let by = |area: &Area| {
            area.source.url.as_ref().map_or("any".into(), |url| url.scope.to_string())
        };
        let areas = areas.iter().map(|area| format!("{}<-{}", area.url.scope, by(area)));
        areas.chain(unserved.iter().map(|url| format!("{}<-none", url.scope))).collect()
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
