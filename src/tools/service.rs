//! The entry point of every tool call.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Map, Value};

use super::arguments::parse_arguments;
use super::definitions::TOOLS;
use super::{Call, DeliveryGuard, Identity, RequestError, r#await, cancel, eval};
use crate::registry::{AuditEvent, AuditRecord, EvaluationId, Executor, Registry};

/// A JVM that is in a long collection cannot respond, and the result must not wait for it.
pub(super) const JVM_TIMEOUT: Duration = Duration::from_millis(750);
pub(super) const MAX_SESSION_NAME_CHARACTERS: usize = 64;
const SESSION_HANDLE_LENGTH: usize = 8;

/// A client that has passed authentication.
#[derive(Debug, Clone)]
pub struct Caller {
    pub peer: SocketAddr,
    /// What the session `"new"` means for this request.
    pub default_session: Identity,
    /// The file that it read an eval's code from.
    pub file_name: Option<String>,
}

/// The registry and the executor last as long as the JVM, so the service is a pair of references.
#[derive(Clone, Copy)]
pub struct ToolService {
    registry: &'static Mutex<Registry>,
    pub(super) executor: &'static dyn Executor,
}

impl ToolService {
    pub fn new(registry: &'static Mutex<Registry>, executor: &'static dyn Executor) -> Self {
        Self { registry, executor }
    }

    /// Validates `arguments` and starts the work of tool `name`.
    pub fn start_call(
        self,
        name: &str,
        arguments: Map<String, Value>,
        caller: &Caller,
    ) -> Result<Call, RequestError> {
        let session = arguments.get("session").and_then(Value::as_str);
        let session = session.filter(|name| is_valid_session_name(name)).map(str::to_owned);
        self.dispatch_call(name, arguments, caller).inspect_err(|error| {
            tracing::debug!(%error, "tool call refused");
            self.record_refusal(caller.peer, session.as_deref(), &error.to_string(), 1);
        })
    }

    /// Lets the executor prepare for a newly connected client's first evaluation.
    pub fn prepare_executor(self) {
        self.executor.prepare();
    }

    /// Adds `count` refused requests to the audit log.
    pub fn record_refusal(self, peer: SocketAddr, session: Option<&str>, reason: &str, count: u64) {
        let event = AuditEvent::Refused { reason, count };
        self.lock_registry().record_event(&AuditRecord {
            event,
            id: None,
            session,
            peer: Some(peer),
        });
    }

    /// Ends the session that belongs to the transport's session `transport_id`.
    pub fn end_transport_session(self, transport_id: &str) {
        self.lock_registry().end_transport_session(transport_id);
    }

    /// A `DeliveryGuard` must not be dropped while the lock is held, because that takes it again.
    pub(super) fn lock_registry(self) -> MutexGuard<'static, Registry> {
        self.registry.lock()
    }

    /// Finds or starts the session that the argument `session` names.
    pub(super) fn open_session(
        self,
        session: Option<&str>,
        caller: &Caller,
    ) -> Result<DeliveryGuard, RequestError> {
        let identity = match session.map(str::trim) {
            Some(name) if !name.is_empty() && !name.eq_ignore_ascii_case("new") => {
                Identity::Named(name.to_owned())
            }
            _ => caller.default_session.clone(),
        };
        if matches!(&identity, Identity::Named(name) if !is_valid_session_name(name)) {
            return Err(RequestError::InvalidSessionName);
        }
        let generate_name =
            || (0..SESSION_HANDLE_LENGTH).map(|_| rand::random_range('a'..='z')).collect();
        let (key, name) =
            self.lock_registry().open_session(&identity, Instant::now(), generate_name);
        Ok(DeliveryGuard::new(self, key, name))
    }

    /// Returns the thread locations of those of `ids` that the JVM describes within `JVM_TIMEOUT`.
    pub(super) async fn locate_threads(
        self,
        ids: Vec<EvaluationId>,
    ) -> HashMap<EvaluationId, String> {
        if ids.is_empty() {
            return HashMap::new();
        }
        let locations = tokio::time::timeout(JVM_TIMEOUT, self.executor.describe(ids)).await;
        locations
            .inspect_err(|_| tracing::debug!("the JVM did not describe its threads in time"))
            .map(HashMap::from_iter)
            .unwrap_or_default()
    }

    fn dispatch_call(
        self,
        name: &str,
        arguments: Map<String, Value>,
        caller: &Caller,
    ) -> Result<Call, RequestError> {
        let tool = TOOLS.iter().find(|tool| tool.name == name).ok_or(RequestError::UnknownTool)?;
        tracing::debug!(tool = name, peer = %caller.peer, "tool called");
        let schema = &tool.input_schema;
        match name {
            "eval" => eval::start_call(self, parse_arguments(schema, arguments)?, caller),
            "await" => r#await::start_call(self, parse_arguments(schema, arguments)?, caller),
            _ => cancel::start_call(self, parse_arguments(schema, arguments)?, caller),
        }
    }
}

fn is_valid_session_name(name: &str) -> bool {
    name.chars().count() <= MAX_SESSION_NAME_CHARACTERS && !name.contains(char::is_control)
}
