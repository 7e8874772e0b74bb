//! What the commands share: finding a JVM, attaching to or starting one, and calling its endpoint.

pub mod connection;
mod control;
pub mod embedded;
pub mod endpoint;
pub mod helper;
pub mod launcher;
pub mod project;
mod request;
pub mod target;
pub mod tool_call;

/// Replaces the control characters in `text` that could drive a terminal.
pub fn sanitize_text(text: &str) -> String {
    let is_unsafe = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    text.replace("\r\n", "\n").replace(is_unsafe, "\u{FFFD}")
}

/// Replaces every control character in `text`, so that it stays on one line.
pub fn sanitize_line(text: &str) -> String {
    text.replace(char::is_control, "?")
}
