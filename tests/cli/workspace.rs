//! A temporary working directory with its own FUSEE_HOME, and the processes started in it.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{
    Client, Revision, assert_contains, assert_lacks, get_clojure_classpath, get_java_path,
    register_state_directory, wait_until,
};

pub const FUSEE: &str = env!("CARGO_BIN_EXE_fusee");
pub const JVM_OPTIONS: [&str; 2] = ["-Xcheck:jni", "-XX:TieredStopAtLevel=1"];
/// The uid and gid of `nobody`.
pub const UNPRIVILEGED_ID: u32 = 65534;
/// Prints `:ready`, and exits when stdin closes.
pub const IDLE_MAIN: [&str; 3] = ["clojure.main", "-e", "(println :ready) (.read System/in)"];

pub struct Workspace {
    directory: TempDir,
    user_id: Option<u32>,
    pub program: PathBuf,
    pub classpath: String,
}

impl Workspace {
    /// Its name has a quote and spaces, since paths reach JVMs through several layers of quoting.
    pub fn new() -> Self {
        Self::with_prefix("a user's ")
    }

    /// For Leiningen's trampoline and the Clojure CLI, which do not quote paths.
    pub fn with_plain_name() -> Self {
        Self::with_prefix("workspace")
    }

    /// Its commands never run as root. Root's files may be unreadable to them, so it holds copies.
    pub fn new_unprivileged() -> Self {
        let workspace = Self::with_plain_name();
        if !geteuid().is_root() {
            return workspace;
        }
        let root = workspace.directory.path();
        let jars = Vec::from_iter(std::env::split_paths(&workspace.classpath));
        assert!(Command::new("cp").arg(FUSEE).args(&jars).arg(root).status().unwrap().success());
        std::os::unix::fs::chown(root, Some(UNPRIVILEGED_ID), Some(UNPRIVILEGED_ID)).unwrap();
        let copies =
            jars.iter().map(|jar| root.join(jar.file_name().unwrap()).display().to_string());
        let (program, classpath) = (root.join("fusee"), Vec::from_iter(copies).join(":"));
        Self { user_id: Some(UNPRIVILEGED_ID), program, classpath, ..workspace }
    }

    fn with_prefix(prefix: &str) -> Self {
        let directory = tempfile::Builder::new().prefix(prefix).tempdir().unwrap();
        Self { directory, user_id: None, program: FUSEE.into(), classpath: get_clojure_classpath() }
    }

    pub fn resolve_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.resolve_path(name).parent().unwrap()).unwrap();
        fs::write(self.resolve_path(name), content).unwrap();
    }

    pub fn build_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        register_state_directory(self.resolve_path("fusee-home"));
        command.current_dir(&self.directory).env("FUSEE_HOME", self.resolve_path("fusee-home"));
        command.env_remove("FUSEE_URL").env_remove("FUSEE_SESSION").env_remove("JAVA_TOOL_OPTIONS");
        command.env("JAVA_CMD", get_java_path()).env("LEIN_HOME", self.resolve_path("lein-home"));
        if let Some(id) = self.user_id {
            command.uid(id).gid(id);
        }
        command
    }

    pub fn build_fusee_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.build_command(&self.program);
        command.args(arguments);
        command
    }

    /// `fusee serve` on the Clojure under test.
    pub fn build_serve_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.build_fusee_command(&["serve", "--classpath", &self.classpath]);
        command.args(JVM_OPTIONS.map(|option| format!("-J{option}"))).args(arguments);
        command
    }

    /// Starts a Clojure JVM without Fusee, which runs `IDLE_MAIN`.
    pub async fn start_clojure(&self, jvm_options: &[&str]) -> Process {
        let mut command = self.build_command(get_java_path());
        command.args(JVM_OPTIONS).args(jvm_options).args(["-cp", &self.classpath]);
        let process = command.args(IDLE_MAIN).start();
        process.wait_for_line(":ready").await;
        process
    }

    /// Attaches to process `pid`, and returns the URL.
    pub async fn attach(&self, pid: &str) -> String {
        self.build_fusee_command(&["attach", pid, "--port", "0"])
            .expect_success()
            .await
            .trim()
            .to_owned()
    }

    /// Returns the row of `fusee ps --json` for process `pid`.
    pub async fn get_ps_row(&self, pid: &str) -> Value {
        let listing = self.build_fusee_command(&["ps", "--json"]).expect_success().await;
        let rows: Vec<Value> = serde_json::from_str(&listing).unwrap();
        rows.into_iter().find(|row| row["pid"] == pid.parse::<u32>().unwrap()).unwrap_or_default()
    }
}

