//! Evaluating, output, sessions, tasks and stopping, through MCP against real JVMs.

#[path = "../support/mod.rs"]
mod support;

mod calls;
mod cancellation;
mod delimiters;
mod documentation;
mod evaluating;
mod failures;
mod guards;
mod heap_guard;
mod lazy_seqs;
mod loading;
mod outliving;
mod output;
mod quiescent;
mod retention;
mod sessions;
mod startup;
mod stress;
mod tasks;
mod values;

use support::Client;

/// Evaluates each row's code, and compares the printed value.
async fn check_values(client: &Client, rows: &[(&str, &str)]) {
    for (code, expected) in rows {
        assert_eq!(&client.eval_value(code).await, expected, "{code}");
    }
}
