//! The endpoint's options, and the tools' arguments.

#![no_main]

#[path = "../../src/tools/arguments.rs"]
mod arguments;
#[path = "../../src/protocol/options.rs"]
mod options;
#[path = "../../src/text/truncate.rs"]
mod text;

use std::sync::LazyLock;

use serde_json::{Map, Value};

/// The part of `tools::RequestError` that `arguments` uses.
enum RequestError {
    InvalidArguments(String),
}

static SCHEMAS: LazyLock<[Map<String, Value>; 3]> = LazyLock::new(|| {
    [
        include_str!("../../schemas/eval.json"),
        include_str!("../../schemas/await.json"),
        include_str!("../../schemas/cancel.json"),
    ]
    .map(|schema| serde_json::from_str(schema).unwrap())
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    let as_bind = options::Options { bind: Some(text.to_owned()), ..Default::default() };
    for options in serde_json::from_str(text).into_iter().chain([as_bind]) {
        assert!(!options.resolve_address(Vec::new).is_ok_and(|address| address.is_unspecified()));
        assert!(!options.get_description().is_ok_and(|line| line.unwrap_or("").contains('\n')));
    }
    let as_values =
        ["await", "ids", "force"].map(|name| Map::from_iter([(name.into(), text.into())]));
    for given in serde_json::from_str(text).into_iter().chain(as_values) {
        for schema in &*SCHEMAS {
            let _ = arguments::parse_arguments::<Value>(schema, given.clone());
        }
    }
});
