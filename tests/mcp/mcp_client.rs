//! Builds MCP requests for one revision, and leaves the sending to the test.

use serde_json::{Value, json};

use crate::http::Request;

pub const HANDSHAKE: &str = "2025-11-25";
pub const STATELESS: &str = "2026-07-28";
pub const REVISIONS: [&str; 4] = ["2025-03-26", "2025-06-18", HANDSHAKE, STATELESS];

/// Every request has this id, so that an id collision between clients fails a test.
pub const REQUEST_ID: u64 = 5;
/// An `await` that no test outlasts.
pub const LONG_AWAIT_MILLIS: u64 = 600_000;

#[derive(Clone)]
pub struct McpClient {
    pub url: String,
    pub revision: &'static str,
    /// Its `Mcp-Session-Id`.
    pub transport: Option<String>,
    /// Its `session` argument.
    pub session: String,
    pub capabilities: Value,
    pub wants_progress: bool,
}

impl McpClient {
    /// Returns a client that has sent nothing.
    pub fn new(url: &str, revision: &'static str) -> Self {
        Self {
            url: url.to_owned(),
            revision,
            transport: None,
            session: "new".to_owned(),
            capabilities: json!({}),
            wants_progress: false,
        }
    }

    /// Returns a client that has initialized, if its revision needs that, and has a session.
    pub async fn connect(url: &str, revision: &'static str) -> Self {
        let mut caller = Self::new(url, revision);
        if revision != STATELESS {
            let response = caller.build_initialize().read_response().await;
            caller.transport = Some(response.get_header("mcp-session-id").unwrap().to_owned());
        }
        let metadata = caller.build_eval("1").read_response().await.get_metadata();
        caller.session = metadata["session"].as_str().unwrap().to_owned();
        caller
    }

    pub fn with_progress(&self) -> Self {
        Self { wants_progress: true, ..self.clone() }
    }

    pub fn build_initialize(&self) -> Request {
        let client = json!({"name": "fusee-tests", "version": "0"});
        let params =
            json!({"protocolVersion": self.revision, "capabilities": {}, "clientInfo": client});
        match self.revision {
            STATELESS => self.build_request("server/discover", json!({})),
            _ => self.build_request("initialize", params),
        }
    }

    /// Returns a request with the headers of this revision, and no body yet.
    pub fn build_http_request(&self, method: &'static str) -> Request {
        let mut request = Request::new(method, &self.url);
        if self.revision != REVISIONS[0] {
            request = request.header("mcp-protocol-version", self.revision);
        }
        self.transport.iter().fold(request, |request, id| request.header("mcp-session-id", id))
    }

    pub fn build_request(&self, method: &str, mut params: Value) -> Request {
        let mut request = self.build_http_request("POST");
        if self.revision == STATELESS {
            let metadata = &mut params["_meta"];
            metadata["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            metadata["io.modelcontextprotocol/clientInfo"] =
                json!({"name": "fusee-tests", "version": "0"});
            metadata["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
            request = request.header("mcp-method", method);
            if let Some(name) = params["name"].as_str().or(params["taskId"].as_str()) {
                request = request.header("mcp-name", name);
            }
        }
        if self.wants_progress {
            params["_meta"]["progressToken"] = json!("watching");
        }
        let message =
            json!({"jsonrpc": "2.0", "id": REQUEST_ID, "method": method, "params": params});
        request.body(message.to_string())
    }

    pub fn build_tool_call(&self, name: &str, mut arguments: Value) -> Request {
        arguments["session"] = json!(self.session);
        self.build_request("tools/call", json!({"name": name, "arguments": arguments}))
    }

    pub fn build_eval(&self, code: &str) -> Request {
        self.build_tool_call("eval", json!({"code": code, "await": LONG_AWAIT_MILLIS}))
    }

    pub fn build_background_eval(&self, code: &str) -> Request {
        self.build_tool_call("eval", json!({"code": code, "background": true}))
    }

    /// Starts an eval, and returns its id.
    pub async fn start_eval(&self, code: &str) -> u64 {
        self.build_background_eval(code).read_response().await.get_metadata()["id"]
            .as_u64()
            .unwrap()
    }

    pub fn build_await_all(&self, ids: &[u64]) -> Request {
        self.build_tool_call("await", json!({"all-of": ids, "await": LONG_AWAIT_MILLIS}))
    }

    /// Sends `notifications/cancelled` for its request.
    pub async fn send_cancellation(&self, reason: Option<&str>) {
        let mut params = json!({"requestId": REQUEST_ID});
        if let Some(reason) = reason {
            params["reason"] = json!(reason);
        }
        let notification =
            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
        assert_eq!(
            self.build_http_request("POST")
                .body(notification.to_string())
                .read_response()
                .await
                .get_status(),
            202
        );
    }

    /// Runs `count` small evals, and returns the completions that their results reported.
    pub async fn run_small_evals(&self, count: usize) -> Vec<(u64, String)> {
        let mut reported = Vec::new();
        for _ in 0..count {
            reported.extend(parse_completions(
                &self.build_eval("1").read_response().await.get_metadata(),
            ));
        }
        reported
    }
}

pub fn parse_completions(metadata: &Value) -> Vec<(u64, String)> {
    let item =
        |item: &Value| (item["id"].as_u64().unwrap(), item["status"].as_str().unwrap().into());
    metadata["settled"].as_array().into_iter().flatten().map(item).collect()
}
