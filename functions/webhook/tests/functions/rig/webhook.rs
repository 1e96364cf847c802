//! A running webhook function, in either of its two modes.

use std::net::SocketAddr;
use std::process::Command;

use base64::prelude::*;
use serde_json::{Value, json};
use startline_harness::{Emulator, PATIENCE, Process};

use super::{Delivery, sample};

pub enum Webhook {
    Server { process: Process, address: SocketAddr, http: reqwest::Client },
    Lambda(Emulator),
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub outcome: String,
    pub message: String,
}

impl Webhook {
    pub async fn server(function: Command) -> Self {
        let process = Process::spawn("webhook", function);
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
        Self::Server { address: process.listening().await, process, http: http.build().unwrap() }
    }

    /// Behind a Function URL.
    pub async fn lambda(function: Command) -> Self {
        Self::Lambda(Emulator::start("webhook", &function).await)
    }

    pub fn process(&self) -> &Process {
        match self {
            Self::Server { process, .. } => process,
            Self::Lambda(emulator) => &emulator.process,
        }
    }

    pub async fn send(&self, delivery: &Delivery) -> Answer {
        self.request("POST", "/", delivery).await
    }

    pub async fn request(&self, method: &str, path: &str, delivery: &Delivery) -> Answer {
        match self {
            Self::Server { address, http, .. } => {
                let mut request =
                    http.request(method.parse().unwrap(), format!("http://{address}{path}"));
                for (name, value) in delivery.headers() {
                    request = request.header(name, value);
                }
                let reply = request.body(delivery.body.clone()).send().await.unwrap();
                Answer::new(reply.status().as_u16(), &reply.text().await.unwrap())
            }
            Self::Lambda(emulator) => {
                let mut event = sample("lambda/function-url");
                event["requestContext"]["http"]["method"] = method.into();
                event["rawPath"] = path.into();
                event["headers"] = Value::from_iter(delivery.headers());
                event["body"] = json!(BASE64_STANDARD.encode(&delivery.body));
                Answer::of_lambda(&emulator.invoke(&event).await)
            }
        }
    }
}

impl Answer {
    fn new(status: u16, body: &str) -> Self {
        let body: Value = serde_json::from_str(body).unwrap();
        let [outcome, message] =
            ["outcome", "message"].map(|key| body[key].as_str().unwrap().into());
        Self { status, outcome, message }
    }

    pub fn of_lambda(reply: &Value) -> Self {
        let status =
            reply["statusCode"].as_u64().unwrap_or_else(|| panic!("no HTTP reply: {reply}"));
        Self::new(status.try_into().unwrap(), reply["body"].as_str().unwrap())
    }

    #[track_caller]
    pub fn is(&self, status: u16, outcome: &str) -> &Self {
        assert_eq!((self.status, self.outcome.as_str()), (status, outcome), "{}", self.message);
        self
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.message.contains(words), "{:?} does not say {words:?}", self.message);
        self
    }
}
