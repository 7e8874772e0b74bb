//! Thread dumps, heap analysis and profiles.

mod heap;
mod java_host;
mod profiles;
mod threads;
#[path = "../../cli/workspace.rs"]
mod workspace;

use crate::support::Client;

const MAX_RESULT_LENGTH: usize = 4000;

/// Returns the printed value of `code`, whose whole result must be short.
async fn get_short_value(client: &Client, code: &str) -> String {
    let result = client.eval(code).await;
    assert_eq!(result.get_status(), "done", "{code}\n{}", result.text);
    assert!(result.text.chars().count() <= MAX_RESULT_LENGTH, "{code}\n{}", result.text);
    result.metadata["value"].as_str().unwrap().to_owned()
}
