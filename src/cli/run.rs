//! `fusee run`. The user's command replaces this process, so its signals, streams and exit status
//! need no forwarding. The JVM loads the library as an agent.

use std::ffi::OsString;
use std::process::{Command, ExitCode};
use std::{env, io};

use anyhow::{Result, ensure};
use fusee::platform::{listener, process, state_directory};
use fusee::protocol::control;
use fusee::protocol::options::Options;
use serde_json::json;

use crate::client::embedded;
use crate::client::endpoint::list_given_options;

/// Run a command unchanged, with the endpoint inside the application's JVM
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fusee run -- clojure -M:dev
  fusee run -- lein run
  fusee run --port 7900 --describe 'Billing, staging' -- java -jar app.jar")]
pub struct Run {
    #[command(flatten)]
    options: Options,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        check_options(&self.options)?;
        let mut tool_options = env::var_os("JAVA_TOOL_OPTIONS").unwrap_or_default();
        if !tool_options.is_empty() {
            tool_options.push(" ");
        }
        tool_options.push(build_agent_option(self.options)?);
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).env("JAVA_TOOL_OPTIONS", tool_options);
        let error = process::exec(&mut command);
        eprintln!("fusee: cannot run {}: {error}", self.command[0].display());
        // The exit codes that a shell uses.
        Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }))
    }
}

/// The application continues if its endpoint fails to open, so errors are detected beforehand.
fn check_options(options: &Options) -> Result<()> {
    options.get_description()?;
    listener::bind(options).map_err(anyhow::Error::from_boxed)?;
    // The endpoint creates a missing token file.
    if let Some(path) = options.token_file.as_ref().filter(|path| path.exists()) {
        state_directory::read_token(path)?;
    }
    Ok(())
}

/// The agent removes exactly this text from the application's environment.
fn build_agent_option(options: Options) -> Result<String> {
    let library =
        embedded::extract_library(&state_directory::ensure_exists()?)?.display().to_string();
    ensure!(
        !library.contains(['"', '=']),
        "a JVM cannot load {library}, whose path contains \" or =. Set FUSEE_HOME to another directory"
    );
    // The JVM prints the option on stderr, so it omits the defaults.
    let command = json!({"start": list_given_options(options)?});
    let message = json!({"version": control::VERSION, "command": command}).to_string();
    let argument = String::from_iter(form_urlencoded::byte_serialize(message.as_bytes()));
    Ok(format!("\"-agentpath:{library}={argument}\""))
}
