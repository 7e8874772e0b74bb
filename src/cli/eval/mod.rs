//! `fusee eval`.

mod progress;
mod source;

use std::io::{self, Write};
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use fusee::protocol::result::{EvaluationId, Status};
use fusee::tools::render_footer;
use futures::FutureExt;
use futures::future::maybe_done;
use parking_lot::Mutex;
use progress::ProgressWriter;
use serde_json::{Value, json};
use source::{Code, Source};
use tokio::signal::ctrl_c;
use tokio::sync::SetOnce;
use tokio::time::interval;

use crate::cancel::cancel_evaluations;
use crate::client::connection::Connection;
use crate::client::target::Target;
use crate::client::tool_call::{Progress, ToolResult, call_tool};

/// The longest `await` that the endpoint accepts.
const MAX_AWAIT_MILLISECONDS: u64 = 24 * 60 * 60 * 1000;
const CLOCK_INTERVAL: Duration = Duration::from_millis(250);
const INTERRUPTED_EXIT_CODE: u8 = 130;

/// Evaluate code: the value goes to stdout, its output and any failure to stderr
#[derive(clap::Args)]
#[command(after_help = "Examples:
  fusee eval '(count @app.db/users)'
  fusee eval --ns app.web patch.clj
  echo '(__r/manual)' | fusee eval --url 7900

Exit status: 0 with a value, 1 on failure, 130 after Ctrl-C, which cancels the eval.")]
pub struct Eval {
    #[command(flatten)]
    source: Source,
    /// Namespace to evaluate in; the session stays there afterwards
    #[arg(long)]
    ns: Option<String>,
    /// Stop waiting after this long, and leave the eval running
    #[arg(long = "await", value_name = "MILLISECONDS", default_value_t = MAX_AWAIT_MILLISECONDS, hide_default_value = true)]
    timeout: u64,
    /// The session, which keeps the namespace and definitions from call to call
    #[arg(long, env = "FUSEE_SESSION", value_name = "NAME", default_value = "cli")]
    session: String,
    #[command(flatten)]
    target: Target,
}

impl Eval {
    pub async fn run(self) -> Result<ExitCode> {
        let Code { text, file_name } = self.source.read()?;
        let mut arguments = json!({"code": text, "await": self.timeout, "session": self.session});
        if let Some(namespace) = self.ns {
            arguments["ns"] = namespace.into();
        }
        let call = EvalCall {
            target_option: self.target.format_option()?,
            connection: self.target.connect()?,
            writer: Mutex::new(ProgressWriter::new()),
            id: SetOnce::new(),
        };
        let mut result = pin!(call.wait_for_result(arguments, file_name.as_deref()));
        tokio::select! {
            // The handler is installed before the request is sent, so Ctrl-C never orphans the eval.
            biased;
            signal = ctrl_c() => signal?,
            result = &mut result => return call.print_result(result?),
        }
        tokio::select! {
            outcome = call.cancel(result) => outcome?,
            _ = ctrl_c() => call.writer.lock().print_note(";; no longer waiting; it may still be running"),
        }
        Ok(ExitCode::from(INTERRUPTED_EXIT_CODE))
    }
}

struct EvalCall {
    connection: Connection,
    /// The option that suggested commands need, since ids are unique only within one JVM.
    target_option: String,
    writer: Mutex<ProgressWriter>,
    id: SetOnce<EvaluationId>,
}

impl EvalCall {
    async fn wait_for_result(
        &self,
        arguments: Value,
        file_name: Option<&str>,
    ) -> Result<ToolResult> {
        let on_progress = |progress: Progress| match progress {
            Progress::Started(id) => {
                self.id.set(id).unwrap_or_else(|_| tracing::debug!(id, "duplicate id"))
            }
            Progress::Message(message) => self.writer.lock().print_progress(message),
        };
        let mut result =
            pin!(call_tool(&self.connection, "eval", arguments, file_name, on_progress));
        let mut clock = interval(CLOCK_INTERVAL);
        loop {
            tokio::select! {
                result = &mut result => {
                    self.writer.lock().erase_clock();
                    return result;
                }
                _ = clock.tick() => self.writer.lock().update_elapsed_time(),
            }
        }
    }

    fn print_result(&self, ToolResult { text, metadata }: ToolResult) -> Result<ExitCode> {
        let (Some(id), Some(status)) = (metadata.id, metadata.status) else { bail!(text) };
        let (mut writer, target) = (self.writer.lock(), &self.target_option);
        writer.print_remaining_output(metadata.out.as_deref().unwrap_or_default());
        let detail =
            [&metadata.value, &metadata.error, &metadata.reason].into_iter().flatten().next();
        let detail = detail.map_or("", String::as_str);
        match status {
            Status::Done => writeln!(io::stdout(), "{detail}")?,
            Status::Failed => writer.print_failure(detail),
            Status::Cancelled => writer.print_note(&format!(";; cancelled — {detail}")),
            Status::Running => writer.print_note(&format!(
                ";; running — `fusee eval '@(__r/res {id})'{target}` waits for it, `fusee cancel {id}{target}` stops it"
            )),
        }
        writer.print_note(&render_footer(&metadata));
        Ok(if status == Status::Done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Cancels the eval with a second call. The first stays open, so that the output of `finally`
    /// clauses and the result still arrive.
    async fn cancel(&self, result: impl Future<Output = Result<ToolResult>>) -> Result<()> {
        let mut result = pin!(maybe_done(result));
        let id = tokio::select! {
            biased;
            id = self.id.wait() => Some(*id),
            () = &mut result => self.id.get().copied(),
        };
        if let Some(id) = id {
            let ids = [id];
            let report = tokio::select! {
                report = cancel_evaluations(&self.connection, &ids, false, None) => report?,
                never = result.as_mut().then(|()| std::future::pending()) => never,
            };
            if !report.is_stopped {
                let (text, target) = (report.text, &self.target_option);
                self.writer.lock().print_note(&format!(
                    "{text}\n;; `fusee cancel {id} --force{target}` stops it anywhere, at a risk to the host"
                ));
                return Ok(());
            }
        }
        result.as_mut().await;
        result.take_output().map_or(Ok(()), |result| self.print_result(result?).map(drop))
    }
}
