//! Starts an event stream for a slow call, and finishes each exchange when its response is flushed.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{self, Stream, StreamExt};
use http::{StatusCode, header};
use http_body_util::BodyExt;
use http_body_util::combinators::BoxBody;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::exchange::ExchangeGuard;
use crate::server::http::Connection;

/// A call that has its result within this time gets plain JSON, and any other an event stream.
const STREAM_DELAY: Duration = Duration::from_millis(300);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
const COMMENT: Bytes = Bytes::from_static(b":\n\n");

type RmcpResponse = http::Response<BoxBody<Bytes, Infallible>>;
type Events = Pin<Box<dyn Stream<Item = Bytes> + Send>>;

/// rmcp sends no header until the handler's first message, which for a silent eval may take hours.
pub async fn build_response(
    mut handling: BoxFuture<'static, RmcpResponse>,
    guard: ExchangeGuard,
    connection: Arc<Connection>,
) -> Response {
    let exchange = guard.exchange.clone();
    let is_slow = async {
        tokio::time::sleep(STREAM_DELAY).await;
        exchange.accepted.cancelled().await;
    };
    let events = tokio::select! {
        biased;
        () = exchange.cancelled.cancelled() => stream::empty().boxed(),
        response = &mut handling => match is_stream(&response) {
            true => convert_to_events(response),
            false => {
                // The body is complete, and hyper writes it with the head.
                connection.run_after_flush(|| guard.finish_exchange());
                return response.map(Body::new);
            }
        },
        () = is_slow => {
            let waiting = stream::unfold(Some(handling), |handling| async move {
                let mut handling = handling?;
                Some(match tokio::time::timeout(KEEP_ALIVE_INTERVAL, &mut handling).await {
                    Ok(response) => (convert_to_events(response), None),
                    Err(_) => (stream::iter([COMMENT]).boxed(), Some(handling)),
                })
            });
            stream::iter([COMMENT]).chain(waiting.flatten()).boxed()
        }
    };

    // The protocol requires that a cancelled request gets no response.
    let mut guard = Some(guard);
    let events =
        events.take_until(exchange.cancelled.clone().cancelled_owned()).map(move |event| {
            if let Some(guard) = guard.take_if(|_| is_response(&event)) {
                connection.run_after_flush(|| guard.finish_exchange());
            }
            Ok::<_, Infallible>(event)
        });
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-cache"),
        ("x-accel-buffering", "no"),
    ];
    // A client that cancels gets no response, so it needs this id to ask for the status.
    let eval = exchange.get_evaluation_id().map(|id| [("fusee-eval", id.to_string())]);
    (StatusCode::OK, headers, eval, Body::from_stream(events)).into_response()
}

fn is_stream(response: &RmcpResponse) -> bool {
    response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream")
}

/// Returns rmcp's body as server-sent events, one in each item.
fn convert_to_events(response: RmcpResponse) -> Events {
    let framed = is_stream(&response);
    let event = move |Ok(data): Result<Bytes, Infallible>| match framed {
        true => data,
        false => [b"data: ", &data[..], b"\n\n"].concat().into(),
    };
    response.into_body().into_data_stream().map(event).boxed()
}

/// Whether `event` is a JSON-RPC response, and not a comment or a notification.
fn is_response(event: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Message {
        method: Option<IgnoredAny>,
    }
    let message =
        event.strip_prefix(b"data:").and_then(|data| serde_json::from_slice::<Message>(data).ok());
    message.is_some_and(|message| message.method.is_none())
}
