//! The events of the audit log, and the interface of its writer.

use std::net::SocketAddr;
use std::{fmt, io};

use serde::Serialize;

use super::{EvaluationId, Registry, Status};

/// No variant can hold a token or a result.
#[derive(Debug, Clone, Copy, Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum AuditEvent<'text> {
    Eval { code: &'text str },
    Completion { status: Status },
    Cancel { force: bool },
    Watch { target: &'text str },
    Redefinition { target: &'text str },
    Refused { reason: &'text str, count: u64 },
}

#[derive(Debug, Serialize)]
pub struct AuditRecord<'text> {
    #[serde(flatten)]
    pub event: AuditEvent<'text>,
    pub id: Option<EvaluationId>,
    pub session: Option<&'text str>,
    pub peer: Option<SocketAddr>,
}

#[derive(Debug, Clone, Copy)]
pub enum HostChange {
    Watch,
    Redefinition,
}

/// The registry calls the sink under its own lock. So records are in the order of the state changes,
/// and an evaluation's record is written before its code can run.
pub trait AuditSink: Send + fmt::Debug {
    fn append_record(&self, record: &AuditRecord) -> io::Result<()>;
}

impl Registry {
    pub fn set_audit_sink(&mut self, sink: Option<Box<dyn AuditSink>>) {
        self.audit_sink = sink;
    }

    /// Records that evaluation `id` watched or redefined `target`. Host code has no valid `id`.
    pub fn record_host_change(&self, id: EvaluationId, change: HostChange, target: &str) {
        let event = match change {
            HostChange::Watch => AuditEvent::Watch { target },
            HostChange::Redefinition => AuditEvent::Redefinition { target },
        };
        self.record_evaluation_event(id, event);
    }

    /// Records an event that takes place whether or not its record can be written.
    pub fn record_event(&self, record: &AuditRecord) {
        if let Err(error) = self.append_audit_record(record) {
            tracing::error!(%error, ?record, "an audit record was lost");
        }
    }

    pub(super) fn record_evaluation_event(&self, id: EvaluationId, event: AuditEvent) {
        let evaluation = self.evaluations.get(&id);
        self.record_event(&AuditRecord {
            event,
            id: (1..self.next_id).contains(&id).then_some(id),
            session: evaluation.map(|evaluation| &*evaluation.session),
            peer: evaluation.map(|evaluation| evaluation.peer),
        });
    }

    pub(super) fn append_audit_record(&self, record: &AuditRecord) -> io::Result<()> {
        self.audit_sink.as_ref().map_or(Ok(()), |sink| sink.append_record(record))
    }
}
