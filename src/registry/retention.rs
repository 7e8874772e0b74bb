//! Decides which settled evaluations are kept, and evicts the others.

use super::{EvaluationId, Event, Registry, SessionKey};

/// The JVM keeps this many times one session's capacity.
const CAPACITIES_PER_JVM: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EvictionCause {
    Capacity,
    HeapPressure,
    Discarded,
}

impl Registry {
    pub fn get_capacity(&self) -> usize {
        self.limits.capacity
    }

    /// Takes effect when the next evaluation is admitted.
    pub fn set_capacity(&mut self, capacity: usize) {
        self.limits.capacity = capacity;
        self.grown_sessions.extend(self.sessions.by_key.keys());
    }

    /// Sets how many futures, threads and tasks of evaluation `id` outlive it. While there are any,
    /// it is not evicted, because only its id can cancel them.
    pub fn set_outliving_count(&mut self, id: EvaluationId, count: usize) {
        let Some(evaluation) = self.evaluations.get(&id) else { return };
        let previous_count = evaluation.handle.replace_outliving_count(count);
        if (previous_count == 0) != (count == 0) {
            self.update_retention(id);
        }
    }

    /// Records that the code of evaluation `reader_id` has taken the outcome of evaluation `id`.
    pub fn mark_taken(&mut self, id: EvaluationId, reader_id: EvaluationId) {
        if let Some(reader) = self.evaluations.get(&reader_id) {
            self.mark_seen(reader.owner, id);
        }
        self.mark_delivered(id);
    }

    /// Discards the undelivered results of the session that runs `reader_id`. Returns their ids.
    pub fn discard_undelivered(&mut self, reader_id: EvaluationId) -> Vec<EvaluationId> {
        let Some(owner) = self.evaluations.get(&reader_id).map(|reader| reader.owner) else {
            return Vec::new();
        };
        let session = self.get_session(owner);
        let ids = Vec::from_iter(session.iter().flat_map(|session| &session.undelivered).copied());
        for &id in &ids {
            self.discard_result(id, owner);
        }
        ids
    }

    /// Evicts the settled evaluation `id` at the request of session `caller`, and returns true. If
    /// it is pinned or its call is open, it only counts as delivered from now on.
    pub fn discard_result(&mut self, id: EvaluationId, caller: SessionKey) -> bool {
        let evaluation = self.evaluations.get(&id).filter(|found| found.outcome.is_some());
        let Some(owner) = evaluation.map(|evaluation| evaluation.owner) else { return false };
        self.mark_seen(caller, id);
        self.mark_delivered(id);
        let is_evictable = self.evictable.contains(&id);
        if is_evictable {
            // The caller's own response reports what it discarded.
            self.evict(id, (owner != caller).then_some(EvictionCause::Discarded));
        }
        is_evictable
    }

    /// Evicts up to `max_count` delivered results to free heap, least recently used first.
    /// Returns how many it evicted.
    pub fn release_delivered_results(&mut self, max_count: usize) -> usize {
        let ids = Vec::from_iter(self.evictable.iter().copied().take(max_count));
        for &id in &ids {
            self.evict(id, Some(EvictionCause::HeapPressure));
        }
        ids.len()
    }

    /// Records that the JVM has dropped the live value of evaluation `id`. Its printed text stays.
    pub fn mark_live_value_dropped(&mut self, id: EvaluationId) {
        if let Some(evaluation) = self.evaluations.get_mut(&id)
            && !std::mem::replace(&mut evaluation.is_live_value_dropped, true)
            && let Some(session) = self.sessions.by_key.get_mut(&evaluation.owner)
        {
            session.dropped_values.insert(id);
        }
    }

    pub(super) fn mark_delivered(&mut self, id: EvaluationId) {
        if let Some(evaluation) = self.evaluations.get_mut(&id) {
            evaluation.is_delivered = true;
            self.orphans.remove(&id);
            self.update_retention(id);
        }
    }

    /// Classifies a settled evaluation as undelivered, pinned, or the most recently used evictable one.
    pub(super) fn update_retention(&mut self, id: EvaluationId) {
        let evaluation = self.evaluations.get(&id).filter(|found| found.outcome.is_some());
        let Some(evaluation) = evaluation else { return };
        let session = self.sessions.by_key.get_mut(&evaluation.owner);
        let session = session.filter(|session| !session.has_ended);
        let is_undelivered =
            evaluation.is_call_open || (session.is_some() && !evaluation.is_delivered);
        let is_pinned = evaluation.handle.get_outliving_count() > 0;
        let is_evictable = !is_undelivered && !is_pinned;

        self.undelivered.remove(&id);
        self.undelivered.extend(is_undelivered.then_some(id));
        self.evictable.remove(&id);
        self.evictable.extend(is_evictable.then_some(id));
        if let Some(session) = session {
            session.undelivered.remove(&id);
            session.undelivered.extend(is_undelivered.then_some(id));
            session.pinned.remove(&id);
            session.pinned.extend(is_pinned.then_some(id));
            session.evictable.remove(&id);
            session.evictable.extend(is_evictable.then_some(id));
            self.grown_sessions.insert(evaluation.owner);
        }
    }

    pub(super) fn evict_over_capacity(&mut self) {
        let capacity = self.limits.capacity;
        for key in std::mem::take(&mut self.grown_sessions) {
            while let Some(session) = self.get_session(key)
                && session.evictable.len() > capacity
                && let Some(&id) = session.evictable.front()
            {
                self.evict(id, Some(EvictionCause::Capacity));
            }
        }
        while self.evictable.len() > capacity.saturating_mul(CAPACITIES_PER_JVM)
            && let Some(&id) = self.evictable.front()
        {
            self.evict(id, Some(EvictionCause::Capacity));
        }
    }

    /// Removes an evictable evaluation. Its session is notified if there is a `cause`.
    fn evict(&mut self, id: EvaluationId, cause: Option<EvictionCause>) {
        tracing::debug!(id, ?cause, "evaluation evicted");
        self.evictable.remove(&id);
        self.orphans.remove(&id);
        self.listeners.emit(&Event::Evicted(id));
        if let Some(evaluation) = self.evaluations.remove(&id)
            && let Some(session) = self.sessions.by_key.get_mut(&evaluation.owner)
        {
            session.evictable.remove(&id);
            session.dropped_values.remove(&id);
            session.evictions.extend(cause.map(|cause| (id, cause)));
        }
    }
}
