//! HotSpot's attach protocol. A marker file and SIGQUIT make the JVM open a Unix socket, which
//! accepts one request a connection. SIGQUIT kills a process that does not handle it, and makes a
//! JVM that has attach disabled print a thread dump, so both cases are checked first.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, getegid, geteuid};
use tempfile::TempPath;

use super::jvm::Jvm;
use super::{os, process};

/// Longer than the agent waits for a Clojure that is still starting.
pub const RESPONSE_TIMEOUT: Duration = Duration::from_secs(75);
const STARTUP_TIMEOUT: Duration = Duration::from_secs(2);
const SOCKET_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const MAX_READ_BYTES: u64 = 4 * 1024 * 1024;
const RESTART_HINT: &str = "Restart it without that flag, or under `fusee run`";

pub struct AttachConnection {
    stream: UnixStream,
    socket_path: PathBuf,
}

impl AttachConnection {
    /// Connects to the attach listener of `jvm`. Sends at most one signal to start it.
    pub fn open(jvm: &Jvm) -> Result<Self> {
        let (pid, group_id) = (jvm.pid, jvm.group_id);
        ensure!(!jvm.is_suspended, "it is suspended. Resume it with `fg` or `kill -CONT {pid}`");
        ensure!(
            group_id == getegid().as_raw(),
            "it accepts attach only from its own group. Use sudo -g '#{group_id}' fusee ..."
        );
        // A second signal, from a concurrent `fusee attach`, would print a thread dump in the host.
        let attach_lock = File::open(jvm.create_private_directory(&jvm.state_directory)?)?;
        attach_lock.lock()?;
        let socket_path = get_attach_file(jvm, ".java_pid")?;
        if let Some(connection) = Self::connect(&socket_path) {
            return Ok(connection);
        }
        // A JVM that is still starting has no handler yet.
        let handler =
            poll_until(STARTUP_TIMEOUT, || jvm.process.handles_attach_signal().then_some(()));
        ensure!(
            !is_attach_disabled(jvm),
            "attach is disabled by -XX:+DisableAttachMechanism. {RESTART_HINT}"
        );
        if handler.is_none() {
            return Self::connect(&socket_path).context(
                "it does not handle SIGQUIT, which attach needs and which would kill it. \
                 Restart it on JDK 17 or later without -Xrs, or under `fusee run`",
            );
        }
        let _marker = create_marker(get_attach_file(jvm, ".attach_pid")?)?;
        process::send_signal(pid, Signal::QUIT).context("cannot send SIGQUIT to it")?;
        poll_until(SOCKET_TIMEOUT, || Self::connect(&socket_path)).with_context(|| {
            format!(
                "it opened no attach socket in {SOCKET_TIMEOUT:?}. The likely cause is \
                 -XX:+DisableAttachMechanism; each attempt then prints a thread dump in its log. \
                 {RESTART_HINT}. Otherwise it is stalled, or {} was deleted",
                socket_path.display()
            )
        })
    }

    fn connect(socket_path: &Path) -> Option<Self> {
        // Any user can create a file in /tmp.
        let metadata = fs::symlink_metadata(socket_path).ok()?;
        let is_own_socket =
            metadata.file_type().is_socket() && metadata.uid() == geteuid().as_raw();
        // The connection fails if the JVM is not listening yet, or an earlier one left the socket.
        let stream = is_own_socket.then(|| UnixStream::connect(socket_path))?.ok()?;
        Some(Self { stream, socket_path: socket_path.to_owned() })
    }

    /// `library` and `argument` are paths in the JVM's file system.
    pub fn load_agent(mut self, library: &Path, argument: &Path) -> Result<()> {
        let [library, argument] = [library, argument].map(|path| path.as_os_str().as_bytes());
        // The protocol version, the operation and its three arguments; `true` means absolute path.
        let request = [b"1".as_slice(), b"load", library, b"true", argument, b""].join(&0);
        let deadline = Instant::now() + SOCKET_TIMEOUT;
        let mut response = self.send_request(&request)?;
        // The listener starts before the JVM has finished starting, and serves one request a connection.
        while response.contains("only permitted in the live phase") && Instant::now() < deadline {
            thread::sleep(RETRY_INTERVAL);
            self = Self::connect(&self.socket_path).context("it exited while it was starting")?;
            response = self.send_request(&request)?;
        }
        match response.split_once('\n').map(|(_, text)| text.trim()) {
            Some("return code: 0") => Ok(()),
            Some(text) if text.contains("EnableDynamicAgentLoading") => {
                bail!("attach is disabled by -XX:-EnableDynamicAgentLoading. {RESTART_HINT}")
            }
            Some(text) => bail!("it did not load the library: {text:.1000}"),
            None => bail!("it exited before it responded"),
        }
    }

    fn send_request(&mut self, request: &[u8]) -> Result<String> {
        self.stream.set_read_timeout(Some(RESPONSE_TIMEOUT))?;
        let response = self.stream.write_all(request).and_then(|()| read_bounded(&self.stream));
        Ok(String::from_utf8_lossy(&response.context("the JVM did not respond")?).into_owned())
    }
}

/// Reads a file that the JVM's user controls, which may be a FIFO or a device.
pub fn read_untrusted_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    match file.metadata()?.is_file() {
        true => read_bounded(file),
        false => Err(io::Error::other("not a regular file")),
    }
}

fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn get_attach_file(jvm: &Jvm, prefix: &str) -> Result<PathBuf> {
    let name = format!("{prefix}{}", jvm.isolation.inner_pid);
    Ok(jvm.resolve_path(os::get_attach_directory()?.join(name)))
}

fn create_marker(path: PathBuf) -> Result<TempPath> {
    if let Err(error) = fs::remove_file(&path) {
        tracing::debug!(?path, %error, "no earlier attach marker was removed");
    }
    File::create_new(&path).with_context(|| format!("cannot create {}", path.display()))?;
    Ok(TempPath::try_from_path(path)?)
}

fn poll_until<T>(timeout: Duration, attempt: impl Fn() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + timeout;
    loop {
        match attempt() {
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(2)),
            outcome => return outcome,
        }
    }
}

fn is_attach_disabled(jvm: &Jvm) -> bool {
    read_attach_capability(jvm).map(|capability| capability == b'0').unwrap_or_else(|| {
        let read_file = |path: &str| {
            // An options file that cannot be read contributes no flags.
            let bytes = read_untrusted_file(&jvm.resolve_path(path)).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        jvm.command.enables_flag("DisableAttachMechanism", &read_file)
    })
}

/// Returns the first digit of a counter in the JVM's performance data, which reflects the flag
/// wherever it was set. `-XX:-UsePerfData` and `-XX:+PerfDisableSharedMem` remove that file.
fn read_attach_capability(jvm: &Jvm) -> Option<u8> {
    const COUNTER: &[u8] = b"sun.rt.jvmCapabilities\0";
    let path =
        jvm.mapped_files.iter().find(|path| path.to_string_lossy().contains("/hsperfdata_"))?;
    // If the counters cannot be read, the caller falls back to the command line.
    let data = read_untrusted_file(&jvm.resolve_path(path)).ok()?;
    let start = data.windows(COUNTER.len()).position(|window| window == COUNTER)?;
    data[start + COUNTER.len()..].iter().copied().find(|byte| *byte != 0)
}
