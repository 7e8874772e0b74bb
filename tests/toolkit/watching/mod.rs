//! Watches, redefinitions and patches, in a directly linked host that was running before Fusee loaded.

pub mod depot;
mod options;
mod patching;
mod stress;
mod targets;

use crate::support::{Client, Host, Launch};

fn launch_depot() -> Launch {
    Launch::new()
        .classpath(&*depot::CLASSES)
        .jvm_option("-Xverify:all")
        .before("(require 'depot.web) (depot.web/start-traffic!)")
}

/// Returns a client whose session has the aliases `p` and `web`, and the functions of `helpers.clj`.
async fn connect(host: &Host) -> Client {
    let client = host.connect_client().await;
    client.eval_value(include_str!("helpers.clj")).await;
    client
}

enum Expected {
    /// The printed value.
    Value(&'static str),
    /// A part of the result's text, for code that succeeds.
    Text(&'static str),
    /// A part of an error that has no stack trace.
    Rejection(&'static str),
}

/// Evaluates the cases in order, and reports every mismatch.
async fn check_cases(client: &Client, cases: &[(&str, Expected)]) {
    let mut mismatches = String::new();
    for (code, expected) in cases {
        let result = client.eval(code).await;
        let (is_match, expected) = match *expected {
            Expected::Value(value) => (result.metadata["value"] == value, value),
            Expected::Text(text) => (!result.is_error && result.text.contains(text), text),
            Expected::Rejection(cause) => {
                let error = result.metadata["error"].as_str().unwrap_or_default();
                (error.contains(cause) && error.trim().lines().count() <= 2, cause)
            }
        };
        if !is_match {
            mismatches += &format!("\n{code}\nexpected: {expected}\nactual: {}\n", result.text);
        }
    }
    assert!(mismatches.is_empty(), "{mismatches}");
}
