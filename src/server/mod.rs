//! The MCP server, on one native thread that never enters the JVM.

mod http;
mod mcp;

use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use ::http::{StatusCode, header};
use axum::Router;
use axum::routing::get;
use tokio_util::sync::CancellationToken;

use self::http::HttpServer;
pub use self::http::{AccessPolicy, generate_token, load_token_file};
use crate::tools::ToolService;

/// How long a stop waits for the server's thread, which normally has no connection to drain.
const THREAD_EXIT_TIMEOUT: Duration = Duration::from_millis(100);

/// Dropping it frees the port.
pub struct Server {
    shutdown: CancellationToken,
    /// Receives one message when the port is free, and is disconnected when the thread ends.
    port_released: mpsc::Receiver<()>,
}

impl Server {
    /// Serves `tools` on `listener`. `description` is the value of the option `describe`.
    pub fn start(
        listener: std::net::TcpListener,
        policy: AccessPolicy,
        tools: ToolService,
        description: Option<String>,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .thread_name("fusee-control")
            .thread_keep_alive(Duration::from_secs(1))
            .build()?;
        let router = build_router(tools, description.as_deref());
        let server = {
            let _context = runtime.enter();
            HttpServer::new(listener, policy, tools, router)?
        };
        let shutdown = CancellationToken::new();
        let (sender, port_released) = mpsc::channel();
        let serving = server.serve(shutdown.clone(), sender.clone());
        thread::Builder::new().name("fusee-server".into()).spawn(move || {
            runtime.block_on(serving);
            drop(runtime);
            drop(sender);
        })?;
        Ok(Self { shutdown, port_released })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shutdown.cancel();
        // A disconnection means that the thread has ended, which also frees the port.
        let _ = self.port_released.recv();
        // After a timeout the thread drains in the background: an eval may be stopping its endpoint.
        let _ = self.port_released.recv_timeout(THREAD_EXIT_TIMEOUT);
    }
}

fn build_router(tools: ToolService, description: Option<&str>) -> Router {
    let version = env!("CARGO_PKG_VERSION");
    let probe = serde_json::json!({"server": "fusee", "version": version, "describe": description});
    let probe = ([(header::CONTENT_TYPE, "application/json")], probe.to_string());
    Router::new()
        .route("/mcp", mcp::build_route(tools, description))
        .route("/probe", get(probe))
        .fallback(async || (StatusCode::NOT_FOUND, "Fusee serves /mcp and /probe.\n"))
}
