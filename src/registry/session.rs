//! Sessions: which one a call belongs to, and when one ends.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashlink::LinkedHashSet;

use super::{EvaluationId, Event, EvictionCause, Registry, Status};
use crate::protocol::names::SCRATCH_PREFIX;
use crate::protocol::result::SessionStart;

pub const IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// A name can be reused after its session ends; a key cannot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey(u64);

/// How a call identifies its session.
#[derive(Debug, Clone, PartialEq)]
pub enum Identity {
    Named(String),
    /// `is_foreign` means that another JVM, or an earlier run, issued the transport's session id.
    Transport {
        id: String,
        is_foreign: bool,
    },
    Anonymous,
}

/// Each kind has its own limit, so a session never displaces one that has more to lose.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SessionKind {
    Unevaluated,
    Evaluated,
    HoldsDefinitions,
}

#[derive(Debug)]
pub struct Session {
    pub name: Arc<str>,
    pub scratch: String,
    pub namespace: String,
    pub running_count: usize,
    pub undelivered: BTreeSet<EvaluationId>,
    pub last_active: Instant,
    /// Settled evaluations that have outliving work.
    pub(super) pinned: BTreeSet<EvaluationId>,
    /// Least recently used first.
    pub(super) evictable: LinkedHashSet<EvaluationId>,
    pub(super) namespace_set_by: EvaluationId,
    /// The first id that was assigned after it started.
    pub(super) first_id: EvaluationId,
    kind: SessionKind,
    /// Its first call identified no session.
    pub(super) is_anonymous: bool,
    /// The caller chose the name, or has received it.
    pub(super) is_name_known: bool,
    /// It remains only until its running evaluations settle.
    pub(super) has_ended: bool,
    // The next five are the notifications that no response has carried yet.
    pub(super) unreported_start: Option<SessionStart>,
    pub(super) completions: BTreeMap<EvaluationId, Status>,
    pub(super) evictions: BTreeMap<EvaluationId, EvictionCause>,
    pub(super) dropped_values: BTreeSet<EvaluationId>,
    pub(super) announcements: BTreeSet<(EvaluationId, String)>,
    transport_id: Option<String>,
}

impl Session {
    pub(super) fn has_evaluated(&self) -> bool {
        self.kind != SessionKind::Unevaluated
    }
}

#[derive(Debug, Default)]
pub(super) struct Sessions {
    pub by_key: HashMap<SessionKey, Session>,
    by_name: HashMap<Arc<str>, SessionKey>,
    by_transport_id: HashMap<String, SessionKey>,
    /// The live sessions, least recently active first, indexed by `SessionKind`.
    by_activity: [LinkedHashSet<SessionKey>; 3],
    /// Includes the namespaces that the JVM has yet to remove, so that a successor gets its own.
    scratch_names: HashSet<String>,
    last_key: u64,
}

impl Registry {
    /// Finds or starts the session of `identity`. `generate_name` returns a random handle.
    pub fn open_session(
        &mut self,
        identity: &Identity,
        now: Instant,
        mut generate_name: impl FnMut() -> String,
    ) -> (SessionKey, Arc<str>) {
        while let Some(key) = self.sessions.find_expired(now) {
            self.end_session(key);
        }
        if let Some(found) = self.sessions.resume_session(identity, now) {
            return found;
        }
        self.enforce_session_limit(SessionKind::Unevaluated);
        let name: Arc<str> = match identity {
            Identity::Named(name) => name.as_str().into(),
            _ => loop {
                let name = generate_name();
                if !self.sessions.by_name.contains_key(name.as_str()) {
                    break name.into();
                }
            },
        };
        (self.sessions.start_session(name.clone(), identity, self.next_id, now), name)
    }

    pub fn get_session(&self, key: SessionKey) -> Option<&Session> {
        self.sessions.by_key.get(&key)
    }

    /// Returns the live sessions, least recently active first.
    pub fn list_sessions(&self) -> Vec<&Session> {
        let keys = self.sessions.by_activity.iter().flatten();
        let mut sessions = Vec::from_iter(keys.filter_map(|key| self.get_session(*key)));
        sessions.sort_by_key(|session| session.last_active);
        sessions
    }

    /// Whether the ids that session `key` sends may date from before a restart.
    pub fn may_hold_stale_ids(&self, key: SessionKey) -> bool {
        self.get_session(key).is_some_and(|session| {
            session.unreported_start == Some(SessionStart::Adopted) && !session.has_evaluated()
        })
    }

    pub fn end_transport_session(&mut self, transport_id: &str) {
        if let Some(&key) = self.sessions.by_transport_id.get(transport_id) {
            self.end_session(key);
        }
    }

    /// Lets a new session use the namespace name `scratch`, which the JVM has removed.
    pub fn release_scratch_name(&mut self, scratch: &str) {
        self.sessions.scratch_names.remove(scratch);
    }

    /// Counts a newly admitted evaluation of session `key`.
    pub(super) fn count_session_evaluation(&mut self, key: SessionKey) {
        let Some(session) = self.sessions.by_key.get_mut(&key) else { return };
        session.running_count += 1;
        self.promote_session(key, SessionKind::Evaluated);
    }

    /// Records that evaluation `id` has defined a var in its session's scratch namespace.
    pub fn mark_holds_definitions(&mut self, id: EvaluationId) {
        if let Some(evaluation) = self.evaluations.get(&id) {
            self.promote_session(evaluation.owner, SessionKind::HoldsDefinitions);
        }
    }

