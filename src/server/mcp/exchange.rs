//! The state of one request: whether its response was flushed, and whether its client cancelled it.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashlink::LruCache;
use parking_lot::Mutex;
use rmcp::model::{CallToolResult, ContentBlock, MetaObject};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::protocol::result::{EvaluationId, META_KEY};
use crate::tools::{Caller, DeliveryGuard, ToolResult, ToolService};

/// A cancellation notification uses its own connection. It can arrive up to this long before its
/// request, or after the client has closed the request's connection.
const REORDER_WINDOW: Duration = Duration::from_secs(5);
const MAX_INACTIVE_REQUESTS: usize = 4_096;
/// A client's own timeout also sends a cancellation notification, which only its reason identifies.
const TIMEOUT_PHRASES: [&str; 4] = ["timed out", "timeout", "time out", "deadline"];

/// A hash of the transport's session and the request's id, which may be of any length.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RequestKey(u64);

pub struct Exchange {
    pub caller: Caller,
    /// Fires when the handler has the request, after which no HTTP error is possible.
    pub accepted: CancellationToken,
    /// Fires on a cancellation notification. The wait ends, with no response.
    pub cancelled: CancellationToken,
    tools: ToolService,
    state: Mutex<ExchangeState>,
}

#[derive(Default)]
struct ExchangeState {
    evaluation_id: Option<EvaluationId>,
    is_stop_requested: bool,
    delivery: Option<DeliveryGuard>,
    has_ended: bool,
}

impl Exchange {
    /// Returns the evaluation that this request started.
    pub fn get_evaluation_id(&self) -> Option<EvaluationId> {
        self.state.lock().evaluation_id
    }

    pub fn set_evaluation_id(&self, id: EvaluationId) {
        self.state.lock().evaluation_id = Some(id);
        self.stop_evaluation_if_requested();
    }

    /// Keeps `delivery` until the response is flushed. If that can no longer happen, it rolls back.
    pub fn attach_delivery(&self, delivery: Option<DeliveryGuard>) {
        let mut state = self.state.lock();
        if !state.has_ended {
            state.delivery = delivery;
        }
    }

    /// Attaches the delivery of `result`, and returns the rest in MCP's form. There is no
    /// `structuredContent`, because some clients then drop the text.
    pub fn attach_result(&self, result: ToolResult) -> CallToolResult {
        let ToolResult { text, is_error, metadata, image, delivery } = result;
        self.attach_delivery(delivery);
        let image = image.map(|png| ContentBlock::image(png, "image/png"));
        let content = [ContentBlock::text(text)].into_iter().chain(image).collect();
        let mut result = if is_error {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        };
        result.meta = metadata.map(|metadata| {
            MetaObject([(META_KEY.to_owned(), json!(metadata))].into_iter().collect())
        });
        result
    }

    fn cancel_wait(&self, stops_evaluation: bool) {
        self.state.lock().is_stop_requested = stops_evaluation;
        self.cancelled.cancel();
        drop(self.detach_delivery());
        self.stop_evaluation_if_requested();
    }

    fn stop_evaluation_if_requested(&self) {
        let state = self.state.lock();
        if let Some(id) = state.evaluation_id.filter(|_| state.is_stop_requested) {
            // The call requests the cancellation. The future only waits for it.
            drop(self.tools.cancel_evaluation(id, &self.caller));
        }
    }

    fn detach_delivery(&self) -> Option<DeliveryGuard> {
        let mut state = self.state.lock();
        state.has_ended = true;
        state.delivery.take()
    }
}

/// What is known about a request that is not in flight.
enum InactiveRequest {
    /// It has a response or was cancelled, so a notification has no effect.
    Finished,
    /// Its connection closed before the response was flushed.
    Disconnected(Arc<Exchange>, Instant),
    /// Its cancellation notification has arrived, and it has not.
    CancelledEarly(Instant),
}

