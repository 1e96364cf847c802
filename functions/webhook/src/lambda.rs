//! HTTP as Lambda presents it: events from a Function URL, API Gateway v1 or v2, or an ALB.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use lambda_runtime::{LambdaEvent, service_fn};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use startline_function::time_left;
use tokio::time::Instant;

use crate::handler::{Handler, REPLY_DEADLINE, Request};
use crate::reply::{CONTENT_TYPE, Reply};

/// The few fields that we need of all four shapes. Any of them may be null.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HttpEvent {
    http_method: Option<String>,
    #[serde(alias = "rawPath")]
    path: Option<String>,
    request_context: Option<RequestContext>,
    headers: Option<HashMap<String, String>>,
    multi_value_headers: Option<HashMap<String, Vec<String>>>,
    body: Option<String>,
    is_base64_encoded: Option<bool>,
}

#[derive(Deserialize)]
struct RequestContext {
    http: Option<HttpContext>,
    elb: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct HttpContext {
    method: String,
}

/// How the caller wants its reply.
#[derive(Clone, Copy)]
enum Caller {
    Gateway,
    Alb { multi_value_headers: bool },
}

pub async fn run(handler: Arc<Handler>) -> anyhow::Result<()> {
    let handler = &handler;
    let invoke = |event: LambdaEvent<HttpEvent>| async move {
        let caller = event.payload.caller();
        let request = event.payload.into_request(time_left(&event.context).min(REPLY_DEADLINE))?;
        Ok::<_, lambda_runtime::Error>(caller.response(&handler.answer(request).await))
    };
    lambda_runtime::run(service_fn(invoke)).await.map_err(anyhow::Error::from_boxed)
}

impl HttpEvent {
    fn caller(&self) -> Caller {
        match self.request_context {
            Some(RequestContext { elb: Some(_), .. }) => {
                Caller::Alb { multi_value_headers: self.multi_value_headers.is_some() }
            }
            _ => Caller::Gateway,
        }
    }

    fn into_request(self, time_left: Duration) -> Result<Request, &'static str> {
        let headers = self.header_map();
        let method = self.http_method.or_else(|| Some(self.request_context?.http?.method)).ok_or(
            "this is not an HTTP event: call the function through a Function URL, an ALB, \
             or API Gateway's proxy integration",
        )?;
        let body = self.body.unwrap_or_default();
        let body = match self.is_base64_encoded {
            Some(true) => BASE64_STANDARD.decode(body).map(Bytes::from).map_err(|_| {
                Reply::refused(StatusCode::BAD_REQUEST, "the body is marked as base64 but is not")
            }),
            _ => Ok(body.into()),
        };
        let path = self.path.unwrap_or_default();
        let arrived = Instant::now();
        Ok(Request { arrived, deadline: arrived + time_left, method, path, headers, body })
    }

    /// The headers, with case-insensitive names. API Gateway v1 keeps the sender's case.
    fn header_map(&self) -> HeaderMap {
        let single = self.headers.iter().flatten();
        let multiple = self.multi_value_headers.iter().flatten();
        let first_of_each = multiple.filter_map(|(name, values)| Some((name, values.first()?)));
        let header = |(name, value): (&String, &String)| {
            HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
        };
        single.chain(first_of_each).filter_map(header).collect()
    }
}

impl Caller {
    fn response(self, reply: &Reply) -> Value {
        let mut response = json!({
            "statusCode": reply.status.as_u16(),
            "body": reply.body(),
            "isBase64Encoded": false,
        });
        if let Self::Alb { multi_value_headers: true } = self {
            response["multiValueHeaders"] = json!({"content-type": [CONTENT_TYPE]});
        } else {
            response["headers"] = json!({"content-type": CONTENT_TYPE});
        }
        // API Gateway v1 turns a reply with a key that it does not know into a 502.
        if let Self::Alb { .. } = self {
            response["statusDescription"] = reply.status.to_string().into();
        }
        response
    }
}
