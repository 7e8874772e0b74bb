//! The `eval` tool.

use std::sync::Arc;
use std::time::SystemTime;

use futures::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{get_default_wait_millis, wait_up_to};
use super::render::{EvaluationSnapshot, render_evaluation};
use super::{Call, Caller, DeliveryGuard, RequestError, ToolResult, ToolService};
use crate::clojure::delimiters;
use crate::protocol::result::FILE_NAME_KEY;
use crate::registry::{Admission, EvaluationHandle, EvaluationId, Job, Status};

pub const DESCRIPTION: &str = r#"Evaluate Clojure in this system's running JVM. Side effects change the live system.

Example: {"code": "(require '[app.db :as db]) (count (db/users))", "session": "new"}
Pass session "new" once, then the handle from the result's footer. The session keeps your namespace and definitions.

Forms run in order. The result has the last value, the output and the eval's id. If the eval takes longer than `await`, its status is `running` and it continues: pass its id to the await or cancel tool. A large value is truncated when printed, but kept complete: @(__r/res 12) returns the value of eval 12. *1 and *e are not set.

A session starts in its own scratch namespace. To redefine the project's vars, pass `ns`.

`__r` is an alias for Fusee's toolkit in every namespace that you evaluate in: find vars, read source, list callers, watch calls, profile, inspect threads and the heap, reload code, run tests. Evaluate (__r/manual) first. The alias exists only in evals, so do not use it in source files."#;

const MAX_NAMESPACE_BYTES: usize = 1_000;
/// PATH_MAX on Linux.
const MAX_FILE_NAME_BYTES: usize = 4_096;
const MARKDOWN_FENCE: &str = "```";

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Arguments {
    /// One or more Clojure forms.
    code: String,
    /// "new" on the first call, then the handle from a result's footer.
    #[schemars(required)]
    session: Option<String>,
    /// A loaded namespace to evaluate in. It becomes the session's current namespace.
    ns: Option<String>,
    /// The maximum time to wait for the result, in milliseconds. The eval continues after it.
    #[serde(rename = "await", default = "get_default_wait_millis")]
    wait_millis: u64,
    /// Return the status `running` immediately, without waiting for the eval.
    #[serde(default)]
    background: bool,
}

pub fn start_call(
    service: ToolService,
    arguments: Arguments,
    caller: &Caller,
) -> Result<Call, RequestError> {
    let code: Arc<str> = arguments.code.trim_start_matches('\u{feff}').into();
    let syntax_error = find_syntax_error(&code);
    // Code that cannot run fails immediately, so the caller gets the error in this result.
    let is_background = arguments.background && syntax_error.is_none();
    let namespace = parse_namespace(arguments.ns.as_deref())?;
    let file_name = parse_file_name(caller.file_name.as_deref())?;
    let mut delivery = service.open_session(arguments.session.as_deref(), caller)?;
    let admission =
        Admission { code, peer: caller.peer, at: SystemTime::now(), nonce: rand::random() };
    let (mut job, handle) = admit_job(service, &mut delivery, admission)?;
    if let Some(namespace) = namespace {
        (job.namespace, job.is_namespace_explicit) = (namespace.to_owned(), true);
    }
    let id = job.id;
    service.executor.submit(Job { syntax_error, file_name, ..job });

    let wait_millis = if is_background { 0 } else { arguments.wait_millis };
    let wait_for_result = move |delivery| async move {
        let notes = wait_up_to(wait_millis, handle.wait_until_settled()).await;
        let needs_location = !is_background && handle.get_outcome().is_none();
        let mut locations =
            service.locate_threads(Vec::from_iter(needs_location.then_some(id))).await;
        build_result(service, delivery, id, is_background, locations.remove(&id), notes)
    };
    let build_result = Box::new(move |delivery| wait_for_result(delivery).boxed());
    Ok(Call { service, delivery, target_ids: vec![id], is_background, build_result })
}

