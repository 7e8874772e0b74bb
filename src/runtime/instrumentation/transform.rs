//! The `ClassFileLoadHook` callback, which passes a retransformed class to the Java weaver.

use std::ffi::c_char;
use std::{panic, ptr, slice};

use jni::errors::Result;
use jni::objects::{JByteArray, JClass};
use jni::{Env, JavaVM};
use jvmti_bindings::sys::jni::{JNIEnv, jclass, jint, jobject};
use jvmti_bindings::sys::jvmti::jvmtiEnv;

use super::to_jni_error;
use crate::protocol::names;
use crate::runtime::jni::members;
use crate::runtime::jvmti::Jvmti;

/// # Safety
/// The arguments are those of the JVMTI event.
pub(super) unsafe extern "system" fn on_class_file_load(
    jvmti: *mut jvmtiEnv,
    _: *mut JNIEnv,
    redefined_class: jclass,
    _loader: jobject,
    _name: *const c_char,
    _protection_domain: jobject,
    length: jint,
    class_file: *const u8,
    new_length: *mut jint,
    new_class_file: *mut *mut u8,
) {
    // A class that is loaded for the first time has no bindings.
    if redefined_class.is_null() {
        return;
    }
    let outcome = panic::catch_unwind(|| {
        JavaVM::singleton()?.with_local_frame(4, |env| -> Result<()> {
            // SAFETY: JVMTI passes a live class and `length` readable bytes.
            let (class, class_file) = unsafe {
                let class = JClass::from_raw(env, redefined_class.cast());
                (class, slice::from_raw_parts(class_file, length as usize))
            };
            let Some(woven) =
                weave(env, &class, class_file).inspect_err(|_| env.exception_clear())?
            else {
                return Ok(());
            };
            // SAFETY: the buffer is as long as `woven`, and is JVMTI's own, which the JVM frees.
            unsafe {
                let buffer = Jvmti::from_raw(jvmti).allocate_raw(woven.len() as i64);
                let buffer = buffer.map_err(to_jni_error)?;
                ptr::copy_nonoverlapping(woven.as_ptr(), buffer, woven.len());
                (*new_length, *new_class_file) = (woven.len() as jint, buffer);
            }
            Ok(())
        })
    });
    if !matches!(outcome, Ok(Ok(()))) {
        tracing::warn!(?outcome, "a retransformed class was not woven");
    }
}

/// Returns `None` for a class that has no bindings.
fn weave(env: &mut Env, class: &JClass, class_file: &[u8]) -> Result<Option<Vec<u8>>> {
    let class_file = env.byte_array_from_slice(class_file)?;
    let arguments = [class.into(), (&class_file).into()];
    let woven = members::call_static(env, names::INSTRUMENTER_TRANSFORM, &arguments)?.l()?;
    if woven.is_null() {
        return Ok(None);
    }
    let woven = env.cast_local::<JByteArray>(woven)?;
    env.convert_byte_array(&woven).map(Some)
}
