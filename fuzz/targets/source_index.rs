//! The reader and the analyzer of Clojure source, and the queries on their result.

#![no_main]

#[allow(unused_imports, reason = "the target uses only some entry points")]
#[path = "../../src/clojure/source/mod.rs"]
mod source;

use std::sync::Arc;

use source::{FormQuery, LoadGraph, Project, ProjectFile, RenameKind, Seed, SourceFile, TestIndex};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let source = Arc::new(SourceFile::parse(format!("(ns a) (def x)\n{text}").into()));
    let files =
        [ProjectFile { name: "a.clj".into(), path: "/a.clj".into(), source, is_writable: true }];
    let (file, project) = (&files[0], Project::new(&files));
    let query = FormQuery { name: "x".into(), line: Some(2), column: Some(3), is_site: false };
    std::hint::black_box((
        file.describe_error(),
        source::list_entries(file),
        source::find_form(&file.source, Some(&file.source), &query),
        source::find_var_usages(&project, &["a/x".into()]),
        source::find_differences(&project, 0, None),
        LoadGraph::new(&project, &[], |_| Vec::new()).sort(&["a"]).is_ok(),
        TestIndex::new(&project).find_affected_tests(&[Seed {
            sym: "a/x".into(),
            file: None,
            line: None,
        }]),
    ));
    for (kind, old, new) in [
        (RenameKind::Var, "a/x", "y"),
        (RenameKind::Keyword, "a/k", "a/j"),
        (RenameKind::Namespace, "a", "b"),
    ] {
        if let Ok(plan) = source::plan_rename(&project, kind, old, new) {
            source::apply_edits(&file.source, plan.edits.iter().collect()).unwrap();
        }
    }
});
