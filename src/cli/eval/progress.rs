//! Everything that `fusee eval` shows beside the value, all of it on stderr.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::time::Instant;

use clap::builder::styling::{AnsiColor, Style};

const ERASE_LINE: &str = "\r\x1b[K";

pub struct ProgressWriter {
    is_terminal: bool,
    uses_color: bool,
    start_time: Instant,
    shows_clock: bool,
    is_mid_line: bool,
    printed: PrintedOutput,
}

impl ProgressWriter {
    pub fn new() -> Self {
        let is_terminal = io::stderr().is_terminal() && env::var_os("TERM") != Some("dumb".into());
        let uses_color =
            is_terminal && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let (start_time, printed) = (Instant::now(), PrintedOutput::default());
        Self {
            is_terminal,
            uses_color,
            start_time,
            shows_clock: false,
            is_mid_line: false,
            printed,
        }
    }

    /// A progress message: new output, or a keep-alive message for a silent eval.
    pub fn print_progress(&mut self, message: &str) {
        if parse_number_between("still running after ", message, " s").is_none() {
            self.printed.append(message);
            self.print_output(message);
        } else if !self.is_terminal {
            self.print_note(&format!(";; {message}"));
        }
    }

    /// The part of a result's output that progress has not shown.
    pub fn print_remaining_output(&mut self, output: &str) {
        let rest = self.printed.get_remainder(output);
        self.print_output(&rest);
        self.end_line();
    }

    pub fn update_elapsed_time(&mut self) {
        let seconds = self.start_time.elapsed().as_secs();
        if self.is_terminal && !self.is_mid_line && seconds > 0 {
            let style = self.apply_style(Style::new().dimmed());
            self.write(&format!("{style};; running for {seconds} s · Ctrl-C cancels{style:#}"));
            (self.shows_clock, self.is_mid_line) = (true, false);
        }
    }

    pub fn print_note(&mut self, text: &str) {
        self.print_paragraph(Style::new().dimmed(), text);
    }

    pub fn print_failure(&mut self, text: &str) {
        self.print_paragraph(AnsiColor::Red.on_default(), text);
    }

    pub fn erase_clock(&mut self) {
        self.write("");
    }

    fn print_output(&mut self, text: &str) {
        if starts_with_drop_notice(text) {
            self.end_line();
        }
        self.write(text);
    }

    fn end_line(&mut self) {
        self.write(if self.is_mid_line { "\n" } else { "" });
    }

    fn print_paragraph(&mut self, style: Style, text: &str) {
        let style = self.apply_style(style);
        self.end_line();
        self.write(&format!("{style}{text}{style:#}\n"));
    }

    fn apply_style(&self, style: Style) -> Style {
        if self.uses_color { style } else { Style::new() }
    }

    fn write(&mut self, text: &str) {
        let erase = if std::mem::take(&mut self.shows_clock) { ERASE_LINE } else { "" };
        // A closed stderr must not stop the eval or hide its value.
        let _ = io::stderr().write_all([erase, text].concat().as_bytes());
        if !text.is_empty() {
            self.is_mid_line = !text.ends_with('\n');
        }
    }
}

/// The output that has been shown live. A result repeats the end of it, and may add more.
#[derive(Default)]
struct PrintedOutput {
    character_count: usize,
    /// The endpoint dropped some before it could send it, so `character_count` is too low.
    has_gaps: bool,
    tail: String,
}

impl PrintedOutput {
    /// More than a result holds.
    const TAIL_BYTES: usize = 64 * 1024;

    fn append(&mut self, text: &str) {
        self.has_gaps |= starts_with_drop_notice(text);
        self.character_count += text.chars().count();
        self.tail.push_str(text);
        let excess = self.tail.len().saturating_sub(Self::TAIL_BYTES);
        self.tail.drain(..self.tail.floor_char_boundary(excess));
    }

    fn get_remainder(&self, output: &str) -> String {
        const NOTICE_END: &str = " earlier characters dropped";
        let cut = output.split_once('\n').and_then(|(notice, kept)| {
            Some((parse_number_between("… ", notice, NOTICE_END)?, kept))
        });
        let (dropped, kept) = cut.unwrap_or((0, output));
        if self.has_gaps {
            let mut ends = kept.char_indices().rev().map(|(start, last)| start + last.len_utf8());
            let overlap = ends.find(|end| self.tail.ends_with(&kept[..*end]));
            return overlap.map_or(output, |end| &kept[end..]).to_owned();
        }
        match self.character_count.checked_sub(dropped) {
            Some(shown) => kept.chars().skip(shown).collect(),
            None => format!("… {}{NOTICE_END}\n{kept}", dropped - self.character_count),
        }
    }
}

fn starts_with_drop_notice(text: &str) -> bool {
    text.lines().next().is_some_and(|line| line.starts_with("… ") && line.ends_with(" dropped"))
}

fn parse_number_between(start: &str, text: &str, end: &str) -> Option<usize> {
    text.strip_prefix(start)?.strip_suffix(end)?.parse().ok()
}

#[cfg(test)]
mod tests {
    fn assert_remainder(live: &[&str], result: &str, expected: &str) {
        let mut printed = super::PrintedOutput::default();
        live.iter().for_each(|text| printed.append(text));
        assert_eq!(printed.get_remainder(result), expected);
    }

    #[test]
    fn output_is_shown_once() {
        let notice = |count: usize| format!("… {count} earlier characters dropped\n");
        assert_remainder(&[], "a\n", "a\n");
        assert_remainder(&["é\n", "é"], "é\né\né\n", "\né\n");
        assert_remainder(&["a\na\n"], &(notice(2) + "a\na\n"), "a\n");
        assert_remainder(&["a\n"], &(notice(6) + "d\n"), &(notice(4) + "d\n"));
        assert_remainder(&["… 9 lines dropped\nx\ny\n"], &(notice(20) + "y\nz\n"), "z\n");
        assert_remainder(&["… 9 lines dropped\nx\n"], &(notice(22) + "z\n"), &(notice(22) + "z\n"));
    }
}
