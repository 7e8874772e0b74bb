//! A tool call whose work has started. Dropping it ends only the wait.

use std::time::Duration;

use futures::future::BoxFuture;

use super::{DeliveryGuard, OutputReader, ToolResult, ToolService};
use crate::registry::EvaluationId;

const MAX_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

type BuildResult = Box<dyn FnOnce(DeliveryGuard) -> BoxFuture<'static, ToolResult> + Send>;

pub struct Call {
    pub(super) service: ToolService,
    pub(super) delivery: DeliveryGuard,
    /// The evaluations that the call waits for.
    pub(super) target_ids: Vec<EvaluationId>,
    pub(super) is_background: bool,
    pub(super) build_result: BuildResult,
}

impl Call {
    /// Returns the id of the evaluation that this call started.
    pub fn get_started_id(&self) -> Option<EvaluationId> {
        self.delivery.pending.started_id
    }

    pub fn is_background(&self) -> bool {
        self.is_background
    }

    /// Returns a reader of the output that the call's evaluations write while it waits.
    pub fn open_output_reader(&self) -> OutputReader {
        let mut reader = OutputReader::new(self.service, &self.target_ids);
        if self.get_started_id().is_none() {
            reader.read_new_output();
        }
        reader
    }

    /// Waits for as long as the arguments specify, then returns the result.
    pub async fn wait_for_result(self) -> ToolResult {
        (self.build_result)(self.delivery).await
    }

    /// Ends the call with a response that carries only the evaluation's id.
    pub fn into_delivery(self) -> DeliveryGuard {
        self.delivery
    }
}

pub(super) fn get_default_wait_millis() -> u64 {
    2_000
}

/// Waits for `condition`, for at most `millis`. Returns the notes for the result's footer.
pub(super) async fn wait_up_to(millis: u64, condition: impl Future<Output = ()>) -> Vec<String> {
    let requested = Duration::from_millis(millis);
    if !requested.is_zero() {
        // A timeout is no error: the result reports each evaluation's status either way.
        let _ = tokio::time::timeout(requested.min(MAX_WAIT), condition).await;
    }
    Vec::from_iter((requested > MAX_WAIT).then(|| "note — await was clamped to 24 h".to_owned()))
}
