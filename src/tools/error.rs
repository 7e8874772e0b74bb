//! The reasons for which a tool call is refused.

use super::service::MAX_SESSION_NAME_CHARACTERS;
use super::{DeliveryGuard, ToolResult, render_footer};
use crate::registry::{AdmissionError, LookupError};

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("There is no such tool. The tools are eval, await and cancel.")]
    UnknownTool,
    #[error("{0}")]
    InvalidArguments(String),
    #[error(
        "`session` must be \"new\", or a name of at most {MAX_SESSION_NAME_CHARACTERS} characters \
         on one line."
    )]
    InvalidSessionName,
    /// Once this result has been delivered, the session counts as known.
    #[error(
        "Nothing was done: this JVM has not seen your session. If it has restarted, earlier ids are \
         void and may now name other evals. To proceed anyway, repeat the call."
    )]
    UnknownSession(Box<DeliveryGuard>),
    #[error("Nothing was done: {0}.")]
    UnknownId(#[from] LookupError),
    #[error(transparent)]
    NotAdmitted(#[from] AdmissionError),
}

impl From<RequestError> for ToolResult {
    fn from(error: RequestError) -> Self {
        let text = error.to_string();
        let RequestError::UnknownSession(mut delivery) = error else {
            return Self { text, is_error: true, ..Self::default() };
        };
        let metadata = delivery.reserve_notifications();
        Self {
            text: format!("{text}\n{}", render_footer(&metadata)),
            is_error: true,
            metadata: Some(metadata),
            image: None,
            delivery: Some(*delivery),
        }
    }
}
