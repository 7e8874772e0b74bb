//! Access to one evaluation by id, for MCP tasks and cancellation notifications.

use std::sync::Arc;
use std::time::SystemTime;

use futures::future::BoxFuture;

use super::eval::build_result;
use super::{Caller, DeliveryGuard, ToolResult, ToolService};
use crate::registry::{AuditEvent, AuditRecord, EvaluationId, Status};

pub struct TaskState {
    pub id: EvaluationId,
    pub nonce: u64,
    pub session: Arc<str>,
    pub status: Status,
    pub created_at: SystemTime,
    pub updated_at: SystemTime,
}

impl ToolService {
    /// Returns `None` if evaluation `id` has been evicted or never existed.
    pub fn get_task_state(self, id: EvaluationId) -> Option<TaskState> {
        let registry = self.lock_registry();
        let evaluation = registry.get(id).ok()?;
        Some(TaskState {
            id,
            nonce: evaluation.nonce,
            session: evaluation.session.clone(),
            status: evaluation.get_status(),
            created_at: evaluation.at,
            updated_at: evaluation.get_outcome().map_or(evaluation.at, |outcome| outcome.at),
        })
    }

    /// Returns the result of the settled evaluation `id`, as its own session would receive it.
    pub fn get_task_result(self, id: EvaluationId) -> Option<ToolResult> {
        Some(build_result(self, self.open_owner_delivery(id)?, id, false, None, Vec::new()))
    }

    /// Returns a delivery of evaluation `id` that reserves no notifications.
    pub fn open_task_delivery(self, id: EvaluationId) -> Option<DeliveryGuard> {
        let mut delivery = self.open_owner_delivery(id)?;
        delivery.pending.delivered_ids.push(id);
        Some(delivery)
    }

    /// Requests cancellation of evaluation `id`, whether or not the future is polled.
    pub fn cancel_evaluation(self, id: EvaluationId, caller: &Caller) -> BoxFuture<'static, ()> {
        let session = self.get_task_state(id).map(|state| state.session);
        self.lock_registry().record_event(&AuditRecord {
            event: AuditEvent::Cancel { force: false },
            id: Some(id),
            session: session.as_deref(),
            peer: Some(caller.peer),
        });
        self.executor.cancel(Vec::from_iter(session.map(|_| id)), false)
    }

    fn open_owner_delivery(self, id: EvaluationId) -> Option<DeliveryGuard> {
        let registry = self.lock_registry();
        let evaluation = registry.get(id).ok()?;
        Some(DeliveryGuard::new(self, evaluation.get_owner(), evaluation.session.clone()))
    }
}
