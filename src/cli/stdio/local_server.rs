//! An MCP server inside this process, for the requests that need no JVM.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result};
use fusee::tools;
use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use rmcp::model::{
    ClientJsonRpcMessage, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerConfig,
    ServerJsonRpcMessage,
};
use rmcp::service::{RequestContext, RunningService, serve_directly};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

pub const JVM_ARGUMENT: &str = "jvm";
const JVM_DESCRIPTION: &str = "The pid of a JVM that an earlier result listed. Later calls stay \
    with that JVM. Omit it to use this project's JVM.";

pub struct LocalServer {
    requests: UnboundedSender<ClientJsonRpcMessage>,
    responses: UnboundedReceiver<ServerJsonRpcMessage>,
    _service: RunningService<RoleServer, Handler>,
}

impl LocalServer {
    pub fn start(has_jvm_argument: bool) -> Self {
        let (requests, incoming) = mpsc::unbounded();
        let (outgoing, responses) = mpsc::unbounded();
        let service = serve_directly(Handler { has_jvm_argument }, (outgoing, incoming), None);
        Self { requests, responses, _service: service }
    }

    pub async fn respond(&mut self, request: &Value) -> Result<Value> {
        self.requests.unbounded_send(serde_json::from_value(request.clone())?)?;
        Ok(serde_json::to_value(self.responses.next().await.context("the server has stopped")?)?)
    }
}

struct Handler {
    has_jvm_argument: bool,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        tools::describe_server(None)
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        Cow::Borrowed(tools::list_protocol_versions())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let mut definitions = tools::list_tools();
        for definition in definitions.iter_mut().filter(|_| self.has_jvm_argument) {
            Arc::make_mut(&mut definition.input_schema)["properties"][JVM_ARGUMENT] =
                json!({"type": "integer", "minimum": 1, "description": JVM_DESCRIPTION});
        }
        Ok(ListToolsResult::with_all_items(definitions))
    }
}
