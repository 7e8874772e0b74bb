//! A tool's result, and the guard that commits its delivery.

use std::fmt;
use std::sync::Arc;

use super::ToolService;
use super::render::truncate_note;
use crate::protocol::result::{Completion, ResultMetadata};
use crate::registry::{EvictionCause, PendingDelivery, SessionKey};

#[derive(Debug, Default)]
pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
    /// Absent if the call was refused before it had a session.
    pub metadata: Option<ResultMetadata>,
    /// A PNG in Base64.
    pub image: Option<String>,
    pub delivery: Option<DeliveryGuard>,
}

/// Commits a `PendingDelivery` when the response has been flushed, or else rolls it back on drop.
pub struct DeliveryGuard {
    service: ToolService,
    pub(super) pending: PendingDelivery,
    pub(super) session_name: Arc<str>,
    is_flushed: bool,
}

impl DeliveryGuard {
    pub(super) fn new(service: ToolService, session: SessionKey, session_name: Arc<str>) -> Self {
        Self { service, pending: PendingDelivery::new(session), session_name, is_flushed: false }
    }

    pub fn commit(mut self) {
        self.is_flushed = true;
    }

    /// Reserves the session's notifications, and returns metadata that holds only them. The ids that
    /// the result delivers or reports must already be in `pending`.
    pub(super) fn reserve_notifications(&mut self) -> ResultMetadata {
        let notifications = self.service.lock_registry().reserve_notifications(&mut self.pending);
        let evictions = notifications.evictions.iter();
        let list_evicted = |expected: EvictionCause| {
            evictions.clone().filter(|(_, cause)| *cause == expected).map(|(id, _)| *id).collect()
        };
        let completions = notifications.completions.iter();
        let announcements = notifications.announcements.iter();
        ResultMetadata {
            session: self.session_name.to_string(),
            notes: announcements
                .map(|(id, note)| format!("eval {id}: {}", truncate_note(note)))
                .collect(),
            started: notifications.session_start,
            settled: completions.map(|&(id, status)| Completion { id, status }).collect(),
            evicted: evictions.clone().map(|(id, _)| *id).collect(),
            released: list_evicted(EvictionCause::HeapPressure),
            discarded: list_evicted(EvictionCause::Discarded),
            unanswered: notifications.unanswered,
            dropped: notifications.dropped_values,
            deferred: Some(notifications.deferred_count).filter(|count| *count > 0),
            ..ResultMetadata::default()
        }
    }
}

impl Drop for DeliveryGuard {
    fn drop(&mut self) {
        let empty = PendingDelivery::new(self.pending.session);
        let pending = std::mem::replace(&mut self.pending, empty);
        let mut registry = self.service.lock_registry();
        if self.is_flushed {
            registry.commit_delivery(pending);
        } else {
            registry.roll_back_delivery(pending);
        }
    }
}

impl fmt::Debug for DeliveryGuard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pending.fmt(formatter)
    }
}
