//! The error of a call to the cluster, to AWS or to the file system.

use std::sync::Arc;

/// A cause and its fix, in words for an operator. It never holds a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ServiceError(Arc<str>);

impl ServiceError {
    pub fn new(message: impl Into<Arc<str>>) -> Self {
        Self(message.into())
    }

    /// All of `errors` as one, if there are any. A cause that several share is named once.
    pub(crate) fn join(errors: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut messages: Vec<_> = errors.into_iter().map(|error| error.0).collect();
        messages.dedup();
        (!messages.is_empty()).then(|| Self::new(messages.join("; ")))
    }
}
