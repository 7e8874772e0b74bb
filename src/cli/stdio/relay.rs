//! Routes the messages of an MCP client on stdin and stdout, one to a line. Tool calls and tasks go
//! to a JVM unchanged, so every revision and extension that its endpoint supports works here.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use rmcp::model::ErrorCode;
use serde_json::{Value, json};
use tokio::io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader, Stdout};
use tokio::sync::Mutex as AsyncMutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Selector;
use super::local_server::{JVM_ARGUMENT, LocalServer};
use crate::client::connection::{Connection, PROTOCOL_VERSION_KEY};
use crate::client::sanitize_line;

/// How long responses are still relayed after stdin has closed, as it does at the end of a pipe.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const CANCEL_ATTEMPTS: usize = 50;
const CANCEL_INTERVAL: Duration = Duration::from_millis(100);
const RESTART_NOTE: &str = "restarted — the JVM of your previous call has exited. Earlier eval ids \
    are void, and earlier definitions are gone";

pub struct Relay {
    selects_project: bool,
    selector: AsyncMutex<Selector>,
    local_server: AsyncMutex<LocalServer>,
    /// The client's `initialize` request, which is repeated to each JVM.
    initialize_request: Mutex<Option<Value>>,
    pending_requests: Mutex<HashMap<Value, Arc<PendingRequest>>>,
    stdout: AsyncMutex<Stdout>,
}

#[derive(Default)]
struct PendingRequest {
    /// Set when the request is forwarded.
    connection: OnceLock<Arc<Connection>>,
    cancelled: CancellationToken,
    finished: CancellationToken,
}

impl Relay {
    pub fn new(selector: Selector) -> Self {
        let selects_project = matches!(selector, Selector::Project(_));
        Self {
            selects_project,
            selector: selector.into(),
            local_server: LocalServer::start(selects_project).into(),
            initialize_request: Mutex::default(),
            pending_requests: Mutex::default(),
            stdout: io::stdout().into(),
        }
    }

    pub fn into_selector(self) -> Selector {
        self.selector.into_inner()
    }

    /// Serves until stdin closes.
    pub async fn run(&self) -> Result<()> {
        let mut lines = BufReader::new(io::stdin()).split(b'\n');
        let mut exchanges = FuturesUnordered::new();
        loop {
            let line = tokio::select! {
                Some(outcome) = exchanges.next() => { outcome?; continue }
                line = lines.next_segment() => line?,
            };
            let Some(line) = line else { break };
            let line = encoding_rs::UTF_8.decode_with_bom_removal(&line).0;
            if line.trim().is_empty() {
                continue;
            }
            let message = serde_json::from_str::<Value>(&line);
            if message.as_ref().is_ok_and(|message| message["method"] == "initialize") {
                // Later messages depend on the revision that this negotiates.
                let mut initialization = std::pin::pin!(self.handle_message(message));
                loop {
                    tokio::select! {
                        outcome = &mut initialization => break outcome?,
                        Some(outcome) = exchanges.next() => outcome?,
                    }
                }
            } else {
                exchanges.push(self.handle_message(message));
            }
        }
        let Ok(outcome) = timeout(DRAIN_TIMEOUT, exchanges.try_collect::<()>()).await else {
            let count = self.pending_requests.lock().len();
            eprintln!("fusee: stdin closed, so {count} unanswered requests were left");
            return Ok(());
        };
        for connection in self.selector.lock().await.list_connections() {
            if let Err(error) = connection.end_session().await {
                tracing::debug!(%error, "the transport session was not deleted");
            }
        }
        Ok(outcome?)
    }

    /// Fails only if stdout does.
    async fn handle_message(&self, message: serde_json::Result<Value>) -> io::Result<()> {
        let message = match message {
            Ok(message) if message.is_object() => message,
            Ok(_) => {
                return self
                    .write_error(&Value::Null, ErrorCode::INVALID_REQUEST, "not a JSON object")
                    .await;
            }
            Err(error) => {
                return self.write_error(&Value::Null, ErrorCode::PARSE_ERROR, error).await;
            }
        };
        let (Some(id), Some(_)) = (message.get("id").cloned(), message.get("method")) else {
            // No other notification, and no response, means anything to an endpoint.
            if message["method"] == "notifications/cancelled" {
                self.forward_cancellation(&message).await;
            }
            return Ok(());
        };
        let pending = Arc::<PendingRequest>::default();
        self.pending_requests.lock().insert(id.clone(), pending.clone());
        let response = self.handle_request(message, &pending).await;
        self.pending_requests.lock().remove(&id);
        pending.finished.cancel();
        match response {
            Ok(Value::Object(mut response)) => {
                // An HTTP error may lack the id, which a client on stdio needs.
                response.insert("id".into(), id);
                self.write_message(&response.into()).await
            }
            _ if pending.cancelled.is_cancelled() => Ok(()),
            Ok(_) => {
                self.write_error(
                    &id,
                    ErrorCode::INTERNAL_ERROR,
                    "invalid response from the endpoint",
                )
                .await
            }
            Err(error) => {
                self.write_error(&id, ErrorCode::INTERNAL_ERROR, format!("{error:#}")).await
            }
        }
    }

