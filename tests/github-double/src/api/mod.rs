//! The REST API: limits, conditional requests and routing.

mod actions;
mod apps;
mod git;
mod hooks;
mod message;
mod runners;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub(crate) use message::{Reply, Request};

use crate::{
    Caller, Scope,
    hooks::Owner,
    limits::{CORE, REGISTRATION},
    scale_sets,
    world::World,
};

/// Either way a reply; the error side lets `?` end a handler early.
type Answer = Result<Reply, Reply>;

impl World {
    pub fn answer(&mut self, request: &Request) -> Reply {
        if let Some(route) = request.path.strip_prefix(scale_sets::ROUTE_PREFIX) {
            return self.answer_as_service(route, request);
        }
        let mut reply = self.admit(request).unwrap_or_else(|refusal| refusal);
        if let Some(version) = &self.options.ghes_version {
            reply = reply.header("x-github-enterprise-version", version);
        }
        reply
    }

    fn admit(&mut self, request: &Request) -> Answer {
        if request.header("user-agent").is_none() {
            return Err(Reply::error(
                403,
                "Request forbidden by administrative rules. Please make sure your request has a User-Agent header",
            ));
        }
        if let Some(reply) = self.manifest_route(request) {
            return reply;
        }
        let path =
            request.path.strip_prefix(&self.options.base_path).ok_or_else(Reply::not_found)?;
        if path == "/actions/runner-registration" {
            return self.log_in_to_service(request);
        }
        let caller = self.authenticate(request.header("authorization"))?;
        if path == "/rate_limit" {
            return self.rate_limit(&caller);
        }
        let own_budget =
            self.options.quirks.jit_has_own_budget && path.ends_with("/generate-jitconfig");
        let resource = if own_budget { REGISTRATION } else { CORE };
        let reply = self.check_limits(&caller, resource, &request.method, path).map(|()| {
            let parts: Vec<&str> = path.split('/').skip(1).collect();
            let reply = conditional(
                request,
                self.route_call(request, &caller, &parts).unwrap_or_else(|error| error),
            );
            if let Some(window) = self.window(&caller, resource).filter(|_| reply.status != 304) {
                window.used += 1;
            }
            reply
        });
        Ok(self.with_budget(reply.unwrap_or_else(|refusal| refusal), &caller, resource))
    }

    pub fn with_budget(&mut self, reply: Reply, caller: &Caller, resource: &'static str) -> Reply {
        let Some(&mut window) = self.window(caller, resource) else { return reply };
        reply
            .header("x-ratelimit-limit", window.limit)
            .header("x-ratelimit-remaining", window.remaining())
            .header("x-ratelimit-used", window.used)
            .header("x-ratelimit-reset", window.reset)
            .header("x-ratelimit-resource", resource)
    }

    fn route_call(&mut self, request: &Request, caller: &Caller, parts: &[&str]) -> Answer {
        let (scope, rest) = match parts {
            ["meta"] => return Ok(self.meta()),
            ["app", rest @ ..] => return self.app_route(request, caller, rest),
            ["installation", "repositories"] => return self.installation_repos(request, caller),
            ["repos", owner, repo, rest @ ..] => {
                let name = format!("{owner}/{repo}").to_lowercase();
                if let Some(id) = self.accounts.moved(&name) {
                    return Ok(self.redirect(request, id, rest));
                }
                (Scope::Repo(name), rest)
            }
            ["repositories", number, rest @ ..] => {
                let number = id(number)?;
                let found = self.accounts.repos.iter().find(|(_, repo)| repo.id == number);
                (Scope::Repo(found.ok_or_else(Reply::not_found)?.0.clone()), rest)
            }
            ["orgs", org, rest @ ..] => (Scope::Org(org.to_lowercase()), rest),
            ["enterprises", slug, rest @ ..] => (Scope::Enterprise(slug.to_lowercase()), rest),
            _ => return Err(Reply::not_found()),
        };
        match (rest, &scope) {
            (["installation"], _) => self.find_installation(caller, &scope),
            (["actions", "runners", rest @ ..], _) => {
                self.runners_route(request, caller, &scope, rest)
            }
            (["actions", "runner-groups"], Scope::Org(_) | Scope::Enterprise(_)) => {
                self.list_groups(request, caller, &scope)
            }
            (["actions", "runner-groups", group, rest @ ..], Scope::Org(_)) => {
                self.group_route(request, caller, &scope, id(group)?, rest)
            }
            (["actions", rest @ ..], Scope::Repo(repo)) if request.method == "POST" => {
                self.rerun_route(caller, repo, rest)
            }
            (["actions", rest @ ..], Scope::Repo(repo)) => {
                self.actions_route(request, caller, repo, rest)
            }
            (["git" | "compare", ..], Scope::Repo(repo)) => self.git_route(caller, repo, rest),
            (["repos"], Scope::Org(_)) => self.org_repos(request, caller, &scope),
            ([], Scope::Repo(repo)) => self.get_repo(caller, repo),
            (["hooks", rest @ ..], Scope::Repo(_) | Scope::Org(_)) => {
                self.hooks_route(request, caller, &Owner::Account(scope), rest)
            }
            _ => Err(Reply::not_found()),
        }
    }

