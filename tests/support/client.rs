use std::sync::{Arc, Mutex};
use std::time::Instant;

use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, Implementation,
    ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient};
use serde_json::{Value, json};

use super::{find_token, get_timeout, wait_until};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Revision {
    /// 2025-11-25, with `initialize` and a transport session.
    Handshake,
    /// 2026-07-28.
    Stateless,
}

#[derive(Clone, Default)]
pub struct ProgressListener {
    progress: Arc<Mutex<Vec<(Instant, String)>>>,
}

impl ClientHandler for ProgressListener {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(ClientCapabilities::default(), Implementation::new("fusee-tests", "0"))
            .with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.progress.lock().unwrap().push((Instant::now(), progress.message.unwrap_or_default()));
    }
}

/// Behaves as a model should: passes `"new"` once, then the handle that it was given.
pub struct Client {
    pub service: RunningService<RoleClient, ProgressListener>,
    session: Mutex<String>,
}

#[derive(Debug)]
pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
    /// `_meta["fusee/result"]`.
    pub metadata: Value,
    pub raw: CallToolResult,
}

impl Client {
    /// Connects with the token of the endpoint at `url`.
    pub async fn connect(url: &str, revision: Revision) -> Self {
        Self::with_token(url, revision, find_token(url).as_deref()).await
    }

    pub async fn with_token(url: &str, revision: Revision, token: Option<&str>) -> Self {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        config.auth_header = token.map(str::to_owned);
        let lifecycle = match revision {
            Revision::Handshake => ClientLifecycleMode::Initialize,
            Revision::Stateless => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
        };
        let transport = StreamableHttpClientTransport::from_config(config);
        let service =
            ProgressListener::default().serve_with_lifecycle(transport, lifecycle).await.unwrap();
        Self { service, session: Mutex::new("new".to_owned()) }
    }

    pub fn get_session(&self) -> String {
        self.session.lock().unwrap().clone()
    }

    /// Returns the progress messages so far, with their times of arrival.
    pub fn list_progress(&self) -> Vec<(Instant, String)> {
        self.service.service().progress.lock().unwrap().clone()
    }

    /// Adds this client's session, unless the arguments have one.
    pub async fn call(&self, tool: &'static str, arguments: Value) -> ToolResult {
        let Value::Object(mut arguments) = arguments else { panic!("arguments are an object") };
        let uses_own_session = !arguments.contains_key("session");
        arguments.entry("session").or_insert(self.get_session().into());
        let raw = self
            .service
            .call_tool(CallToolRequestParams::new(tool).with_arguments(arguments))
            .await
            .unwrap();
        let metadata = json!(raw.meta)["fusee/result"].clone();
        if let Some(session) = metadata["session"].as_str().filter(|_| uses_own_session) {
            *self.session.lock().unwrap() = session.to_owned();
        }
        let text = raw.content[0].as_text().unwrap().text.clone();
        ToolResult { text, is_error: raw.is_error == Some(true), metadata, raw }
    }

    /// Evaluates, and waits for the outcome.
    pub async fn eval(&self, code: &str) -> ToolResult {
        self.call("eval", json!({"code": code, "await": get_timeout().as_millis() as u64})).await
    }

    /// Returns the printed value of code that must succeed.
    pub async fn eval_value(&self, code: &str) -> String {
        let result = self.eval(code).await;
        assert_eq!(result.get_status(), "done", "{code}\n{}", result.text);
        result.metadata["value"].as_str().unwrap().to_owned()
    }

    /// Returns the rendered failure of code that must fail.
    pub async fn eval_error(&self, code: &str) -> String {
        let result = self.eval(code).await;
        assert!(result.is_error && result.get_status() == "failed", "{code}\n{}", result.text);
        result.metadata["error"].as_str().unwrap().to_owned()
    }

    /// Starts an eval, and returns its id.
    pub async fn start(&self, code: &str) -> u64 {
        self.call("eval", json!({"code": code, "background": true})).await.get_id()
    }

    /// Evaluates `code` until it is true.
    pub async fn wait_until(&self, code: &str) {
        wait_until(code, async || (self.eval_value(code).await == "true").then_some(())).await;
    }

    /// Waits for an eval to settle, and returns its status.
    pub async fn wait_for_status(&self, id: u64) -> String {
        self.call("await", json!({"all-of": [id], "await": get_timeout().as_millis() as u64}))
            .await
            .get_status_of(id)
    }

    /// Cancels an eval, waits for it to settle, and returns its status.
    pub async fn cancel(&self, id: u64, force: bool) -> String {
        let arguments =
            json!({"ids": [id], "force": force, "await": get_timeout().as_millis() as u64});
        self.call("cancel", arguments).await.get_status_of(id)
    }
}

impl ToolResult {
    pub fn get_id(&self) -> u64 {
        self.metadata["id"].as_u64().unwrap_or_else(|| panic!("no id in: {}", self.text))
    }

    pub fn get_status(&self) -> &str {
        self.metadata["status"].as_str().unwrap_or_else(|| panic!("no status in: {}", self.text))
    }

    pub fn get_status_of(&self, id: u64) -> String {
        self.metadata["statuses"][id.to_string()]
            .as_str()
            .unwrap_or_else(|| panic!("no status in: {}", self.text))
            .to_owned()
    }

    pub fn get_output(&self) -> &str {
        self.metadata["out"].as_str().unwrap_or_default()
    }
}
