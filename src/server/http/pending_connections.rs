//! Bounds the file descriptors that unauthenticated clients can take from the host.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::connection::{AuthState, Connection};

const MAX_PENDING_CONNECTIONS: usize = 512;
/// A younger connection may be part of a burst whose requests are still in transit.
const MIN_AGE_TO_CLOSE: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

struct PendingConnection {
    accepted_at: Instant,
    connection: Arc<Connection>,
    task: AbortHandle,
}

/// The connections that have not been authenticated, oldest first.
#[derive(Default)]
pub struct PendingConnections(VecDeque<PendingConnection>);

impl PendingConnections {
    pub fn add_connection(&mut self, connection: Arc<Connection>, task: AbortHandle) {
        self.0.push_back(PendingConnection { accepted_at: Instant::now(), connection, task });
    }

    /// At the limit, closes the oldest connection, so that a new client is always accepted.
    pub async fn wait_for_capacity(&mut self) {
        while self.is_full() {
            match self.0.pop_front_if(|oldest| oldest.accepted_at.elapsed() >= MIN_AGE_TO_CLOSE) {
                Some(oldest) => oldest.task.abort(),
                None => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    fn is_full(&mut self) -> bool {
        if self.0.len() >= MAX_PENDING_CONNECTIONS {
            self.0.retain(|PendingConnection { connection, task, .. }| {
                connection.get_auth_state() == AuthState::Unauthenticated && !task.is_finished()
            });
        }
        self.0.len() >= MAX_PENDING_CONNECTIONS
    }
}
