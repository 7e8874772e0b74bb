//! The natives of `fusee.jvm.inspection`: classes, fields, threads and the heap, as JVMTI sees them.

mod callers;
mod census;
mod classes;
pub(super) mod fields;
pub(super) mod stack_roots;
pub(super) mod threads;

use jni::objects::{JObject, JObjectArray, JString};
use jni::{Env, NativeMethod, native_method};
use jvmti_bindings::sys::jvmti::jvmtiError;

use super::jvmti::{self, Jvmti};

pub(super) const NATIVES: &[NativeMethod] = &[
    native_method! { static fn list_loaded_classes() -> JObject[], fn = classes::list_loaded },
    native_method! { static fn get_source_file(target: JClass) -> JString, fn = classes::get_source_file },
    native_method! { static fn list_referenced_classes(target: JClass) -> JObject[], fn = callers::list_referenced_classes },
    native_method! {
        static fn find_referrers(namespace: JString, name: JString, linked: JString) -> JObject[],
        fn = callers::find_referrers,
    },
    native_method! {
        static fn find_references(target: JClass, namespace: JString, name: JString, linked: JString) -> JObject[],
        fn = callers::find_references,
    },
    native_method! {
        static fn take_census(classes: JObject[], counts: jlong[], sizes: jlong[], instance_limit: jint) -> JObject[],
        fn = census::take_census,
    },
];

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Jni(#[from] jni::errors::Error),
    #[error("the JVM refused an inspection: {0:?}")]
    Refused(jvmtiError),
}

impl From<jvmtiError> for Error {
    fn from(error: jvmtiError) -> Self {
        Self::Refused(error)
    }
}

type Result<T> = std::result::Result<T, Error>;

/// Calls `action` with a new JVMTI environment. Disposing of it afterwards removes every tag.
fn with_tagging_environment<'local, T>(
    env: &mut Env<'local>,
    action: impl FnOnce(&mut Env<'local>, &Jvmti) -> Result<T>,
) -> Result<T> {
    let jvmti = jvmti::acquire(env, |capabilities| capabilities.set_can_tag_objects(true))?;
    let result = action(env, &jvmti);
    // SAFETY: the environment is this call's own, and has no callbacks.
    unsafe { jvmti::dispose(jvmti) };
    result
}

fn create_object_array<'local, 'item>(
    env: &mut Env<'local>,
    items: &[impl AsRef<JObject<'item>>],
) -> Result<JObjectArray<'local>> {
    let array = JObjectArray::<JObject>::new(env, items.len(), JObject::null())?;
    for (index, item) in items.iter().enumerate() {
        array.set_element(env, index, item)?;
    }
    Ok(array)
}

fn create_string_array<'local>(
    env: &mut Env<'local>,
    items: &[String],
) -> Result<JObjectArray<'local>> {
    let array = JObjectArray::<JObject>::new(env, items.len(), JObject::null())?;
    for (index, item) in items.iter().enumerate() {
        let string = JString::new(env, item)?;
        array.set_element(env, index, &string)?;
        env.delete_local_ref(string);
    }
    Ok(array)
}
