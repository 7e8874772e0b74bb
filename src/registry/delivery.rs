//! Delivery as a transaction. The notifications that a response carries are reserved while it is in
//! flight, so that no other response repeats them, and restored if it is never written.

use std::iter::from_fn;

use super::{EvaluationId, EvictionCause, Registry, SessionKey, Status};
use crate::protocol::result::SessionStart;

/// These keep a footer short. What does not fit waits for the next response.
const COMPLETIONS_PER_RESPONSE: usize = 100;
const EVICTIONS_PER_RESPONSE: usize = 200;
const ANNOUNCEMENTS_PER_RESPONSE: usize = 3;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Notifications {
    pub session_start: Option<SessionStart>,
    pub completions: Vec<(EvaluationId, Status)>,
    pub evictions: Vec<(EvaluationId, EvictionCause)>,
    pub dropped_values: Vec<EvaluationId>,
    /// Notes on other evaluations than the one that the response describes.
    pub announcements: Vec<(EvaluationId, String)>,
    /// Running orphans, which are reported to a session as it starts.
    pub unanswered: Vec<EvaluationId>,
    /// How many notifications did not fit.
    pub deferred_count: usize,
}

/// The changes that a response makes to the registry once it has been written.
#[derive(Debug)]
pub struct PendingDelivery {
    pub session: SessionKey,
    /// The evaluation that the call started.
    pub started_id: Option<EvaluationId>,
    /// Evaluations whose outcome the response carries.
    pub delivered_ids: Vec<EvaluationId>,
    /// Evaluations that the response reports as settled, so that they need no notification.
    pub reported_ids: Vec<EvaluationId>,
    /// What was taken from the session's queues.
    reserved: Notifications,
    reserved_orphans: Vec<EvaluationId>,
}

impl PendingDelivery {
    pub fn new(session: SessionKey) -> Self {
        Self {
            session,
            started_id: None,
            delivered_ids: Vec::new(),
            reported_ids: Vec::new(),
            reserved: Notifications::default(),
            reserved_orphans: Vec::new(),
        }
    }
}

impl Registry {
    /// Adds `note` to evaluation `id`, and to its session's next result even if `id` was delivered.
    /// The owner of an evicted evaluation is unknown, so then every session is notified.
    pub fn announce_note(&mut self, id: EvaluationId, note: String) {
        let Some(evaluation) = self.evaluations.get_mut(&id) else {
            for session in self.sessions.by_key.values_mut() {
                session.announcements.insert((id, note.clone()));
            }
            return;
        };
        if let Some(session) = self.sessions.by_key.get_mut(&evaluation.owner) {
            session.announcements.insert((id, note.clone()));
        }
        evaluation.add_note(note);
    }

    /// Reserves the notifications that the response of `delivery` will carry, and returns them.
    pub fn reserve_notifications(&mut self, delivery: &mut PendingDelivery) -> Notifications {
        let Some(session) = self.sessions.by_key.get_mut(&delivery.session) else {
            return Notifications::default();
        };
        let covered_ids = delivery.delivered_ids.iter().chain(&delivery.reported_ids);
        let covered: Vec<_> =
            covered_ids.filter_map(|id| session.completions.remove_entry(id)).collect();
        let completions = from_fn(|| session.completions.pop_first());
        let evictions = from_fn(|| session.evictions.pop_first());
        let dropped_values = from_fn(|| session.dropped_values.pop_first());
        let is_own = |(id, _): &(EvaluationId, String)| delivery.delivered_ids.contains(id);
        let own_announcements = Vec::from_iter(session.announcements.extract_if(.., is_own));
        let announcements = from_fn(|| session.announcements.pop_first());
        let mut notifications = Notifications {
            session_start: session.unreported_start.take(),
            completions: completions.take(COMPLETIONS_PER_RESPONSE).collect(),
            evictions: evictions.take(EVICTIONS_PER_RESPONSE).collect(),
            dropped_values: dropped_values.take(EVICTIONS_PER_RESPONSE).collect(),
            announcements: announcements.take(ANNOUNCEMENTS_PER_RESPONSE).collect(),
            unanswered: Vec::new(),
            deferred_count: session.completions.len()
                + session.evictions.len()
                + session.dropped_values.len()
                + session.announcements.len(),
        };
        delivery.reserved = notifications.clone();
        delivery.reserved.completions.extend(covered);
        delivery.reserved.announcements.extend(own_announcements);

        // A caller that never learned its handle returns as a session that started later.
        for &id in self.orphans.range(..session.first_id).take(COMPLETIONS_PER_RESPONSE) {
            match self.evaluations.get(&id).map(|evaluation| evaluation.get_status()) {
                Some(Status::Running) => {
                    notifications.unanswered.extend(notifications.session_start.map(|_| id));
                }
                Some(status) if !delivery.reported_ids.contains(&id) => {
                    notifications.completions.push((id, status));
                    delivery.reserved_orphans.push(id);
                }
                _ => {}
            }
        }
        for id in &delivery.reserved_orphans {
            self.orphans.remove(id);
        }
        notifications
    }

