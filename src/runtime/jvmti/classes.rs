//! Looks at loaded classes without loading or initializing any.

use jni::Env;
use jni::errors::{Error, Result};
use jni::objects::{JClass, JObject, JObjectArray};
use jvmti_bindings::sys::jvmti::JVMTI_CLASS_STATUS_INITIALIZED;

use super::{Jvmti, SharedEnvironment};

/// Every loaded class arrives as a local reference. This is the largest frame that HotSpot grants.
const MAX_LOCAL_REFERENCES: usize = 65_536;

fn get_environment(env: &Env) -> Result<Jvmti> {
    static ENVIRONMENT: SharedEnvironment = SharedEnvironment::new();
    ENVIRONMENT.get_or_acquire(env, |_| {})
}

/// Returns the classes with this binary name, from every class loader.
pub fn find_by_name<'local>(env: &mut Env<'local>, name: &str) -> Result<JObjectArray<'local>> {
    let (jvmti, signature) = (get_environment(env)?, format!("L{};", name.replace('.', "/")));
    env.with_local_frame_returning_local::<_, JObjectArray, _>(MAX_LOCAL_REFERENCES, |env| {
        let loaded = jvmti.get_loaded_classes();
        let mut classes = loaded.map_err(|error| Error::ParseFailed(format!("{error:?}")))?;
        classes.retain(|class| {
            // SAFETY: JVMTI returned each class as a local reference in this frame.
            unsafe { jvmti.get_class_signature(*class) }.is_ok_and(|(found, _)| found == signature)
        });
        let array = JObjectArray::<JObject>::new(env, classes.len(), JObject::null())?;
        for (index, class) in classes.into_iter().enumerate() {
            // SAFETY: as above.
            array.set_element(env, index, unsafe { JClass::from_raw(env, class.cast()) })?;
        }
        Ok(array)
    })
}

pub fn is_initialized(env: &Env, class: &JClass) -> Result<bool> {
    let jvmti = get_environment(env)?;
    // SAFETY: `class` is a live reference.
    let status = unsafe { jvmti.get_class_status(class.as_raw().cast()) };
    Ok(status.is_ok_and(|status| status & JVMTI_CLASS_STATUS_INITIALIZED != 0))
}
