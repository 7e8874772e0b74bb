//! The JNI and JVMTI adapter, which implements `registry::Executor`.
//!
//! Two rules keep the server responding whatever the JVM does. Its thread never enters the JVM, and
//! the registry's lock is never held across a call into the JVM, which may suspend the caller.

mod cancellation;
mod executor;
mod guards;
mod inspection;
mod instrumentation;
pub(crate) mod jni;
pub(crate) mod jvmti;
mod natives;
mod profiling;
mod queries;
mod sources;
mod thread_location;

use std::sync::LazyLock;
use std::time::SystemTime;

use ::jni::errors::Result;
use ::jni::objects::{JObjectArray, JString};
pub use executor::JvmExecutor;
use parking_lot::{Mutex, MutexGuard};

use self::jni::bootstrap::Natives;
use self::jni::{members, run_attached, text};
use crate::protocol::names;
use crate::registry::{EvaluationId, Limits, Outcome, Registry, Status};

pub const NATIVES: &[Natives] = &[
    (names::LIBRARY, natives::NATIVES),
    (names::EXIT_GUARD, guards::exit::NATIVES),
    (names::HEAP_GUARD, guards::heap::NATIVES),
    (names::RETENTION, guards::retention::NATIVES),
    (names::HEAP_ANALYSIS, inspection::stack_roots::NATIVES),
    (names::INSPECTOR, inspection::NATIVES),
    (names::INSTRUMENTER, instrumentation::NATIVES),
    (names::OBJECT_FIELDS, inspection::fields::NATIVES),
    (names::THREAD_DUMP, inspection::threads::NATIVES),
    (names::RECOMPILER, profiling::compilation::NATIVES),
];

/// One for the life of the JVM, so results outlive the endpoint and any reload.
pub static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| {
    let mut registry = Registry::new(Limits::default());
    registry.subscribe(executor::on_registry_event);
    Mutex::new(registry)
});

pub fn lock_registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock()
}

/// Starts the evaluation pool, and captures the host's output.
pub fn connect_to_host() -> Result<()> {
    run_attached(|env| members::call_static(env, names::STARTUP_ON_ENDPOINT_OPEN, &[]).map(drop))
}

/// Undoes Fusee's changes to the host, and returns a description of each one that remains.
pub fn disconnect_from_host(revert: bool) -> Result<Vec<String>> {
    run_attached(|env| {
        let lines = members::call_static(env, names::STARTUP_ON_ENDPOINT_CLOSE, &[revert.into()])?;
        let lines = env.cast_local::<JObjectArray>(lines.l()?)?;
        (0..lines.len(env)?)
            .map(|index| {
                env.with_local_frame(2, |env| {
                    let line = lines.get_element(env, index)?;
                    Ok(text::read(env, &env.cast_local::<JString>(line)?))
                })
            })
            .collect()
    })
}

/// Does nothing if the evaluation has been evicted.
fn add_note(id: EvaluationId, note: String) {
    if let Ok(evaluation) = lock_registry().get_mut(id) {
        evaluation.add_note(note);
    }
}

fn complete(id: EvaluationId, status: Status, text: &str) {
    let outcome = Outcome { status, text: text.into(), at: SystemTime::now() };
    let handle = lock_registry()
        .settle_evaluation(id, outcome.clone())
        .map(|evaluation| evaluation.handle.clone());
    // After the lock is released, because the first thing that a waiter does is take it.
    if let Some(handle) = handle {
        handle.publish(outcome);
    }
}
