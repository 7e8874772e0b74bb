//! The JVM's entry points and the endpoint: the only module that wires the others.

mod build_tools;
mod endpoint;
#[allow(unsafe_code, reason = "the JVM calls these functions")]
mod entry_points;
pub mod logging;
