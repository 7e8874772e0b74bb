//! `fusee cancel`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use fusee::protocol::result::{EvaluationId, ResultMetadata, Status};
use fusee::tools::render_footer;
use serde_json::json;

use crate::client::connection::Connection;
use crate::client::target::Target;
use crate::client::tool_call::{ToolResult, call_tool};

/// Stop running evals
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fusee cancel 12 --force")]
pub struct Cancel {
    /// The evals to stop
    #[arg(required = true, value_name = "ID", value_delimiter = ',')]
    ids: Vec<EvaluationId>,
    /// Stop them anywhere, at the risk of leaving the host's state half changed
    #[arg(long)]
    force: bool,
    /// The session to call from [default: a new one]
    #[arg(long, env = "FUSEE_SESSION", value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    target: Target,
}

pub struct CancelReport {
    pub text: String,
    /// Whether the evals have settled, and none of their work still runs.
    pub is_stopped: bool,
}

impl Cancel {
    pub async fn run(self) -> Result<ExitCode> {
        let connection = self.target.connect()?;
        let report =
            cancel_evaluations(&connection, &self.ids, self.force, self.session.as_deref()).await?;
        writeln!(io::stdout(), "{}", report.text)?;
        Ok(if report.is_stopped { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// The default `session` is a new one, since the endpoint rejects ids from a session it has not seen.
pub async fn cancel_evaluations(
    connection: &Connection,
    ids: &[EvaluationId],
    force: bool,
    session: Option<&str>,
) -> Result<CancelReport> {
    let arguments = json!({"ids": ids, "force": force, "session": session.unwrap_or("new")});
    let ToolResult { text, metadata } =
        call_tool(connection, "cancel", arguments, None, |_| ()).await?;
    let Some(statuses) = &metadata.statuses else { bail!(text) };
    let is_stopped =
        metadata.outliving.is_empty() && statuses.values().all(|status| *status != Status::Running);
    let body = text.strip_suffix(&render_footer(&metadata)).unwrap_or(&text).trim_end();
    // The footer's first line and `started` contain a session handle, which a shell does not need.
    let footer = render_footer(&ResultMetadata { started: None, ..metadata });
    let lines: Vec<_> = body.lines().chain(footer.lines().skip(1)).collect();
    Ok(CancelReport { text: lines.join("\n").replace("`force: true`", "`--force`"), is_stopped })
}
