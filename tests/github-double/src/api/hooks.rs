//! Hooks and their delivery logs.

use std::time::Duration;

use serde_json::json;

use super::{Answer, Reply, Request, id};
use crate::{Caller, Delivery, auth::Need, hooks::Owner, render, world::World};

impl World {
    pub(super) fn hooks_route(
        &mut self,
        request: &Request,
        caller: &Caller,
        owner: &Owner,
        rest: &[&str],
    ) -> Answer {
        if let Owner::Account(scope) = owner {
            self.authorize(caller, scope, Need::Hooks { write: request.method != "GET" })?;
        }
        let hooks: Vec<u64> = self
            .hooks
            .all
            .iter()
            .filter(|(_, hook)| hook.owner == *owner)
            .map(|(&id, _)| id)
            .collect();
        match rest {
            [] => Ok(self.page(request, None, &hooks, |&id| self.site().hook(id))),
            [hook, rest @ ..] if hooks.contains(&id(hook)?) => {
                self.hook_route(request, id(hook)?, rest)
            }
            _ => Err(Reply::not_found()),
        }
    }

    pub(super) fn hook_route(&mut self, request: &Request, hook: u64, rest: &[&str]) -> Answer {
        let find = |text| {
            let id = id(text)?;
            self.kept_deliveries(hook)
                .find(|delivery| delivery.id == id)
                .ok_or_else(Reply::not_found)
        };
        match (request.method.as_str(), rest) {
            ("GET", ["config"]) => Ok(Reply::ok(&self.site().hook(hook)["config"])),
            ("GET", ["deliveries"]) => self.list_deliveries(request, hook),
            ("GET", ["deliveries", id]) => {
                let delivery = find(id)?;
                let event = &delivery.event;
                let headers =
                    json!({"X-GitHub-Event": event.name, "X-GitHub-Delivery": event.guid});
                let mut body = render::delivery(delivery);
                body["request"] = json!({"headers": headers, "payload": event.payload()});
                body["response"] = json!({"headers": {}, "payload": delivery.reply});
                Ok(Reply::ok(&body))
            }
            ("POST", ["deliveries", id, "attempts"]) => {
                self.route(find(id)?.event.clone(), true);
                Ok(Reply::json(202, &json!({})))
            }
            ("POST", ["pings"]) => {
                self.ping(hook);
                Ok(Reply::empty(204))
            }
            _ => Err(Reply::not_found()),
        }
    }

    /// Newest first.
    fn kept_deliveries(&self, hook: u64) -> impl Iterator<Item = &Delivery> {
        let days = if self.options.ghes_version.is_some() { 7 } else { 3 };
        let oldest = self.now() - Duration::from_hours(24 * days);
        self.hooks
            .log
            .iter()
            .rev()
            .filter(move |delivery| delivery.event.hook == hook && delivery.at >= oldest)
    }

    fn list_deliveries(&self, request: &Request, hook: u64) -> Answer {
        let from = match request.param("cursor") {
            Some(cursor) => (cursor.strip_prefix("v1_").and_then(|id| id.parse().ok()))
                .ok_or_else(|| Reply::error(400, "Invalid cursor"))?,
            None => u64::MAX,
        };
        let status = request.param("status");
        let wanted = |delivery: &&Delivery| match status.as_deref() {
            Some("failure") => {
                delivery.status >= 400
                    || (delivery.status == 0 && self.options.quirks.timeouts_are_failures)
            }
            Some("success") => delivery.succeeded(),
            _ => true,
        };
        let mut rest =
            self.kept_deliveries(hook).filter(|delivery| delivery.id <= from).filter(wanted);
        let reply =
            Reply::ok(&rest.by_ref().take(request.page_size()).map(render::delivery).collect());
        Ok(match rest.next() {
            Some(next) => reply
                .header("link", self.link(request, "cursor", &format!("v1_{}", next.id), "next")),
            None => reply,
        })
    }
}