    /// Applies `delivery`, whose response has been written.
    pub fn commit_delivery(&mut self, delivery: PendingDelivery) {
        tracing::debug!(ids = ?delivery.delivered_ids, "response written; results delivered");
        if let Some(session) = self.sessions.by_key.get_mut(&delivery.session) {
            session.is_name_known = true;
        }
        for (id, _) in &delivery.reserved.completions {
            self.orphans.remove(id);
        }
        for &id in delivery.delivered_ids.iter().chain(&delivery.reported_ids) {
            self.mark_seen(delivery.session, id);
        }
        for &id in &delivery.delivered_ids {
            self.mark_delivered(id);
        }
        self.close_call(delivery.started_id);
    }

    /// Undoes `delivery`, whose response was not written or whose request was cancelled.
    pub fn roll_back_delivery(&mut self, delivery: PendingDelivery) {
        tracing::debug!(id = delivery.started_id, "response not written; delivery rolled back");
        let is_undelivered =
            |id: &EvaluationId| self.evaluations.get(id).is_some_and(|found| !found.is_delivered);
        self.orphans.extend(delivery.reserved_orphans.into_iter().filter(is_undelivered));
        if let Some(session) = self.sessions.by_key.get_mut(&delivery.session) {
            session.unreported_start = session.unreported_start.or(delivery.reserved.session_start);
            session.completions.extend(delivery.reserved.completions);
            session.evictions.extend(delivery.reserved.evictions);
            session.dropped_values.extend(delivery.reserved.dropped_values);
            session.announcements.extend(delivery.reserved.announcements);
            if !session.is_name_known {
                self.orphans.extend(delivery.started_id.filter(is_undelivered));
            }
        }
        self.close_call(delivery.started_id);
    }

    /// Removes the completion notification of `id` if session `reader` is its owner. An anonymous
    /// session that has evaluated nothing counts as the owner, who may have omitted `session`.
    pub(super) fn mark_seen(&mut self, reader: SessionKey, id: EvaluationId) {
        self.orphans.remove(&id);
        let session = self.get_session(reader);
        let is_anonymous =
            session.is_some_and(|found| found.is_anonymous && !found.has_evaluated());
        let Some(evaluation) = self.evaluations.get_mut(&id) else { return };
        if evaluation.owner == reader || is_anonymous {
            evaluation.is_announced = true;
            if let Some(owner) = self.sessions.by_key.get_mut(&evaluation.owner) {
                owner.completions.remove(&id);
            }
        }
    }

    /// Queues a notification once `id` has settled and its own call can no longer report that.
    pub(super) fn queue_completion(&mut self, id: EvaluationId) {
        if let Some(evaluation) = self.evaluations.get_mut(&id)
            && let Some(outcome) = &evaluation.outcome
            && !evaluation.is_call_open
            && !std::mem::replace(&mut evaluation.is_announced, true)
            && let Some(owner) = self.sessions.by_key.get_mut(&evaluation.owner)
        {
            owner.completions.insert(id, outcome.status);
        }
    }

    fn close_call(&mut self, started_id: Option<EvaluationId>) {
        if let Some(id) = started_id
            && let Some(evaluation) = self.evaluations.get_mut(&id)
        {
            evaluation.is_call_open = false;
            self.queue_completion(id);
            self.update_retention(id);
        }
    }
}
