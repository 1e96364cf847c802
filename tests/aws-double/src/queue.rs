//! One standard SQS queue, and the rules by which Lambda reads from it.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{ACCOUNT, REGION};

pub const NAME: &str = "startline-spool";

#[derive(Default)]
pub struct Queue {
    messages: Vec<Message>,
    sent: u64,
}

struct Message {
    id: String,
    body: String,
    sent_at: Timestamp,
    receive_count: u32,
}

impl Queue {
    pub fn send(&mut self, body: &str) -> Result<String, &'static str> {
        if body.is_empty() || body.len() > 1 << 20 {
            return Err("A message must have between 1 byte and 1 MiB.");
        }
        let allowed = |c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
        if !body.chars().all(allowed) {
            return Err("The message contains characters outside the allowed set.");
        }
        self.sent += 1;
        let id = format!("00000000-0000-4000-8000-{:012}", self.sent);
        let (body, sent_at) = (body.to_owned(), Timestamp::now());
        self.messages.push(Message { id: id.clone(), body, sent_at, receive_count: 0 });
        Ok(id)
    }

    pub fn bodies(&self) -> Vec<String> {
        self.messages.iter().map(|message| message.body.clone()).collect()
    }

    /// Every message as Lambda events. A standard queue keeps no order, so the newest come first.
    pub fn events(&mut self) -> Vec<Value> {
        let records: Vec<_> = self.messages.iter_mut().rev().map(Message::receive).collect();
        records.chunks(10).map(|batch| json!({"Records": batch})).collect()
    }

    /// Deletes what succeeded. An error, or a failure that names no message of the batch, fails all.
    pub fn settle(&mut self, event: &Value, reply: &Value) {
        let ids = |list: &Value, key: &str| -> Vec<Value> {
            list.as_array().into_iter().flatten().map(|item| item[key].clone()).collect()
        };
        let batch = ids(&event["Records"], "messageId");
        let failed = ids(&reply["batchItemFailures"], "itemIdentifier");
        if reply.get("errorType").is_some() || failed.iter().any(|id| !batch.contains(id)) {
            return;
        }
        self.messages.retain(|message| {
            let id = json!(message.id);
            !batch.contains(&id) || failed.contains(&id)
        });
    }
}

impl Message {
    fn receive(&mut self) -> Value {
        self.receive_count += 1;
        json!({
            "messageId": self.id,
            "receiptHandle": format!("{}#{}", self.id, self.receive_count),
            "body": self.body,
            "attributes": {
                "ApproximateReceiveCount": self.receive_count.to_string(),
                "SentTimestamp": self.sent_at.as_millisecond().to_string(),
            },
            "messageAttributes": {},
            "eventSource": "aws:sqs",
            "eventSourceARN": format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{NAME}"),
            "awsRegion": REGION,
        })
    }
}
