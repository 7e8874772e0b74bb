use std::time::SystemTime;

use expect_test::expect;

use super::*;
use crate::protocol::result::{Completion, ResultMetadata, SessionStart, Status};
use crate::registry::Outcome;

const MAX_CHARACTERS: usize = 48_000;
const LARGE_ID: u64 = 1_000_000;

fn build_outcome(status: Status, text: &str) -> Option<Outcome> {
    Some(Outcome { status, text: text.into(), at: SystemTime::UNIX_EPOCH })
}

/// Returns as many notifications as one response can carry.
fn build_full_notifications() -> ResultMetadata {
    let list_ids = |count| Vec::from_iter(LARGE_ID..LARGE_ID + count);
    let completions =
        list_ids(200).into_iter().map(|id| Completion { id, status: Status::Cancelled });
    ResultMetadata {
        session: "s".repeat(64),
        started: Some(SessionStart::Adopted),
        notes: vec![truncate_note(&"n".repeat(1_000)); 3],
        settled: completions.collect(),
        unanswered: list_ids(100),
        evicted: list_ids(200),
        dropped: list_ids(200),
        deferred: Some(1),
        ..ResultMetadata::default()
    }
}

#[test]
fn the_footer_names_each_kind_of_notification() {
    let metadata = ResultMetadata {
        id: Some(12),
        status: Some(Status::Done),
        ns: Some("app\n;; id 99".into()),
        session: "kqzvtbmd".into(),
        outliving: [(12, 2)].into(),
        settled: vec![Completion { id: 9, status: Status::Failed }],
        evicted: vec![1, 2, 3, 4],
        released: vec![3],
        discarded: vec![4],
        dropped: vec![5],
        ..ResultMetadata::default()
    };
    expect![[r#"
        ;; id 12 · done · ns app ;; id 99 · session kqzvtbmd
        ;; outliving — eval 12 has 2 futures, threads or tasks still running · to stop: cancel {"ids": [12]}
        ;; settled — 9 failed
        ;; evicted — already read, and no longer kept for __r/res: ids 1, 2
        ;; released — already read, and freed because the heap was nearly full: id 3
        ;; discarded — freed by a cancel with force: id 4
        ;; dropped — the heap was nearly full, so only the printed text is kept, which await shows: id 5"#]]
    .assert_eq(&render_footer(&metadata));
}

#[test]
fn the_largest_eval_result_fits() {
    let long_text = "x".repeat(100_000);
    let snapshot = EvaluationSnapshot {
        id: LARGE_ID,
        outcome: build_outcome(Status::Done, &long_text),
        location: None,
        namespace: long_text.clone(),
        forms: 2,
        outliving_count: 1,
        notes: vec![long_text.clone(); 7],
        dropped_characters: 0,
        output: long_text,
    };
    let (text, _) = render_evaluation(snapshot, build_full_notifications());
    assert!(text.chars().count() < MAX_CHARACTERS && text.contains("earlier characters dropped"));
}

#[test]
fn the_largest_report_fits() {
    let long_text = "x".repeat(20_000);
    for statuses in [[Status::Done, Status::Cancelled], [Status::Running, Status::Cancelled]] {
        let rows = (LARGE_ID..).zip(statuses.into_iter().cycle()).take(2_000);
        let rows = Vec::from_iter(rows.map(|(id, status)| ReportRow {
            id,
            outcome: build_outcome(status, &long_text).filter(|_| status != Status::Running),
            outliving_count: 1,
            is_previewed: status != Status::Cancelled,
            notes: vec![long_text[..1_000].to_owned(); 6],
            location: long_text.clone(),
            output: long_text.clone(),
        }));
        let (text, metadata) = render_report(&rows, Vec::new(), build_full_notifications());
        assert!(text.chars().count() < MAX_CHARACTERS, "{}", text.chars().count());
        assert!(text.contains("960 previews elided"));
        assert_eq!(metadata.statuses.unwrap().len(), 2_000);
    }
}
