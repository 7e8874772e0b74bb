//! Opens and closes the one endpoint of this JVM.

use std::error::Error;
use std::fs::File;
use std::path::PathBuf;
use std::{fs, io, process};

use parking_lot::Mutex;

use crate::audit::AuditLog;
use crate::platform::{endpoint_record, listener, state_directory};
use crate::protocol::control::{Command, EndpointStatus, Reply};
use crate::protocol::options::Options;
use crate::registry::{Evaluation, EvaluationId, Status};
use crate::runtime::{self, JvmExecutor, REGISTRY, lock_registry};
use crate::server::{self, AccessPolicy, Server};
use crate::tools::ToolService;

static ENDPOINT: Mutex<Option<Endpoint>> = Mutex::new(None);

struct Endpoint {
    status: EndpointStatus,
    server: Server,
    files: OwnFiles,
}

/// Files with their content. They stay locked, and are deleted when it is dropped.
#[derive(Default)]
struct OwnFiles(Vec<(PathBuf, Vec<u8>, File)>);

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Executes a control message.
pub fn execute(message: &str) -> Reply {
    let command = Command::decode(message).map_err(Into::into);
    command.and_then(execute_command).unwrap_or_else(|error| Reply::Error(error.to_string()))
}

fn execute_command(command: Command) -> Result<Reply> {
    tracing::debug!(?command, "control message");
    let mut endpoint = ENDPOINT.lock();
    match command {
        Command::Start(options) if endpoint.is_none() => *endpoint = Some(open(&options)?),
        Command::Start(_) | Command::Status => {
            endpoint.iter_mut().for_each(|open| open.files.restore())
        }
        Command::Stop { revert } => return close(endpoint.take(), revert).map(Reply::Stopped),
        Command::Capacity(capacity) => lock_registry().set_capacity(capacity.get()),
    }
    let capacity = lock_registry().get_capacity();
    let status = endpoint.as_ref().map(|open| EndpointStatus { capacity, ..open.status.clone() });
    Ok(Reply::Endpoint(status))
}

/// Returns a description of each change to the host, and of each running eval, that remains.
fn close(endpoint: Option<Endpoint>, revert: bool) -> Result<Vec<String>> {
    if let Some(Endpoint { server, files, .. }) = endpoint {
        // The record goes first: clients must not trust it once the port is free.
        drop((files, server));
    }
    let mut remaining = runtime::disconnect_from_host(revert)?;
    remaining.extend(lock_registry().list_evaluations().filter_map(describe_running_work));
    Ok(remaining)
}

fn describe_running_work((id, evaluation): (EvaluationId, &Evaluation)) -> Option<String> {
    match evaluation.handle.get_outliving_count() {
        _ if evaluation.get_status() == Status::Running => {
            Some(format!("eval {id} is still running"))
        }
        0 => None,
        1 => Some(format!("eval {id} has 1 future, thread or task still running")),
        count => Some(format!("eval {id} has {count} futures, threads or tasks still running")),
    }
}

/// A start that fails changes nothing.
fn open(options: &Options) -> Result<Endpoint> {
    let describe = options.get_description()?.map(str::to_owned);
    let listener = listener::bind(options)?;
    let address = listener.local_addr()?;

    let mut files = OwnFiles::default();
    let (token_file, token) = match &options.token_file {
        Some(path) => (std::path::absolute(path)?, server::load_token_file(path)?),
        None => {
            let token = server::generate_token();
            (
                files.write(
                    state_directory::get_generated_token_path(process::id())?,
                    token.as_bytes(),
                )?,
                token,
            )
        }
    };
    let policy = AccessPolicy::new(options, address, token, token_file.clone())?;
    let audit_log = options.audit_log.as_deref().map(AuditLog::create).transpose()?;
    let status = EndpointStatus {
        url: format!("http://{address}/mcp"),
        port: address.port(),
        pid: process::id(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        describe: describe.clone(),
        token_file,
        capacity: options.capacity.map_or_else(|| lock_registry().get_capacity(), Into::into),
    };
    let record_path = endpoint_record::get_path(&state_directory::ensure_exists()?, process::id());
    files.write(record_path, &serde_json::to_vec(&status)?)?;
    let start = || -> Result<Server> {
        runtime::connect_to_host()?;
        // It stays after a stop, so that the completions of running evals are recorded.
        lock_registry().set_audit_sink(audit_log.map(|log| Box::new(log) as _));
        Ok(Server::start(listener, policy, ToolService::new(&REGISTRY, &JvmExecutor), describe)?)
    };
    let server = start().or_else(|error| close(None, false).and(Err(error)))?;
    lock_registry().set_capacity(status.capacity);
    state_directory::remove_stale_files();
    // Not `eprintln!`, which panics if the host has closed its stderr.
    let _ = io::Write::write_all(
        &mut io::stderr(),
        format!("fusee listening on {}\n", status.url).as_bytes(),
    );
    Ok(Endpoint { status, server, files })
}

impl OwnFiles {
    fn write(&mut self, path: PathBuf, content: &[u8]) -> io::Result<PathBuf> {
        let lock = state_directory::write_locked_file(&path, content)?;
        self.0.push((path.clone(), content.to_vec(), lock));
        Ok(path)
    }

    /// Writes again what a cleaner of /tmp has removed. The endpoint serves on if that fails.
    fn restore(&mut self) {
        for (path, content, lock) in self.0.iter_mut().filter(|(path, ..)| !path.exists()) {
            let directory = state_directory::ensure_exists();
            match directory.and_then(|_| state_directory::write_locked_file(path, content)) {
                Ok(file) => *lock = file,
                Err(error) => tracing::warn!(?path, %error, "cannot restore a file"),
            }
        }
    }
}

impl Drop for OwnFiles {
    fn drop(&mut self) {
        for (path, ..) in &self.0 {
            if let Err(error) = fs::remove_file(path) {
                tracing::debug!(?path, %error, "cannot delete a file");
            }
        }
    }
}
