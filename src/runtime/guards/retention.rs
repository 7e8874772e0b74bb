//! The natives of `fusee.jvm.natives.Retention`.

use jni::errors::Result;
use jni::objects::{JClass, JLongArray, JString};
use jni::sys::{jint, jlong};
use jni::{Env, NativeMethod, native_method};

use crate::runtime::jni::text;
use crate::runtime::lock_registry;

pub const NATIVES: &[NativeMethod] = &[
    native_method! { static fn set_outliving_count(id: jlong, count: jint) },
    native_method! { static fn announce(id: jlong, line: JString) },
    native_method! { static fn release_delivered_results() -> jlong[] },
    native_method! { static fn mark_live_value_dropped(id: jlong) },
];

fn set_outliving_count(_: &mut Env, _: JClass, id: jlong, count: jint) -> Result<()> {
    tracing::debug!(id, count, "outliving work");
    lock_registry().set_outliving_count(id.cast_unsigned(), count as usize);
    Ok(())
}

fn announce(env: &mut Env, _: JClass, id: jlong, line: JString) -> Result<()> {
    let line = text::read(env, &line);
    lock_registry().announce_note(id.cast_unsigned(), line);
    Ok(())
}

fn release_delivered_results<'local>(
    env: &mut Env<'local>,
    _: JClass<'local>,
) -> Result<JLongArray<'local>> {
    let released_ids: Vec<jlong> = {
        let mut registry = lock_registry();
        let ids = Vec::from_iter(registry.list_evaluations().map(|(id, _)| id));
        registry.release_delivered_results(usize::MAX);
        ids.into_iter().filter(|id| registry.get(*id).is_err()).map(u64::cast_signed).collect()
    };
    tracing::debug!(?released_ids, "released delivered results");
    let array = JLongArray::new(env, released_ids.len())?;
    array.set_region(env, 0, &released_ids)?;
    Ok(array)
}

fn mark_live_value_dropped(_: &mut Env, _: JClass, id: jlong) -> Result<()> {
    lock_registry().mark_live_value_dropped(id.cast_unsigned());
    Ok(())
}
