//! Sends a control command to a JVM by loading the library into it as an agent.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use fusee::platform::attach::{AttachConnection, read_untrusted_file};
use fusee::platform::jvm::Jvm;
use fusee::platform::state_directory;
use fusee::protocol::control::{Command, Reply};

use super::embedded;

/// The attach protocol carries at most 1,024 bytes in and only a number out, so the command travels
/// in a file, which the agent replaces with its reply.
pub fn send_command(jvm: &Jvm, command: &Command) -> Result<Reply> {
    let library = install_library(jvm)?;
    let connection = AttachConnection::open(jvm)?;
    let directory = jvm.create_private_directory(&jvm.state_directory)?;
    let message_file = tempfile::Builder::new().prefix("attach-").tempfile_in(&directory)?;
    fs::write(&message_file, command.encode())?;
    let file_name = message_file.path().strip_prefix(&directory)?;
    connection.load_agent(&library, &jvm.state_directory.join(file_name))?;
    let reply = read_untrusted_file(message_file.path())?;
    serde_json::from_slice(&reply).context("the JVM wrote no valid reply")
}

/// Returns the path of the extracted library in the JVM's file system.
///
/// A running JVM's environment cannot be changed, so if its state directory cannot hold the
/// library, this process's `FUSEE_HOME` names another directory for it.
fn install_library(jvm: &Jvm) -> Result<PathBuf> {
    let install_in = |directory: PathBuf| {
        let resolved_directory = jvm.create_private_directory(&directory)?;
        let library = embedded::extract_library(&resolved_directory)?;
        anyhow::Ok(directory.join(library.strip_prefix(resolved_directory)?))
    };
    install_in(jvm.state_directory.clone()).or_else(|error| {
        let directory = env::var_os(state_directory::ENVIRONMENT_VARIABLE).ok_or(error)?;
        install_in(std::path::absolute(directory)?)
    })
}
