//! Reads a request's body, within limits on its size and on the time that it takes.

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};

use super::HttpError;
use super::connection::IO_TIMEOUT;

pub const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;

#[derive(Clone)]
pub struct RequestBody(pub Bytes);

pub async fn read_body(headers: &HeaderMap, body: Body) -> Result<RequestBody, HttpError> {
    let too_large = || {
        let message = "The request is larger than 4 MiB. Put the code in a file, and load-file it.";
        HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    let declared = headers.get(header::CONTENT_LENGTH);
    if declared.and_then(|length| length.to_str().ok()?.parse().ok()) > Some(MAX_BODY_BYTES) {
        return Err(too_large());
    }
    match tokio::time::timeout(IO_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok(RequestBody(body.to_bytes())),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => {
            Err(HttpError::new_bad_request(format!("The body could not be read: {error}")))
        }
        Err(_) => {
            let message = format!("The body did not arrive within {} s.", IO_TIMEOUT.as_secs());
            Err(HttpError::new(StatusCode::REQUEST_TIMEOUT, message))
        }
    }
}
