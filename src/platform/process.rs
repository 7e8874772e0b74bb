//! Starting, signalling and terminating processes.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::{env, io};

use rustix::process::{Pid, Signal};
use tokio::signal::unix::{SignalKind, signal};

use super::state_directory::ENVIRONMENT_VARIABLE;

/// Makes a relative `FUSEE_HOME` absolute: a launcher may change directory before it starts the JVM.
pub fn pass_state_directory(command: &mut Command) -> io::Result<()> {
    if let Some(path) = env::var_os(ENVIRONMENT_VARIABLE) {
        command.env(ENVIRONMENT_VARIABLE, std::path::absolute(path)?);
    }
    Ok(())
}

/// Replaces this process with `command`, so it returns only on failure.
pub fn exec(command: &mut Command) -> io::Error {
    pass_state_directory(command).err().unwrap_or_else(|| command.exec())
}

/// Terminates a child when this process exits, even by SIGKILL. Dropping it cancels that.
///
/// It is a shell that waits for the end of a pipe, since macOS has no parent-death signal.
pub struct Watchdog(Child);

impl Watchdog {
    pub fn start(child_pid: u32) -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"read -r line; kill "$0""#, &child_pid.to_string()]);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Err(error) = self.0.kill().and_then(|()| self.0.wait()) {
            tracing::warn!(%error, "cannot stop the watchdog process");
        }
    }
}

pub fn terminate(pid: u32) -> io::Result<()> {
    send_signal(pid, Signal::TERM)
}

pub(super) fn send_signal(pid: u32, signal: Signal) -> io::Result<()> {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(rustix::process::kill_process(pid, signal)?)
}

/// Installs the handlers now, and returns a future that completes on SIGINT or SIGTERM.
pub fn listen_for_termination() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Converts a child's `status` to the exit code that a shell reports.
pub fn get_exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from)
}
