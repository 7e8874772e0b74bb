//! Truncates text to a number of characters, and counts those omitted.

use std::borrow::Cow;

/// Returns the first `limit` characters of `text`, followed by the number omitted.
pub fn truncate(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        None => text.into(),
        Some((end, _)) => {
            let omitted = text[end..].chars().count();
            format!("{}… ({omitted} more characters)", &text[..end]).into()
        }
    }
}

/// Returns the number of characters omitted, and the last `limit` characters of `text`.
pub fn take_tail(text: &str, limit: usize) -> (u64, &str) {
    let omitted = text.chars().count().saturating_sub(limit);
    let start = text.char_indices().nth(omitted).map_or(text.len(), |(start, _)| start);
    (omitted as u64, &text[start..])
}
