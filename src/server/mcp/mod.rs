//! `/mcp`. rmcp serves each request statelessly; this module adds the state that spans requests.
//!
//! rmcp's own sessions expire after minutes, keep whole results, and let one stalled stream block
//! the others. Fusee needs only a session's id.

mod exchange;
mod handler;
mod message;
mod progress;
mod response;
mod sessions;
mod tasks;

use std::sync::Arc;

use axum::extract::{Extension, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post};
use exchange::Exchanges;
use handler::Handler;
use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use http_body_util::Full;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;

use super::http::{Connection, HttpError, MAX_BODY_BYTES, RequestBody};
use crate::tools::{Caller, ToolService};

struct McpState {
    rmcp: StreamableHttpService<Handler, NeverSessionManager>,
    tools: ToolService,
    exchanges: Arc<Exchanges>,
}

pub fn build_route(tools: ToolService, description: Option<&str>) -> MethodRouter {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_BODY_BYTES)
        // `AccessPolicy` has checked both, on every route.
        .disable_allowed_hosts()
        .disable_allowed_origins();
    let handler = Handler::new(tools, description);
    let rmcp = StreamableHttpService::new(move || Ok(handler.clone()), Arc::default(), config);
    let state = McpState { rmcp, tools, exchanges: Arc::new(Exchanges::new(tools)) };
    post(handle_post).delete(handle_delete).with_state(Arc::new(state))
}

async fn handle_post(
    State(state): State<Arc<McpState>>,
    Extension(connection): Extension<Arc<Connection>>,
    Extension(RequestBody(body)): Extension<RequestBody>,
    mut parts: Parts,
) -> Result<Response, HttpError> {
    let envelope = message::parse_envelope(&body)?;
    let method = envelope.method.as_deref();
    tracing::debug!(peer = %connection.peer, ?method, bytes = body.len(), "request received");
    let transport_id = sessions::get_transport_id(&parts.headers);
    let is_initialize = method == Some("initialize");
    if !is_initialize && transport_id.is_some_and(sessions::is_deleted) {
        return Err(HttpError::new(StatusCode::NOT_FOUND, sessions::DELETED_MESSAGE));
    }
    if matches!(method, Some("initialize" | "server/discover" | "tools/list")) {
        state.tools.prepare_executor();
    }
    if method == Some("notifications/cancelled")
        && let (Some(transport_id), Ok(message)) =
            (transport_id, serde_json::from_slice::<Value>(&body))
    {
        let key = state.exchanges.compute_key(transport_id, &message["params"]["requestId"]);
        state
            .exchanges
            .cancel_request(key, message["params"]["reason"].as_str().unwrap_or_default());
    }

    let default_session = sessions::get_default_session(&parts);
    let caller = Caller { peer: connection.peer, default_session, file_name: None };
    let key = transport_id.zip(method.and(envelope.id.as_ref()));
    let key = key.map(|(transport_id, id)| state.exchanges.compute_key(transport_id, id));
    let guard = state.exchanges.open_exchange(key, caller);
    parts.extensions.insert(guard.exchange.clone());
    let request = http::Request::from_parts(parts, Full::new(body));
    let handling = Box::pin(async move { state.rmcp.handle(request).await });
    let response = response::build_response(handling, guard, connection).await;
    let session_header = (is_initialize && response.status().is_success())
        .then(|| [("mcp-session-id", sessions::generate_transport_id())]);
    Ok((session_header, response).into_response())
}

async fn handle_delete(State(state): State<Arc<McpState>>, headers: HeaderMap) -> Response {
    if !sessions::revision_has_sessions(&headers) {
        return (StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response();
    }
    match sessions::get_transport_id(&headers) {
        None => {
            HttpError::new_bad_request("DELETE needs an Mcp-Session-Id header.").into_response()
        }
        Some(id) if sessions::is_deleted(id) => StatusCode::NOT_FOUND.into_response(),
        Some(id) => {
            sessions::mark_deleted(id);
            state.tools.end_transport_session(id);
            StatusCode::OK.into_response()
        }
    }
}
