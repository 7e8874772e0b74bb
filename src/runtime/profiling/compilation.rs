//! The natives of `Recompiler`: makes the JIT compiler record what it inlines.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use jni::errors::{Error, Result};
use jni::objects::JClass;
use jni::{Env, NativeMethod, native_method};
use jvmti_bindings::sys::jni::jmethodID;
use jvmti_bindings::sys::jvmti::{
    JVMTI_EVENT_COMPILED_METHOD_LOAD, jvmtiAddrLocationMap, jvmtiEnv, jvmtiEventCallbacks,
};

use super::vm_flags;
use crate::runtime::jvmti::SharedEnvironment;

pub(in crate::runtime) const NATIVES: &[NativeMethod] = &[
    native_method! { static fn set_listener_enabled(is_enabled: jboolean), fn = set_listener_enabled },
    native_method! { static fn count_compilations() -> jlong, fn = count_compilations },
];

static COMPILATION_COUNT: AtomicI64 = AtomicI64::new(0);

/// While the event is enabled, HotSpot compiles as if with `-XX:+DebugNonSafepoints`.
fn set_listener_enabled(env: &mut Env, _: JClass, is_enabled: bool) -> Result<()> {
    static ENVIRONMENT: SharedEnvironment = SharedEnvironment::new();
    let jvmti = ENVIRONMENT.get_or_acquire(env, |capabilities| {
        capabilities.set_can_generate_compiled_method_load_events(true);
    })?;
    set_unboxing_suspended(is_enabled);
    let mut callbacks = jvmtiEventCallbacks::default();
    callbacks.CompiledMethodLoad = Some(on_compilation);
    (jvmti.set_event_callbacks(callbacks))
        // SAFETY: a null thread selects every thread.
        .and_then(|()| unsafe {
            let event = JVMTI_EVENT_COMPILED_METHOD_LOAD;
            jvmti.set_event_notification_mode(is_enabled, event, ptr::null_mut())
        })
        .map_err(|error| Error::ParseFailed(format!("cannot listen for compilations: {error:?}")))
}

/// With `AggressiveUnboxing`, C2 inlines `Long.valueOf` last, and then attributes the whole method's
/// instructions to that call. Nearly all Clojure code boxes. Without the flag, it is inlined in turn.
fn set_unboxing_suspended(is_suspended: bool) {
    static WAS_ENABLED: AtomicBool = AtomicBool::new(false);
    let value = !is_suspended && WAS_ENABLED.load(Ordering::Relaxed);
    // SAFETY: C2 reads this boolean at each call site, and either value gives correct code.
    match unsafe { vm_flags::replace_boolean(c"AggressiveUnboxing", value) } {
        Some(previous) => WAS_ENABLED.store(previous, Ordering::Relaxed),
        None => tracing::warn!("cannot find the JVM flag AggressiveUnboxing"),
    }
}

fn count_compilations(_: &mut Env, _: JClass) -> Result<i64> {
    Ok(COMPILATION_COUNT.load(Ordering::Relaxed))
}

extern "system" fn on_compilation(
    _: *mut jvmtiEnv,
    _method: jmethodID,
    _code_size: i32,
    _code_address: *const c_void,
    _map_length: i32,
    _map: *const jvmtiAddrLocationMap,
    _compile_info: *const c_void,
) {
    COMPILATION_COUNT.fetch_add(1, Ordering::Relaxed);
}
