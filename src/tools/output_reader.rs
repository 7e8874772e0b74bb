//! Reads the output of running evaluations incrementally, for progress notifications.

use std::collections::BTreeMap;

use super::ToolService;
use crate::registry::EvaluationId;
use crate::registry::output::{Cursor, OUTPUT_BUFFER_BYTES, format_drop_notice};
use crate::text::take_tail;

const MAX_MESSAGE_CHARACTERS: usize = 2 * OUTPUT_BUFFER_BYTES;

pub struct OutputReader {
    service: ToolService,
    cursors: BTreeMap<EvaluationId, Cursor>,
}

impl OutputReader {
    pub(super) fn new(service: ToolService, ids: &[EvaluationId]) -> Self {
        Self { service, cursors: ids.iter().map(|id| (*id, Cursor::default())).collect() }
    }

    /// Returns what was written since the last call, with a notice in place of what was dropped.
    pub fn read_new_output(&mut self) -> String {
        let mut output = String::new();
        for (id, cursor) in &mut self.cursors {
            // An evicted evaluation has no more output.
            let (missed_count, text) = (self.service.lock_registry().get_mut(*id))
                .map(|evaluation| evaluation.output.read_new_text(cursor))
                .unwrap_or_default();
            if missed_count > 0 {
                output += &format!("… {missed_count} lines dropped\n");
            }
            output += &text;
        }
        match take_tail(&output, MAX_MESSAGE_CHARACTERS) {
            (0, _) => output,
            (dropped_count, tail) => format!("{}\n{tail}", format_drop_notice(dropped_count)),
        }
    }
}
