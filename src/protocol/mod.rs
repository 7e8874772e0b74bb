//! Definitions that the library, the JVM side and the CLI must agree on.

pub mod control;
pub mod names;
pub mod options;
pub mod result;
