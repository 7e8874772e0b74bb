//! Renders results as text and metadata. Every function here is pure, and takes a copy of the state.

mod evaluation;
mod footer;
mod report;
#[cfg(test)]
mod tests;

pub use evaluation::{EvaluationSnapshot, render_evaluation, truncate_note};
pub use footer::{render_footer, render_ids};
pub use report::{MAX_PREVIEWS, ReportRow, render_report};

/// With the notices of truncation, a result stays under the documented 48,000 characters.
const MAX_RESULT_CHARACTERS: usize = 47_500;
