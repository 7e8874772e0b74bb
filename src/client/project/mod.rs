//! Finds, attaches to or starts the JVM of the project in the working directory.

mod candidate;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use candidate::Candidate;
pub use candidate::describe_jvm;
use fusee::platform::jvm::Jvm;
use fusee::protocol::options::Options;
use tokio::task::spawn_blocking;

use super::connection::Connection;
use super::endpoint::Endpoint;
use super::launcher::{ChildJvm, Launcher};

/// Marks a JVM that ends with its MCP client. No one restarts it, so any client may replace it.
const TRANSIENT_OPTION: &str = "-Dfusee.transient=true";
const MAX_LISTED_JVMS: usize = 20;
/// A scan reads every process, which costs more than a small eval.
const MIN_SCAN_INTERVAL: Duration = Duration::from_secs(3);

pub struct Selection {
    pub connection: Arc<Connection>,
    /// Lines for the result's footer.
    pub notes: Vec<String>,
    /// The previous call went to a JVM that has since exited.
    pub is_restarted: bool,
}

pub struct Project {
    directory: PathBuf,
    /// By pid. They are kept, so that a session survives a switch between JVMs.
    connections: HashMap<u32, Arc<Connection>>,
    current_jvm: Option<Arc<Jvm>>,
    /// The JVMs that ran beside `current_jvm`. None of them is its restarted process.
    sibling_pids: HashSet<u32>,
    last_scan_time: Instant,
    /// Another attempt could print another thread dump, so only the `jvm` argument retries.
    attach_errors: HashMap<u32, String>,
    child: Option<ChildJvm>,
}

impl Project {
    pub fn new(directory: PathBuf) -> Self {
        Self {
            directory,
            connections: HashMap::new(),
            current_jvm: None,
            sibling_pids: HashSet::new(),
            last_scan_time: Instant::now(),
            attach_errors: HashMap::new(),
            child: None,
        }
    }

    /// Selects the JVM `requested_pid`, or else that of the previous call, or else the project's.
    pub async fn select(&mut self, requested_pid: Option<u32>) -> Result<Selection> {
        let previous_pid = self.current_jvm.as_ref().map(|jvm| jvm.pid);
        let pid = requested_pid.or(previous_pid);
        let usable =
            pid.and_then(|pid| self.connections.get(&pid)).filter(|known| known.is_usable());
        if let Some(connection) = usable.cloned()
            && let Some(endpoint) = connection.get_endpoint()
        {
            self.current_jvm = Some(endpoint.jvm.clone());
            let mut notes = Vec::new();
            if self.last_scan_time.elapsed() >= MIN_SCAN_INTERVAL {
                notes =
                    self.announce_siblings(&Candidate::list(&self.directory)?, endpoint.jvm.pid);
            }
            if !notes.is_empty() || self.connections.len() > 1 {
                notes.insert(0, format!("using {}", describe_jvm(&endpoint.jvm)));
            }
            return Ok(Selection { connection, notes, is_restarted: false });
        }

        let directory = match (&self.current_jvm, requested_pid) {
            (Some(previous), None) => previous.working_directory.clone(),
            _ => self.directory.clone(),
        };
        let candidates = Candidate::list(&directory)?;
        let chosen = match requested_pid {
            Some(pid) => find_requested(&candidates, pid).map(Some),
            None => self.choose_candidate(&candidates, &directory),
        };
        let chosen = chosen.map_err(|error| anyhow!("{error}{}", format_choices(&candidates)))?;
        let (endpoint, action) = match chosen {
            Some(Candidate { endpoint: Some(endpoint), .. }) => (endpoint.clone(), "using"),
            Some(Candidate { jvm, .. }) => (self.attach(jvm.clone()).await?, "attached to"),
            None => (self.start_jvm().await?, "started"),
        };

        let jvm = endpoint.jvm.clone();
        let mut notes = vec![format!("{action} {}", describe_jvm(&jvm))];
        notes.extend(endpoint.status.describe.iter().map(|text| format!("this system — {text}")));
        self.sibling_pids.clear();
        notes.extend(self.announce_siblings(&candidates, jvm.pid));
        let connection = Arc::new(Connection::to_endpoint(endpoint, None)?);
        let exited_pid = previous_pid.filter(|pid| Jvm::find(*pid).is_err());
        if let Some(pid) = exited_pid {
            self.connections.remove(&pid);
        }
        self.connections.insert(jvm.pid, connection.clone());
        self.current_jvm = Some(jvm);
        Ok(Selection { connection, notes, is_restarted: exited_pid.is_some() })
    }

    pub fn list_connections(&self) -> Vec<Arc<Connection>> {
        self.connections.values().cloned().collect()
    }

    /// Terminates the JVM that `select` started, if any.
    pub async fn stop_child(&mut self) -> Result<()> {
        match self.child.take() {
            Some(child) => child.stop().await,
            None => Ok(()),
        }
    }

