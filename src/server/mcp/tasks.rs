//! The MCP tasks extension, backed by the registry. rmcp's own store would fail a task after five
//! minutes.

use std::time::SystemTime;

use rmcp::ErrorData;
use rmcp::model::{DetailedTask, Task, TaskPayload, TaskStatus};

use super::exchange::Exchange;
use crate::protocol::result::Status;
use crate::tools::{TaskState, ToolService};

const POLL_INTERVAL_MILLIS: u64 = 500;

/// Returns the task with the status `working`, which a payload replaces.
pub fn describe_task(state: &TaskState) -> Task {
    let format_time = |time: SystemTime| humantime::format_rfc3339_millis(time).to_string();
    let TaskState { id, nonce, session, created_at, updated_at, .. } = state;
    let task_id = format!("{id}-{nonce:016x}");
    Task::new(task_id, TaskStatus::Working, format_time(*created_at), format_time(*updated_at))
        .with_status_message(format!("eval {id} · session {session}"))
        .with_poll_interval_ms(POLL_INTERVAL_MILLIS)
}

pub fn get_task(
    tools: ToolService,
    task_id: &str,
    exchange: &Exchange,
) -> Result<DetailedTask, ErrorData> {
    let state = find_task(tools, task_id)?;
    let payload = match state.status {
        Status::Running => TaskPayload::Working,
        // A cancelled task carries no result, so it has no footer for notifications.
        Status::Cancelled => {
            exchange.attach_delivery(tools.open_task_delivery(state.id));
            TaskPayload::Cancelled
        }
        Status::Done | Status::Failed => {
            let result =
                tools.get_task_result(state.id).ok_or_else(|| build_unknown_error(task_id))?;
            let result = serde_json::to_value(exchange.attach_result(result))
                .and_then(serde_json::from_value)
                .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
            TaskPayload::Completed { result }
        }
    };
    Ok(DetailedTask::new(describe_task(&state), payload))
}

/// The nonce keeps a task id from before a restart from naming the evaluation that now has its id.
pub fn find_task(tools: ToolService, task_id: &str) -> Result<TaskState, ErrorData> {
    let find_state = |(id, nonce): (&str, &str)| {
        let state = tools.get_task_state(id.parse().ok()?)?;
        (u64::from_str_radix(nonce, 16) == Ok(state.nonce)).then_some(state)
    };
    task_id.split_once('-').and_then(find_state).ok_or_else(|| build_unknown_error(task_id))
}

fn build_unknown_error(task_id: &str) -> ErrorData {
    let message =
        format!("There is no task \"{task_id:.60}\": it was evicted, or is from before a restart.");
    ErrorData::invalid_params(message, None)
}
