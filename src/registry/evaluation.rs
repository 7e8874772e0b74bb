//! What the registry holds for one evaluation.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use super::output::OutputBuffer;
use super::{EvaluationHandle, SessionKey, Status};

const MAX_NOTES: usize = 6;

#[derive(Debug, Clone)]
pub struct Outcome {
    pub status: Status,
    /// The printed value, the rendered failure, or why the evaluation was cancelled.
    pub text: Arc<str>,
    pub at: SystemTime,
}

#[derive(Debug)]
pub struct Evaluation {
    pub handle: EvaluationHandle,
    pub session: Arc<str>,
    pub peer: SocketAddr,
    pub code: Arc<str>,
    pub at: SystemTime,
    /// Distinguishes this evaluation from the one that had its id before a restart.
    pub nonce: u64,
    pub namespace: String,
    /// How many top-level forms it has started.
    pub forms: u32,
    pub output: OutputBuffer,
    /// Lines for the footer.
    pub notes: Vec<String>,
    /// The value as a PNG in Base64, if it is an image.
    pub image: Option<String>,
    pub(super) outcome: Option<Outcome>,
    pub(super) owner: SessionKey,
    /// The call that started it has not ended.
    pub(super) is_call_open: bool,
    pub(super) is_delivered: bool,
    /// Its owner needs no further notification of its completion.
    pub(super) is_announced: bool,
    pub(super) is_live_value_dropped: bool,
}

impl Evaluation {
    pub fn get_outcome(&self) -> Option<&Outcome> {
        self.outcome.as_ref()
    }

    pub fn get_owner(&self) -> SessionKey {
        self.owner
    }

    pub fn get_status(&self) -> Status {
        self.outcome.as_ref().map_or(Status::Running, |outcome| outcome.status)
    }

    /// Keeps the latest distinct notes. The first note reports whether earlier ones were dropped.
    pub fn add_note(&mut self, note: String) {
        if self.notes.contains(&note) {
            return;
        }
        if self.notes.len() == MAX_NOTES {
            self.notes.splice(..2, ["note — earlier notes were dropped".to_owned()]);
        }
        self.notes.push(note);
    }
}
