//! The manifest flow: a page that takes a manifest, the user's click, and the code's one conversion.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    App, Github, Hook,
    api::{Reply, Request},
    auth::rsa_key,
    world::{World, random_text},
};

/// An App that was created from a manifest.
#[derive(Clone, Debug)]
pub struct ManifestApp {
    pub app: App,
    /// `None` for the user's own account.
    pub organization: Option<String>,
    pub manifest: Value,
    pub webhook_secret: Option<String>,
}

struct Draft {
    organization: Option<String>,
    manifest: Value,
    state: String,
}

#[derive(Default)]
pub(crate) struct Manifests {
    /// By the code that each will get.
    drafts: BTreeMap<String, Draft>,
    unconverted: BTreeMap<String, ManifestApp>,
    created: Vec<ManifestApp>,
}

impl World {
    /// `None` for any other route. These need no credential, and the pages are outside the API's path.
    pub fn manifest_route(&mut self, request: &Request) -> Option<Result<Reply, Reply>> {
        let parts = |path: &'_ str| path.split('/').skip(1).map(String::from).collect::<Vec<_>>();
        let in_api = request.path.strip_prefix(&self.options.base_path).map(parts);
        let page = parts(&request.path);
        let page: Vec<_> = page.iter().map(String::as_str).collect();
        match (request.method.as_str(), &page[..], in_api.as_deref()) {
            ("POST", ["settings", "apps", "new"], _) => Some(self.show_draft(request, None)),
            ("POST", ["organizations", org, "settings", "apps", "new"], _) => {
                Some(self.show_draft(request, Some(org)))
            }
            ("POST", ["settings", "apps", "confirm", code], _) => Some(self.confirm(code)),
            ("POST", _, Some([kind, code, action]))
                if kind == "app-manifests" && action == "conversions" =>
            {
                Some(self.convert(code))
            }
            _ => None,
        }
    }

    fn show_draft(&mut self, request: &Request, org: Option<&str>) -> Result<Reply, Reply> {
        if org.is_some_and(|org| !self.accounts.exists(&org.into())) {
            return Err(Reply::not_found());
        }
        let field = form_urlencoded::parse(&request.body).find(|(name, _)| name == "manifest");
        let manifest: Value =
            field.and_then(|(_, json)| serde_json::from_str(&json).ok()).unwrap_or_default();
        let (events, permissions) = (&manifest["default_events"], &manifest["default_permissions"]);
        let can_send =
            manifest["hook_attributes"]["url"].is_string() && permissions["actions"].is_string();
        if !manifest["url"].is_string()
            || !manifest["redirect_url"].is_string()
            || (events.is_array() && !can_send)
        {
            return Err(Reply::error(422, "Invalid GitHub App configuration"));
        }
        let (code, state) = (random_text(40), request.param("state").unwrap_or_default());
        let page = format!(
            "<!doctype html><form method=post action=/settings/apps/confirm/{code}>\
             <button>Create GitHub App</button></form>"
        );
        self.manifests
            .drafts
            .insert(code, Draft { organization: org.map(Into::into), manifest, state });
        Ok(Reply::text(200, "text/html", page))
    }

    fn confirm(&mut self, code: &str) -> Result<Reply, Reply> {
        let Draft { organization, manifest, state } =
            self.manifests.drafts.remove(code).ok_or_else(Reply::not_found)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let permissions = manifest["default_permissions"].as_object().into_iter().flatten();
        let permissions = permissions.map(|(name, level)| format!("{name}:{}", text(level)));
        let app = self.add_app(&rsa_key(), permissions.collect());
        let webhook_secret = manifest["hook_attributes"]["url"].as_str().map(|url| {
            let events = manifest["default_events"].as_array().into_iter().flatten().map(text);
            let (id, secret) = (self.next_id(), random_text(40));
            self.hooks
                .all
                .insert(id, Hook { events: events.collect(), ..Hook::of_app(&app, url, &secret) });
            secret
        });
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query.append_pair("code", code).append_pair("state", &state).finish();
        let location = format!("{}?{query}", text(&manifest["redirect_url"]));
        let created = ManifestApp { app, organization, manifest, webhook_secret };
        self.manifests.created.push(created.clone());
        self.manifests.unconverted.insert(code.into(), created);
        Ok(Reply::empty(302).header("location", location))
    }

    fn convert(&mut self, code: &str) -> Result<Reply, Reply> {
        let ManifestApp { app, manifest, webhook_secret, .. } =
            self.manifests.unconverted.remove(code).ok_or_else(Reply::not_found)?;
        let mut body = self.site().app(app.id);
        body["name"] = manifest["name"].clone();
        body["client_secret"] = json!(random_text(40));
        body["webhook_secret"] = json!(webhook_secret);
        body["pem"] = json!(app.pem);
        Ok(Reply::json(201, &body))
    }
}

impl Github {
    /// The Apps that were created from manifests, oldest first.
    pub fn manifest_apps(&self) -> Vec<ManifestApp> {
        self.shared.read(|world| world.manifests.created.clone())
    }
}
