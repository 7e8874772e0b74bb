//! The typed result of a tool call, which the server sends in `_meta` and the CLI reads.
//!
//! The field comments become the descriptions in `schemas/result.json` and the tool reference.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The key of [`ResultMetadata`] in a tool result's `_meta`.
pub const META_KEY: &str = "fusee/result";

/// With this key true in its `_meta`, an `eval` request gets a first progress notification that has
/// the evaluation's id at `EVALUATION_ID_KEY`. A cancelled request gets no result to read it from.
pub const REPORT_ID_KEY: &str = "fusee/report-id";
pub const EVALUATION_ID_KEY: &str = "fusee/eval";

/// The key in an `eval` request's `_meta` of the name of the file that its code was read from.
pub const FILE_NAME_KEY: &str = "fusee/file";

/// Identifies an evaluation within one JVM. The first is 1.
pub type EvaluationId = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    Done,
    Failed,
    Cancelled,
}

impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

// Fusee either generated the handle, or adopted a name that the caller already had. An adopted
// name may have belonged to a session that has expired, or to a JVM that has restarted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SessionStart {
    Generated,
    Adopted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Completion {
    pub id: EvaluationId,
    pub status: Status,
}

/// The object at `_meta["fusee/result"]`. Unlike the text, nothing that an eval prints can forge it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResultMetadata {
    /// eval: the id of the eval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<EvaluationId>,
    /// eval: its status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// eval: its current namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ns: Option<String>,
    /// eval: the number of top-level forms that it has started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forms: Option<u32>,
    /// The session handle to pass on the next call.
    pub session: String,
    /// eval: the printed value, if the status is `done`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// eval: its output so far, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out: Option<String>,
    /// eval: the exception and its stack trace, if the status is `failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// eval: why it was cancelled, if the status is `cancelled`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// eval: where its threads are, if the status is `running`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// await and cancel: the status of each id.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<BTreeMap<String, Status>>")]
    pub statuses: Option<BTreeMap<EvaluationId, Status>>,
    /// For each settled eval in this result, how many of its futures, threads and tasks still run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, usize>")]
    pub outliving: BTreeMap<EvaluationId, usize>,
    /// Remarks on the eval or the call, one for each footer line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// In a session's first result: whether Fusee generated the handle or adopted the caller's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<SessionStart>,
    /// In a session's first result: running evals whose callers received no response.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unanswered: Vec<EvaluationId>,
    /// Evals that have settled since their call returned. Each is reported once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settled: Vec<Completion>,
    /// This session's evals that have been evicted. Each is reported once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evicted: Vec<EvaluationId>,
    /// The ids in `evicted` that were evicted because the heap was nearly full.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<EvaluationId>,
    /// The ids in `evicted` that `cancel` with `force` discarded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub discarded: Vec<EvaluationId>,
    /// This session's evals whose live value was dropped because the heap was nearly full.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropped: Vec<EvaluationId>,
    /// The number of notifications that did not fit. They follow in later results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deferred: Option<usize>,
}
