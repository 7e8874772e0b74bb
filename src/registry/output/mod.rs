//! The output of one evaluation: its last complete lines, and each thread's unfinished line.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

/// The limit on retained text.
pub const OUTPUT_BUFFER_BYTES: usize = 32 * 1024;
/// The limit on the times and thread names that describe that text.
const MAX_OVERHEAD_BYTES: usize = 64 * 1024;

/// The thread that writes.
#[derive(Debug, Clone)]
pub struct Writer {
    pub id: i64,
    pub name: Arc<str>,
}

#[derive(Debug)]
pub struct Line {
    pub epoch_millis: u64,
    pub thread: Arc<str>,
    /// Includes the line break, if the line has one.
    pub text: String,
}

/// Identifies a line for a cursor that has read a part of it.
#[derive(Debug, Clone, Copy, Default)]
struct LineKey {
    /// Counts the lines in the order in which they were started, from 1.
    sequence: u64,
    /// How much of the line's front has been dropped.
    dropped_bytes: usize,
}

#[derive(Debug)]
struct UnfinishedLine {
    line: Line,
    key: LineKey,
    is_partly_read: bool,
}

/// Consecutive complete lines that one thread started in one millisecond.
#[derive(Debug)]
struct Span {
    epoch_millis: u64,
    thread: Arc<str>,
    byte_count: usize,
    /// Only the first line of a span can have been partly read.
    first_key: LineKey,
}

#[derive(Debug, Default)]
pub struct OutputBuffer {
    /// The complete lines, as UTF-8.
    text: VecDeque<u8>,
    spans: VecDeque<Span>,
    unfinished: BTreeMap<i64, UnfinishedLine>,
    unfinished_bytes: usize,
    overhead_bytes: usize,
    started_count: u64,
    completed_count: u64,
    dropped_line_count: u64,
    dropped_characters: u64,
}

/// How far one reader has read.
#[derive(Debug, Default)]
pub struct Cursor {
    completed_count: u64,
    read_bytes_by_sequence: HashMap<u64, usize>,
}

impl OutputBuffer {
    /// Appends `text`, which is the tail of a write whose first `skipped` characters were dropped.
    pub fn write(&mut self, writer: &Writer, skipped: u64, text: &str, now: fn() -> SystemTime) {
        if skipped > 0 {
            // Everything in the buffer is older than the skipped characters.
            self.shrink_to(0);
            self.dropped_characters += skipped;
        }
        for piece in text.split_inclusive('\n') {
            let mut current =
                self.remove_unfinished(writer.id).unwrap_or_else(|| self.start_line(writer, now()));
            current.line.text.push_str(piece);
            if piece.ends_with('\n') {
                self.append_complete(current);
            } else {
                self.insert_unfinished(writer.id, current);
            }
        }
        // Cutting the front off an unfinished line moves the rest of it. Waiting until it has twice
        // the limit keeps a line that is written one character at a time linear.
        let slack = if self.text.is_empty() { OUTPUT_BUFFER_BYTES } else { 0 };
        self.shrink_to(OUTPUT_BUFFER_BYTES + slack);
    }

    /// Returns the number of dropped characters, and the retained lines, the unfinished ones last.
    pub fn list_lines(&mut self) -> (u64, Vec<Line>) {
        self.shrink_to(OUTPUT_BUFFER_BYTES);
        let complete = self.copy_complete_text();
        let complete = self
            .split_lines(&complete)
            .map(|(span, _, text)| (span.epoch_millis, &span.thread, text));
        let unfinished = self.list_unfinished().into_iter();
        let unfinished = unfinished.map(|line| (line.epoch_millis, &line.thread, &*line.text));
        let lines = complete.chain(unfinished).map(|(epoch_millis, thread, text)| Line {
            epoch_millis,
            thread: thread.clone(),
            text: text.to_owned(),
        });
        (self.dropped_characters, lines.collect())
    }

    /// Returns the number of dropped characters, and the retained text.
    pub fn read_text(&mut self) -> (u64, String) {
        self.shrink_to(OUTPUT_BUFFER_BYTES);
        let unfinished = Vec::from_iter(self.list_unfinished().into_iter().map(|line| &*line.text));
        (self.dropped_characters, self.copy_complete_text() + &unfinished.join("\n"))
    }

    /// Returns the number of lines that were dropped before `cursor` could read them, and the text
    /// that was written since its last read.
    pub fn read_new_text(&mut self, cursor: &mut Cursor) -> (u64, String) {
        self.shrink_to(OUTPUT_BUFFER_BYTES);
        let missed_count = self.dropped_line_count.saturating_sub(cursor.completed_count);
        let already_read_count = cursor.completed_count.saturating_sub(self.dropped_line_count);
        let mut new_text = String::new();
        let mut append_unread = |key: LineKey, text: &str| {
            let read_bytes = cursor.read_bytes_by_sequence.get(&key.sequence).unwrap_or(&0);
            new_text.push_str(&text[read_bytes.saturating_sub(key.dropped_bytes)..]);
        };
        if cursor.completed_count < self.completed_count {
            let complete = self.copy_complete_text();
            let lines = self.split_lines(&complete).skip(already_read_count as usize);
            lines.for_each(|(_, key, text)| append_unread(key, text));
        }
        let mut read_bytes_by_sequence = HashMap::new();
        for UnfinishedLine { line, key, is_partly_read } in self.unfinished.values_mut() {
            append_unread(*key, &line.text);
            *is_partly_read = true;
            read_bytes_by_sequence.insert(key.sequence, key.dropped_bytes + line.text.len());
        }
        *cursor = Cursor { completed_count: self.completed_count, read_bytes_by_sequence };
        (missed_count, new_text)
    }

