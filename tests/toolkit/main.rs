//! The toolkit, through MCP against real JVMs. Checks of one topic share a JVM.

#[path = "../support/mod.rs"]
mod support;

mod callers;
mod diagnosis;
mod finding;
mod inspection_printing;
mod libraries;
mod manual;
mod project;
mod reading;
mod refactoring;
mod reloading;
mod shape;
mod shop;
mod testing;
mod watching;

use std::path::{Path, PathBuf};

use support::{Client, Launch, assert_contains};

fn get_repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A host that has loaded the `bank` fixtures.
fn launch_bank() -> Launch {
    Launch::new()
        .classpath(get_repository_path("tests/toolkit/fixtures"))
        .before("(require 'bank.callers)")
}

async fn assert_value(client: &Client, code: &str, expected: &str) {
    assert_eq!(client.eval_value(code).await, expected, "{code}");
}

/// Returns the output of code that must succeed.
async fn get_output(client: &Client, code: &str) -> String {
    let result = client.eval(code).await;
    assert_eq!(result.get_status(), "done", "{code}\n{}", result.text);
    result.get_output().to_owned()
}

/// The code must fail with no frames: a line that names the cause, and one for the form.
async fn assert_rejected(client: &Client, code: &str, cause: &str) {
    let error = client.eval_error(code).await;
    assert_contains(&error, cause);
    assert!(error.trim().lines().count() <= 2, "{code}\n{error}");
}
