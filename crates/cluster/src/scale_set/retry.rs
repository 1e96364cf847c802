//! `spec.retry`: which lost jobs are run again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use startline_model::text::tidy;
use wildmatch::WildMatch;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    /// How often one job of a run may be run again. Default: 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 10))]
    pub limit: Option<i64>,
    /// Workflows that are never run again, by name or file, such as `deploy*` or `release.yml`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(max = 256)))]
    pub exclude_workflows: Vec<String>,
}

impl Retry {
    pub fn limit(&self) -> usize {
        self.limit.map_or(1, |limit| limit.try_into().unwrap_or(0))
    }

    /// `path` is that of the workflow's file, to which GitHub may add `@` and a ref.
    pub fn excludes(&self, name: &str, path: &str) -> bool {
        let path = path.split('@').next().unwrap_or_default();
        let file = path.rsplit('/').next().unwrap_or_default();
        let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
        self.exclude_workflows.iter().any(|pattern| {
            let pattern = tidy(pattern).trim_start_matches("./").trim_matches('/');
            let pattern = WildMatch::new(&pattern.to_lowercase());
            [tidy(name), path, file, stem].iter().any(|it| pattern.matches(&it.to_lowercase()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workflow_is_left_out_by_any_of_its_names() {
        let excludes = |pattern: &str| {
            let retry = Retry { limit: None, exclude_workflows: vec![pattern.into()] };
            retry.excludes("Ship It", ".github/workflows/deploy.yml@main")
        };
        for pattern in ["ship it", " SHIP*\r\n", "deploy", "Deploy.yml", "./.github/workflows/de*"]
        {
            assert!(excludes(pattern), "{pattern}");
        }
        for pattern in ["ship", "ci.yml", ""] {
            assert!(!excludes(pattern), "{pattern}");
        }
    }
}
