//! Loads Fusee's classes into the JVM, and calls them by the names in `protocol::names`.

pub(super) mod archives;
pub(crate) mod bootstrap;
pub(crate) mod members;
pub(crate) mod text;
pub(super) mod version;

use jni::errors::Result;
use jni::vm::AttachConfig;
use jni::{Env, JavaVM, jni_str};

/// Runs `action` in the JVM. A native thread is attached only for that long, because an attached
/// thread would keep the JVM alive or delay its exit.
pub(super) fn run_attached<T>(action: impl FnOnce(&mut Env) -> Result<T>) -> Result<T> {
    let config = || AttachConfig::new().scoped(true).thread_name(jni_str!("fusee-control"));
    JavaVM::singleton()?.attach_current_thread_with_config(config, Some(16), action)
}
