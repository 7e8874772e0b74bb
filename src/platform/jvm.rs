//! Finds running JVMs. Inspection only reads, so the process is not affected.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{getegid, geteuid};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::java_command::JavaCommand;
use super::{endpoint_record, os, state_directory};
use crate::protocol::control::EndpointStatus;

/// `java` is one until it has loaded the JVM's library.
const LAUNCHERS: [&str; 6] = ["bash", "dash", "env", "java", "sh", "zsh"];
const MAX_LAUNCH_SECONDS: u64 = 20;
const LAUNCH_POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Jvm {
    pub pid: u32,
    pub user_id: u32,
    pub command: JavaCommand,
    pub working_directory: PathBuf,
    /// Fusee's state directory, as a path in the JVM's file system.
    pub state_directory: PathBuf,
    pub isolation: Isolation,
    pub(super) group_id: u32,
    pub(super) is_suspended: bool,
    pub(super) mapped_files: Vec<PathBuf>,
    pub(super) process: os::Process,
}

/// How a process's view of the system differs from this one's, as it does in a container.
pub struct Isolation {
    /// Its pid in its own PID namespace.
    pub inner_pid: u32,
    /// Its uid in its own user namespace.
    pub inner_user_id: u32,
    /// The path at which this process sees its `/`.
    pub root_directory: PathBuf,
    pub shares_files: bool,
    pub shares_network: bool,
}

pub struct JvmListing {
    pub jvms: Vec<Jvm>,
    /// The pids of processes named `java` that this user has no permission to inspect.
    pub inaccessible_pids: Vec<u32>,
}

impl Jvm {
    /// Lists this user's JVMs, or every user's for root, in order of pid.
    pub fn list() -> Result<JvmListing> {
        let system = read_processes(ProcessesToUpdate::Some(&list_candidate_pids()?))?;
        let mut processes = Vec::from_iter(system.processes().values());
        processes.sort_by_key(|process| process.pid());
        let mut listing = JvmListing { jvms: Vec::new(), inaccessible_pids: Vec::new() };
        for process in processes {
            let is_java = process.name() == "java" && process.status() != ProcessStatus::Zombie;
            match Self::inspect(process) {
                Ok(jvm) => listing.jvms.push(jvm),
                Err(error) if is_java => {
                    tracing::debug!(pid = %process.pid(), %error, "process is not listed");
                    if error.is::<AccessDenied>() {
                        listing.inaccessible_pids.push(process.pid().as_u32());
                    }
                }
                Err(_not_a_jvm) => {}
            }
        }
        Ok(listing)
    }

    pub fn find(pid: u32) -> Result<Self> {
        let id = Pid::from_u32(pid);
        let system = read_processes(ProcessesToUpdate::Some(&[id]))?;
        let describe_missing =
            || format!("there is no process {pid}. `fusee ps` lists this user's JVMs");
        Self::inspect(system.process(id).with_context(describe_missing)?)
    }

    /// Like `find`, but waits for a script that has just started and may be about to become the JVM.
    pub fn find_after_launch(pid: u32) -> Result<Self> {
        loop {
            match Self::find(pid) {
                Err(_) if is_new_launcher(pid)? => thread::sleep(LAUNCH_POLL_INTERVAL),
                outcome => return outcome,
            }
        }
    }

    fn inspect(info: &sysinfo::Process) -> Result<Self> {
        let pid = info.pid().as_u32();
        let label = format!("process {pid} ({})", info.name().display());
        ensure!(info.status() != ProcessStatus::Zombie, "{label} has ended");
        let ids = info.effective_user_id().zip(info.effective_group_id());
        let (user_id, group_id) = ids
            .map(|(user, group)| (**user, *group))
            .with_context(|| AccessDenied(format!("cannot read the owner of {label}")))?;
        let hint = || format!("Run this as that user: sudo -u '#{user_id}' fusee ...");
        ensure!(
            user_id == geteuid().as_raw() || geteuid().is_root(),
            AccessDenied(format!("{label} is another user's (uid {user_id}). {}", hint()))
        );
        let process = os::Process::open(pid)?;
        let mapped_files = process.list_mapped_files().with_context(|| {
            AccessDenied(format!("cannot tell whether {label} of uid {user_id} is a JVM"))
        })?;
        ensure!(
            has_library(&mapped_files, "libjvm."),
            "{label} is not a JVM. `fusee ps` lists this user's JVMs"
        );
        let isolation = process.get_isolation()?;
        let command = JavaCommand::new(decode_all(info.cmd()), decode_all(info.environ()));
        let working_directory = info.cwd().unwrap_or(Path::new("/")).to_owned();
        let state_directory = match command.get_variable(state_directory::ENVIRONMENT_VARIABLE) {
            Some(path) => working_directory.join(path),
            None => state_directory::get_default_path(isolation.inner_user_id),
        };
        Ok(Self {
            pid,
            user_id,
            command,
            working_directory,
            state_directory,
            isolation,
            group_id,
            is_suspended: matches!(info.status(), ProcessStatus::Stop | ProcessStatus::Tracing),
            mapped_files,
            process,
        })
    }

