//! Old names of exported items.

use crate::{budget::Wait, problem::CallError};

#[deprecated = "renamed to `CallError`"]
pub type Setback = CallError;

impl Wait {
    #[deprecated = "renamed to `Wait::CallsInFlight`"]
    #[expect(non_upper_case_globals, reason = "it stands in for a variant")]
    pub const Turn: Self = Self::CallsInFlight;
}
