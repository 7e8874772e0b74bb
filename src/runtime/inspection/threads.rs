//! The native of `ThreadDump`. Unlike `ThreadMXBean`, it needs no module but `java.base`.

use jni::objects::{JClass, JObject};
use jni::{Env, NativeMethod, native_method};

use super::Result;
use crate::runtime::jvmti::SharedEnvironment;

pub(in crate::runtime) const NATIVES: &[NativeMethod] =
    &[native_method! { static fn get_cpu_nanos(thread: JObject) -> jlong, fn = get_cpu_nanos }];

fn get_cpu_nanos(env: &mut Env, _: JClass, thread: JObject) -> Result<i64> {
    static ENVIRONMENT: SharedEnvironment = SharedEnvironment::new();
    let jvmti = ENVIRONMENT
        .get_or_acquire(env, |capabilities| capabilities.set_can_get_thread_cpu_time(true))?;
    // SAFETY: `thread` is a live reference.
    let nanos = unsafe { jvmti.get_thread_cpu_time(thread.as_raw().cast()) };
    // It fails for a thread that is virtual or has ended.
    Ok(nanos.unwrap_or(-1))
}
