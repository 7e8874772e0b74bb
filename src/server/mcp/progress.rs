//! Progress notifications for a waiting call: new output, or else the elapsed time.

use std::convert::Infallible;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep_until};

use crate::protocol::result::{EVALUATION_ID_KEY, REPORT_ID_KEY};
use crate::tools::{Call, OutputReader};

/// Keeps the rate under four notifications a second.
const POLL_INTERVAL: Duration = Duration::from_millis(260);
/// Clients time a call out when no message arrives, and SSE comments do not count as messages.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);

/// Returns a future that reports on `call` until it is dropped, if the request has a progress token.
pub fn report_progress<'context>(
    context: &'context RequestContext<RoleServer>,
    call: &Call,
) -> impl Future<Output = Infallible> + use<'context> {
    let subscription =
        context.meta.get_progress_token().map(|token| (token, call.open_output_reader()));
    let wants_id = context.meta.get(REPORT_ID_KEY) == Some(&Value::Bool(true));
    let reported_id = call.get_started_id().filter(|_| wants_id);
    async move {
        let Some((token, mut reader)) = subscription else { return std::future::pending().await };
        let mut notification = ProgressNotificationParam::new(token, 0.0);
        if let Some(id) = reported_id {
            let mut first = notification.clone();
            first.meta = Some(Map::from_iter([(EVALUATION_ID_KEY.to_owned(), id.into())]).into());
            send_notification(context, first).await;
        }
        let started_at = Instant::now();
        loop {
            notification.message = Some(wait_for_message(&mut reader, started_at).await);
            notification.progress += 1.0;
            send_notification(context, notification.clone()).await;
        }
    }
}

async fn wait_for_message(reader: &mut OutputReader, started_at: Instant) -> String {
    let heartbeat_at = Instant::now() + HEARTBEAT_INTERVAL;
    loop {
        sleep_until(heartbeat_at.min(Instant::now() + POLL_INTERVAL)).await;
        let output = reader.read_new_output();
        if !output.is_empty() {
            return output;
        }
        if Instant::now() >= heartbeat_at {
            return format!("still running after {} s", started_at.elapsed().as_secs());
        }
    }
}

async fn send_notification(
    context: &RequestContext<RoleServer>,
    progress: ProgressNotificationParam,
) {
    if let Err(error) = context.peer.notify_progress(progress).await {
        tracing::debug!(%error, "progress not sent; the client has disconnected");
    }
}
