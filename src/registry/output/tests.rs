use proptest::prelude::*;

use super::*;

fn write_text(output: &mut OutputBuffer, thread_id: i64, text: &str) {
    let writer = Writer { id: thread_id, name: format!("thread-{thread_id}").into() };
    output.write(&writer, 0, text, || UNIX_EPOCH);
}

/// Measures the allocations themselves, not the buffer's own accounting.
fn measure_allocated_bytes(output: &OutputBuffer) -> usize {
    let unfinished = output.unfinished.values();
    output.text.capacity()
        + output.spans.capacity() * size_of::<Span>()
        + unfinished.map(|found| size_of_val(found) + found.line.text.capacity()).sum::<usize>()
}

#[test]
fn lines_of_different_threads_are_not_interleaved() {
    let mut output = OutputBuffer::default();
    for (thread_id, text) in [(1, "a"), (2, "b"), (1, "a\n"), (2, "b\nc"), (1, "d")] {
        write_text(&mut output, thread_id, text);
    }
    assert_eq!(output.read_text(), (0, "aa\nbb\nc\nd".into()));
    let (_, lines) = output.list_lines();
    let lines = Vec::from_iter(lines.iter().map(|line| format!("{} {}", line.thread, line.text)));
    assert_eq!(lines, ["thread-1 aa\n", "thread-2 bb\n", "thread-2 c", "thread-1 d"]);
}

#[test]
fn forty_thousand_empty_lines_retain_about_32_kib() {
    let mut output = OutputBuffer::default();
    (0..40_000).for_each(|_| write_text(&mut output, 1, "\n"));
    assert_eq!(output.read_text(), (40_000 - 32_768, "\n".repeat(32_768)));
    assert!(measure_allocated_bytes(&output) <= 33 * 1024);
}

#[test]
fn overhead_is_bounded_when_every_line_has_its_own_thread() {
    for text in ["\n", "x"] {
        let mut output = OutputBuffer::default();
        (0..40_000).for_each(|thread_id| write_text(&mut output, thread_id, text));
        let (dropped_characters, lines) = output.list_lines();
        assert_eq!(dropped_characters as usize + lines.len(), 40_000);
        assert!(lines.len() > 500);
        // A deque's capacity is up to twice its length.
        assert!(measure_allocated_bytes(&output) <= 2 * MAX_OVERHEAD_BYTES);
    }
}

proptest! {
    #![proptest_config(crate::create_proptest_config(64))]

    #[test]
    fn keeps_a_bounded_tail_and_counts_the_rest(
        writes in prop::collection::vec(("[aé😀\n]{0,6}", 1..9000usize), 0..12)
    ) {
        let (mut output, mut written) = (OutputBuffer::default(), String::new());
        for (text, repeat_count) in writes {
            write_text(&mut output, 1, &text.repeat(repeat_count));
            written.push_str(&text.repeat(repeat_count));
        }
        let (dropped, retained) = output.read_text();
        prop_assert!(retained.len() <= OUTPUT_BUFFER_BYTES && written.ends_with(&retained));
        prop_assert_eq!(dropped as usize + retained.chars().count(), written.chars().count());
        prop_assert_eq!(dropped == 0, written.len() <= OUTPUT_BUFFER_BYTES);
    }

    #[test]
    fn each_cursor_reads_everything_once(
        writes in prop::collection::vec(("[aé😀\n]{0,6}", any::<[bool; 2]>()), 0..40)
    ) {
        let (mut output, mut written) = (OutputBuffer::default(), String::new());
        let mut readers = <[(Cursor, String); 2]>::default();
        for (text, reads) in writes.into_iter().chain([(String::new(), [true; 2])]) {
            write_text(&mut output, 1, &text);
            written.push_str(&text);
            for ((cursor, read_text), _) in readers.iter_mut().zip(reads).filter(|(_, reads)| *reads) {
                read_text.push_str(&output.read_new_text(cursor).1);
            }
        }
        prop_assert_eq!([&readers[0].1, &readers[1].1], [&written; 2]);
    }
}
