//! The `Mcp-Session-Id` of the revisions that have one. Nothing is stored here for a live session,
//! so none expires, and one from before a restart is adopted.

use std::sync::LazyLock;

use hashlink::LruCache;
use http::HeaderMap;
use http::request::Parts;
use parking_lot::Mutex;
use rmcp::model::ProtocolVersion;
use rmcp::transport::common::http_header::{HEADER_MCP_PROTOCOL_VERSION, HEADER_SESSION_ID};

use crate::tools::Identity;

pub const DELETED_MESSAGE: &str = "This session has been deleted. Initialize another.";
const MAX_DELETED_IDS: usize = 4_096;
const MAX_ID_BYTES: usize = 256;

/// Marks the ids that this JVM has issued.
static ID_PREFIX: LazyLock<String> = LazyLock::new(|| format!("{:08x}", rand::random::<u32>()));

/// The sessions that clients deleted most recently. The protocol forbids reviving one.
static DELETED_IDS: LazyLock<Mutex<LruCache<String, ()>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(MAX_DELETED_IDS)));

pub fn generate_transport_id() -> String {
    format!("{}{:032x}", *ID_PREFIX, rand::random::<u128>())
}

/// On a revision with no sessions, the header still scopes the CLI's cancellation notifications.
pub fn get_transport_id(headers: &HeaderMap) -> Option<&str> {
    headers.get(HEADER_SESSION_ID)?.to_str().ok().filter(|id| id.len() <= MAX_ID_BYTES)
}

pub fn revision_has_sessions(headers: &HeaderMap) -> bool {
    headers.get(HEADER_MCP_PROTOCOL_VERSION).is_none_or(|revision| {
        revision.as_bytes() < ProtocolVersion::V_2026_07_28.as_str().as_bytes()
    })
}

/// Returns the first of: the URL's `session` parameter, the transport's session, an anonymous one.
pub fn get_default_session(parts: &Parts) -> Identity {
    let mut query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    if let Some((_, name)) = query.find(|(key, name)| key == "session" && !name.trim().is_empty()) {
        return Identity::Named(name.trim().to_owned());
    }
    match get_transport_id(&parts.headers).filter(|_| revision_has_sessions(&parts.headers)) {
        Some(id) => {
            Identity::Transport { id: id.to_owned(), is_foreign: !id.starts_with(&*ID_PREFIX) }
        }
        None => Identity::Anonymous,
    }
}

pub fn mark_deleted(transport_id: &str) {
    DELETED_IDS.lock().insert(transport_id.to_owned(), ());
}

pub fn is_deleted(transport_id: &str) -> bool {
    DELETED_IDS.lock().contains_key(transport_id)
}