    fn start_line(&mut self, writer: &Writer, now: SystemTime) -> UnfinishedLine {
        self.started_count += 1;
        let epoch_millis = now.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_millis() as u64);
        UnfinishedLine {
            line: Line { epoch_millis, thread: writer.name.clone(), text: String::new() },
            key: LineKey { sequence: self.started_count, dropped_bytes: 0 },
            is_partly_read: false,
        }
    }

    fn insert_unfinished(&mut self, writer_id: i64, unfinished: UnfinishedLine) {
        self.unfinished_bytes += unfinished.line.text.len();
        self.overhead_bytes += size_of::<UnfinishedLine>() + unfinished.line.thread.len();
        self.unfinished.insert(writer_id, unfinished);
    }

    fn remove_unfinished(&mut self, writer_id: i64) -> Option<UnfinishedLine> {
        let unfinished = self.unfinished.remove(&writer_id)?;
        self.unfinished_bytes -= unfinished.line.text.len();
        self.overhead_bytes -= size_of::<UnfinishedLine>() + unfinished.line.thread.len();
        Some(unfinished)
    }

    fn append_complete(&mut self, mut complete: UnfinishedLine) {
        // Dropping first keeps the allocation of `text` within the limit.
        while self.text.len() + complete.line.text.len() > OUTPUT_BUFFER_BYTES
            && self.drop_oldest_complete()
        {}
        self.dropped_characters += complete.truncate_front(OUTPUT_BUFFER_BYTES);
        let Line { epoch_millis, thread, text } = complete.line;
        self.text
            .reserve_exact((self.text.len() + text.len()).next_power_of_two() - self.text.len());
        self.text.extend(text.as_bytes());
        self.completed_count += 1;
        if let Some(span) = self.spans.back_mut()
            && (span.epoch_millis, &span.thread) == (epoch_millis, &thread)
            && !complete.is_partly_read
        {
            span.byte_count += text.len();
        } else {
            self.overhead_bytes += size_of::<Span>() + thread.len();
            let (byte_count, first_key) = (text.len(), complete.key);
            self.spans.push_back(Span { epoch_millis, thread, byte_count, first_key });
        }
    }

    /// Drops whole lines, the complete ones first. Only the last remaining line is cut.
    fn shrink_to(&mut self, max_text_bytes: usize) {
        while self.text.len() + self.unfinished_bytes > max_text_bytes
            || self.overhead_bytes > MAX_OVERHEAD_BYTES
        {
            if self.drop_oldest_complete() {
                continue;
            }
            let Some(&writer_id) = self.unfinished.keys().next() else { return };
            let Some(mut oldest) = self.remove_unfinished(writer_id) else { return };
            let is_cut = self.unfinished.is_empty() && oldest.line.text.len() > max_text_bytes;
            self.dropped_characters +=
                oldest.truncate_front(if is_cut { max_text_bytes } else { 0 });
            if !oldest.line.text.is_empty() {
                self.insert_unfinished(writer_id, oldest);
            }
        }
    }

    /// Returns false if there is no complete line.
    fn drop_oldest_complete(&mut self) -> bool {
        let Some(span) = self.spans.front_mut() else { return false };
        while let Some(byte) = self.text.pop_front() {
            let is_utf8_continuation = byte & 0xC0 == 0x80;
            self.dropped_characters += u64::from(!is_utf8_continuation);
            span.byte_count -= 1;
            if byte == b'\n' {
                break;
            }
        }
        span.first_key = LineKey::default();
        self.dropped_line_count += 1;
        if span.byte_count == 0 {
            self.overhead_bytes -= size_of::<Span>() + span.thread.len();
            self.spans.pop_front();
        }
        true
    }

    fn copy_complete_text(&self) -> String {
        let bytes = <[_; 2]>::from(self.text.as_slices()).concat();
        String::from_utf8(bytes).expect("the buffer holds whole lines of UTF-8")
    }

    /// Splits `text`, which `copy_complete_text` returned, into lines with their spans and keys.
    fn split_lines<'text>(
        &self,
        mut text: &'text str,
    ) -> impl Iterator<Item = (&Span, LineKey, &'text str)> {
        self.spans.iter().flat_map(move |span| {
            let span_text;
            (span_text, text) = text.split_at(span.byte_count);
            let keys = std::iter::once(span.first_key).chain(std::iter::repeat(LineKey::default()));
            span_text.split_inclusive('\n').zip(keys).map(move |(line, key)| (span, key, line))
        })
    }

    /// Returns the unfinished lines in the order in which they were started.
    fn list_unfinished(&self) -> Vec<&Line> {
        let mut unfinished = Vec::from_iter(self.unfinished.values());
        unfinished.sort_by_key(|unfinished| unfinished.key.sequence);
        unfinished.into_iter().map(|unfinished| &unfinished.line).collect()
    }
}

impl UnfinishedLine {
    /// Keeps at most the last `max_bytes`, and returns the number of characters that it dropped.
    fn truncate_front(&mut self, max_bytes: usize) -> u64 {
        let text = &mut self.line.text;
        let cut_bytes = text.ceil_char_boundary(text.len().saturating_sub(max_bytes));
        self.key.dropped_bytes += cut_bytes;
        let character_count = text.drain(..cut_bytes).count();
        text.shrink_to(max_bytes);
        character_count as u64
    }
}

pub fn format_drop_notice(character_count: u64) -> String {
    format!("… {character_count} earlier characters dropped")
}

#[cfg(test)]
mod tests;
