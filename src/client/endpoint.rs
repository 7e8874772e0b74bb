//! The open endpoint of a local JVM: finding, opening and closing it.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use fusee::platform::jvm::Jvm;
use fusee::protocol::control::{Command, EndpointStatus, Reply};
use fusee::protocol::options::Options;
use serde_json::{Map, Value};

use super::request::Request;

/// The query parameter that ties a URL to a foreign JVM.
pub const PID_PARAMETER: &str = "jvm";

#[derive(Clone)]
pub struct Endpoint {
    pub jvm: Arc<Jvm>,
    pub status: EndpointStatus,
    pub address: SocketAddr,
}

impl Endpoint {
    /// `status` is untrusted. Its URL is printed for shells to use, so it must have the one form.
    fn new(jvm: &Arc<Jvm>, status: EndpointStatus) -> Result<Self> {
        let address = status.url.strip_prefix("http://").and_then(|rest| rest.strip_suffix("/mcp"));
        let address = address.and_then(|address| address.parse().ok());
        let address = address.with_context(|| format!("JVM {} reports an invalid URL", jvm.pid))?;
        Ok(Self { jvm: jvm.clone(), status, address })
    }

    /// Reads the endpoint record of `jvm`. The JVM itself is not contacted.
    pub fn find(jvm: &Arc<Jvm>) -> Option<Self> {
        jvm.has_fusee_library().then(|| Self::read_record(jvm))?
    }

    fn read_record(jvm: &Arc<Jvm>) -> Option<Self> {
        let status = Request::ReadRecord.run::<Option<EndpointStatus>>(jvm);
        let endpoint =
            status.and_then(|status| status.map(|status| Self::new(jvm, status)).transpose());
        endpoint.inspect_err(|error| tracing::warn!(jvm.pid, %error, "record is ignored")).ok()?
    }

    /// Returns the endpoint that `jvm` has open. The JVM is asked only if files are missing, which
    /// makes it write them again.
    pub fn recover(jvm: &Arc<Jvm>) -> Result<Option<Self>> {
        match Self::find(jvm).filter(|endpoint| endpoint.read_token().is_ok()) {
            None if jvm.has_fusee_library() => Self::send_command(jvm, Command::Status),
            endpoint => Ok(endpoint),
        }
    }

    /// Opens an endpoint in `jvm` by attaching to it.
    pub fn open(jvm: &Arc<Jvm>, options: Options) -> Result<Self> {
        let command = Command::Start(make_paths_absolute(options)?);
        Self::send_command(jvm, command)?.context("the endpoint closed immediately")
    }

    /// Closes the endpoint of `jvm`, if it has one, and describes each change that remains in it.
    pub fn close(jvm: &Jvm, revert: bool) -> Result<Vec<String>> {
        match Request::Control(Command::Stop { revert }).run(jvm)? {
            Reply::Stopped(remaining_changes) => Ok(remaining_changes),
            Reply::Endpoint(_) => bail!("the endpoint is still open"),
            Reply::Error(cause) => bail!(cause),
        }
    }

    fn send_command(jvm: &Arc<Jvm>, command: Command) -> Result<Option<Self>> {
        match Request::Control(command).run(jvm)? {
            Reply::Endpoint(status) => status.map(|status| Self::new(jvm, status)).transpose(),
            Reply::Stopped(_) => Ok(None),
            Reply::Error(cause) => bail!(cause),
        }
    }

    pub fn is_open(&self) -> bool {
        Self::read_record(&self.jvm).is_some_and(|current| current.address == self.address)
    }

    /// Returns the token, after verifying that the JVM still listens at this address.
    pub fn read_token(&self) -> Result<String> {
        Request::ReadToken { url: self.status.url.clone() }.run(&self.jvm)
    }

    /// Returns the URL to show. The address alone does not identify a foreign JVM: each container
    /// has its own loopback interface, and any user can listen on a free port.
    pub fn get_url(&self) -> String {
        match self.jvm.is_foreign() {
            true => format!("{}?{PID_PARAMETER}={}", self.status.url, self.jvm.pid),
            false => self.status.url.clone(),
        }
    }
}

/// The JVM may have another working directory than this command.
pub fn make_paths_absolute(options: Options) -> Result<Options> {
    let token_file = options.token_file.map(std::path::absolute).transpose()?;
    let audit_log = options.audit_log.map(std::path::absolute).transpose()?;
    Ok(Options { token_file, audit_log, ..options })
}

/// Returns the options that have a value, by name.
pub fn list_given_options(options: Options) -> Result<Map<String, Value>> {
    let options = serde_json::to_value(make_paths_absolute(options)?)?;
    let mut options: Map<_, _> = serde_json::from_value(options)?;
    options.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    Ok(options)
}
