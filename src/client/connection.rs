//! Sends MCP messages to one endpoint through rmcp's Streamable HTTP client, with its token.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use fusee::platform::jvm::Jvm;
use fusee::platform::state_directory::read_token;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::common::http_header::{
    HEADER_MCP_METHOD, HEADER_MCP_NAME, HEADER_MCP_PROTOCOL_VERSION,
};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use serde_json::Value;
use tokio::sync::OnceCell;
use url::Url;

use super::endpoint::Endpoint;
use super::helper::Tunnel;

pub const PROTOCOL_VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter than the endpoint's: a pooled connection that it has just closed would lose a request.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const DELETE_TIMEOUT: Duration = Duration::from_secs(1);

/// The notifications for one request, then its response. Dropping it does not cancel the request.
pub type MessageStream = BoxStream<'static, Result<Value>>;

pub struct Connection {
    http: reqwest::Client,
    url: Arc<str>,
    credentials: Credentials,
    session: Mutex<Session>,
    initialize_response: OnceCell<Value>,
    _tunnel: Option<Tunnel>,
}

enum Credentials {
    None,
    /// The user named this file for this URL. It may be a pipe, so it is reread only after a 401.
    File {
        path: PathBuf,
        token: Mutex<String>,
    },
    /// Verified before every request, since another process may take the port when the JVM exits.
    Endpoint(Box<Endpoint>),
}

struct Session {
    /// On revisions that have no sessions, this still ties a cancellation to its request.
    id: Arc<str>,
    protocol_version: Option<String>,
}

impl Connection {
    pub fn to_url(url: &Url, token_file: Option<PathBuf>) -> Result<Self> {
        let credentials = match token_file {
            Some(path) => Credentials::File { token: read_token(&path)?.into(), path },
            None => Credentials::None,
        };
        Self::new(url.to_string(), credentials, None)
    }

    pub fn to_endpoint(endpoint: Endpoint, query: Option<&str>) -> Result<Self> {
        let url = endpoint.status.url.clone()
            + &query.map(|query| format!("?{query}")).unwrap_or_default();
        let open_tunnel = || Tunnel::open(endpoint.jvm.pid, endpoint.address);
        let tunnel = endpoint.jvm.is_foreign().then(open_tunnel).transpose()?;
        Self::new(url, Credentials::Endpoint(endpoint.into()), tunnel)
    }

    fn new(url: String, credentials: Credentials, tunnel: Option<Tunnel>) -> Result<Self> {
        // Neither a proxy from the environment nor the target of a redirect may receive the token.
        let mut http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(POOL_IDLE_TIMEOUT);
        if let Some(tunnel) = &tunnel {
            http = http.unix_socket(tunnel.socket_path.as_path());
        }
        let id = format!("{:032x}", rand::random::<u128>()).into();
        Ok(Self {
            http: http.build()?,
            url: url.into(),
            credentials,
            session: Mutex::new(Session { id, protocol_version: None }),
            initialize_response: OnceCell::new(),
            _tunnel: tunnel,
        })
    }

    /// Returns the endpoint, if it is a local JVM's.
    pub fn get_endpoint(&self) -> Option<&Endpoint> {
        match &self.credentials {
            Credentials::Endpoint(endpoint) => Some(endpoint),
            _ => None,
        }
    }

    /// Whether this connection can still authenticate.
    pub fn is_usable(&self) -> bool {
        match &self.credentials {
            Credentials::None => false,
            Credentials::File { .. } => true,
            Credentials::Endpoint(endpoint) => endpoint.is_open(),
        }
    }

    /// Sends the `initialize` request unless one has succeeded, and returns its response.
    pub async fn initialize(&self, request: &Value) -> Result<&Value> {
        let exchange = async || {
            let response = self.send(request).await?.try_next().await?.unwrap_or_default();
            let Some(version) = response["result"]["protocolVersion"].as_str() else {
                bail!("{} rejected initialize: {}", self.url, response["error"]["message"]);
            };
            self.session.lock().protocol_version = Some(version.to_owned());
            Ok(response)
        };
        self.initialize_response.get_or_try_init(exchange).await
    }

