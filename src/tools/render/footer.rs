//! The footer: the `;; ` lines that end every result.

use crate::protocol::result::{Completion, EvaluationId, ResultMetadata, SessionStart};
use crate::text::truncate;

const MAX_NAMESPACE_CHARACTERS: usize = 1_000;
const MAX_OUTLIVING_LINES: usize = 10;
const MAX_LISTED_IDS: usize = 200;

/// Returns the footer of the result that `metadata` describes, with no final line break.
pub fn render_footer(metadata: &ResultMetadata) -> String {
    let lines = std::iter::once(render_header(metadata))
        .chain(metadata.notes.iter().cloned())
        .chain(render_outliving_work(metadata))
        .chain(render_session_start(metadata))
        .chain(render_notifications(metadata));
    render_comments(lines)
}

/// Prefixes each line with `;; `. A user's text in a namespace or a note must stay on its line.
pub fn render_comments(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let comment = |line: &str| format!(";; {}", line.replace(char::is_control, " "));
    lines.into_iter().map(|line| comment(line.as_ref())).collect::<Vec<_>>().join("\n")
}

fn render_header(metadata: &ResultMetadata) -> String {
    let session = &metadata.session;
    let (Some(id), Some(status)) = (metadata.id, metadata.status) else {
        return format!("session {session}");
    };
    let namespace = truncate(metadata.ns.as_deref().unwrap_or_default(), MAX_NAMESPACE_CHARACTERS);
    let forms = match metadata.forms {
        Some(count @ 2..) => format!(" · {count} forms"),
        _ => String::new(),
    };
    format!("id {id} · {status} · ns {namespace}{forms} · session {session}")
}

fn render_outliving_work(metadata: &ResultMetadata) -> impl Iterator<Item = String> {
    let lines = metadata.outliving.iter().take(MAX_OUTLIVING_LINES).map(|(id, count)| {
        let unit = if *count == 1 { "future, thread or task" } else { "futures, threads or tasks" };
        format!(
            "outliving — eval {id} has {count} {unit} still running · to stop: cancel {{\"ids\": [{id}]}}"
        )
    });
    let elided_count = metadata.outliving.len().saturating_sub(MAX_OUTLIVING_LINES);
    let elision = || format!("outliving — {elided_count} more evals · (__r/evals) lists them");
    lines.chain((elided_count > 0).then(elision))
}

fn render_session_start(metadata: &ResultMetadata) -> Option<String> {
    let session = &metadata.session;
    let hint = match metadata.started? {
        SessionStart::Generated if metadata.id.is_none() => {
            "none was given; if you have a handle, keep using yours".to_owned()
        }
        SessionStart::Generated => format!("pass session \"{session}\" from now on"),
        SessionStart::Adopted => format!(
            "{session} is new to this JVM; if you used it before, it has expired or the JVM has restarted"
        ),
    };
    Some(format!("session started — {hint}"))
}

fn render_notifications(metadata: &ResultMetadata) -> impl Iterator<Item = String> {
    let ResultMetadata { unanswered, settled, evicted, released, discarded, dropped, .. } =
        metadata;
    let over_capacity: Vec<EvaluationId> = (evicted.iter().copied())
        .filter(|id| !released.contains(id) && !discarded.contains(id))
        .collect();
    let completions: Vec<String> =
        settled.iter().map(|Completion { id, status }| format!("{id} {status}")).collect();
    [
        render_ids("unanswered — still running, and the caller received no response", unanswered),
        (!completions.is_empty()).then(|| format!("settled — {}", completions.join(", "))),
        render_ids("evicted — already read, and no longer kept for __r/res", &over_capacity),
        render_ids("released — already read, and freed because the heap was nearly full", released),
        render_ids("discarded — freed by a cancel with force", discarded),
        render_ids(
            "dropped — the heap was nearly full, so only the printed text is kept, which await shows",
            dropped,
        ),
        metadata.deferred.map(|count| format!("more — {count} notifications follow in the next results")),
    ]
    .into_iter()
    .flatten()
}

/// Returns `label` followed by `ids`, or `None` if there are none.
pub fn render_ids(label: &str, ids: &[EvaluationId]) -> Option<String> {
    let listed =
        Vec::from_iter(ids.iter().take(MAX_LISTED_IDS).map(ToString::to_string)).join(", ");
    match ids.len() {
        0 => None,
        1 => Some(format!("{label}: id {listed}")),
        2..=MAX_LISTED_IDS => Some(format!("{label}: ids {listed}")),
        count => Some(format!("{label}: ids {listed} and {} more", count - MAX_LISTED_IDS)),
    }
}