    fn promote_session(&mut self, key: SessionKey, kind: SessionKind) {
        let session = self.sessions.by_key.get_mut(&key);
        if let Some(session) = session.filter(|session| !session.has_ended && session.kind < kind) {
            let previous_kind = std::mem::replace(&mut session.kind, kind);
            self.sessions.by_activity[previous_kind as usize].remove(&key);
            self.enforce_session_limit(kind);
            self.sessions.by_activity[kind as usize].insert(key);
        }
    }

    pub(super) fn remove_session_if_ended(&mut self, key: SessionKey) {
        let session = self.get_session(key);
        if session.is_some_and(|session| session.has_ended && session.running_count == 0)
            && let Some(session) = self.sessions.by_key.remove(&key)
        {
            if session.has_evaluated() {
                self.listeners.emit(&Event::ScratchAbandoned(session.scratch));
            } else {
                self.release_scratch_name(&session.scratch);
            }
        }
    }

    /// Ends idle sessions until one more fits among those of `kind`.
    /// If none is idle, the limits on running and undelivered evaluations bound their number.
    fn enforce_session_limit(&mut self, kind: SessionKind) {
        let is_idle = |session: &Session| {
            session.running_count == 0
                && session.undelivered.is_empty()
                && session.pinned.is_empty()
        };
        while let keys = &self.sessions.by_activity[kind as usize]
            && keys.len() >= self.limits.sessions
            && let Some(&key) = keys.iter().find(|key| self.get_session(**key).is_some_and(is_idle))
        {
            self.end_session(key);
        }
    }

    fn end_session(&mut self, key: SessionKey) {
        let sessions = &mut self.sessions;
        let Some(session) = sessions.by_key.get_mut(&key) else { return };
        tracing::debug!(session = %session.name, "session ended");
        session.has_ended = true;
        session.evictable.clear();
        sessions.by_name.remove(&session.name);
        sessions.by_activity[session.kind as usize].remove(&key);
        if let Some(transport_id) = &session.transport_id {
            sessions.by_transport_id.remove(transport_id);
        }
        for id in std::mem::take(&mut session.undelivered) {
            self.update_retention(id);
        }
        self.remove_session_if_ended(key);
    }
}

impl Sessions {
    fn find_expired(&self, now: Instant) -> Option<SessionKey> {
        let mut oldest_keys = self.by_activity.iter().filter_map(LinkedHashSet::front).copied();
        oldest_keys.find(|key| {
            self.by_key.get(key).is_some_and(|session| now - session.last_active >= IDLE_TIMEOUT)
        })
    }

    fn resume_session(
        &mut self,
        identity: &Identity,
        now: Instant,
    ) -> Option<(SessionKey, Arc<str>)> {
        let key = *match identity {
            Identity::Named(name) => self.by_name.get(name.as_str()),
            Identity::Transport { id, .. } => self.by_transport_id.get(id),
            Identity::Anonymous => None,
        }?;
        let session = self.by_key.get_mut(&key)?;
        session.last_active = now;
        self.by_activity[session.kind as usize].to_back(&key);
        Some((key, session.name.clone()))
    }

    fn start_session(
        &mut self,
        name: Arc<str>,
        identity: &Identity,
        first_id: EvaluationId,
        now: Instant,
    ) -> SessionKey {
        tracing::debug!(session = %name, "session started");
        self.last_key += 1;
        let key = SessionKey(self.last_key);
        let mut scratch = build_scratch_name(&name);
        if self.scratch_names.contains(&scratch) {
            scratch = format!("{scratch}__{}", key.0);
        }
        let start = match identity {
            Identity::Named(_) | Identity::Transport { is_foreign: true, .. } => {
                SessionStart::Adopted
            }
            _ => SessionStart::Generated,
        };
        let transport_id = match identity {
            Identity::Transport { id, .. } => Some(id.clone()),
            _ => None,
        };
        self.scratch_names.insert(scratch.clone());
        self.by_name.insert(name.clone(), key);
        self.by_transport_id.extend(transport_id.clone().map(|id| (id, key)));
        self.by_activity[SessionKind::Unevaluated as usize].insert(key);
        let session = Session {
            name,
            namespace: scratch.clone(),
            scratch,
            running_count: 0,
            undelivered: BTreeSet::new(),
            last_active: now,
            pinned: BTreeSet::new(),
            evictable: LinkedHashSet::new(),
            namespace_set_by: 0,
            first_id,
            kind: SessionKind::Unevaluated,
            is_anonymous: *identity == Identity::Anonymous,
            is_name_known: matches!(identity, Identity::Named(_)),
            has_ended: false,
            unreported_start: Some(start),
            completions: BTreeMap::new(),
            evictions: BTreeMap::new(),
            dropped_values: BTreeSet::new(),
            announcements: BTreeSet::new(),
            transport_id,
        };
        self.by_key.insert(key, session);
        key
    }
}

/// The underscore is escaped too, so no two session names share a namespace.
fn build_scratch_name(session_name: &str) -> String {
    let mut name = SCRATCH_PREFIX.to_owned();
    for character in session_name.chars() {
        match character {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '-' => name.push(character),
            _ => name.push_str(&format!("_{:x}_", u32::from(character))),
        }
    }
    name
}
