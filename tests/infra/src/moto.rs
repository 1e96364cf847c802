//! moto's server, and the few calls that the test makes to it directly.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use startline_harness::{Process, command, eventually, http_client, reserve_port, tool};

use crate::REGION;

pub struct Moto {
    pub url: String,
    http: reqwest::Client,
    _server: Process,
}

impl Moto {
    pub async fn start() -> Self {
        let address = reserve_port();
        let mut server = command(tool("moto_server"));
        server.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
        // moto would run a function in Docker. Should it try, it must find none.
        server.env("DOCKER_HOST", format!("tcp://{}", reserve_port()));
        let moto = Self {
            url: format!("http://{address}"),
            http: http_client(),
            _server: Process::spawn("moto", server),
        };
        eventually("moto", async || moto.http.get(format!("{}/moto-api/", moto.url)).send().await)
            .await;
        moto
    }

    pub async fn secrets(&self, action: &str, input: Value) -> Value {
        self.json_rpc("secretsmanager", &format!("secretsmanager.{action}"), input).await
    }

    pub async fn sqs(&self, action: &str, input: Value) -> Value {
        self.json_rpc("sqs", &format!("AmazonSQS.{action}"), input).await
    }

    pub async fn lambda(&self, method: Method, path: &str, input: Value) -> Value {
        let request = self.http.request(method, format!("{}/2015-03-31/{path}", self.url));
        send("lambda", request.json(&input)).await
    }

    /// What is on a queue, as the event that Lambda would make of it.
    pub async fn sqs_event(&self, queue_url: &Value) -> Value {
        let input = json!({"QueueUrl": queue_url, "MaxNumberOfMessages": 10});
        let reply = self.sqs("ReceiveMessage", input).await;
        let record = |message: &Value| {
            json!({
                "messageId": message["MessageId"],
                "receiptHandle": message["ReceiptHandle"],
                "body": message["Body"],
                "eventSource": "aws:sqs",
            })
        };
        let messages = reply["Messages"].as_array().into_iter().flatten();
        json!({"Records": messages.map(record).collect::<Vec<_>>()})
    }

    async fn json_rpc(&self, service: &str, target: &str, input: Value) -> Value {
        let request = self.http.post(&self.url).header("x-amz-target", target);
        let request = request.header("content-type", "application/x-amz-json-1.0");
        send(service, request.body(input.to_string())).await
    }
}

/// moto checks no signature, but finds the service and the region in one.
async fn send(service: &str, request: RequestBuilder) -> Value {
    let scope = format!("test/20260101/{REGION}/{service}/aws4_request");
    let signature = format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0");
    let reply = request.header("authorization", signature).send().await.expect("moto answers");
    let (status, body) = (reply.status(), reply.text().await.expect("a whole reply"));
    assert!(status.is_success(), "{service} answered {status}: {body}");
    serde_json::from_str(&body).unwrap_or_default()
}
