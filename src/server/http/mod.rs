//! HTTP: accepts connections, and applies access control and limits to every route.

mod auth;
mod body;
mod connection;
mod error;
mod pending_connections;
mod refusal_counter;
mod token;

use std::io;
use std::os::fd::AsFd;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::time::Duration;

pub use auth::AccessPolicy;
use axum::extract::{Extension, Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Router, body::Body};
pub use body::{MAX_BODY_BYTES, RequestBody};
use connection::AuthState;
pub use connection::Connection;
pub use error::HttpError;
use http::{StatusCode, header};
use pending_connections::PendingConnections;
use refusal_counter::RefusalCounter;
pub use token::{generate_token, load_token_file};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use crate::tools::ToolService;

/// How long calls in flight have to respond after a stop: an eval may be restarting its endpoint.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);
/// By default the kernel buffers megabytes for a client that reads nothing, and they count as written.
const SEND_BUFFER_BYTES: u32 = 64 * 1024;

pub struct HttpServer {
    listener: TcpListener,
    router: Router,
    state: Arc<FilterState>,
}

struct FilterState {
    policy: AccessPolicy,
    tools: ToolService,
    unauthenticated: RefusalCounter,
}

impl HttpServer {
    /// Must be called within the Tokio runtime that will serve.
    pub fn new(
        listener: std::net::TcpListener,
        policy: AccessPolicy,
        tools: ToolService,
        router: Router,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        // Accepted connections inherit the size.
        TcpSocket::from_std_stream(listener.as_fd().try_clone_to_owned()?.into())
            .set_send_buffer_size(SEND_BUFFER_BYTES)?;
        let state =
            Arc::new(FilterState { policy, tools, unauthenticated: RefusalCounter::new(tools) });
        let router = router.layer(middleware::from_fn_with_state(state.clone(), filter_request));
        Ok(Self { listener: TcpListener::from_std(listener)?, router, state })
    }

    /// Serves until `shutdown`, then frees the port, signals `port_released`, and drains.
    pub async fn serve(self, shutdown: CancellationToken, port_released: mpsc::Sender<()>) {
        let Self { listener, router, state } = self;
        let mut connections = JoinSet::new();
        let mut pending = PendingConnections::default();
        let mut recording = pin!(state.unauthenticated.record_periodically());
        loop {
            let accepting = async {
                pending.wait_for_capacity().await;
                listener.accept().await
            };
            tokio::select! {
                () = shutdown.cancelled() => break,
                () = &mut recording => {}
                Some(_) = connections.join_next() => {}
                accepted = accepting => match accepted {
                    Ok((stream, peer)) => {
                        let connection = Arc::new(Connection::new(peer));
                        let serving = connection.clone().serve(stream, router.clone(), shutdown.clone());
                        pending.add_connection(connection, connections.spawn(serving));
                    }
                    Err(error) => {
                        warn!(%error, "cannot accept a connection; file descriptors may have run out");
                        tokio::time::sleep(ACCEPT_BACKOFF).await;
                    }
                },
            }
        }
        drop(listener);
        state.unauthenticated.record_pending();
        // Without a receiver, nobody is waiting for the port.
        let _ = port_released.send(());
        let draining = async { while connections.join_next().await.is_some() {} };
        if tokio::time::timeout(DRAIN_TIMEOUT, draining).await.is_err() {
            debug!(count = connections.len(), "closing connections that did not drain");
        }
    }
}

/// Authenticates the request, and only then reads its body, which routes get as a `RequestBody`.
/// A refusal here leaves the body unread, so the connection cannot carry another request.
async fn filter_request(
    State(state): State<Arc<FilterState>>,
    Extension(connection): Extension<Arc<Connection>>,
    request: Request,
    next: Next,
) -> Response {
    let close = [(header::CONNECTION, "close")];
    let (mut parts, body) = request.into_parts();
    let peer = connection.peer;
    if let Err(error) = state.policy.check_headers(&parts.headers) {
        debug!(%peer, %error, "request not authenticated");
        connection.set_auth_state(AuthState::Unauthenticated);
        state.unauthenticated.count_refusal(peer);
        return (close, state.policy.build_refusal(&error)).into_response();
    }
    connection.set_auth_state(AuthState::Authenticated);
    let response = match body::read_body(&parts.headers, body).await {
        Ok(body) => {
            parts.extensions.insert(body);
            next.run(Request::from_parts(parts, Body::empty())).await
        }
        Err(error) => (close, error).into_response(),
    };
    // Clients routinely send `GET /mcp` to learn that there is no event stream.
    let status = response.status();
    if status.is_client_error() && status != StatusCode::METHOD_NOT_ALLOWED {
        debug!(%peer, %status, "request refused");
        state.tools.record_refusal(peer, None, &format!("HTTP {status}"), 1);
    }
    response
}
