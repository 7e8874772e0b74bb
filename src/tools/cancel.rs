//! The `cancel` tool.

use futures::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{get_default_wait_millis, wait_up_to};
use super::render::render_ids;
use super::service::JVM_TIMEOUT;
use super::status_report::{Targets, build_report, find_targets, open_known_session};
use super::{Call, Caller, DeliveryGuard, RequestError, ToolResult, ToolService};
use crate::registry::{AuditEvent, AuditRecord, EvaluationId, Status};

pub const DESCRIPTION: &str = r#"Stop evals, with their tasks and the futures and threads that run their code. On an eval that has already returned, it stops the work that the eval left running.

Example: {"ids": [12], "session": "kqzvtbmd"}

Blocked threads are interrupted, and busy threads are stopped at a point that is safe for the host. The result has each id's actual status: `cancelled` once its threads have left its code, or else `running`, with its location and the reason. In that case `force: true` stops it at any point, which can leave shared state inconsistent. `force` also discards the results of listed evals that had already settled."#;

const FORCE_HINT: &str =
    "`force: true` stops it at any point, at the risk of leaving shared state half changed";

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Arguments {
    /// The ids of the evals to stop.
    ids: Vec<EvaluationId>,
    /// The maximum time to wait for them to stop, in milliseconds. Cancellation continues after it.
    #[serde(rename = "await", default = "get_default_wait_millis")]
    wait_millis: u64,
    /// Stop them even where that can corrupt the host's state, and discard settled results.
    #[serde(default)]
    force: bool,
    /// The handle from a result's footer.
    session: Option<String>,
}

pub fn start_call(
    service: ToolService,
    arguments: Arguments,
    caller: &Caller,
) -> Result<Call, RequestError> {
    let Arguments { ids, wait_millis, force, session } = arguments;
    if ids.is_empty() {
        let message = "`ids` must name at least one eval. (__r/evals) lists them.";
        return Err(RequestError::InvalidArguments(message.to_owned()));
    }
    let delivery = open_known_session(service, session.as_deref(), caller)?;
    let targets = find_targets(service, &ids)?;
    let outliving_ids = list_outliving_ids(&targets);
    let idle_note = describe_idle_targets(&targets).filter(|_| !force);
    let target_ids = record_and_discard(service, &targets, force, &delivery, caller);
    let discarded_count = targets.len() - target_ids.len();
    let request = service.executor.cancel(target_ids.clone(), force);

    let wait_for_result = move |delivery| async move {
        let stopped = wait_until_stopped(&targets, &outliving_ids, force);
        let mut notes = wait_up_to(wait_millis, stopped).await;
        if tokio::time::timeout(JVM_TIMEOUT, request).await.is_err() {
            tracing::debug!("the JVM has not yet received the cancellation");
        }
        if discarded_count > 0 {
            notes.push(format!("discarded — the settled results ({discarded_count}) were freed"));
        }
        notes.extend(idle_note);
        notes.extend(describe_outliving_work(outliving_ids, &targets, force));
        // The caller needs the evaluations that are still running, not the results of finished ones.
        let is_previewed = |status| status == Status::Running;
        deliver_cancelled(build_report(service, delivery, &targets, is_previewed, notes).await)
    };
    let build_result = Box::new(move |delivery| wait_for_result(delivery).boxed());
    Ok(Call { service, delivery, target_ids, is_background: false, build_result })
}

/// Writes the audit records and, with `force`, discards settled results. Returns the remaining ids.
fn record_and_discard(
    service: ToolService,
    targets: &Targets,
    force: bool,
    delivery: &DeliveryGuard,
    caller: &Caller,
) -> Vec<EvaluationId> {
    let mut remaining_ids = Vec::new();
    for &id in targets.keys() {
        let mut registry = service.lock_registry();
        registry.record_event(&AuditRecord {
            event: AuditEvent::Cancel { force },
            id: Some(id),
            session: Some(&delivery.session_name),
            peer: Some(caller.peer),
        });
        if !(force && registry.discard_result(id, delivery.pending.session)) {
            remaining_ids.push(id);
        }
    }
    remaining_ids
}

/// A running evaluation settles when only its compelled tasks are left, and those need `force`.
async fn wait_until_stopped(targets: &Targets, outliving_ids: &[EvaluationId], force: bool) {
    for (id, handle) in targets {
        if force || outliving_ids.contains(id) {
            handle.wait_until_stopped().await;
        } else {
            handle.wait_until_settled().await;
        }
    }
}

fn list_outliving_ids(targets: &Targets) -> Vec<EvaluationId> {
    let outliving = (targets.iter())
        .filter(|(_, handle)| handle.get_outcome().is_some() && handle.get_outliving_count() > 0);
    outliving.map(|(id, _)| *id).collect()
}

fn describe_idle_targets(targets: &Targets) -> Option<String> {
    let idle = (targets.iter())
        .filter(|(_, handle)| handle.get_outcome().is_some() && handle.get_outliving_count() == 0);
    let note = render_ids(
        "already settled — and no work of its own was found",
        &Vec::from_iter(idle.map(|(id, _)| *id)),
    )?;
    Some(format!("{note} · what a host function started is the host's, and keeps running"))
}

/// The status of a settled evaluation does not change, so only a note can show what the call did.
fn describe_outliving_work(
    mut previous_ids: Vec<EvaluationId>,
    targets: &Targets,
    force: bool,
) -> impl Iterator<Item = String> + use<> {
    let current_ids = list_outliving_ids(targets);
    previous_ids.retain(|id| !current_ids.contains(id));
    let hint = if force { "cancellation continues" } else { FORCE_HINT };
    let stopped = render_ids("stopped — outliving work has ended", &previous_ids);
    let running = render_ids("not stopped — outliving work is still running", &current_ids);
    stopped.into_iter().chain(running.map(|note| format!("{note} · {hint}")))
}

/// A cancelled evaluation has no value, so reporting its status delivers it.
fn deliver_cancelled(mut result: ToolResult) -> ToolResult {
    let statuses = result.metadata.iter().flat_map(|metadata| &metadata.statuses).flatten();
    let cancelled_ids = statuses.filter(|(_, status)| **status == Status::Cancelled);
    if let Some(delivery) = &mut result.delivery {
        delivery.pending.delivered_ids.extend(cancelled_ids.map(|(id, _)| *id));
    }
    result
}
