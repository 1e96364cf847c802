//! How the leader's background tasks tell it what every set should show.

use std::time::Instant;

use k8s_openapi::api::core::v1::ObjectReference;
use startline_model::{CallError, Problem, calls::ApiCall};
use tokio::sync::mpsc::UnboundedSender;

pub enum News {
    /// `subject` tells apart the calls of one kind that fail on their own, such as two watches.
    Call {
        call: ApiCall,
        subject: String,
        began: Instant,
        error: Option<CallError>,
    },
    /// An object that could not be read in full, and why.
    Unreadable(Box<ObjectReference>, String),
    /// The fields that the cluster's CRDs lack.
    Crds(Vec<String>),
    LeftBehind(Option<Problem>),
}

#[derive(Clone)]
pub struct Reporter(pub UnboundedSender<News>);

impl Reporter {
    pub fn send(&self, news: News) {
        // No one listens once the leadership has ended.
        _ = self.0.send(news);
    }

    /// Makes a call that concerns no one set, and reports how it went.
    pub async fn watching<T>(
        &self,
        call: ApiCall,
        request: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let (began, result) = (Instant::now(), request.await);
        let error = result.as_ref().err().cloned();
        self.send(News::Call { call, subject: String::new(), began, error });
        result
    }
}
