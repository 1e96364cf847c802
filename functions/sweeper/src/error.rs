//! Why a step of a pass was not done, sorted by how it is reported.

use startline_function::ServiceError;
use startline_model::CallError;

pub enum Error {
    /// The sweeper's share of the rate limit is used up, or GitHub asks us to wait.
    RateLimited,
    /// The credential may not see the resource. The message names the fix.
    Forbidden(String),
    /// The credential does not work at all, so no other step would either.
    Rejected(String),
    Failed(String),
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        match error {
            CallError::WaitUntil(_) => Self::RateLimited,
            CallError::NeedsOperator(problem) => Self::Rejected(problem.to_string()),
            CallError::Retry(cause) => Self::Failed(cause),
        }
    }
}

impl From<ServiceError> for Error {
    fn from(error: ServiceError) -> Self {
        Self::Failed(error.to_string())
    }
}
