//! Startline's GitHub client.
//!
//! [`Clients`] hands out one [`Client`] per scope and credential. Clients that share a token or an
//! App installation share its rate state, and an installation's token is minted once for all of
//! them.
//!
//! Every REST path is in this crate. A read is a function in [`routes`], with its body in
//! [`models`]. The runner calls, which take several requests, are methods such as
//! [`Client::register`]. GitHub's scale-set service is another API, in [`scale_sets`].
//!
//! A call follows redirects within the API, and is repeated only after a 401 for an App's token.
//! Its failure is sorted by remedy ([`Error`]), and pacing is left to the caller.

mod account;
mod client;
mod credential;
mod diagnosis;
mod group;
mod hook_secret;
mod limiter;
mod manifest;
mod message;
pub mod models;
mod moves;
mod network;
mod origin;
mod pool;
pub mod reruns;
pub mod routes;
mod runners;
pub mod scale_sets;
mod transport;

pub use client::Client;
pub use credential::{BadCredential, Credential};
pub use group::GroupReader;
pub use hook_secret::set_hook_secret;
pub use manifest::convert_manifest;
pub use message::{Reply, Request};
pub use network::Network;
pub use pool::Clients;
pub use runners::Registration;

pub type Error = startline_model::CallError;

fn needs_operator(reason: startline_model::Reason, message: impl AsRef<str>) -> Error {
    startline_model::Problem::new(reason, message).into()
}
