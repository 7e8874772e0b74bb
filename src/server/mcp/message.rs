//! Validates a JSON-RPC message before rmcp parses it.

use rmcp::model::ErrorCode;
use serde::Deserialize;
use serde_json::Value;

use crate::server::http::HttpError;

/// rmcp recurses into a message, on the server's only thread.
const MAX_DEPTH: usize = 64;
/// rmcp also copies the tree several times, so 4 MiB of digits would cost the host hundreds of MiB.
/// The largest real call names 20,000 ids.
const MAX_VALUE_COUNT: usize = 25_000;

/// The part of a message that routing needs.
#[derive(Deserialize)]
pub struct Envelope {
    pub id: Option<Value>,
    pub method: Option<String>,
}

pub fn parse_envelope(body: &[u8]) -> Result<Envelope, HttpError> {
    check_structure(body)?;
    if body.trim_ascii_start().starts_with(b"[") {
        let message = "Batches are not supported. Send one message in each request.";
        return Err(HttpError::new_bad_request(message));
    }
    serde_json::from_slice(body).map_err(|error| {
        let message = format!("The body is not a JSON-RPC message: {:.200}", error.to_string());
        let code =
            if error.is_data() { ErrorCode::INVALID_REQUEST } else { ErrorCode::PARSE_ERROR };
        HttpError { code, ..HttpError::new_bad_request(message) }
    })
}

/// serde_json limits neither the number of values nor the depth of those that it skips.
fn check_structure(body: &[u8]) -> Result<(), HttpError> {
    let (mut depth, mut value_count, mut is_in_string) = (0_usize, 0, false);
    let mut bytes = body.iter();
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => (depth, value_count) = (depth + 1, value_count + 1),
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            (b',', false) => value_count += 1,
            _ => continue,
        }
        if depth > MAX_DEPTH || value_count > MAX_VALUE_COUNT {
            return Err(HttpError::new_bad_request(format!(
                "The message is nested more than {MAX_DEPTH} levels deep, or has more than \
                 {MAX_VALUE_COUNT} values. Pass data inside `code`, as Clojure."
            )));
        }
    }
    Ok(())
}