/// Returns the current result of evaluation `id`. If it has settled, writing the result delivers it.
/// A background call reports `running` however fast the evaluation is, so its caller has one case.
pub fn build_result(
    service: ToolService,
    mut delivery: DeliveryGuard,
    id: EvaluationId,
    is_background: bool,
    location: Option<String>,
    notes: Vec<String>,
) -> ToolResult {
    let copied = service.lock_registry().get_mut(id).map(|evaluation| {
        let outcome = evaluation.get_outcome().filter(|_| !is_background).cloned();
        let image = outcome.as_ref().and_then(|_| evaluation.image.clone());
        let (dropped_characters, output) = evaluation.output.read_text();
        let snapshot = EvaluationSnapshot {
            id,
            outcome,
            location,
            namespace: evaluation.namespace.clone(),
            forms: evaluation.forms,
            outliving_count: evaluation.handle.get_outliving_count(),
            notes: [evaluation.notes.clone(), notes].concat(),
            dropped_characters,
            output,
        };
        (snapshot, image)
    });
    let (snapshot, image) = match copied {
        Ok(copied) => copied,
        Err(error) => return RequestError::from(error).into(),
    };
    delivery.pending.delivered_ids.extend(snapshot.outcome.as_ref().map(|_| id));
    let (text, metadata) = render_evaluation(snapshot, delivery.reserve_notifications());
    let is_error = metadata.status == Some(Status::Failed);
    ToolResult { text, is_error, metadata: Some(metadata), image, delivery: Some(delivery) }
}

fn find_syntax_error(code: &str) -> Option<String> {
    // Clojure reads a fence as syntax quotes, and would run the forms before the closing one.
    let after_fence = code.trim_start().strip_prefix(MARKDOWN_FENCE);
    if after_fence.is_some_and(|rest| rest.contains(MARKDOWN_FENCE)) {
        return Some(format!(
            "Nothing ran: the code is inside a Markdown fence ({MARKDOWN_FENCE}). Send only the forms."
        ));
    }
    delimiters::scan(code).err().map(|imbalance| imbalance.to_string())
}

fn parse_file_name(name: Option<&str>) -> Result<Option<String>, RequestError> {
    match name {
        Some(name) if name.len() > MAX_FILE_NAME_BYTES => Err(RequestError::InvalidArguments(
            format!("`{FILE_NAME_KEY}` must have at most {MAX_FILE_NAME_BYTES} bytes."),
        )),
        name => Ok(name.filter(|name| !name.is_empty()).map(str::to_owned)),
    }
}

fn parse_namespace(argument: Option<&str>) -> Result<Option<&str>, RequestError> {
    match argument.map(|name| name.trim().trim_start_matches('\'')) {
        Some(name) if name.len() > MAX_NAMESPACE_BYTES => {
            Err(RequestError::InvalidArguments(format!(
                "`ns` must be the name of a namespace, of at most {MAX_NAMESPACE_BYTES} bytes."
            )))
        }
        name => Ok(name.filter(|name| !name.is_empty())),
    }
}

/// Adds the evaluation to the registry, and returns a job for its session's current namespace.
fn admit_job(
    service: ToolService,
    delivery: &mut DeliveryGuard,
    admission: Admission,
) -> Result<(Job, EvaluationHandle), RequestError> {
    let mut registry = service.lock_registry();
    let scratch = registry.get_session(delivery.pending.session).map(|found| found.scratch.clone());
    let (id, evaluation) = registry.admit_evaluation(&mut delivery.pending, admission)?;
    let job = Job {
        id,
        code: evaluation.code.clone(),
        session: evaluation.session.clone(),
        scratch: scratch.unwrap_or_default(),
        namespace: evaluation.namespace.clone(),
        is_namespace_explicit: false,
        syntax_error: None,
        file_name: None,
    };
    Ok((job, evaluation.handle.clone()))
}
