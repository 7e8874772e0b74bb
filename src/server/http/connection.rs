//! One TCP connection: its timeouts, its peer, and the moment that a response has been flushed.

use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;

/// How long a client may take to send a request's headers or body, or leave a response unread.
/// It is also how long an idle connection is kept.
pub const IO_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a closing connection reads and discards what the client is still sending.
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);
/// Bounds a request's head, which is read before authentication.
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// Whether the latest request on a connection passed access control.
#[derive(Clone, Copy, PartialEq)]
pub enum AuthState {
    Unauthenticated,
    Authenticated,
}

pub struct Connection {
    pub peer: SocketAddr,
    auth_state: Mutex<AuthState>,
    flush_callbacks: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

impl Connection {
    pub fn new(peer: SocketAddr) -> Self {
        Self {
            peer,
            auth_state: Mutex::new(AuthState::Unauthenticated),
            flush_callbacks: Mutex::default(),
        }
    }

    pub fn get_auth_state(&self) -> AuthState {
        *self.auth_state.lock()
    }

    pub fn set_auth_state(&self, state: AuthState) {
        *self.auth_state.lock() = state;
    }

    /// Runs `callback` once what hyper has taken is on the socket. If that never happens, drops it.
    pub fn run_after_flush(&self, callback: impl FnOnce() + Send + 'static) {
        self.flush_callbacks.lock().push(Box::new(callback));
    }

    pub async fn serve(
        self: Arc<Self>,
        mut stream: TcpStream,
        router: Router,
        shutdown: CancellationToken,
    ) {
        let peer = self.peer;
        // Without it, every streamed response waits 40 ms for a delayed acknowledgement.
        if let Err(error) = stream.set_nodelay(true) {
            tracing::debug!(%peer, %error, "cannot set TCP_NODELAY");
        }
        if let Err(error) = self.serve_requests(&mut stream, router, &shutdown).await {
            tracing::debug!(%peer, %error, "connection failed");
        }
        // Closing on unread bytes resets the connection, and the client would miss its refusal.
        let linger = async {
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        };
        // The connection is closed next, whether this succeeds, fails or times out.
        shutdown.run_until_cancelled(tokio::time::timeout(LINGER_TIMEOUT, linger)).await;
    }

    async fn serve_requests(
        self: Arc<Self>,
        stream: &mut TcpStream,
        router: Router,
        shutdown: &CancellationToken,
    ) -> hyper::Result<()> {
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(IO_TIMEOUT));
        let socket = Socket { stream: Box::pin(stream), connection: self.clone() };
        let router = TowerToHyperService::new(router);
        let service = service_fn(move |mut request: http::Request<_>| {
            request.extensions_mut().insert(self.clone());
            router.call(request)
        });
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(IO_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES);
        let mut serving = pin!(builder.serve_connection(TokioIo::new(socket), service));
        if let Some(result) = shutdown.run_until_cancelled(serving.as_mut()).await {
            return result;
        }
        serving.as_mut().graceful_shutdown();
        serving.await
    }
}

/// Neither hyper nor rmcp acknowledges a write, but hyper flushes once its buffer is on the socket.
struct Socket<'stream> {
    stream: Pin<Box<TimeoutStream<&'stream mut TcpStream>>>,
    connection: Arc<Connection>,
}

impl Socket<'_> {
    /// Queries the kernel, because Tokio has only the state at its last poll.
    fn is_closed_by_client(&self) -> bool {
        match recv(self.stream.get_ref(), &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT) {
            Ok((byte_count, _)) => byte_count == 0,
            Err(error) => error != Errno::WOULDBLOCK,
        }
    }
}

impl AsyncRead for Socket<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // The first write to a client that has disconnected succeeds, and would count as delivery.
        if !self.connection.flush_callbacks.lock().is_empty() && self.is_closed_by_client() {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        self.stream.as_mut().poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.stream.as_mut().poll_flush(context))?;
        let callbacks = std::mem::take(&mut *self.connection.flush_callbacks.lock());
        callbacks.into_iter().for_each(|callback| callback());
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(context)
    }
}

impl Drop for Socket<'_> {
    fn drop(&mut self) {
        // rmcp may keep the `Connection` alive, but what is unwritten now will never be written.
        let unwritten = std::mem::take(&mut *self.connection.flush_callbacks.lock());
        drop(unwritten);
    }
}
