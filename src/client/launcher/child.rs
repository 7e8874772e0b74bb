//! A JVM that is a child of an MCP server on stdio. It never has this process's stdin or stdout,
//! so nothing that it prints reaches the client.

use std::io::{self, PipeReader, Read, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use fusee::platform::jvm::Jvm;
use fusee::platform::process::{self, Watchdog};
use fusee::platform::{endpoint_record, state_directory};
use tokio::process::Child;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::client::endpoint::Endpoint;

/// How long the JVM's shutdown hooks may run.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A process that the JVM started may keep the log's pipe open.
const LOG_CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
const LOG_TAIL_BYTES: usize = 2_000;

pub struct ChildJvm {
    pub pid: u32,
    // Declared first, so it is stopped before the child's pid can be reused.
    _watchdog: Watchdog,
    child: Child,
    log_tail: Option<watch::Receiver<Vec<u8>>>,
}

impl ChildJvm {
    /// The JVM's output goes to this process's stderr.
    pub fn spawn(mut command: Command) -> Result<Self> {
        command.stdout(io::stderr());
        Self::spawn_redirected(command, None)
    }

    /// Like `spawn`, and keeps the end of the output for `read_log`.
    pub fn spawn_with_log(mut command: Command) -> Result<Self> {
        let (reader, writer) = io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        let (sender, receiver) = watch::channel(Vec::new());
        thread::spawn(move || copy_log(reader, &sender));
        Self::spawn_redirected(command, Some(receiver))
    }

    fn spawn_redirected(
        mut command: Command,
        log_tail: Option<watch::Receiver<Vec<u8>>>,
    ) -> Result<Self> {
        process::pass_state_directory(command.stdin(Stdio::null()))?;
        let program = command.get_program().to_owned();
        let child = tokio::process::Command::from(command).kill_on_drop(true).spawn();
        let child = child.with_context(|| format!("cannot run {}", program.display()))?;
        let pid = child.id().context("the JVM has no process id")?;
        Ok(Self { pid, _watchdog: Watchdog::start(pid)?, child, log_tail })
    }

    /// Returns the endpoint once it is open, or the exit status if the JVM exits first.
    pub async fn wait_for_endpoint(&mut self) -> Result<Result<Endpoint, ExitStatus>> {
        let directory = state_directory::ensure_exists()?;
        loop {
            if endpoint_record::read(&directory, self.pid).is_some()
                && let Some(endpoint) = Endpoint::find(&Arc::new(Jvm::find(self.pid)?))
            {
                return Ok(Ok(endpoint));
            }
            if let Ok(status) = timeout(POLL_INTERVAL, self.child.wait()).await {
                return Ok(Err(status?));
            }
        }
    }

    pub async fn wait_for_exit(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Returns the end of the output of a JVM that has exited.
    pub async fn read_log(&mut self) -> String {
        let Some(log_tail) = &mut self.log_tail else { return String::new() };
        if timeout(LOG_CLOSE_TIMEOUT, log_tail.wait_for(|_| false)).await.is_err() {
            tracing::debug!(self.pid, "the log is still open");
        }
        String::from_utf8_lossy(&log_tail.borrow()).trim().to_owned()
    }

    /// Sends SIGTERM, and SIGKILL after `SHUTDOWN_TIMEOUT`.
    pub async fn stop(mut self) -> Result<()> {
        if self.child.try_wait()?.is_none() {
            process::terminate(self.pid)?;
            if timeout(SHUTDOWN_TIMEOUT, self.child.wait()).await.is_err() {
                self.child.kill().await?;
            }
        }
        Ok(())
    }
}

fn copy_log(mut reader: PipeReader, log_tail: &watch::Sender<Vec<u8>>) {
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = reader.read(&mut buffer) {
        // A client may close stderr. The pipe is still drained, or the JVM would block.
        let _ = io::stderr().write_all(&buffer[..length]);
        log_tail.send_modify(|tail| {
            tail.extend(&buffer[..length]);
            tail.drain(..tail.len().saturating_sub(LOG_TAIL_BYTES));
        });
    }
}
