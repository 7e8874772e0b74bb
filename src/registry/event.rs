//! Changes in the registry that other modules react to.

use std::fmt;

use super::EvaluationId;

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// The evaluation was removed, so its live value can be freed.
    Evicted(EvaluationId),
    /// A session has ended. The namespace name stays reserved until `Registry::release_scratch_name`.
    ScratchAbandoned(String),
}

type Listener = Box<dyn Fn(&Event) + Send>;

/// Listeners run under the registry's lock, so they must not block or enter the JVM.
#[derive(Default)]
pub(super) struct Listeners(Vec<Listener>);

impl Listeners {
    pub fn add(&mut self, listener: Listener) {
        self.0.push(listener);
    }

    pub fn emit(&self, event: &Event) {
        self.0.iter().for_each(|listener| listener(event));
    }
}

impl fmt::Debug for Listeners {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} listeners", self.0.len())
    }
}
