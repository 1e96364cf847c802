//! What an App does with its JWT.

use serde_json::json;

use super::{Answer, Reply, Request, id};
use crate::{Caller, Scope, hooks::Owner, render, world::World};

fn app_of(caller: &Caller) -> Result<u64, Reply> {
    match caller {
        Caller::App(app) => Ok(*app),
        _ => Err(Reply::error(401, "A JSON web token could not be decoded")),
    }
}

impl World {
    pub(super) fn app_route(
        &mut self,
        request: &Request,
        caller: &Caller,
        rest: &[&str],
    ) -> Answer {
        let app = app_of(caller)?;
        let installations = self
            .credentials
            .installations
            .iter()
            .filter(|(_, installation)| installation.app == app);
        let installations: Vec<u64> = installations.map(|(&id, _)| id).collect();
        let own = |text| {
            Some(id(text)?).filter(|id| installations.contains(id)).ok_or_else(Reply::not_found)
        };
        match (request.method.as_str(), rest) {
            ("GET", []) => Ok(Reply::ok(&self.site().app(app))),
            ("GET", ["installations"]) => {
                Ok(self.page(request, None, &installations, |&id| self.site().installation(id)))
            }
            ("GET", ["installations", id]) => Ok(Reply::ok(&self.site().installation(own(id)?))),
            ("POST", ["installations", id, "access_tokens"]) => {
                let id = own(id)?;
                let (token, expires) = self.mint_token(id);
                let permissions = &self.site().installation(id)["permissions"];
                Ok(Reply::json(
                    201,
                    &json!({"token": token, "expires_at": render::time(expires), "permissions": permissions}),
                ))
            }
            (_, ["hook", rest @ ..]) => {
                let hook = self.hooks.all.iter().find(|(_, hook)| hook.owner == Owner::App(app));
                self.hook_route(request, *hook.ok_or_else(Reply::not_found)?.0, rest)
            }
            _ => Err(Reply::not_found()),
        }
    }

    pub(super) fn find_installation(&self, caller: &Caller, scope: &Scope) -> Answer {
        let found =
            self.installation_on(app_of(caller)?, scope).filter(|_| self.accounts.exists(scope));
        Ok(Reply::ok(&self.site().installation(found.ok_or_else(Reply::not_found)?)))
    }
}
