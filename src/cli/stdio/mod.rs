//! `fusee stdio`.

mod local_server;
mod relay;
mod selector;

use anyhow::Result;
use fusee::platform::process;
pub use relay::Relay;
pub use selector::Selector;

use crate::client::project::Project;
use crate::client::target::Target;

/// Serve MCP on stdin and stdout, and find, attach to or start this directory's JVM
#[derive(clap::Args)]
#[command(after_help = "Examples:
  claude mcp add fusee -- fusee stdio
  claude mcp add billing -- fusee stdio --url 7900")]
pub struct Stdio {
    #[command(flatten)]
    target: Target,
}

impl Stdio {
    pub async fn run(self) -> Result<()> {
        let termination = process::listen_for_termination()?;
        let relay = Relay::new(match self.target.is_explicit()? {
            true => Selector::for_target(self.target),
            false => Selector::Project(Project::new(std::env::current_dir()?).into()),
        });
        let outcome = tokio::select! {
            outcome = relay.run() => outcome,
            () = termination => Ok(()),
        };
        if let Selector::Project(mut project) = relay.into_selector() {
            project.stop_child().await?;
        }
        outcome
    }
}
