//! `fusee serve`.

use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use fusee::platform::process;
use fusee::protocol::options::Options;

use crate::client::launcher::{ChildJvm, Launcher};
use crate::client::target::Target;
use crate::stdio::{Relay, Selector};

/// Start a JVM with the endpoint, on this directory's project or on plain Clojure
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fusee serve -A:dev:test -J-Xmx2g
  fusee serve --classpath app.jar --port 0
  claude mcp add fusee -- fusee serve --stdio -A:dev")]
pub struct Serve {
    #[command(flatten)]
    launcher: Launcher,
    /// Serve MCP on stdin and stdout; the JVM prints to stderr, and the port defaults to a free one
    #[arg(long)]
    stdio: bool,
    #[command(flatten)]
    options: Options,
}

impl Serve {
    pub fn run(mut self) -> Result<ExitCode> {
        if self.stdio {
            self.options.port.get_or_insert(0);
            return crate::block_on(serve_stdio(self.launcher.build_command(self.options)?));
        }
        // This process becomes the JVM, so terminating one terminates the other.
        let mut command = self.launcher.build_command(self.options)?;
        let error = process::exec(&mut command);
        Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
    }
}

async fn serve_stdio(command: Command) -> Result<ExitCode> {
    let termination = process::listen_for_termination()?;
    let mut child = ChildJvm::spawn(command)?;
    let relay = Relay::new(Selector::for_target(Target::from_pid(child.pid)));
    let serving = async {
        if let Err(status) = child.wait_for_endpoint().await? {
            return Ok(process::get_exit_code(status));
        }
        tokio::select! {
            status = child.wait_for_exit() => Ok(process::get_exit_code(status?)),
            outcome = relay.run() => outcome.map(|()| ExitCode::SUCCESS),
        }
    };
    let outcome = tokio::select! {
        outcome = serving => outcome,
        () = termination => Ok(ExitCode::SUCCESS),
    };
    child.stop().await?;
    outcome
}
