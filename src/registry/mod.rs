//! Evaluations, sessions, delivery and retention, as a state machine. It does no I/O of its own,
//! and callers pass in the time.

mod admission;
mod audit;
mod delivery;
mod evaluation;
mod event;
mod executor;
pub mod output;
mod retention;
mod session;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};

pub use admission::{Admission, AdmissionError, Limits};
pub use audit::{AuditEvent, AuditRecord, AuditSink, HostChange};
pub use delivery::PendingDelivery;
pub use evaluation::{Evaluation, Outcome};
pub use event::Event;
pub use executor::{EvaluationHandle, Executor, Job};
use hashlink::LinkedHashSet;
pub use retention::EvictionCause;
use session::Sessions;
pub use session::{Identity, SessionKey};

pub use crate::protocol::result::{EvaluationId, Status};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LookupError {
    #[error(
        "id {0} was evicted: its result had already been read or discarded. \
         To keep a value, `def` it"
    )]
    Evicted(EvaluationId),
    #[error("id {0} was never assigned by this JVM")]
    NeverAssigned(EvaluationId),
}

/// An evaluation is in at most one of `running`, `undelivered` and `evictable`. One that is in none
/// has been delivered, and is pinned by its outliving work.
#[derive(Debug)]
pub struct Registry {
    limits: Limits,
    next_id: EvaluationId,
    evaluations: BTreeMap<EvaluationId, Evaluation>,
    sessions: Sessions,
    running: BTreeSet<EvaluationId>,
    undelivered: BTreeSet<EvaluationId>,
    /// Least recently used first.
    evictable: LinkedHashSet<EvaluationId>,
    /// Sessions that may exceed their capacity, so that eviction need not visit every session.
    grown_sessions: HashSet<SessionKey>,
    /// Evaluations whose callers learned neither the id nor the session handle.
    orphans: BTreeSet<EvaluationId>,
    listeners: event::Listeners,
    audit_sink: Option<Box<dyn AuditSink>>,
}

impl Registry {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            next_id: 1,
            evaluations: BTreeMap::new(),
            sessions: Sessions::default(),
            running: BTreeSet::new(),
            undelivered: BTreeSet::new(),
            evictable: LinkedHashSet::new(),
            grown_sessions: HashSet::new(),
            orphans: BTreeSet::new(),
            listeners: event::Listeners::default(),
            audit_sink: None,
        }
    }

    pub fn subscribe(&mut self, listener: impl Fn(&Event) + Send + 'static) {
        self.listeners.add(Box::new(listener));
    }

    pub fn get(&self, id: EvaluationId) -> Result<&Evaluation, LookupError> {
        self.evaluations.get(&id).ok_or_else(|| LookupError::new(id, self.next_id))
    }

    pub fn get_mut(&mut self, id: EvaluationId) -> Result<&mut Evaluation, LookupError> {
        self.evaluations.get_mut(&id).ok_or_else(|| LookupError::new(id, self.next_id))
    }

    /// Returns every evaluation that is kept, oldest first.
    pub fn list_evaluations(&self) -> impl Iterator<Item = (EvaluationId, &Evaluation)> {
        self.evaluations.iter().map(|(id, evaluation)| (*id, evaluation))
    }

    /// Sets the namespace of evaluation `id`, and of its session unless a later one has set that.
    pub fn set_namespace(&mut self, id: EvaluationId, namespace: String) {
        let Some(evaluation) = self.evaluations.get_mut(&id) else { return };
        if let Some(session) = self.sessions.by_key.get_mut(&evaluation.owner)
            && session.namespace_set_by <= id
        {
            session.namespace_set_by = id;
            session.namespace.clone_from(&namespace);
        }
        evaluation.namespace = namespace;
    }

    /// Records the outcome of evaluation `id`, and returns the evaluation. Only the first outcome
    /// counts: a later call returns `None`.
    pub fn settle_evaluation(&mut self, id: EvaluationId, outcome: Outcome) -> Option<&Evaluation> {
        let evaluation = self.evaluations.get_mut(&id).filter(|found| found.outcome.is_none())?;
        let (owner, status) = (evaluation.owner, outcome.status);
        evaluation.outcome = Some(outcome);
        tracing::debug!(id, %status, "evaluation settled");
        self.record_evaluation_event(id, AuditEvent::Completion { status });
        self.running.remove(&id);
        self.queue_completion(id);
        self.update_retention(id);
        if let Some(session) = self.sessions.by_key.get_mut(&owner) {
            session.running_count -= 1;
        }
        self.remove_session_if_ended(owner);
        self.evaluations.get(&id)
    }
}

impl LookupError {
    fn new(id: EvaluationId, next_id: EvaluationId) -> Self {
        if (1..next_id).contains(&id) { Self::Evicted(id) } else { Self::NeverAssigned(id) }
    }
}
