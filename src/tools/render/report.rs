//! The result of `await` and `cancel`: a map of statuses, then previews, then the footer.

use super::MAX_RESULT_CHARACTERS;
use super::footer::{render_comments, render_footer};
use crate::protocol::result::{EvaluationId, ResultMetadata, Status};
use crate::registry::Outcome;
use crate::text::{take_tail, truncate};

pub const MAX_PREVIEWS: usize = 40;
/// The previews share one print budget.
const PREVIEW_BUDGET_CHARACTERS: usize = 12_000;
const MAX_OUTPUT_TAIL_CHARACTERS: usize = 1_000;
/// Shared by the notes of the evaluations that have no preview.
const NOTE_BUDGET_CHARACTERS: usize = 3_000;
const MAX_NOTES: usize = 20;

#[derive(Default)]
pub struct ReportRow {
    pub id: EvaluationId,
    pub outcome: Option<Outcome>,
    pub outliving_count: usize,
    pub is_previewed: bool,
    pub notes: Vec<String>,
    pub location: String,
    pub output: String,
}

impl ReportRow {
    pub fn get_status(&self) -> Status {
        self.outcome.as_ref().map_or(Status::Running, |outcome| outcome.status)
    }

    fn has_outliving_work(&self) -> bool {
        self.outcome.is_some() && self.outliving_count > 0
    }
}

/// Returns the text, and `metadata` completed with the contents of `rows` and `notes`.
pub fn render_report(
    rows: &[ReportRow],
    notes: Vec<String>,
    mut metadata: ResultMetadata,
) -> (String, ResultMetadata) {
    let previewed = Vec::from_iter(rows.iter().filter(|row| row.is_previewed));
    let budget = PREVIEW_BUDGET_CHARACTERS / previewed.len().clamp(1, MAX_PREVIEWS);
    let mut sections =
        Vec::from_iter(previewed.iter().take(MAX_PREVIEWS).map(|row| render_preview(row, budget)));

    metadata.statuses = Some(rows.iter().map(|row| (row.id, row.get_status())).collect());
    let outliving = rows.iter().filter(|row| row.has_outliving_work());
    metadata.outliving = outliving.map(|row| (row.id, row.outliving_count)).collect();
    metadata.notes.extend(notes);
    metadata.notes.extend(render_elision(previewed.len(), MAX_PREVIEWS, "previews"));
    metadata.notes.extend(render_unpreviewed_notes(rows));
    sections.push(render_footer(&metadata));
    let details = sections.join("\n");

    let statuses =
        Vec::from_iter(rows.iter().map(|row| format!("{} :{}", row.id, row.get_status())));
    let status_map = format!("{{{}}}", statuses.join(", "));
    let remaining_characters = MAX_RESULT_CHARACTERS.saturating_sub(details.chars().count());
    (format!("{}\n{details}", truncate(&status_map, remaining_characters)), metadata)
}

fn render_preview(row: &ReportRow, budget: usize) -> String {
    let id = row.id;
    let Some(outcome) = &row.outcome else {
        let mut preview = format!(";; {id} running\n{}", truncate(&row.location, budget * 3 / 4));
        let (cut_characters, tail) =
            take_tail(row.output.trim_end(), MAX_OUTPUT_TAIL_CHARACTERS.min(budget / 4));
        if !tail.is_empty() {
            let ellipsis = if cut_characters > 0 { "…" } else { "" };
            preview += &format!("\n;; last output · (__r/out {id})\n{ellipsis}{tail}");
        }
        return preview;
    };
    let heading = match outcome.status {
        Status::Done => format!("done · @(__r/res {id})"),
        _ => format!("failed · (__r/failure {id})"),
    };
    let mut preview = format!(";; {id} {heading}\n{}", truncate(&outcome.text, budget));
    if !row.notes.is_empty() {
        preview.extend(["\n", &truncate(&render_comments(&row.notes), budget / 2)]);
    }
    preview
}

/// Returns what a bare status would hide: cleanup that failed, and why work has not stopped.
fn render_unpreviewed_notes(rows: &[ReportRow]) -> Vec<String> {
    let relevant = rows.iter().filter(|row| {
        !row.is_previewed && (row.get_status() == Status::Cancelled || row.has_outliving_work())
    });
    let notes =
        Vec::from_iter(relevant.flat_map(|row| row.notes.iter().map(|note| (row.id, note))));
    let budget = NOTE_BUDGET_CHARACTERS / notes.len().clamp(1, MAX_NOTES);
    let shown = notes.iter().take(MAX_NOTES);
    let shown = shown.map(|(id, note)| format!("{id}: {}", truncate(note, budget)));
    shown.chain(render_elision(notes.len(), MAX_NOTES, "notes")).collect()
}

fn render_elision(count: usize, max_count: usize, unit: &str) -> Option<String> {
    (count > max_count).then(|| format!("truncated — {} {unit} elided", count - max_count))
}
