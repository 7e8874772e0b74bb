//! Real JVMs with Fusee inside, and rmcp's own client to drive them.

#![allow(dead_code, unused_imports, reason = "each test binary uses its own part")]

mod client;
mod host;
mod token;

use std::time::{Duration, Instant};

pub use client::{Client, Revision, ToolResult};
pub use host::{
    Host, Launch, find_system_jar, get_clojure_classpath, get_java_path, get_jdk_version,
    resolve_maven_jars,
};
pub use token::{find_token, register_state_directory};

/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(90);

/// `TIMEOUT`, unless FUSEE_TEST_TIMEOUT_SECONDS overrides it.
pub fn get_timeout() -> Duration {
    let seconds = std::env::var("FUSEE_TEST_TIMEOUT_SECONDS");
    seconds.map_or(TIMEOUT, |seconds| Duration::from_secs(seconds.parse().unwrap()))
}

/// Polls `condition` until it returns a value.
pub async fn wait_until<T>(description: &str, mut condition: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + get_timeout();
    loop {
        if let Some(found) = condition().await {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {description}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Returns the Clojure code with which a host closes its endpoint, as `fusee detach` does.
pub fn build_stop_call(revert: bool) -> String {
    let message = fusee::protocol::control::Command::Stop { revert }.encode();
    format!("(fusee.jvm.boot.Control/sendJson {})", serde_json::json!(message))
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, unexpected: &str) {
    assert!(!text.contains(unexpected), "did not expect {unexpected:?} in:\n{text}");
}