struct RequestTable {
    in_flight: HashMap<RequestKey, Arc<Exchange>>,
    inactive: LruCache<RequestKey, InactiveRequest>,
}

/// Matches cancellation notifications to requests.
pub struct Exchanges {
    tools: ToolService,
    hasher: RandomState,
    table: Mutex<RequestTable>,
}

impl Exchanges {
    pub fn new(tools: ToolService) -> Self {
        let inactive = LruCache::new(MAX_INACTIVE_REQUESTS);
        let table = Mutex::new(RequestTable { in_flight: HashMap::new(), inactive });
        Self { tools, hasher: RandomState::new(), table }
    }

    /// Request ids collide between clients, so the key includes `transport_id`.
    pub fn compute_key(&self, transport_id: &str, request_id: &Value) -> RequestKey {
        RequestKey(self.hasher.hash_one((transport_id, request_id)))
    }

    /// A request with no `key` cannot be cancelled by a notification.
    pub fn open_exchange(
        self: &Arc<Self>,
        key: Option<RequestKey>,
        caller: Caller,
    ) -> ExchangeGuard {
        let exchange = Arc::new(Exchange {
            caller,
            accepted: CancellationToken::new(),
            cancelled: CancellationToken::new(),
            tools: self.tools,
            state: Mutex::default(),
        });
        if let Some(key) = key {
            let mut table = self.table.lock();
            table.in_flight.insert(key, exchange.clone());
            if let Some(InactiveRequest::CancelledEarly(at)) = table.inactive.remove(&key)
                && at.elapsed() < REORDER_WINDOW
            {
                exchange.cancel_wait(true);
            }
        }
        ExchangeGuard { exchange, key, exchanges: self.clone(), is_flushed: false }
    }

    /// Ends the wait of request `key`. Unless `reason` describes a timeout, stops its evaluation.
    pub fn cancel_request(&self, key: RequestKey, reason: &str) {
        let reason = reason.to_lowercase();
        let is_timeout = TIMEOUT_PHRASES.iter().any(|phrase| reason.contains(phrase));
        tracing::debug!(is_timeout, "cancellation notification received");
        let mut table = self.table.lock();
        let previous = table.inactive.insert(key, InactiveRequest::Finished);
        match (table.in_flight.remove(&key), previous) {
            (Some(exchange), _) => exchange.cancel_wait(!is_timeout),
            (None, Some(InactiveRequest::Disconnected(exchange, at))) => {
                exchange.cancel_wait(!is_timeout && at.elapsed() < REORDER_WINDOW);
            }
            (None, None | Some(InactiveRequest::CancelledEarly(_))) if !is_timeout => {
                table.inactive.insert(key, InactiveRequest::CancelledEarly(Instant::now()));
            }
            (None, _) => {}
        }
    }
}

/// Ends its exchange on drop. Unless `finish_exchange` was called, the response counts as lost.
pub struct ExchangeGuard {
    pub exchange: Arc<Exchange>,
    key: Option<RequestKey>,
    exchanges: Arc<Exchanges>,
    is_flushed: bool,
}

impl ExchangeGuard {
    /// Commits the delivery, because the response has been flushed.
    pub fn finish_exchange(mut self) {
        self.is_flushed = true;
        if let Some(delivery) = self.exchange.detach_delivery() {
            delivery.commit();
        }
    }
}

impl Drop for ExchangeGuard {
    fn drop(&mut self) {
        drop(self.exchange.detach_delivery());
        let Some(key) = self.key else { return };
        let mut table = self.exchanges.table.lock();
        // A later request may have reused the id.
        if table.in_flight.get(&key).is_some_and(|found| Arc::ptr_eq(found, &self.exchange)) {
            table.in_flight.remove(&key);
            let inactive = if self.is_flushed {
                InactiveRequest::Finished
            } else {
                InactiveRequest::Disconnected(self.exchange.clone(), Instant::now())
            };
            table.inactive.insert(key, inactive);
        }
    }
}
