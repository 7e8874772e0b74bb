//! The `await` tool.

use futures::FutureExt;
use futures::future::select_all;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::wait_up_to;
use super::status_report::{Targets, build_report, find_targets, open_known_session};
use super::{Call, Caller, RequestError, ToolService};
use crate::registry::{EvaluationId, Status};

pub const DESCRIPTION: &str = r#"Wait for running evals. It returns when every `all-of` id, and one `any-of` id if any is given, has settled (done, failed or cancelled), or after `await` milliseconds. It never cancels anything.

Example: {"all-of": [12, 13], "await": 30000, "session": "kqzvtbmd"}

The result has each id's status and a preview: the value or the exception of a settled eval, or the stack location and last output of a running one. For the complete value, evaluate @(__r/res 12); for the output, (__r/out 12). With no ids, it returns immediately and lists the session's evals that have settled since the last call."#;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Arguments {
    /// The maximum time to wait, in milliseconds.
    #[serde(rename = "await")]
    wait_millis: u64,
    /// Wait until all of these evals have settled.
    #[serde(default)]
    all_of: Vec<EvaluationId>,
    /// Wait until one of these evals has settled.
    #[serde(default)]
    any_of: Vec<EvaluationId>,
    /// The handle from a result's footer.
    session: Option<String>,
}

pub fn start_call(
    service: ToolService,
    arguments: Arguments,
    caller: &Caller,
) -> Result<Call, RequestError> {
    let delivery = open_known_session(service, arguments.session.as_deref(), caller)?;
    let all_of = find_targets(service, &arguments.all_of)?;
    let any_of = find_targets(service, &arguments.any_of)?;
    let targets = Targets::from_iter(all_of.clone().into_iter().chain(any_of.clone()));
    let target_ids = targets.keys().copied().collect();
    let wait_for_result = move |delivery| async move {
        let notes = wait_up_to(arguments.wait_millis, wait_for_targets(all_of, any_of)).await;
        build_report(service, delivery, &targets, |status| status != Status::Cancelled, notes).await
    };
    let build_result = Box::new(move |delivery| wait_for_result(delivery).boxed());
    Ok(Call { service, delivery, target_ids, is_background: false, build_result })
}

async fn wait_for_targets(all_of: Targets, any_of: Targets) {
    for handle in all_of.values() {
        handle.wait_until_settled().await;
    }
    if !any_of.is_empty() {
        let waits =
            Vec::from_iter(any_of.values().map(|handle| handle.wait_until_settled().boxed()));
        select_all(waits).await;
    }
}
