//! Checks JSON against GitHub's published OpenAPI descriptions.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use boon::Compiler;
use serde_json::{Value, json};

const REST: &str = "urn:github:rest";
const WEBHOOKS: &str = "urn:github:webhooks";

/// The folder with GitHub's schemas and sample payloads, which lies beside the repository.
///
/// Without it this says that the test is skipped and returns `None`, or panics if `CI=true`.
pub fn shared_dir() -> Option<PathBuf> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/github");
    if dir.is_dir() {
        return Some(dir);
    }
    assert!(
        std::env::var("CI").as_deref() != Ok("true"),
        "CI needs GitHub's schemas and payloads in {}",
        dir.display()
    );
    // Past the test runner's capture, which would hide it.
    _ = writeln!(
        std::io::stderr(),
        "skipped an extra check: GitHub's files are not in {}",
        dir.display()
    );
    None
}

pub struct Schemas {
    rest: Value,
    compiler: Compiler,
    compiled: boon::Schemas,
}

impl Schemas {
    /// `None` as for [`shared_dir`].
    pub fn load() -> Option<Self> {
        let dir = shared_dir()?;
        let read = |name| -> Value {
            serde_json::from_slice(&std::fs::read(dir.join(name)).expect("read a schema"))
                .expect("parse a schema")
        };
        let mut rest = read("github-openapi-subset.json");
        expand_nullable(&mut rest);
        let mut compiler = Compiler::new();
        compiler.add_resource(REST, rest.clone()).expect("add the REST schemas");
        compiler
            .add_resource(WEBHOOKS, read("workflow-job-schemas.json"))
            .expect("add the webhook schemas");
        Some(Self { rest, compiler, compiled: boon::Schemas::new() })
    }

    /// Checks the payload of a `ping` or `workflow_job` event.
    pub fn check_event(&mut self, event: &str, payload: &Value) -> Result<(), String> {
        let name = match payload["action"].as_str() {
            Some(action) => format!("{event}-{action}").replace('_', "-"),
            None => event.into(),
        };
        self.check(&format!("{WEBHOOKS}#/webhooks/{name}/post/requestBody"), payload)
    }

    /// Checks the reply to a REST call. `path` is the real one, such as `/orgs/acme/actions/runners`.
    pub fn check_reply(
        &mut self,
        method: &str,
        path: &str,
        status: u16,
        body: &Value,
    ) -> Result<(), String> {
        let templates = self.rest["paths"].as_object().into_iter().flat_map(|paths| paths.keys());
        let template = (templates.filter(|template| fits(template, path)))
            .min_by_key(|template| template.matches('{').count())
            .ok_or_else(|| format!("GitHub describes no path like {path}"))?;
        let pointer = format!(
            "/paths/{}/{}/responses/{status}",
            template.replace('/', "~1"),
            method.to_lowercase()
        );
        let response = self
            .rest
            .pointer(&pointer)
            .ok_or_else(|| format!("GitHub describes no {status} for {method} {template}"))?;
        let location = match response["$ref"].as_str() {
            Some(reference) => format!("{REST}{reference}"),
            None => format!("{REST}#{}", pointer.replace('{', "%7B").replace('}', "%7D")),
        };
        self.check(&location, body)
    }

    fn check(&mut self, message: &str, value: &Value) -> Result<(), String> {
        let location = format!("{message}/content/application~1json/schema");
        let schema = self
            .compiler
            .compile(&location, &mut self.compiled)
            .map_err(|error| format!("{error:#}"))?;
        self.compiled.validate(value, schema).map_err(|error| format!("{error:#}"))
    }
}

fn fits(template: &str, path: &str) -> bool {
    let same = |(expected, actual): (&str, &str)| expected == actual || expected.starts_with('{');
    template.split('/').count() == path.split('/').count()
        && template.split('/').zip(path.split('/')).all(same)
}

/// Rewrites OpenAPI 3.0's `nullable` as JSON Schema.
fn expand_nullable(node: &mut Value) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(expand_nullable),
        Value::Object(fields) => {
            fields.values_mut().for_each(expand_nullable);
            if fields.get("nullable") == Some(&Value::Bool(true)) {
                fields.remove("nullable");
                *node = json!({"anyOf": [{"type": "null"}, node.take()]});
            }
        }
        _ => {}
    }
}
