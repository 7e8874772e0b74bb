//! Keeps an eval from ending the host's JVM, or from filling its heap.

pub(super) mod exit;
pub(super) mod heap;
pub(super) mod retention;
