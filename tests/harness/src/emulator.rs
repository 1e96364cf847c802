//! A function under AWS's Lambda Runtime Interface Emulator.

use std::net::SocketAddr;
use std::process::Command;

use serde_json::Value;
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use crate::process::variables;
use crate::{Process, command, eventually, http_client, reserve_port, tool};

/// One Lambda execution environment. Like a real one, it takes one invocation at a time.
pub struct Emulator {
    /// The emulator's output and the function's, together.
    pub process: Process,
    address: SocketAddr,
    http: Mutex<reqwest::Client>,
}

impl Emulator {
    /// Takes the program and the environment from `function`, which was made by [`command`].
    /// As in Lambda, the program starts with the first invocation.
    pub async fn start(name: &str, function: &Command) -> Self {
        let (address, runtime_api) = (reserve_port(), reserve_port());
        let mut emulator = command(tool("aws-lambda-rie"));
        emulator
            .env("AWS_LAMBDA_FUNCTION_NAME", name)
            .envs(variables(function))
            // Without these two it listens on every interface.
            .args(["--runtime-interface-emulator-address", &address.to_string()])
            .args(["--runtime-api-address", &runtime_api.to_string()])
            .arg(function.get_program());
        let process = Process::spawn(name, emulator);
        eventually("the emulator to listen", async || {
            process.assert_running();
            TcpStream::connect(address).await
        })
        .await;
        Self { process, address, http: Mutex::new(http_client()) }
    }

    /// Where to POST events.
    pub fn url(&self) -> String {
        format!("http://{}/2015-03-31/functions/function/invocations", self.address)
    }

    /// The function's reply, or Lambda's `{"errorType", "errorMessage"}`. Any other text that the
    /// emulator sends comes back as a JSON string.
    pub async fn invoke(&self, event: &Value) -> Value {
        // Held to the end: overlapping invocations crash the emulator.
        let http = self.http.lock().await;
        let reply = http.post(self.url()).json(event).send().await.expect("the emulator answers");
        let text = reply.text().await.expect("a whole reply");
        serde_json::from_str(&text).unwrap_or(Value::String(text))
    }
}
