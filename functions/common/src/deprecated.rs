//! Old names of exported items.

#[deprecated = "renamed to `ServiceError`"]
pub type Fault = crate::error::ServiceError;
