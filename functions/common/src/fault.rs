//! Why something outside the function did not work.

use std::sync::Arc;

/// A cause and its fix, in words for an operator. It never holds a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fault(Arc<str>);

impl Fault {
    pub fn new(message: impl Into<Arc<str>>) -> Self {
        Self(message.into())
    }

    /// All of `faults` as one, if there are any. A cause that several share is told once.
    pub(crate) fn join(faults: impl IntoIterator<Item = Self>) -> Option<Self> {
        let mut messages: Vec<_> = faults.into_iter().map(|fault| fault.0).collect();
        messages.dedup();
        (!messages.is_empty()).then(|| Self::new(messages.join("; ")))
    }
}
