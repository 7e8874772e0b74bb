//! The MCP methods, as an rmcp handler.

use std::borrow::Cow;
use std::sync::Arc;

use http::request::Parts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, CreateTaskResult, GetTaskParams,
    GetTaskResult, ListToolsResult, PaginatedRequestParams, ProtocolVersion, ServerConfig,
    UpdateTaskParams,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::exchange::Exchange;
use super::{progress, sessions, tasks};
use crate::protocol::result::FILE_NAME_KEY;
use crate::tools::{self, Caller, Identity, RequestError, ToolService};

#[derive(Clone)]
pub struct Handler {
    tools: ToolService,
    description: Option<Arc<str>>,
}

impl Handler {
    pub fn new(tools: ToolService, description: Option<&str>) -> Self {
        Self { tools, description: description.map(Arc::from) }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        tools::describe_server(self.description.as_deref())
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        tools::list_protocol_versions().into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list_tools()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let exchange = get_exchange(&context)?;
        // A DELETE may have overtaken the request since it was read.
        if let Identity::Transport { id, .. } = &exchange.caller.default_session
            && sessions::is_deleted(id)
        {
            return Err(ErrorData::invalid_request(sessions::DELETED_MESSAGE, None));
        }
        let arguments = request.arguments.unwrap_or_default();
        let file_name = context.meta.get(FILE_NAME_KEY).and_then(|name| name.as_str());
        let caller = Caller { file_name: file_name.map(str::to_owned), ..exchange.caller.clone() };
        let call = match self.tools.start_call(&request.name, arguments, &caller) {
            Ok(call) => call,
            Err(error @ RequestError::UnknownTool) => {
                return Err(ErrorData::invalid_params(error.to_string(), None));
            }
            Err(error) => return Ok(exchange.attach_result(error.into()).into()),
        };
        exchange.accepted.cancel();
        if let Some(id) = call.get_started_id() {
            exchange.set_evaluation_id(id);
            if call.is_background()
                && context.client_capabilities().is_some_and(|client| client.supports_tasks())
                && let Some(state) = self.tools.get_task_state(id)
            {
                exchange.attach_delivery(Some(call.into_delivery()));
                return Ok(CreateTaskResult::new(tasks::describe_task(&state)).into());
            }
        }
        let reporting = progress::report_progress(&context, &call);
        tokio::select! {
            biased;
            // This means that no client is listening, not that the evaluation should stop.
            () = context.ct.cancelled() => Err(ErrorData::internal_error("The wait was abandoned.", None)),
            result = call.wait_for_result() => Ok(exchange.attach_result(result).into()),
            never = reporting => match never {},
        }
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        tasks::get_task(self.tools, &request.task_id, get_exchange(&context)?)
            .map(GetTaskResult::new)
    }

    /// No task asks for input, so there is nothing to update.
    async fn update_task(
        &self,
        request: UpdateTaskParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        tasks::find_task(self.tools, &request.task_id).map(drop)
    }

    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        let exchange = get_exchange(&context)?;
        let state = tasks::find_task(self.tools, &request.task_id)?;
        exchange.accepted.cancel();
        self.tools.cancel_evaluation(state.id, &exchange.caller).await;
        Ok(())
    }
}

fn get_exchange(context: &RequestContext<RoleServer>) -> Result<&Exchange, ErrorData> {
    let parts = context.extensions.get::<Parts>();
    let exchange = parts.and_then(|parts| parts.extensions.get::<Arc<Exchange>>());
    exchange
        .map(Arc::as_ref)
        .ok_or_else(|| ErrorData::internal_error("The request did not come over HTTP.", None))
}
