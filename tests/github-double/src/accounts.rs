//! Enterprises, organizations, repositories and runner groups.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{Github, world::World};

/// Where runners and hooks live. Written `acme/api`, `acme` or `enterprises/big`, in any case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Repo(String),
    Org(String),
    Enterprise(String),
}

impl From<&str> for Scope {
    fn from(text: &str) -> Self {
        let text = text.to_lowercase();
        match text.split_once('/') {
            Some(("enterprises", slug)) => Self::Enterprise(slug.into()),
            Some(_) => Self::Repo(text),
            None => Self::Org(text),
        }
    }
}

impl Scope {
    pub(crate) fn path(&self) -> String {
        match self {
            Self::Repo(name) => format!("/repos/{name}"),
            Self::Org(name) => format!("/orgs/{name}"),
            Self::Enterprise(slug) => format!("/enterprises/{slug}"),
        }
    }
}

/// A runner group. Every organization and enterprise starts with `Default`, whose id is 1.
#[derive(Clone, Debug)]
pub struct Group {
    pub name: String,
    /// The repositories or organizations that may use it; `None` admits all.
    pub admits: Option<Vec<Scope>>,
    pub allows_public: bool,
}

impl Group {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), admits: None, allows_public: false }
    }

    pub fn only(self, scopes: &[&str]) -> Self {
        Self { admits: Some(scopes.iter().map(|&scope| scope.into()).collect()), ..self }
    }
}

#[derive(Clone)]
pub(crate) struct Repo {
    pub id: u64,
    pub full_name: String,
    pub public: bool,
    pub pushed_at: Timestamp,
}

impl Repo {
    pub fn owner(&self) -> &str {
        owner_of(&self.full_name)
    }
}

pub(crate) fn owner_of(repo: &str) -> &str {
    repo.split('/').next().unwrap_or(repo)
}

#[derive(Default)]
pub(crate) struct Accounts {
    pub repos: BTreeMap<String, Repo>,
    /// Every scope that exists, with its groups by id.
    pub groups: BTreeMap<Scope, BTreeMap<u64, Group>>,
    enterprise_of_org: BTreeMap<String, String>,
    /// The ids of repositories, by names that they had.
    pub former_names: BTreeMap<String, u64>,
}

impl Accounts {
    pub fn exists(&self, scope: &Scope) -> bool {
        self.groups.contains_key(scope)
    }

    /// The id that a name redirects to. A new repository of that name ends the redirect.
    pub fn moved(&self, name: &str) -> Option<u64> {
        self.former_names.get(name).copied().filter(|_| !self.repos.contains_key(name))
    }

    pub fn repo(&self, name: &str) -> &Repo {
        &self.repos[&name.to_lowercase()]
    }

    pub fn enterprise_of(&self, repo: &str) -> Option<&String> {
        self.enterprise_of_org.get(&owner_of(repo).to_lowercase())
    }

    pub fn covers(&self, scope: &Scope, repo: &str) -> bool {
        match scope {
            Scope::Repo(name) => name.eq_ignore_ascii_case(repo),
            Scope::Org(name) => name.eq_ignore_ascii_case(owner_of(repo)),
            Scope::Enterprise(slug) => self.enterprise_of(repo) == Some(slug),
        }
    }

    pub fn admits(&self, group: &Group, repo: &str) -> bool {
        let listed = |scopes: &Vec<Scope>| scopes.iter().any(|scope| self.covers(scope, repo));
        (group.allows_public || !self.repo(repo).public) && group.admits.as_ref().is_none_or(listed)
    }

    pub fn create(&mut self, scope: Scope) -> &mut BTreeMap<u64, Group> {
        let default =
            Group { allows_public: matches!(scope, Scope::Repo(_)), ..Group::new("Default") };
        self.groups.entry(scope).or_insert_with(|| BTreeMap::from([(1, default)]))
    }
}

impl World {
    pub fn repo_mut(&mut self, full_name: &str) -> &mut Repo {
        let repo = Repo {
            id: self.next_id(),
            full_name: full_name.into(),
            public: false,
            pushed_at: self.now(),
        };
        self.accounts.create(owner_of(full_name).into());
        self.accounts.create(full_name.into());
        self.accounts.repos.entry(full_name.to_lowercase()).or_insert(repo)
    }
}

impl Github {
    /// Adds a private repository, and its organization. Queueing a job does so too.
    pub fn add_repo(&self, full_name: &str) -> u64 {
        self.shared.update(|world| world.repo_mut(full_name).id)
    }

    pub fn make_public(&self, full_name: &str) {
        self.shared.update(|world| world.repo_mut(full_name).public = true);
    }

    /// Deletes a repository. Its jobs vanish without an event.
    pub fn remove_repo(&self, full_name: &str) {
        self.shared.update(|world| {
            world.jobs.forget_repo(full_name);
            world.accounts.groups.remove(&full_name.into());
            world.accounts.repos.remove(&full_name.to_lowercase());
        });
    }

    pub fn add_enterprise(&self, slug: &str, orgs: &[&str]) {
        self.shared.update(|world| {
            world.accounts.create(Scope::Enterprise(slug.to_lowercase()));
            for &org in orgs {
                world.accounts.create(org.into());
                world.accounts.enterprise_of_org.insert(org.to_lowercase(), slug.to_lowercase());
            }
        });
    }

    /// Adds a runner group, or replaces the one of that name, and returns its id.
    pub fn add_group(&self, scope: &str, group: Group) -> u64 {
        self.shared.update(|world| {
            let fresh = world.next_id();
            let groups = world.accounts.create(scope.into());
            let id =
                groups.iter().find(|(_, old)| old.name == group.name).map_or(fresh, |(&id, _)| id);
            groups.insert(id, group);
            id
        })
    }

    /// Deletes a group. Its runners move to `Default`.
    pub fn remove_group(&self, scope: &str, id: u64) {
        self.shared.update(|world| {
            world.accounts.create(scope.into()).remove(&id);
            let members = world.runners.live.values_mut().filter(|runner| runner.group == id);
            members.for_each(|runner| runner.group = 1);
        });
    }
}
