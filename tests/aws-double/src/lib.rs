//! Stateful stand-ins for the AWS services that the functions use, spoken to by the real SDK.
//!
//! [`AwsDouble`] serves DescribeCluster, Secrets Manager and SQS on one loopback port.
//! [`FrontDoor`] is an EKS cluster's endpoint: it checks the IAM token as EKS and STS would,
//! and passes the request on to a real kube-apiserver.

mod api;
mod authority;
mod front_door;
mod queue;
pub mod token;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

pub use front_door::{FrontDoor, Upstream};

pub const REGION: &str = "eu-west-1";
pub const ACCOUNT: &str = "111122223333";
pub const ACCESS_KEY_ID: &str = "ASIADOUBLE";
pub const SECRET_ACCESS_KEY: &str = "double/secret+access=key";
/// Like a real one, it has characters that must be escaped in a URL.
pub const SESSION_TOKEN: &str = "double/session+token==";

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Call {
    DescribeCluster,
    GetSecretValue,
    SendMessage,
}

/// Stops serving when dropped.
pub struct AwsDouble {
    url: String,
    account: Arc<Mutex<Account>>,
    server: JoinHandle<()>,
}

#[derive(Default)]
struct Account {
    clusters: HashMap<String, Arc<front_door::Door>>,
    /// By ARN: the fields of GetSecretValue's reply that hold the value.
    secrets: HashMap<String, Value>,
    queue: queue::Queue,
    calls: Vec<Call>,
    denied: Vec<Call>,
    /// Calls that are answered only once all of them have arrived.
    meeting: Vec<Call>,
}

impl AwsDouble {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a loopback port");
        let url = format!("http://{}", listener.local_addr().expect("a bound port"));
        let account = Arc::<Mutex<Account>>::default();
        let routes = api::routes(account.clone());
        let server = tokio::spawn(async { axum::serve(listener, routes).await.expect("serving") });
        Self { url, account, server }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The environment that points the SDK here and nowhere else.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let env = [
            ("AWS_ENDPOINT_URL", self.url.as_str()),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_REGION", REGION),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY_ID),
            ("AWS_SECRET_ACCESS_KEY", SECRET_ACCESS_KEY),
            ("AWS_SESSION_TOKEN", SESSION_TOKEN),
        ];
        env.map(|(name, value)| (name, value.to_owned())).into()
    }

    /// How often `call` was made, whatever its answer.
    pub fn count(&self, call: Call) -> usize {
        self.account.lock().calls.iter().filter(|made| **made == call).count()
    }

    /// Answers `call` as if the role lacked the right, until it is allowed again.
    pub fn deny(&self, call: Call) {
        self.account.lock().denied.push(call);
    }

    pub fn allow(&self, call: Call) {
        self.account.lock().denied.retain(|denied| *denied != call);
    }

    /// Answers none of `calls` until each was made, which a caller that takes turns never does.
    pub fn hold_until_all_arrive(&self, calls: &[Call]) {
        self.account.lock().meeting = calls.to_vec();
    }

    /// Creates a secret or gives it a new value, and returns its ARN.
    pub fn put_secret(&self, name: &str, text: &str) -> String {
        self.put_secret_fields(name, serde_json::json!({"SecretString": text}))
    }

    /// The same, as `--secret-binary` saves it.
    pub fn put_binary_secret(&self, name: &str, bytes: &[u8]) -> String {
        use base64::prelude::*;
        let fields = serde_json::json!({"SecretBinary": BASE64_STANDARD.encode(bytes)});
        self.put_secret_fields(name, fields)
    }

    fn put_secret_fields(&self, name: &str, fields: Value) -> String {
        let arn = format!("arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:{name}-AbCdEf");
        self.account.lock().secrets.insert(arn.clone(), fields);
        arn
    }

    /// Creates an EKS cluster in front of a real API server.
    pub async fn add_cluster(&self, name: &str, upstream: Upstream) -> FrontDoor {
        let front_door = FrontDoor::start(name, upstream).await;
        self.account.lock().clusters.insert(name.to_owned(), front_door.door.clone());
        front_door
    }

    pub fn queue_url(&self) -> String {
        format!("{}/{ACCOUNT}/{}", self.url, queue::NAME)
    }

    /// The bodies of the messages on the queue, oldest first.
    pub fn queued(&self) -> Vec<String> {
        self.account.lock().queue.bodies()
    }

    /// Puts a message on the queue, as some other sender might.
    pub fn enqueue(&self, body: &str) {
        self.account.lock().queue.send(body).expect("a message that SQS takes");
    }

    /// Plays the event source mapping: offers each queued message once, in batches of 10, and
    /// deletes those that the function's reply does not list as failed.
    pub async fn redrive(&self, invoke: impl AsyncFn(Value) -> Value) {
        let events = self.account.lock().queue.events();
        for event in events {
            let reply = invoke(event.clone()).await;
            self.account.lock().queue.settle(&event, &reply);
        }
    }
}

impl Drop for AwsDouble {
    fn drop(&mut self) {
        self.server.abort();
    }
}