    pub async fn send(&self, message: &Value) -> Result<MessageStream> {
        if let Some(version) = message["params"]["_meta"][PROTOCOL_VERSION_KEY].as_str() {
            self.session.lock().protocol_version = Some(version.to_owned());
        }
        let mut response = self.post(message).await?;
        if let Err(StreamableHttpError::AuthRequired(_)) = response
            && let Credentials::File { path, token } = &self.credentials
            && path.is_file()
        {
            // Nothing ran, so a retry is safe. A restarted endpoint may have a new token.
            *token.lock() = read_token(path)?;
            response = self.post(message).await?;
        }
        let (messages, session_id) = match response.map_err(|error| self.describe_error(error))? {
            StreamableHttpPostResponse::Json(message, session_id) => {
                (stream::iter([Ok(serde_json::to_value(message)?)]).boxed(), session_id)
            }
            StreamableHttpPostResponse::Sse(events, session_id) => {
                let events =
                    events.map(|event| event.context("the connection to the endpoint broke"));
                let messages = events.try_filter_map(async |event| {
                    let data = event.data.filter(|data| !data.is_empty());
                    Ok(data.map(|data| serde_json::from_str(&data)).transpose()?)
                });
                (messages.boxed(), session_id)
            }
            _accepted => (stream::empty().boxed(), None),
        };
        if let Some(id) = session_id {
            self.session.lock().id = id.into();
        }
        Ok(messages)
    }

    /// Replaces a transport `error` with its cause, if the endpoint's JVM is known to have exited.
    pub fn explain_failure(&self, error: anyhow::Error) -> anyhow::Error {
        match self.get_endpoint().map(|endpoint| endpoint.jvm.pid) {
            Some(pid) if Jvm::find(pid).is_err() => {
                tracing::debug!(?error, "the request failed");
                anyhow!("JVM {pid} has exited, and did not respond. Its log may have the reason")
            }
            _ => error,
        }
    }

    /// Deletes the transport session, if `initialize` created one.
    pub async fn end_session(&self) -> Result<()> {
        if self.initialize_response.initialized() {
            let id = self.session.lock().id.clone();
            let headers = self.build_headers(&Value::Null);
            let deletion =
                self.http.delete_session(self.url.clone(), id, self.get_token()?, headers);
            tokio::time::timeout(DELETE_TIMEOUT, deletion).await??;
        }
        Ok(())
    }

    async fn post(
        &self,
        message: &Value,
    ) -> Result<Result<StreamableHttpPostResponse, StreamableHttpError<reqwest::Error>>> {
        let session_id =
            (message["method"] != "initialize").then(|| self.session.lock().id.clone());
        let (token, headers) = (self.get_token()?, self.build_headers(message));
        let message: ClientJsonRpcMessage = serde_json::from_value(message.clone())?;
        Ok(self.http.post_message(self.url.clone(), message, session_id, token, headers).await)
    }

    fn get_token(&self) -> Result<Option<String>> {
        Ok(match &self.credentials {
            Credentials::None => None,
            Credentials::File { token, .. } => Some(token.lock().clone()),
            Credentials::Endpoint(endpoint) => Some(endpoint.read_token()?),
        })
    }

    /// A value that a header cannot hold is left out. It names nothing that the endpoint has, and
    /// the endpoint rejects the request.
    fn build_headers(&self, message: &Value) -> HashMap<HeaderName, HeaderValue> {
        let (session, params) = (self.session.lock(), &message["params"]);
        let headers = [
            (HEADER_MCP_PROTOCOL_VERSION, session.protocol_version.as_deref()),
            (HEADER_MCP_METHOD, message["method"].as_str()),
            (HEADER_MCP_NAME, params["name"].as_str().or(params["taskId"].as_str())),
        ];
        let parse =
            |(name, value): (&str, Option<&str>)| Some((name.parse().ok()?, value?.parse().ok()?));
        headers.into_iter().filter_map(parse).collect()
    }

    fn describe_error(&self, error: StreamableHttpError<reqwest::Error>) -> anyhow::Error {
        let url = &self.url;
        match (error, &self.credentials) {
            (StreamableHttpError::AuthRequired(_), Credentials::None) => anyhow!(
                "{url} responded 401, and no token was sent because it is not an endpoint of this \
                 user's. Pass --token-file, or as root --jvm PID"
            ),
            (StreamableHttpError::AuthRequired(_), _) => anyhow!(
                "{url} responded 401: the token is wrong. The JVM's user gets it with `fusee token`"
            ),
            (StreamableHttpError::SessionExpired, _) => anyhow!("{url} responded 404 Not Found"),
            (StreamableHttpError::Client(error), _) => {
                let is_connect_error = error.is_connect();
                let cause = anyhow!(error).root_cause().to_string();
                match is_connect_error {
                    true => anyhow!("cannot reach {url}: {cause}. `fusee ps` lists endpoints"),
                    false => anyhow!("the connection to the endpoint {url} broke: {cause}"),
                }
            }
            (error, _) => anyhow!("the request to {url} failed: {:.500}", error.to_string()),
        }
    }
}
