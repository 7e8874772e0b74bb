//! Sums unauthenticated requests, so that an unauthenticated client cannot fill the disk through the audit log.

use std::net::SocketAddr;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::tools::ToolService;

const MIN_RECORD_INTERVAL: Duration = Duration::from_secs(60);

pub struct RefusalCounter {
    tools: ToolService,
    /// The number of refusals since the last record, and the peer of the latest.
    pending: Mutex<Option<(u64, SocketAddr)>>,
    changed: Notify,
}

impl RefusalCounter {
    pub fn new(tools: ToolService) -> Self {
        Self { tools, pending: Mutex::new(None), changed: Notify::new() }
    }

    pub fn count_refusal(&self, peer: SocketAddr) {
        let mut pending = self.pending.lock();
        *pending = Some((pending.map_or(1, |(count, _)| count + 1), peer));
        self.changed.notify_one();
    }

    /// Records a refusal immediately, and those of the following minute at its end. Never returns.
    pub async fn record_periodically(&self) {
        loop {
            self.changed.notified().await;
            if self.record_pending() {
                tokio::time::sleep(MIN_RECORD_INTERVAL).await;
            }
        }
    }

    /// Returns whether there was anything to record.
    pub fn record_pending(&self) -> bool {
        let Some((count, peer)) = self.pending.lock().take() else { return false };
        self.tools.record_refusal(peer, None, "unauthenticated", count);
        true
    }
}
