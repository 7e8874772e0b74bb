//! The queries of `fusee.api` and the evaluator to the library, off the path of a plain eval.

use std::error::Error;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::{Value, json};

use super::lock_registry;
use super::profiling;
use crate::clojure::failure::{self, Causes};
use crate::clojure::{Stacks, Trace};
use crate::registry::output::{Line, format_drop_notice};
use crate::registry::{Evaluation, EvaluationId, HostChange, LookupError, Status};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Query {
    Evals,
    Sessions,
    Source(super::sources::SourceQuery),
    Log(EvaluationId),
    Failure(EvaluationId),
    Release(EvaluationId),
    HoldsDefinitions(EvaluationId),
    Image(EvaluationId, String),
    AuditWatch(EvaluationId, String),
    AuditRedefinition(EvaluationId, String),
    Suggest(String, Vec<String>),
    AggregateProfile(profiling::Samples),
    WriteFlameGraph(profiling::FlameGraph),
    Prune(Stacks),
    Render(Causes, Trace),
    Explain(Causes, Stacks),
}

pub(super) fn execute(query: &str) -> Result<Value, Box<dyn Error>> {
    Ok(match serde_json::from_str(query)? {
        Query::Evals => list_evals(),
        Query::Sessions => list_sessions(),
        Query::Source(query) => super::sources::execute(query)?,
        Query::Log(id) => list_log_lines(id)?,
        Query::Failure(id) => {
            let outcome = lock_registry().get(id)?.get_outcome().cloned();
            json!(outcome.filter(|found| found.status == Status::Failed).map(|found| found.text))
        }
        Query::Release(reader) => json!(lock_registry().discard_undelivered(reader)),
        Query::HoldsDefinitions(id) => {
            lock_registry().mark_holds_definitions(id);
            Value::Null
        }
        Query::Image(id, image) => {
            lock_registry().get_mut(id)?.image = Some(image);
            Value::Null
        }
        Query::AuditWatch(id, target) => record_host_change(id, HostChange::Watch, &target),
        Query::AuditRedefinition(id, target) => {
            record_host_change(id, HostChange::Redefinition, &target)
        }
        Query::Suggest(name, candidates) => json!(crate::text::suggest(&name, &candidates)),
        Query::AggregateProfile(samples) => json!(samples.aggregate()),
        Query::WriteFlameGraph(graph) => json!(graph.write()?),
        Query::Prune(stacks) => json!(stacks.prune()),
        Query::Render(causes, trace) => json!(failure::render(&causes, &trace)),
        Query::Explain(causes, stacks) => json!(failure::render(&causes, &stacks.prune())),
    })
}

fn record_host_change(id: EvaluationId, change: HostChange, target: &str) -> Value {
    lock_registry().record_host_change(id, change, target);
    Value::Null
}

fn list_evals() -> Value {
    // The code is copied once the lock is released.
    let copy_row = |(id, evaluation): (EvaluationId, &Evaluation)| {
        let Evaluation { session, peer, at, code, handle, .. } = evaluation;
        let state = (evaluation.get_status(), handle.get_outliving_count());
        (id, state, session.clone(), *peer, *at, code.clone())
    };
    let rows: Vec<_> = lock_registry().list_evaluations().map(copy_row).collect();
    let rows = rows.into_iter().map(|(id, (status, outliving_count), session, peer, at, code)| {
        let at = get_epoch_millis(at);
        let mut row =
            json!({"id": id, "status": status, "session": session, "peer": peer, "at": at, "code": code});
        if outliving_count > 0 {
            row["outliving"] = outliving_count.into();
        }
        row
    });
    rows.collect()
}

fn list_sessions() -> Value {
    (lock_registry().list_sessions().into_iter())
        .map(|session| {
            json!({
                "session": session.name,
                "ns": session.namespace,
                "running": session.running_count,
                "unread": session.undelivered,
                "idle-ms": session.last_active.elapsed().as_millis() as u64,
            })
        })
        .collect()
}

fn list_log_lines(id: EvaluationId) -> Result<Value, LookupError> {
    let (dropped_count, lines) = lock_registry().get_mut(id)?.output.list_lines();
    let notice = (dropped_count > 0).then(|| Line {
        epoch_millis: lines
            .first()
            .map_or(get_epoch_millis(SystemTime::now()), |line| line.epoch_millis),
        thread: "fusee".into(),
        text: format_drop_notice(dropped_count),
    });
    let rows = notice.iter().chain(&lines).map(|line| {
        let text = line.text.lines().next().unwrap_or_default();
        json!({"at": line.epoch_millis, "thread": line.thread, "line": text})
    });
    Ok(rows.collect())
}

fn get_epoch_millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
