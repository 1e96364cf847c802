//! Renaming and transferring repositories, and renaming organizations.

use crate::{Github, Scope, accounts::owner_of, hooks::Owner, world::World};

impl World {
    fn move_repo(&mut self, old: &str, new: &str) {
        let mut repo = self.accounts.repos.remove(&old.to_lowercase()).expect("no such repository");
        self.accounts.former_names.insert(old.to_lowercase(), repo.id);
        repo.full_name = new.into();
        self.accounts.repos.insert(new.to_lowercase(), repo);
        self.accounts.create(owner_of(new).into());
        let of_jobs = self.jobs.all.values_mut().map(|job| &mut job.repo);
        let names = of_jobs.chain(self.jobs.runs.values_mut().map(|run| &mut run.repo));
        names.filter(|name| name.eq_ignore_ascii_case(old)).for_each(|name| *name = new.into());
        self.move_scope(&old.into(), &new.into());
    }

    /// Groups, runners, hooks and installations stay with their scope.
    fn move_scope(&mut self, old: &Scope, new: &Scope) {
        let groups = self.accounts.groups.remove(old).expect("no such scope");
        self.accounts.groups.insert(new.clone(), groups);
        let hooks = self.hooks.all.values_mut().filter_map(|hook| match &mut hook.owner {
            Owner::Account(scope) => Some(scope),
            Owner::App(_) => None,
        });
        let runners = self.runners.live.values_mut().map(|runner| &mut runner.scope);
        let installations = self.credentials.installations.values_mut().map(|it| &mut it.on);
        let scopes = hooks.chain(runners).chain(installations);
        scopes.filter(|scope| *scope == old).for_each(|scope| *scope = new.clone());
    }
}

impl Github {
    /// Renames or transfers a repository. Calls to its old name are redirected to its id.
    pub fn move_repo(&self, old: &str, new: &str) {
        self.shared.update(|world| world.move_repo(old, new));
    }

    /// Its repositories redirect. Calls to the organization's own old name get a 404.
    pub fn rename_org(&self, old: &str, new: &str) {
        self.shared.update(|world| {
            let repos = world.accounts.repos.values().map(|repo| repo.full_name.clone());
            let repos: Vec<_> = repos.filter(|it| owner_of(it).eq_ignore_ascii_case(old)).collect();
            for repo in repos {
                world.move_repo(&repo, &format!("{new}{}", &repo[old.len()..]));
            }
            world.move_scope(&old.into(), &new.into());
        });
    }
}
