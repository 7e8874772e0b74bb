//! Renders where a running eval is: its top frame, its nearest user code, and the lock it waits for.

use jni::Env;
use jni::errors::{Error, Result};
use jni::objects::{JObject, JString};
use serde::Deserialize;

use super::jni::{members, text};
use crate::clojure::Frame;
use crate::protocol::names;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    is_cancelling: bool,
    thread_count: usize,
    threads: Vec<ThreadLocation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ThreadLocation {
    name: String,
    frames: Vec<Frame>,
    delay_reason: Option<String>,
    /// The lock, and the thread that owns it.
    lock: Option<(String, String)>,
}

pub(super) fn describe(env: &mut Env, id: u64, evaluation: &JObject) -> Result<String> {
    let json =
        members::call_static(env, names::THREAD_LOCATION_DESCRIBE, &[evaluation.into()])?.l()?;
    let json = text::read_json(env, &env.cast_local::<JString>(json)?);
    let report: Report =
        serde_json::from_str(&json).map_err(|error| Error::ParseFailed(error.to_string()))?;

    let mut lines = Vec::new();
    if report.is_cancelling {
        lines.push("cancel requested, but its code has not been left".to_owned());
    }
    lines.extend(report.threads.iter().flat_map(ThreadLocation::render_lines));
    match report.thread_count - report.threads.len() {
        0 if lines.is_empty() => lines.push("starting".to_owned()),
        0 if report.thread_count == 0 => {
            lines.push("no thread is in it; a q/finally may be waiting for one".to_owned())
        }
        0 => {}
        more => lines.push(format!("and {more} more threads · (__r/tasks {id})")),
    }
    Ok(lines.join("\n"))
}

impl ThreadLocation {
    fn render_lines(&self) -> Vec<String> {
        let Some(top) = self.frames.first() else { return Vec::new() };
        let body_frames = self.frames.iter().take_while(|frame| !frame.is_boundary());
        let mut lines = vec![format!("{} is at {}", self.name, top.to_site())];
        if body_frames.clone().any(|frame| frame.is_method(names::TASK_AWAIT)) {
            lines.push("  waiting for a task".to_owned());
        } else if body_frames.clone().any(|frame| frame.class.starts_with(names::PRINTER_NAMESPACE))
        {
            lines.push("  printing the value".to_owned());
        }
        let user = body_frames.clone().find(|frame| frame.is_user_code());
        let mut callers: Vec<&Frame> = user
            .into_iter()
            .chain(body_frames.clone().find(|frame| frame.is_eval_code()))
            .collect();
        callers.dedup();
        lines.extend(
            callers
                .iter()
                .filter(|frame| **frame != top)
                .map(|frame| format!("  in {}", frame.to_site())),
        );
        lines.extend(
            self.lock
                .iter()
                .map(|(lock, owner)| format!("  wants the lock {lock}, held by {owner:?}")),
        );
        lines.extend(self.delay_reason.iter().map(|reason| format!("  not stopped: {reason}")));
        lines
    }
}
