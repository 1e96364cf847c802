//! What infra/examples/complete is applied against, all on loopback: moto for most of AWS, a real
//! API server, and doubles for the two things that neither has.

mod eks;
mod hooks;
mod moto;
mod terraform;

pub use eks::Eks;
pub use hooks::{OrgHook, OrgHooks};
pub use moto::Moto;
pub use terraform::Terraform;

pub const REGION: &str = "eu-west-1";
/// moto's default account.
pub const ACCOUNT: &str = "123456789012";
pub const CLUSTER: &str = "ci";

/// Serves until the test's runtime ends, and returns the URL.
async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a loopback port");
    let url = format!("http://{}", listener.local_addr().expect("a bound port"));
    tokio::spawn(async { axum::serve(listener, routes).await.expect("serving") });
    url
}
