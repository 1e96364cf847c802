//! Old names of exported items.

#[deprecated = "renamed to `ProxySettings`"]
pub type WayOut = crate::pod::ProxySettings;
