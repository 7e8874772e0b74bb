//! Byte ranges, and the lines and columns that Clojure's reader reports for them.

use serde::{Deserialize, Serialize};

/// A range of bytes. `MAX_SOURCE_BYTES` keeps offsets within `u32`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn slice(self, text: &str) -> &str {
        &text[self.start as usize..self.end as usize]
    }

    pub fn contains(self, offset: u32) -> bool {
        (self.start..self.end).contains(&offset)
    }

    pub fn take_prefix(self, length: usize) -> Self {
        Self { end: self.start + length as u32, ..self }
    }

    pub fn take_suffix(self, length: usize) -> Self {
        Self { start: self.end - length as u32, ..self }
    }

    pub fn skip_prefix(self, length: usize) -> Self {
        Self { start: self.start + length as u32, ..self }
    }
}

/// Both count from 1. A column counts UTF-16 code units, as the JVM does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

pub const BYTE_ORDER_MARK: char = '\u{feff}';

/// The offset of each line. LF, CRLF and a lone CR each end a line.
#[derive(Debug)]
pub struct LineIndex(Vec<u32>);

impl LineIndex {
    pub fn new(text: &str) -> Self {
        let bytes = text.as_bytes();
        let first = text.len() - text.trim_start_matches(BYTE_ORDER_MARK).len();
        let ends_line = |index: &usize| match bytes[*index] {
            b'\n' => true,
            b'\r' => bytes.get(index + 1) != Some(&b'\n'),
            _ => false,
        };
        let rest = (0..bytes.len()).filter(ends_line).map(|index| index as u32 + 1);
        Self([first as u32].into_iter().chain(rest).collect())
    }

    pub fn get_line(&self, offset: u32) -> u32 {
        self.0.partition_point(|start| *start <= offset).max(1) as u32
    }

    pub fn get_line_start(&self, line: u32) -> Option<u32> {
        self.0.get(line.checked_sub(1)? as usize).copied()
    }

    pub fn get_position(&self, text: &str, offset: u32) -> Position {
        let line = self.get_line(offset);
        let before = Span { start: self.0[line as usize - 1].min(offset), end: offset };
        Position { line, column: before.slice(text).encode_utf16().count() as u32 + 1 }
    }

    /// None if `position` is not the start of a character in `text`.
    pub fn find_offset(&self, text: &str, position: Position) -> Option<u32> {
        let start = self.get_line_start(position.line)?;
        let mut column = 1;
        for (offset, character) in text[start as usize..].char_indices() {
            if column >= position.column {
                return (column == position.column).then_some(start + offset as u32);
            }
            column += character.len_utf16() as u32;
        }
        None
    }
}
