//! The result of `eval`: the value or the exception, then the output, then the footer.

use super::MAX_RESULT_CHARACTERS;
use super::footer::{render_comments, render_footer};
use crate::protocol::result::{EvaluationId, ResultMetadata, Status};
use crate::registry::Outcome;
use crate::registry::output::format_drop_notice;
use crate::text::{take_tail, truncate};

/// Slightly more than the print budget, to which a summary of the value's shape may add.
const MAX_BODY_CHARACTERS: usize = 12_500;
const MAX_NOTE_CHARACTERS: usize = 400;

pub struct EvaluationSnapshot {
    pub id: EvaluationId,
    pub outcome: Option<Outcome>,
    pub location: Option<String>,
    pub namespace: String,
    pub forms: u32,
    pub outliving_count: usize,
    pub notes: Vec<String>,
    pub dropped_characters: u64,
    pub output: String,
}

/// Returns the text, and `metadata` completed with the contents of `snapshot`.
pub fn render_evaluation(
    snapshot: EvaluationSnapshot,
    mut metadata: ResultMetadata,
) -> (String, ResultMetadata) {
    let EvaluationSnapshot { id, outcome, location, outliving_count, .. } = snapshot;
    metadata.id = Some(id);
    metadata.status = Some(outcome.as_ref().map_or(Status::Running, |outcome| outcome.status));
    metadata.ns = Some(snapshot.namespace);
    metadata.forms = Some(snapshot.forms);
    metadata.notes.splice(..0, snapshot.notes.iter().map(|note| truncate_note(note)));
    let mut text = match outcome {
        Some(outcome) => {
            metadata.outliving.extend((outliving_count > 0).then_some((id, outliving_count)));
            render_outcome(&outcome, &mut metadata)
        }
        None => {
            metadata.location = location;
            render_running(id, metadata.location.as_deref().unwrap_or_default())
        }
    };

    let footer = render_footer(&metadata);
    let used_characters = text.chars().count() + footer.chars().count();
    let (cut_characters, tail) =
        take_tail(&snapshot.output, MAX_RESULT_CHARACTERS.saturating_sub(used_characters));
    let output = match snapshot.dropped_characters + cut_characters {
        0 => tail.to_owned(),
        count => format!("{}\n{tail}", format_drop_notice(count)),
    };
    if !output.is_empty() {
        text.extend(["\n;; out\n", output.strip_suffix('\n').unwrap_or(&output)]);
        metadata.out = Some(output);
    }
    text.extend(["\n", &footer]);
    (text, metadata)
}

fn render_outcome(outcome: &Outcome, metadata: &mut ResultMetadata) -> String {
    let body = truncate(&outcome.text, MAX_BODY_CHARACTERS).into_owned();
    match outcome.status {
        Status::Cancelled => format!(";; cancelled — {}", metadata.reason.insert(body)),
        Status::Failed => metadata.error.insert(body).clone(),
        Status::Done | Status::Running => metadata.value.insert(body).clone(),
    }
}

fn render_running(id: EvaluationId, location: &str) -> String {
    let hint = format!(
        "running — the eval continues: await {{\"all-of\": [{id}], \"await\": 30000}}, \
         or cancel {{\"ids\": [{id}]}}"
    );
    render_comments(std::iter::once(hint).chain(location.lines().map(truncate_note)))
}

pub fn truncate_note(note: &str) -> String {
    truncate(note, MAX_NOTE_CHARACTERS).into_owned()
}
