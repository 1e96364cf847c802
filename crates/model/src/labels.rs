//! Runner labels, compared as GitHub compares them: as a set, without case.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::tidy;

/// In lower case and sorted, without blanks or repeats.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(from = "Vec<String>")]
pub struct Labels(Vec<String>);

impl Labels {
    pub fn as_slice(&self) -> &[String] {
        &self.0
    }

    pub fn contains(&self, label: &str) -> bool {
        self.0.binary_search_by(|own| own.as_str().cmp(label)).is_ok()
    }

    /// Whether a runner with these labels is one that `wanted` asks for. Empty labels ask for none.
    pub fn cover(&self, wanted: &Self) -> bool {
        !wanted.0.is_empty() && wanted.0.iter().all(|label| self.contains(label))
    }
}

impl<S: AsRef<str>> FromIterator<S> for Labels {
    fn from_iter<I: IntoIterator<Item = S>>(labels: I) -> Self {
        let mut labels: Vec<_> =
            labels.into_iter().map(|label| tidy(label.as_ref()).to_lowercase()).collect();
        labels.retain(|label| !label.is_empty());
        labels.sort();
        labels.dedup();
        Self(labels)
    }
}

impl From<Vec<String>> for Labels {
    fn from(labels: Vec<String>) -> Self {
        labels.into_iter().collect()
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.0.join(", ").escape_debug())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_labels_are_read_like_typed_ones() {
        let labels: Labels = serde_json::from_str(r#"["X64", " linux", "", "x64"]"#).unwrap();
        assert_eq!(labels.as_slice(), ["linux", "x64"]);
    }
}
