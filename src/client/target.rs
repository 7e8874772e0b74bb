//! Resolves `--url`, `--jvm` and `--token-file` to an endpoint.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use fusee::platform::jvm::Jvm;
use fusee::platform::state_directory;
use url::{Host, Url};

use super::connection::Connection;
use super::endpoint::{Endpoint, PID_PARAMETER};
use super::sanitize_line;

#[derive(clap::Args, Default)]
pub struct Target {
    /// The endpoint's URL, or just its port
    #[arg(long, env = "FUSEE_URL", hide_env_values = true)]
    url: Option<String>,
    /// The process id of the JVM, in place of a URL
    #[arg(long = "jvm", value_name = "PID")]
    pid: Option<u32>,
    /// File that holds the bearer token [default: the endpoint's own, if it is this user's]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl Target {
    pub fn from_pid(pid: u32) -> Self {
        Self { pid: Some(pid), ..Self::default() }
    }

    /// Whether the user named an endpoint. Fails if the URL is invalid.
    pub fn is_explicit(&self) -> Result<bool> {
        Ok(self.pid.is_some() || self.get_url()?.is_some())
    }

    /// Returns the option that a suggested command needs to reach the same endpoint.
    pub fn format_option(&self) -> Result<String> {
        Ok(match (self.pid, self.get_url()?) {
            (Some(pid), _) => format!(" --jvm {pid}"),
            (None, Some(url)) => format!(" --url '{}'", url.as_str().replace('\'', "%27")),
            (None, None) => String::new(),
        })
    }

    pub fn connect(&self) -> Result<Connection> {
        let url = self.get_url()?;
        match (&url, &self.token_file) {
            (Some(url), Some(path)) if parse_pid(url)?.is_none() => {
                Connection::to_url(url, Some(path.clone()))
            }
            _ => match (self.find_endpoint()?, &url) {
                (Some(endpoint), _) => {
                    Connection::to_endpoint(endpoint, url.as_ref().and_then(Url::query))
                }
                (None, url) => Connection::to_url(url.as_ref().context("no URL was given")?, None),
            },
        }
    }

    /// Returns `None` for a URL at which no JVM of this user listens.
    pub fn find_endpoint(&self) -> Result<Option<Endpoint>> {
        match (self.pid, self.get_url()?) {
            (Some(pid), _) => find_by_pid(pid).map(Some),
            (None, None) => find_only_endpoint().map(Some),
            (None, Some(url)) => match parse_pid(&url)? {
                Some(pid) => {
                    let endpoint = find_by_pid(pid)?;
                    ensure!(has_url(&endpoint, &url), "JVM {pid} no longer listens at {url}");
                    Ok(Some(endpoint))
                }
                None => {
                    let own_jvms = Jvm::list()?.jvms.into_iter().filter(is_directly_reachable);
                    let mut endpoints = own_jvms.filter_map(|jvm| Endpoint::find(&Arc::new(jvm)));
                    Ok(endpoints.find(|endpoint| has_url(endpoint, &url)))
                }
            },
        }
    }

    /// `--jvm` overrides the URL, which may come from the environment.
    fn get_url(&self) -> Result<Option<Url>> {
        self.url.as_deref().filter(|_| self.pid.is_none()).map(parse_url).transpose()
    }
}

/// Whether `jvm` is this user's, and an address means the same to it as to this process.
pub fn is_directly_reachable(jvm: &Jvm) -> bool {
    !jvm.is_foreign() && jvm.isolation.shares_network
}

fn find_by_pid(pid: u32) -> Result<Endpoint> {
    let jvm = Arc::new(Jvm::find(pid)?);
    ensure!(
        jvm.isolation.shares_network || jvm.is_foreign(),
        "JVM {pid} is in another network namespace. Run this as root, or inside that namespace"
    );
    Endpoint::find(&jvm)
        .with_context(|| format!("JVM {pid} has no open endpoint. Run `fusee attach {pid}`"))
}

fn find_only_endpoint() -> Result<Endpoint> {
    let own_state_directory = state_directory::ensure_exists()?;
    let jvms = Jvm::list()?.jvms.into_iter().filter(is_directly_reachable);
    let jvms = jvms.filter(|jvm| jvm.state_directory == own_state_directory);
    let endpoints: Vec<_> = jvms.filter_map(|jvm| Endpoint::find(&Arc::new(jvm))).collect();
    match &endpoints[..] {
        [endpoint] => Ok(endpoint.clone()),
        [] => bail!(
            "no endpoint is open. Start one with `fusee serve` or `fusee attach PID`, or pass --url. \
             Root reaches another user's JVM, or one in a container, with --jvm PID"
        ),
        several => {
            let lines =
                String::from_iter(several.iter().map(|Endpoint { jvm, status, .. }| {
                    let directory = sanitize_line(&jvm.working_directory.to_string_lossy());
                    format!("\n  {}  JVM {} in {directory}", status.url, jvm.pid)
                }));
            bail!("several endpoints are open; choose one with --url, FUSEE_URL or --jvm:{lines}")
        }
    }
}

/// A request then goes to the endpoint's own address: `localhost` might resolve to another one.
fn has_url(endpoint: &Endpoint, url: &Url) -> bool {
    let address = endpoint.address;
    let has_host = match url.host() {
        Some(Host::Ipv4(ip)) => address.ip() == IpAddr::V4(ip),
        Some(Host::Ipv6(ip)) => address.ip() == IpAddr::V6(ip),
        host => host == Some(Host::Domain("localhost")) && address.ip().is_loopback(),
    };
    has_host && url.port_or_known_default() == Some(address.port()) && url.path() == "/mcp"
}

fn parse_pid(url: &Url) -> Result<Option<u32>> {
    let value = url.query_pairs().find(|(name, _)| name == PID_PARAMETER);
    let pid = value.map(|(_, pid)| pid.parse()).transpose();
    pid.with_context(|| format!("`{PID_PARAMETER}` in {url} is not a process id"))
}

fn parse_url(text: &str) -> Result<Url> {
    let text = text.trim();
    // Typically the output of a failed `fusee attach`, in which case no other JVM may be chosen.
    ensure!(!text.is_empty(), "the URL is empty: set --url or FUSEE_URL, or unset both");
    let absolute_url = match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) => format!("http://127.0.0.1:{port}"),
        Err(_) if text.contains("://") => text.to_owned(),
        Err(_) => format!("http://{text}"),
    };
    let mut url =
        Url::parse(&absolute_url).with_context(|| format!("{text:?} is not a URL or a port"))?;
    ensure!(
        url.scheme() == "http",
        "this command supports only http, not {}. Reach a remote JVM over a tailnet or an SSH tunnel",
        url.scheme()
    );
    if ["/", "/mcp/"].contains(&url.path()) {
        url.set_path("/mcp");
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::parse_url;

    #[test]
    fn abbreviated_urls_are_completed() {
        for (text, expected) in [
            ("7900", "http://127.0.0.1:7900/mcp"),
            (":7900", "http://127.0.0.1:7900/mcp"),
            ("localhost:7900\n", "http://localhost:7900/mcp"),
            ("http://[::1]:7900/mcp/?session=a", "http://[::1]:7900/mcp?session=a"),
            ("http://proxy/billing/mcp", "http://proxy/billing/mcp"),
        ] {
            assert_eq!(parse_url(text).unwrap().as_str(), expected);
        }
        assert!(parse_url("https://proxy/mcp").unwrap_err().to_string().contains("only http"));
    }
}
