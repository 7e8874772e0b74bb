//! `fusee token`.

use std::io::{self, Write};

use anyhow::{Context, Result};

use crate::client::target::Target;

/// Print the bearer token of this user's endpoint, for an HTTP client
#[derive(clap::Args)]
#[command(mut_arg("token_file", |argument| argument.hide(true)))]
#[command(after_help = "Example:
  claude mcp add --transport http fusee http://127.0.0.1:7888/mcp \\
    --header \"Authorization: Bearer $(fusee token)\"")]
pub struct Token {
    #[command(flatten)]
    target: Target,
}

impl Token {
    pub fn run(self) -> Result<()> {
        let endpoint = self.target.find_endpoint()?;
        let endpoint = endpoint
            .context("no JVM of this user listens at that URL. `fusee ps` lists endpoints")?;
        Ok(writeln!(io::stdout(), "{}", endpoint.read_token()?)?)
    }
}