    pub fn has_fusee_library(&self) -> bool {
        has_library(&self.mapped_files, "libfusee")
    }

    /// Whether this process is root and the JVM has other credentials or namespaces. Its files and
    /// sockets are then untrusted, and only a process that has called `enter` may access them.
    pub fn is_foreign(&self) -> bool {
        let Isolation { shares_files, shares_network, .. } = self.isolation;
        let shares_credentials = self.user_id == 0 && self.group_id == getegid().as_raw();
        geteuid().is_root() && !(shares_credentials && shares_files && shares_network)
    }

    /// Irreversibly moves this single-threaded process into the JVM's namespaces and credentials.
    pub fn enter(&mut self) -> Result<()> {
        self.process.enter()?;
        self.isolation.root_directory = "/".into();
        (self.isolation.shares_files, self.isolation.shares_network) = (true, true);
        Ok(())
    }

    /// Translates `path` from the JVM's file system, which may have its own /tmp, to this process's.
    pub fn resolve_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.working_directory.join(path);
        match self.isolation.shares_files {
            true => path,
            false => self.isolation.root_directory.join(path.strip_prefix("/").unwrap_or(&path)),
        }
    }

    /// Creates the private directory `path` in the JVM's file system, and returns it resolved.
    pub fn create_private_directory(&self, path: &Path) -> Result<PathBuf> {
        let directory = self.resolve_path(path);
        state_directory::create(&directory)
            .with_context(|| format!("cannot use {}", path.display()))?;
        Ok(directory)
    }

    pub fn read_endpoint_record(&self) -> Option<EndpointStatus> {
        endpoint_record::read(&self.resolve_path(&self.state_directory), self.isolation.inner_pid)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct AccessDenied(String);

/// Returns the processes that may be JVMs, so that the details of all others are not read.
fn list_candidate_pids() -> Result<Vec<Pid>> {
    let mut system = System::new()?;
    let details = ProcessRefreshKind::nothing().without_tasks().with_exe(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, false, details);
    // A kernel thread has no executable. On macOS each inspection starts a process, so embedded JVMs
    // are not searched for.
    let may_embed_jvm =
        |process: &sysinfo::Process| !cfg!(target_os = "macos") && process.exe().is_some();
    let processes = system.processes().values();
    let candidates = processes.filter(|process| process.name() == "java" || may_embed_jvm(process));
    Ok(candidates.map(sysinfo::Process::pid).collect())
}

fn is_new_launcher(pid: u32) -> Result<bool> {
    let id = Pid::from_u32(pid);
    let system = read_processes(ProcessesToUpdate::Some(&[id]))?;
    Ok(system.process(id).is_some_and(|process| {
        let program = process.exe().and_then(Path::file_name).unwrap_or_default();
        process.run_time() < MAX_LAUNCH_SECONDS && LAUNCHERS.iter().any(|name| program == *name)
    }))
}

fn read_processes(selection: ProcessesToUpdate) -> Result<System> {
    let always = UpdateKind::Always;
    let details = ProcessRefreshKind::nothing().without_tasks().with_user(always);
    let details = details.with_cmd(always).with_environ(always).with_cwd(always).with_exe(always);
    let mut system = System::new()?;
    system.refresh_processes_specifics(selection, false, details);
    Ok(system)
}

fn has_library(mapped_files: &[PathBuf], name_prefix: &str) -> bool {
    let mut names = mapped_files.iter().filter_map(|path| path.file_name()?.to_str());
    names.any(|name| name.starts_with(name_prefix))
}

fn decode_all(strings: &[OsString]) -> Vec<String> {
    strings.iter().map(|string| string.to_string_lossy().into_owned()).collect()
}
