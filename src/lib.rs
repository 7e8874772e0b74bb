//! An MCP server that lives inside a running JVM. `docs/design.md` describes the modules.

mod agent;
mod audit;
mod classfile;
pub mod clojure;
pub mod platform;
pub mod protocol;
mod registry;
#[allow(unsafe_code, reason = "this is the native boundary")]
mod runtime;
mod server;
mod text;
pub mod tools;

pub use agent::logging::initialize as initialize_logging;

/// Property tests run the same cases every time.
#[cfg(test)]
fn create_proptest_config(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7888);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