    fn redirect(&self, request: &Request, repo: u64, rest: &[&str]) -> Reply {
        let rest: String = rest.iter().flat_map(|part| ["/", part]).collect();
        let mark = if request.query.is_empty() { "" } else { "?" };
        let url = format!("{}/repositories/{repo}{rest}{mark}{}", self.api_url(), request.query);
        let status = if request.method == "GET" { 301 } else { 307 };
        Reply::json(status, &json!({"message": "Moved Permanently", "url": url}))
            .header("location", url)
    }

    fn meta(&self) -> Reply {
        let mut meta = json!({"verifiable_password_authentication": false});
        if let Some(version) = &self.options.ghes_version {
            meta["installed_version"] = version.as_str().into();
        }
        Reply::ok(&meta)
    }

    fn rate_limit(&mut self, caller: &Caller) -> Answer {
        let mut budget = |resource| {
            let window = self
                .window(caller, resource)
                .ok_or_else(|| Reply::error(404, "Rate limiting is not enabled."))?;
            Ok(
                json!({"limit": window.limit, "remaining": window.remaining(), "used": window.used, "reset": window.reset}),
            )
        };
        let resources = json!({CORE: budget(CORE)?, "search": budget("search")?, REGISTRATION: budget(REGISTRATION)?});
        Ok(self.with_budget(
            Reply::ok(&json!({"rate": resources[CORE], "resources": resources})),
            caller,
            CORE,
        ))
    }

    /// One numbered page of `items`: a bare list, or an object with the list under `key`.
    fn page<T>(
        &self,
        request: &Request,
        key: Option<&str>,
        items: &[T],
        render: impl Fn(&T) -> Value,
    ) -> Reply {
        let (size, number) = (request.page_size(), request.number("page").unwrap_or(1).max(1));
        let list: Value = items.iter().skip((number - 1) * size).take(size).map(render).collect();
        let reply = Reply::ok(&match key {
            Some(key) => json!({"total_count": items.len(), key: list}),
            None => list,
        });
        let last = items.len().div_ceil(size);
        let links = [
            ("prev", number - 1, number > 1),
            ("next", number + 1, number < last),
            ("last", last, number < last),
        ];
        let links = links.iter().filter(|(_, _, exists)| *exists);
        let links: Vec<_> = links
            .map(|(rel, page, _)| self.link(request, "page", &page.to_string(), rel))
            .collect();
        if links.is_empty() { reply } else { reply.header("link", links.join(", ")) }
    }

    fn link(&self, request: &Request, name: &str, value: &str, rel: &str) -> String {
        let others =
            form_urlencoded::parse(request.query.as_bytes()).filter(|(key, _)| key != name);
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(others)
            .append_pair(name, value)
            .finish();
        let origin = self.options.quirks.link_origin.as_ref().unwrap_or(&self.origin);
        format!("<{origin}{}?{query}>; rel=\"{rel}\"", request.path)
    }
}

fn conditional(request: &Request, mut reply: Reply) -> Reply {
    if request.method != "GET" || reply.status != 200 {
        return reply;
    }
    // As observed on github.com: the tag covers the token and the body, but not the URL.
    let token = request.header("authorization").unwrap_or_default();
    let etag = format!("W/\"{}\"", hex::encode(Sha256::digest(format!("{token}:{}", reply.body))));
    if request.header("if-none-match") == Some(&etag) {
        reply = Reply::empty(304);
    }
    reply.header("etag", etag)
}

fn id(text: &str) -> Result<u64, Reply> {
    text.parse().map_err(|_| Reply::not_found())
}
