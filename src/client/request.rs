//! Every operation on a JVM's files and sockets. For a foreign JVM, they run in a helper process.

use anyhow::{Context, Result, ensure};
use fusee::platform::jvm::Jvm;
use fusee::platform::state_directory;
use fusee::protocol::control::Command;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use super::{control, helper};

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Returns an `Option<EndpointStatus>`.
    ReadRecord,
    /// Returns the token, provided that the JVM is listening at `url` now.
    ReadToken { url: String },
    /// Returns a `Reply`.
    Control(Command),
}

impl Request {
    pub fn run<T: DeserializeOwned>(self, jvm: &Jvm) -> Result<T> {
        let response = match jvm.is_foreign() {
            true => helper::run_request(jvm.pid, self)?,
            false => self.run_in_this_process(jvm)?,
        };
        Ok(serde_json::from_value(response)?)
    }

    pub(super) fn run_in_this_process(self, jvm: &Jvm) -> Result<Value> {
        Ok(match self {
            Self::ReadRecord => to_value(jvm.read_endpoint_record())?,
            Self::ReadToken { url } => read_token(jvm, &url)?.into(),
            Self::Control(command) => to_value(control::send_command(jvm, &command)?)?,
        })
    }
}

fn read_token(jvm: &Jvm, url: &str) -> Result<String> {
    let pid = jvm.pid;
    let record = jvm.read_endpoint_record().filter(|record| record.url == url);
    let record = record.with_context(|| format!("JVM {pid} has closed its endpoint at {url}"))?;
    let path = jvm.resolve_path(record.token_file);
    ensure!(
        path.is_file(),
        "the token file {} is missing. `fusee attach {pid}` restores a generated one",
        path.display()
    );
    Ok(state_directory::read_token(&path)?)
}
