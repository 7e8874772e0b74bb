//! Starts evaluations, within the limits on running work and undelivered results.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use super::output::OutputBuffer;
use super::session::Session;
use super::{
    AuditEvent, AuditRecord, Evaluation, EvaluationHandle, EvaluationId, PendingDelivery, Registry,
};
use crate::protocol::options::DEFAULT_CAPACITY;

/// The command that a refusal names. The limit on undelivered results never refuses it.
const RELEASE_CODE: &str = "(__r/release!)";
const MAX_LISTED_IDS: usize = 20;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Delivered results for each session.
    pub capacity: usize,
    pub running: usize,
    pub undelivered: usize,
    /// Applies separately to the sessions with definitions, the others that have evaluated, and the rest.
    pub sessions: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let capacity = DEFAULT_CAPACITY.get();
        Self { capacity, running: 1_000, undelivered: 10_000, sessions: 1_000 }
    }
}

#[derive(Debug)]
pub struct Admission {
    pub code: Arc<str>,
    pub peer: SocketAddr,
    pub at: SystemTime,
    pub nonce: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum AdmissionError {
    #[error(
        "Nothing ran: {limit} evals are running, which is the limit. \
         `await` or `cancel` some; the oldest are {oldest_ids:?}."
    )]
    TooManyRunning { limit: usize, oldest_ids: Vec<EvaluationId> },
    #[error(
        "Nothing ran: the JVM has reached its limit of {limit} unread results, and this session \
         holds {held_count} of them. To discard them all, evaluate exactly {RELEASE_CODE}. To \
         discard some, `cancel` them with `force: true`; the oldest are {oldest_ids:?}. To read one \
         first, evaluate @(__r/res id) in another session."
    )]
    SessionHoldsTooMany { limit: usize, held_count: usize, oldest_ids: Vec<EvaluationId> },
    #[error(
        "Nothing ran: other sessions hold {total_count} unread results, so no new session can \
         evaluate. `cancel` with `force: true` discards them; the oldest are {oldest_ids:?}."
    )]
    TooManyUndelivered { total_count: usize, oldest_ids: Vec<EvaluationId> },
    #[error("Nothing ran: the session has ended. Repeat the call to start another.")]
    SessionEnded,
    #[error("Nothing ran: {0}. Evals are refused until the audit log can be written.")]
    AuditFailed(#[from] io::Error),
}

impl Registry {
    /// Adds a running evaluation to the session of `delivery`. Its call counts as open until
    /// `delivery` is committed or rolled back.
    pub fn admit_evaluation(
        &mut self,
        delivery: &mut PendingDelivery,
        admission: Admission,
    ) -> Result<(EvaluationId, &Evaluation), AdmissionError> {
        let Admission { code, peer, at, nonce } = admission;
        let (id, owner) = (self.next_id, delivery.session);
        let session = self.get_session(owner).filter(|session| !session.has_ended);
        let session = session.ok_or(AdmissionError::SessionEnded)?;
        self.check_running_limit()?;
        self.check_undelivered_limit(session, &code)?;
        self.append_audit_record(&AuditRecord {
            event: AuditEvent::Eval { code: &code },
            id: Some(id),
            session: Some(&session.name),
            peer: Some(peer),
        })?;
        tracing::debug!(id, session = %session.name, %peer, "evaluation admitted");
        let evaluation = Evaluation {
            handle: EvaluationHandle::default(),
            session: session.name.clone(),
            peer,
            code,
            at,
            nonce,
            namespace: session.namespace.clone(),
            forms: 0,
            output: OutputBuffer::default(),
            notes: Vec::new(),
            image: None,
            outcome: None,
            owner,
            is_call_open: true,
            is_delivered: false,
            is_announced: false,
            is_live_value_dropped: false,
        };
        self.next_id += 1;
        self.running.insert(id);
        self.count_session_evaluation(owner);
        self.evict_over_capacity();
        delivery.started_id = Some(id);
        Ok((id, self.evaluations.entry(id).or_insert(evaluation)))
    }

    fn check_running_limit(&self) -> Result<(), AdmissionError> {
        let limit = self.limits.running;
        if self.running.len() < limit {
            return Ok(());
        }
        Err(AdmissionError::TooManyRunning { limit, oldest_ids: list_oldest(&self.running) })
    }

    /// At the limit, only sessions that hold an equal share of it or more are refused. A client that
    /// starts a session for each eval evades that, so at twice the limit new sessions are refused too.
    fn check_undelivered_limit(&self, session: &Session, code: &str) -> Result<(), AdmissionError> {
        let (limit, total_count) = (self.limits.undelivered, self.undelivered.len());
        if total_count < limit {
            return Ok(());
        }
        if total_count >= 2 * limit && !session.has_evaluated() {
            let oldest_ids = list_oldest(&self.undelivered);
            return Err(AdmissionError::TooManyUndelivered { total_count, oldest_ids });
        }
        let sessions = self.sessions.by_key.values();
        let holder_count = sessions.filter(|other| !other.undelivered.is_empty()).count();
        let held_count = session.undelivered.len();
        if held_count * holder_count < limit || code.trim() == RELEASE_CODE {
            return Ok(());
        }
        let oldest_ids = list_oldest(&session.undelivered);
        Err(AdmissionError::SessionHoldsTooMany { limit, held_count, oldest_ids })
    }
}

fn list_oldest(ids: &BTreeSet<EvaluationId>) -> Vec<EvaluationId> {
    ids.iter().copied().take(MAX_LISTED_IDS).collect()
}
