//! The natives of `fusee.jvm.guard.ExitGuard`.
//!
//! `Runtime.exit` and `Runtime.halt` both call the native method `Shutdown.beforeHalt` first, from
//! JDK 17 to 25. No public hook is left, so the guard rebinds that method.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use jni::errors::Result;
use jni::objects::{JClass, JObject};
use jni::sys::jboolean;
use jni::{Env, NativeMethod, jni_str, native_method};

use crate::protocol::names;
use crate::runtime::jni::members;

pub const NATIVES: &[NativeMethod] = &[
    native_method! { fn run(), fn = rebind_before_halt },
    native_method! { static fn set_enabled(is_enabled: jboolean) },
];

static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// The JVM's own `Shutdown.beforeHalt`, which writes flight recordings and class archives.
static ORIGINAL: LazyLock<Option<extern "system" fn()>> = LazyLock::new(|| {
    // SAFETY: the name is a C string. The symbol, if the JVM exports it, is `void (*)(void)`, and
    // a null pointer is `None`.
    unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"JVM_BeforeHalt".as_ptr())) }
});

fn rebind_before_halt(env: &mut Env, _: JObject) -> Result<()> {
    const BEFORE_HALT: NativeMethod = native_method! { static fn before_halt() };
    let shutdown = env.find_class(jni_str!("java/lang/Shutdown"))?;
    // SAFETY: `Shutdown.beforeHalt` is static, as `BEFORE_HALT` is.
    unsafe { env.register_native_methods(&shutdown, &[BEFORE_HALT]) }
}

fn set_enabled(_: &mut Env, _: JClass, is_enabled: jboolean) -> Result<()> {
    IS_ENABLED.store(is_enabled, Ordering::SeqCst);
    Ok(())
}

fn before_halt(env: &mut Env, _: JClass) -> Result<()> {
    if IS_ENABLED.load(Ordering::SeqCst) && !is_exit_allowed(env) {
        let reason = jni_str!(
            "Fusee blocked an attempt to end the JVM, which is the host's. Stop it from outside instead."
        );
        return env.throw_new(jni_str!("java/lang/SecurityException"), reason);
    }
    if let Some(original) = *ORIGINAL {
        original();
    }
    Ok(())
}

/// A check that fails, as it may on a full heap, must not prevent the host's exit.
fn is_exit_allowed(env: &mut Env) -> bool {
    let result = members::call_static(env, names::EXIT_GUARD_IS_EXIT_ALLOWED, &[]);
    env.exception_clear();
    result.and_then(|is_allowed| is_allowed.z()).unwrap_or_else(|error| {
        tracing::warn!(%error, "cannot find the owner of an exiting thread");
        true
    })
}
