//! Control messages, which open and close the endpoint. They travel as JSON through
//! `names::CONTROL`, so the copy of the library that a JVM loaded first executes them.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::protocol::options::Options;

/// Incremented when a command or a reply changes incompatibly. `jvm/core` sends the same number.
pub const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Message<Body> {
    version: u32,
    command: Body,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    /// Opens the endpoint, unless one is open.
    Start(Options),
    /// With `revert`, also restores the definitions that evals changed.
    Stop {
        revert: bool,
    },
    Status,
    Capacity(NonZeroUsize),
}

impl Command {
    pub fn encode(&self) -> String {
        serde_json::json!(Message { version: VERSION, command: self }).to_string()
    }

    /// The error is a message for the sender, which may be another release of Fusee.
    pub fn decode(json: &str) -> Result<Self, String> {
        const RELEASE: &str = env!("CARGO_PKG_VERSION");
        let message: Message<serde_json::Value> = serde_json::from_str(json).map_err(|_| {
            format!(
                "this JVM holds Fusee {RELEASE}, which is newer than the sender. Upgrade the sender"
            )
        })?;
        if message.version != VERSION {
            return Err(format!(
                "this JVM holds Fusee {RELEASE}, with control protocol {VERSION}, and the sender uses \
                 protocol {}. Use that release of Fusee, or restart the JVM",
                message.version
            ));
        }
        serde_json::from_value(message.command)
            .map_err(|error| format!("bad option: {error} (this JVM holds Fusee {RELEASE})"))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    /// The endpoint as the command left it, if one is open.
    Endpoint(Option<EndpointStatus>),
    /// The endpoint is closed. Each line describes a change or running work that remains.
    Stopped(Vec<String>),
    /// Its encoding is the same in every version.
    Error(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct EndpointStatus {
    pub url: String,
    pub port: u16,
    pub pid: u32,
    pub version: String,
    pub describe: Option<String>,
    pub token_file: PathBuf,
    pub capacity: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_another_version_is_rejected_with_both_versions() {
        assert_eq!(Command::decode(&Command::Status.encode()), Ok(Command::Status));
        let error = Command::decode(r#"{"version": 99, "command": {"new": 1}}"#).unwrap_err();
        assert!(error.contains("control protocol 1") && error.contains("protocol 99"), "{error}");
        assert!(Command::decode(r#""status""#).unwrap_err().contains("newer than the sender"));
    }
}