/// The leader of a process group, all of which is killed when this is dropped.
pub struct Process {
    pub child: Child,
    /// Otherwise a thread dump in its output fails the test.
    pub allows_thread_dump: bool,
    logs: TempDir,
}

pub trait RunCommand {
    fn start(&mut self) -> Process;

    /// Returns the stdout of a command that must succeed.
    async fn expect_success(&mut self) -> String {
        let mut process = self.start();
        assert!(process.close_and_wait().await.success(), "{}", process.read_output());
        process.read_stdout()
    }

    /// Asserts that the command exits with status 1 and prints `cause` on stderr.
    async fn expect_failure(&mut self, cause: &str) {
        let mut process = self.start();
        assert_eq!(process.close_and_wait().await.code(), Some(1), "{}", process.read_output());
        assert_contains(&process.read_stderr(), cause);
        assert_eq!(process.read_stdout(), "");
    }
}

impl RunCommand for Command {
    fn start(&mut self) -> Process {
        let logs = TempDir::new().unwrap();
        let create_log = |name| File::create(logs.path().join(name)).unwrap();
        self.stdin(Stdio::piped()).stdout(create_log("stdout")).stderr(create_log("stderr"));
        Process { child: self.process_group(0).spawn().unwrap(), allows_thread_dump: false, logs }
    }
}

impl Process {
    pub fn get_pid(&self) -> String {
        self.child.id().to_string()
    }

    pub fn read_stdout(&self) -> String {
        read_lossy(&self.logs.path().join("stdout"))
    }

    pub fn read_stderr(&self) -> String {
        read_lossy(&self.logs.path().join("stderr"))
    }

    pub fn read_output(&self) -> String {
        self.read_stdout() + &self.read_stderr()
    }

    /// Waits for a line that contains `marker`, and returns the rest of that line.
    pub async fn wait_for_line(&self, marker: &str) -> String {
        wait_until(marker, async || {
            let (has_exited, output) = (!is_running(&self.get_pid()), self.read_output());
            let line = output.split_once(marker).and_then(|(_, rest)| rest.split_once('\n'));
            assert!(line.is_some() || !has_exited, "it exited without printing {marker:?}");
            line.map(|(rest, _)| rest.to_owned())
        })
        .await
    }

    pub async fn wait_for_url(&self) -> String {
        self.wait_for_line("fusee listening on ").await
    }

    pub async fn connect_client(&self) -> Client {
        Client::connect(&self.wait_for_url().await, Revision::Stateless).await
    }

    pub fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes its stdin, and waits for it to exit.
    pub async fn close_and_wait(&mut self) -> ExitStatus {
        drop(self.child.stdin.take());
        self.wait_for_exit().await
    }

    pub async fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("the process exits", async || self.child.try_wait().unwrap()).await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail if the process has exited and been waited for.
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
        let output = self.read_output();
        if std::thread::panicking() {
            eprintln!("output of process {}:\n{output:.3000}", self.get_pid());
        } else {
            let thread_dump = (!self.allows_thread_dump).then_some("Full thread dump");
            let symptoms = ["in native method", "WARNING: JNI", "panicked at"];
            symptoms
                .into_iter()
                .chain(thread_dump)
                .for_each(|symptom| assert_lacks(&output, symptom));
        }
    }
}

/// Returns the status of process `pid`, if it exists.
pub fn get_process_status(pid: &str) -> Option<sysinfo::ProcessStatus> {
    let (mut system, pid) = (sysinfo::System::new().unwrap(), pid.parse().unwrap());
    let details = sysinfo::ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::Some(&[pid]), false, details);
    system.process(pid).map(sysinfo::Process::status)
}

pub fn is_running(pid: &str) -> bool {
    get_process_status(pid).is_some_and(|status| status != sysinfo::ProcessStatus::Zombie)
}

/// Returns a listener and its port, which stays in use until the listener is dropped.
pub fn occupy_port() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    (listener, port)
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
}
