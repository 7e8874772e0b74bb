//! The natives of `names::INSTRUMENTER`: JVMTI retransformation. The Java side rewrites the bytecode.

mod transform;

use jni::errors::{Error, Result};
use jni::objects::{JByteArray, JClass, JClassLoader, JObjectArray, JString};
use jni::strings::JNIStr;
use jni::sys::jboolean;
use jni::{Env, NativeMethod, native_method};
use jvmti_bindings::sys::jvmti::{
    JVMTI_EVENT_CLASS_FILE_LOAD_HOOK, jvmtiError, jvmtiEventCallbacks,
};

use super::jvmti::{Jvmti, SharedEnvironment};

pub(super) const NATIVES: &[NativeMethod] = &[
    native_method! { static fn is_modifiable(candidate: JClass) -> jboolean },
    native_method! { static fn define_boot_class(class_file: jbyte[]) -> JClass },
    native_method! { static fn retransform_classes(classes: JObject[]) -> JString },
    native_method! { static fn set_transform_enabled(is_enabled: jboolean) },
];

fn get_environment(env: &Env) -> Result<Jvmti> {
    static ENVIRONMENT: SharedEnvironment = SharedEnvironment::new();
    ENVIRONMENT.get_or_acquire(env, |capabilities| capabilities.set_can_retransform_classes(true))
}

fn to_jni_error(error: jvmtiError) -> Error {
    Error::ParseFailed(format!("JVMTI error {error:?}"))
}

fn is_modifiable(env: &mut Env, _: JClass, class: JClass) -> Result<jboolean> {
    let jvmti = get_environment(env)?;
    // SAFETY: `class` is a live reference.
    unsafe { jvmti.is_modifiable_class(class.as_raw().cast()) }.map_err(to_jni_error)
}

fn define_boot_class<'local>(
    env: &mut Env<'local>,
    _: JClass<'local>,
    class_file: JByteArray<'local>,
) -> Result<JClass<'local>> {
    let class_file = env.convert_byte_array(&class_file)?;
    env.define_class(None::<&JNIStr>, JClassLoader::default(), &class_file)
}

/// Retransforms all of `classes` or none, in one safepoint. Returns the name of the error, or null.
fn retransform_classes<'local>(
    env: &mut Env<'local>,
    _: JClass<'local>,
    classes: JObjectArray<'local>,
) -> Result<JString<'local>> {
    let (jvmti, class_count) = (get_environment(env)?, classes.len(env)?);
    // Global references, because there can be more classes than a frame has room for.
    let get_class = |index| {
        env.with_local_frame(4, |env| {
            let class = classes.get_element(env, index)?;
            env.new_global_ref(class)
        })
    };
    let classes = (0..class_count).map(get_class).collect::<Result<Vec<_>>>()?;
    let references = Vec::from_iter(classes.iter().map(|class| class.as_raw().cast()));
    // SAFETY: `classes` keeps each reference live, and JVMTI rejects one that is not a class.
    let outcome = unsafe { jvmti.retransform_classes(&references) };
    tracing::debug!(class_count, ?outcome, "retransformed classes");
    match outcome {
        Ok(()) => Ok(JString::default()),
        Err(error) => JString::new(env, format!("{error:?}")),
    }
}

/// The event fires for every class that the JVM loads, so it is on only while a class is woven.
fn set_transform_enabled(env: &mut Env, _: JClass, is_enabled: jboolean) -> Result<()> {
    let (jvmti, events) = (get_environment(env)?, [JVMTI_EVENT_CLASS_FILE_LOAD_HOOK]);
    if !is_enabled {
        return jvmti.disable_events_global(&events).map_err(to_jni_error);
    }
    let mut callbacks = jvmtiEventCallbacks::default();
    callbacks.ClassFileLoadHook = Some(transform::on_class_file_load);
    jvmti.set_event_callbacks(callbacks).map_err(to_jni_error)?;
    jvmti.enable_events_global(&events).map_err(to_jni_error)
}
