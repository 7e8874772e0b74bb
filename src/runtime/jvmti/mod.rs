//! The only module that acquires JVMTI environments. Having one slows virtual threads, so each is
//! acquired when it is first needed.

pub(crate) mod classes;

use std::ptr;

use jni::errors::{Error, JniError, Result};
use jni::{Env, JavaVM};
pub(crate) use jvmti_bindings::env::Jvmti;
use jvmti_bindings::sys::jvmti::jvmtiCapabilities;
use parking_lot::Mutex;

/// An environment that is acquired once and kept for the life of the JVM.
pub(crate) struct SharedEnvironment {
    address: Mutex<Option<usize>>,
}

impl SharedEnvironment {
    pub const fn new() -> Self {
        Self { address: Mutex::new(None) }
    }

    /// `request` sets the capabilities, and is called only until an acquisition succeeds.
    pub fn get_or_acquire(
        &self,
        env: &Env,
        request: impl FnOnce(&mut jvmtiCapabilities),
    ) -> Result<Jvmti> {
        let mut stored = self.address.lock();
        let address = match *stored {
            Some(address) => address,
            None => *stored.insert(acquire(env, request)?.raw().expose_provenance()),
        };
        // SAFETY: the environment is never disposed of, and JVMTI lets any thread use it.
        Ok(unsafe { Jvmti::from_raw(ptr::with_exposed_provenance_mut(address)) })
    }
}

/// Returns a new environment with the capabilities that `request` sets.
pub(crate) fn acquire(env: &Env, request: impl FnOnce(&mut jvmtiCapabilities)) -> Result<Jvmti> {
    let jvmti = acquire_from_vm(&env.get_java_vm()?)?;
    let mut capabilities = jvmtiCapabilities::default();
    request(&mut capabilities);
    match jvmti.add_capabilities(&capabilities) {
        Ok(()) => Ok(jvmti),
        Err(error) => {
            // SAFETY: nothing else has seen this environment.
            unsafe { dispose(jvmti) };
            Err(Error::ParseFailed(format!("JVMTI refused a capability: {error:?}")))
        }
    }
}

/// Returns a new environment with no capabilities. It can be called before the JVM has started.
pub(crate) fn acquire_from_vm(vm: &JavaVM) -> Result<Jvmti> {
    // SAFETY: the pointer is that of the running JVM.
    unsafe { Jvmti::from_java_vm_raw(vm.get_raw().cast()) }
        .map_err(|code| Error::JniCall(JniError::Other(code)))
}

/// # Safety
/// No other thread uses the environment, now or later.
pub(crate) unsafe fn dispose(jvmti: Jvmti) {
    // SAFETY: the caller's contract.
    if let Err(error) = unsafe { jvmti.dispose_environment() } {
        tracing::warn!(?error, "cannot dispose of a JVMTI environment");
    }
}
