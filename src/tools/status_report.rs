//! What `await` and `cancel` share: the evaluations that they name, and the report on them.

use std::collections::BTreeMap;

use super::render::{MAX_PREVIEWS, ReportRow, render_report};
use super::{Caller, DeliveryGuard, RequestError, ToolResult, ToolService};
use crate::registry::{EvaluationHandle, EvaluationId, Status};

/// Holding handles makes a call independent of evictions during its wait.
pub type Targets = BTreeMap<EvaluationId, EvaluationHandle>;

pub fn find_targets(service: ToolService, ids: &[EvaluationId]) -> Result<Targets, RequestError> {
    let registry = service.lock_registry();
    ids.iter().map(|&id| Ok((id, registry.get(id)?.handle.clone()))).collect()
}

/// Opens the session, unless the caller's ids may be those of another JVM.
pub fn open_known_session(
    service: ToolService,
    session: Option<&str>,
    caller: &Caller,
) -> Result<DeliveryGuard, RequestError> {
    let delivery = service.open_session(session, caller)?;
    if service.lock_registry().may_hold_stale_ids(delivery.pending.session) {
        return Err(RequestError::UnknownSession(Box::new(delivery)));
    }
    Ok(delivery)
}

/// Returns the status of each target, with a preview of those for which `is_previewed` is true.
pub async fn build_report(
    service: ToolService,
    mut delivery: DeliveryGuard,
    targets: &Targets,
    is_previewed: fn(Status) -> bool,
    notes: Vec<String>,
) -> ToolResult {
    let running = targets.iter().filter(|(_, handle)| handle.get_outcome().is_none());
    let running_ids = running.map(|(id, _)| *id).take(MAX_PREVIEWS).collect();
    let mut locations = service.locate_threads(running_ids).await;

    let mut preview_count = 0;
    let mut rows = Vec::new();
    for (&id, handle) in targets {
        let mut row = ReportRow {
            id,
            outcome: handle.get_outcome().cloned(),
            outliving_count: handle.get_outliving_count(),
            location: locations.remove(&id).unwrap_or_default(),
            ..ReportRow::default()
        };
        row.is_previewed = is_previewed(row.get_status());
        preview_count += usize::from(row.is_previewed);
        // An evicted evaluation has only its outcome left.
        if let Ok(evaluation) = service.lock_registry().get_mut(id) {
            if row.outcome.is_some() {
                row.notes.clone_from(&evaluation.notes);
            } else if preview_count <= MAX_PREVIEWS {
                (_, row.output) = evaluation.output.read_text();
            }
        }
        delivery.pending.reported_ids.extend(row.outcome.as_ref().map(|_| id));
        rows.push(row);
    }
    let (text, metadata) = render_report(&rows, notes, delivery.reserve_notifications());
    ToolResult { text, metadata: Some(metadata), delivery: Some(delivery), ..ToolResult::default() }
}