    /// Records the `candidates` beside JVM `current_pid`, and returns a note for each new one.
    fn announce_siblings(&mut self, candidates: &[Candidate], current_pid: u32) -> Vec<String> {
        self.last_scan_time = Instant::now();
        let is_new = |other: &&Candidate| {
            other.jvm.pid != current_pid && self.sibling_pids.insert(other.jvm.pid)
        };
        let notes = candidates.iter().filter(is_new).take(MAX_LISTED_JVMS);
        notes
            .map(|other| format!("also running — {other}; pass its pid as `jvm` to use it"))
            .collect()
    }

    /// Returns the JVM in `directory` to use, or `None` if one is to be started.
    fn choose_candidate<'a>(
        &self,
        candidates: &'a [Candidate],
        directory: &Path,
    ) -> Result<Option<&'a Candidate>> {
        let previous = self.current_jvm.as_deref();
        let is_previous =
            |candidate: &&Candidate| previous.is_some_and(|jvm| jvm.pid == candidate.jvm.pid);
        if let Some(same) = candidates.iter().find(is_previous) {
            let pid = same.jvm.pid;
            ensure!(
                same.endpoint.is_some(),
                "the endpoint of JVM {pid} was closed. `fusee attach {pid}` opens it again"
            );
            return Ok(Some(same));
        }
        // After a transient JVM of this project, the choice restarts.
        let exited = previous
            .filter(|jvm| !jvm.command.has_option(TRANSIENT_OPTION) || directory != self.directory);
        let is_eligible = |Candidate { jvm, .. }: &&Candidate| {
            let is_sibling =
                self.sibling_pids.contains(&jvm.pid) || self.connections.contains_key(&jvm.pid);
            jvm.working_directory == directory && !(is_sibling && exited.is_some())
        };
        let (mut eligible, unattached): (Vec<_>, Vec<_>) = candidates
            .iter()
            .filter(is_eligible)
            .partition(|candidate| candidate.endpoint.is_some());
        if eligible.is_empty() && may_attach() {
            eligible.extend(unattached.into_iter().filter(|candidate| candidate.runs_clojure()));
        }
        match (&eligible[..], exited) {
            ([only], _) => match self.attach_errors.get(&only.jvm.pid) {
                Some(cause) if only.endpoint.is_none() => bail!("{cause}"),
                _ => Ok(Some(only)),
            },
            ([_, _, ..], _) => bail!("several JVMs run in {}", directory.display()),
            ([], Some(jvm)) => {
                bail!(
                    "{} has exited, and its eval ids are void. Start it again, or run `fusee serve` \
                     in that directory, and repeat this call",
                    describe_jvm(jvm)
                )
            }
            ([], None) => Ok(None),
        }
    }

    async fn attach(&mut self, jvm: Arc<Jvm>) -> Result<Endpoint> {
        let pid = jvm.pid;
        ensure!(
            may_attach(),
            "`fusee stdio` never attaches as root. Run `fusee attach {pid}` first"
        );
        let endpoint =
            spawn_blocking(move || Endpoint::open(&jvm, build_ephemeral_port_options())).await?;
        endpoint.with_context(|| format!("cannot attach to JVM {pid}")).inspect_err(|error| {
            self.attach_errors.insert(pid, format!("{error:#}"));
        })
    }

    async fn start_jvm(&mut self) -> Result<Endpoint> {
        self.stop_child().await?;
        let launcher =
            Launcher { jvm_options: vec![TRANSIENT_OPTION.into()], ..Launcher::default() };
        let command =
            spawn_blocking(move || launcher.build_command(build_ephemeral_port_options())).await?;
        let child =
            self.child.insert(ChildJvm::spawn_with_log(command.context("cannot start a JVM")?)?);
        match child.wait_for_endpoint().await? {
            Ok(endpoint) => Ok(endpoint),
            Err(status) => {
                let log = child.read_log().await;
                self.child = None;
                bail!("the new JVM exited with {status} before its endpoint opened:\n{log}")
            }
        }
    }
}

/// A root shell in a service's directory must not change that service by merely starting a client.
fn may_attach() -> bool {
    !rustix::process::geteuid().is_root()
}

fn build_ephemeral_port_options() -> Options {
    Options { port: Some(0), ..Options::default() }
}

fn find_requested(candidates: &[Candidate], pid: u32) -> Result<&Candidate> {
    let requested = candidates.iter().find(|candidate| candidate.jvm.pid == pid);
    requested.with_context(|| format!("`jvm` {pid} is not a running JVM that this server may use"))
}

fn format_choices(candidates: &[Candidate]) -> String {
    let lines = candidates.iter().take(MAX_LISTED_JVMS).map(|candidate| format!("\n  {candidate}"));
    let lines = String::from_iter(lines);
    match candidates.len() {
        0 => String::new(),
        count => format!(".\nTo choose a JVM, pass its pid as `jvm`. {count} running:{lines}"),
    }
}
