//! The child process through which root reaches another user's JVM, or one in a container.
//!
//! That user controls the JVM's files, and may have planted links or FIFOs among them. The helper
//! enters the JVM's namespaces and takes its user and group before it opens any, so it can do only
//! what that user can. It has no terminal, and its responses have a size limit and a timeout.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow};
use fusee::platform::jvm::Jvm;
use fusee::platform::{attach, process};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;

use super::request::Request;

/// The hidden subcommand that calls `serve`.
pub const SUBCOMMAND: &str = "helper";
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_MESSAGE_BYTES: u64 = 1024 * 1024;

/// The one line that the parent writes to the helper's stdin, which is a socket. The response is one
/// line on the same socket.
#[derive(Serialize, Deserialize)]
enum Job {
    Run(Request),
    /// Forwards each connection to the listener that the helper has as its stdout.
    Forward(SocketAddr),
}

pub fn run_request(pid: u32, request: Request) -> Result<Value> {
    let timeout = match request {
        Request::Control(_) => attach::RESPONSE_TIMEOUT + 2 * READ_TIMEOUT,
        _ => READ_TIMEOUT,
    };
    Helper::start(pid, Stdio::null())?.exchange(&Job::Run(request), timeout)
}

/// A Unix socket that leads to `address` in a JVM's network namespace, until this is dropped.
pub struct Tunnel {
    pub socket_path: PathBuf,
    _helper: Helper,
    _directory: TempDir,
}

impl Tunnel {
    pub fn open(pid: u32, address: SocketAddr) -> Result<Self> {
        let permissions = fs::Permissions::from_mode(0o700);
        let directory =
            tempfile::Builder::new().prefix("fusee").permissions(permissions).tempdir()?;
        let socket_path = directory.path().join("socket");
        let helper = Helper::start(pid, OwnedFd::from(UnixListener::bind(&socket_path)?).into())?;
        helper.exchange(&Job::Forward(address), READ_TIMEOUT)?;
        Ok(Self { socket_path, _helper: helper, _directory: directory })
    }
}

struct Helper {
    child: Child,
    channel: UnixStream,
}

impl Helper {
    fn start(pid: u32, stdout: Stdio) -> Result<Self> {
        let (channel, child_channel) = UnixStream::pair()?;
        let mut command = Command::new(env::current_exe()?);
        process::pass_state_directory(command.env_clear())?;
        command.args([SUBCOMMAND, &pid.to_string()]);
        command.stdin(OwnedFd::from(child_channel)).stdout(stdout).stderr(Stdio::null());
        Ok(Self { child: command.spawn().context("cannot start the helper process")?, channel })
    }

    fn exchange(&self, job: &Job, timeout: Duration) -> Result<Value> {
        self.channel.set_read_timeout(Some(timeout))?;
        write_message(&self.channel, job)?;
        let response: Result<Value, String> = read_message(&self.channel).with_context(|| {
            format!("the helper process exited, or did not respond in {timeout:?}")
        })?;
        response.map_err(|cause| anyhow!(cause))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        if let Err(error) = self.child.kill().and_then(|()| self.child.wait()) {
            tracing::warn!(%error, "cannot stop the helper process");
        }
    }
}

/// The helper's main function. No thread may have been started yet.
pub fn serve(pid: u32) -> Result<()> {
    rustix::process::setsid()?;
    let channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let job = read_message(&channel)?;
    let response = run_job(pid, job).map_err(|error| format!("{error:#}"));
    write_message(&channel, &response)?;
    // Forwarding continues until the parent closes the channel, or exits.
    io::copy(&mut &channel, &mut io::sink())?;
    Ok(())
}

fn run_job(pid: u32, job: Job) -> Result<Value> {
    let mut jvm = Jvm::find(pid)?;
    jvm.enter().with_context(|| format!("cannot take the namespaces and user of JVM {pid}"))?;
    match job {
        Job::Run(request) => request.run_in_this_process(&jvm),
        Job::Forward(address) => {
            let listener = UnixListener::from(io::stdout().as_fd().try_clone_to_owned()?);
            thread::spawn(move || {
                for client in listener.incoming().map_while(Result::ok) {
                    // An error closes the connection, which the parent then reports.
                    thread::spawn(move || forward_connection(&client, address));
                }
            });
            Ok(Value::Null)
        }
    }
}

fn forward_connection(mut client: &UnixStream, address: SocketAddr) -> io::Result<()> {
    let server = TcpStream::connect(address)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        let mut server = &server;
        scope
            .spawn(move || io::copy(&mut client, &mut server).and(server.shutdown(Shutdown::Both)));
        io::copy(&mut server, &mut client).and(client.shutdown(Shutdown::Both))
    })
}

fn write_message(mut channel: &UnixStream, message: &impl Serialize) -> Result<()> {
    Ok(channel.write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
}

fn read_message<T: DeserializeOwned>(channel: &UnixStream) -> Result<T> {
    let mut line = String::new();
    BufReader::new(channel.take(MAX_MESSAGE_BYTES)).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
