//! Clojure's source text and stack traces. Nothing here calls the JVM.

pub mod delimiters;
pub mod failure;
mod frame;
pub mod source;
mod trace;

pub use frame::{Frame, Site};
pub use trace::{Stacks, Trace};