    async fn handle_request(&self, request: Value, pending: &PendingRequest) -> Result<Value> {
        let method = request["method"].as_str().unwrap_or_default();
        if method == "tools/call" || method.starts_with("tasks/") {
            return self.call_jvm(request, pending).await;
        }
        let local_response = self.local_server.lock().await.respond(&request).await?;
        if method == "initialize" && local_response.get("result").is_some() {
            *self.initialize_request.lock() = Some(request.clone());
        }
        if self.selects_project
            || !["initialize", "server/discover", "tools/list"].contains(&method)
        {
            return Ok(local_response);
        }
        // A named endpoint describes itself: it may have a `describe` option, or another version.
        Ok(self.forward_to_target(&request, pending).await.unwrap_or_else(|error| {
            eprintln!("fusee: {error:#}");
            local_response
        }))
    }

    async fn forward_to_target(&self, request: &Value, pending: &PendingRequest) -> Result<Value> {
        let connection = match &mut *self.selector.lock().await {
            Selector::Target(target) => target.connect()?,
            Selector::Project(_) => bail!("no endpoint was named"),
        };
        match request["method"] == "initialize" {
            true => connection.initialize(request).await.cloned(),
            false => self.forward_request(connection, request, pending).await,
        }
    }

    async fn call_jvm(&self, mut request: Value, pending: &PendingRequest) -> Result<Value> {
        let selection = async {
            let pid = if self.selects_project { take_jvm_argument(&mut request)? } else { None };
            self.selector.lock().await.select(pid).await
        };
        let mut selection = match selection.await {
            Ok(selection) => selection,
            Err(error) if self.selects_project => {
                return reject_call(&request, &format!("{error:#}"));
            }
            Err(error) => return Err(error),
        };
        selection.notes.extend(selection.is_restarted.then(|| RESTART_NOTE.to_owned()));
        let footer = String::from_iter(
            selection.notes.iter().map(|note| format!("\n;; {}", sanitize_line(note))),
        );
        if selection.is_restarted && request["params"]["name"] != "eval" {
            return reject_call(&request, &format!("its ids could name other evals now{footer}"));
        }
        let response = self.forward_request(selection.connection.clone(), &request, pending).await;
        let mut response = response.map_err(|error| selection.connection.explain_failure(error))?;
        if let Some(Value::String(text)) = response.pointer_mut("/result/content/0/text") {
            text.push_str(&footer);
        }
        Ok(response)
    }

    /// Writes the notifications for `request` as they arrive, and returns its response.
    async fn forward_request(
        &self,
        connection: Arc<Connection>,
        request: &Value,
        pending: &PendingRequest,
    ) -> Result<Value> {
        let initialize_request = self.initialize_request.lock().clone();
        if let Some(initialize_request) = initialize_request {
            connection.initialize(&initialize_request).await?;
        }
        if pending.cancelled.is_cancelled() {
            bail!("the request was cancelled before it was forwarded");
        }
        let mut messages = pending.connection.get_or_init(|| connection).send(request).await?;
        while let Some(message) = messages.try_next().await? {
            if message.get("method").is_none() {
                return Ok(message);
            }
            self.write_message(&message).await?;
        }
        bail!("the endpoint closed before it responded")
    }

    /// Repeats `notification` until its request ends, since it may arrive before that request.
    async fn forward_cancellation(&self, notification: &Value) {
        let id = &notification["params"]["requestId"];
        let Some(pending) = self.pending_requests.lock().get(id).cloned() else { return };
        pending.cancelled.cancel();
        let Some(connection) = pending.connection.get() else { return };
        let attempts = async {
            for _ in 0..CANCEL_ATTEMPTS {
                if let Err(error) = connection.send(notification).await {
                    tracing::debug!(%error, "the cancellation was not delivered");
                }
                sleep(CANCEL_INTERVAL).await;
            }
        };
        pending.finished.run_until_cancelled(attempts).await;
    }

    async fn write_error(
        &self,
        id: &Value,
        code: ErrorCode,
        cause: impl ToString,
    ) -> io::Result<()> {
        let error = json!({"code": code, "message": cause.to_string()});
        self.write_message(&json!({"jsonrpc": "2.0", "id": id, "error": error})).await
    }

    async fn write_message(&self, message: &Value) -> io::Result<()> {
        let mut stdout = self.stdout.lock().await;
        stdout.write_all(format!("{message}\n").as_bytes()).await?;
        stdout.flush().await
    }
}

/// Removes `jvm` from the arguments of a tool call. Models also send a number as a string.
fn take_jvm_argument(request: &mut Value) -> Result<Option<u32>> {
    let arguments = request.pointer_mut("/params/arguments").and_then(Value::as_object_mut);
    let text = match arguments.and_then(|arguments| arguments.shift_remove(JVM_ARGUMENT)) {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::String(text)) => text,
        Some(other) => other.to_string(),
    };
    let pid = Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose();
    pid.with_context(|| format!("`jvm` must be a process id, not {text:.100}"))
}

/// Returns a failed tool result, which reaches the model where a protocol error may not.
fn reject_call(request: &Value, cause: &str) -> Result<Value> {
    let text = format!("Nothing was run: {cause}");
    if request["method"] != "tools/call" {
        return Err(anyhow!(text));
    }
    let mut result = json!({"content": [{"type": "text", "text": text}], "isError": true});
    // Only revisions that carry their version in each request have `resultType`.
    if request["params"]["_meta"].get(PROTOCOL_VERSION_KEY).is_some() {
        result["resultType"] = "complete".into();
    }
    Ok(json!({"jsonrpc": "2.0", "result": result}))
}
