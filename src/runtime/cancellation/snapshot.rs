//! The state of one suspended thread, as input to the policy.

use super::hazards::{self, Wait};
use super::lazy_seqs::{self, FormCode};
use crate::clojure::Frame;

#[derive(Debug, Default)]
pub struct StackSnapshot<'frames> {
    /// The frames of the cancelled code, top first.
    pub frames: Vec<&'frames Frame>,
    /// A hash of the whole stack, which changes when the thread moves on.
    pub location: u64,
    /// The identity hash of the object that the thread is parked on, or 0.
    pub blocker_hash: i32,
    /// An exception can be thrown into its wait: it is a platform thread, and really suspended.
    pub accepts_exception: bool,
    /// Sleeping, parked or in `Object.wait`.
    pub is_waiting: bool,
    pub is_blocked: bool,
    pub holds_monitor: bool,
    /// Its code checks the interrupt status.
    pub polls_interrupt: bool,
    /// A future or a thread that the eval started, and not one of Fusee's.
    pub is_adopted: bool,
    /// An adopted future that computes an element of a `pmap`.
    pub is_pmap_future: bool,
}

impl StackSnapshot<'_> {
    pub fn classify_wait(&self) -> Option<Wait> {
        let wait = hazards::classify_wait(&self.frames, self.is_waiting)?;
        Some(if wait == Wait::Future && !self.accepts_exception { Wait::Racy } else { wait })
    }

    pub fn is_realizing_shared_seq(&self, form: &FormCode) -> bool {
        // A future of an earlier form builds its seqs from closures nested in its own body.
        let body = self.frames.last().filter(|body| self.is_adopted && form.is_in_file(body));
        let is_nested = |frame: &Frame| {
            body.is_some_and(|body| frame.class != body.class && frame.is_in_class(&body.class))
        };
        let is_own = |frame: &Frame| form.is_element_function(frame) || is_nested(frame);
        lazy_seqs::find_shared(&self.frames, is_own).is_some()
    }

    /// Whether it is an adopted thread whose result a seq older than `form` could depend on.
    pub fn may_feed_shared_seq(&self, form: &FormCode) -> bool {
        self.is_adopted && !self.frames.last().is_some_and(|body| form.is_element_function(body))
    }
}
