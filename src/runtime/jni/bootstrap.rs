//! Defines the Java classes and registers their natives. It needs nothing but the JDK.

use std::error::Error;

use jni::errors::Result;
use jni::objects::{JByteArray, JClass, JClassLoader, JObject, JString};
use jni::strings::{JNIStr, JNIString};
use jni::{Env, NativeMethod, jni_sig, jni_str, native_method};

use super::archives::{self, Archive};
use super::{members, text};
use crate::protocol::names;

const READ_ARCHIVE: NativeMethod = native_method! { static fn read(archive: JString, path: JString) -> jbyte[], fn = read_archive };

/// The native methods of one class in `names::CLASSES`.
pub type Natives<'methods> = (&'static str, &'methods [NativeMethod<'static>]);

/// Returns the class `names::CONTROL`, after defining it unless a copy of the library has.
///
/// # Safety
/// Each of `natives` is static exactly if its Java declaration is.
pub unsafe fn install<'local>(
    env: &mut Env<'local>,
    natives: &[Natives],
) -> std::result::Result<JClass<'local>, Box<dyn Error + Send + Sync>> {
    // Copies of the library share no lock of their own, and no host has a reason to take this one.
    let monitor = env.find_class(jni_str!("java/lang/Void"))?;
    let _guard = env.lock_obj(&monitor)?;
    if let Ok(control) = find_boot_class(env, names::CONTROL) {
        return Ok(control);
    }
    env.exception_clear();
    let loader = define_boot_classes(env)?;
    members::resolve(env, &loader).inspect_err(|_| env.exception_clear())?;
    for (class, methods) in natives {
        // SAFETY: the caller's contract. `native_method!` checks the rest of each signature.
        unsafe { env.register_native_methods(members::get_class(class), methods)? };
    }
    members::call_static(env, names::STARTUP_INITIALIZE, &[])?;
    Ok(find_boot_class(env, names::CONTROL)?)
}

/// Returns the private class loader of all other classes.
fn define_boot_classes<'local>(env: &mut Env<'local>) -> Result<JObject<'local>> {
    let prefix = names::BOOT_PACKAGE.replace('.', "/");
    let paths = archives::JAVA.list_paths().into_iter().filter(|path| path.starts_with(&prefix));
    for content in paths.filter_map(|path| archives::JAVA.read(&path)) {
        let class = env.define_class(None::<&JNIStr>, JClassLoader::default(), &content)?;
        env.delete_local_ref(class);
    }
    let loader_class = find_boot_class(env, names::EMBEDDED_CLASS_LOADER)?;
    // SAFETY: the method is static, as its Java declaration is.
    unsafe { env.register_native_methods(&loader_class, &[READ_ARCHIVE])? };
    let (class, method) = (jni_str!("java/lang/ClassLoader"), jni_str!("getPlatformClassLoader"));
    let parent = env.call_static_method(class, method, jni_sig!(() -> JClassLoader), &[])?.l()?;
    let archive = env.new_string("java")?;
    let arguments = [(&archive).into(), (&parent).into()];
    env.new_object(&loader_class, jni_sig!((JString, JClassLoader)), &arguments)
}

fn find_boot_class<'local>(env: &mut Env<'local>, name: &str) -> Result<JClass<'local>> {
    env.find_class(JNIString::from(name.replace('.', "/")))
}

fn read_archive<'local>(
    env: &mut Env<'local>,
    _: JClass<'local>,
    archive: JString<'local>,
    path: JString<'local>,
) -> Result<JByteArray<'local>> {
    let archive = Archive::find(&text::read(env, &archive));
    match archive.and_then(|archive| archive.read(&text::read(env, &path))) {
        Some(content) => env.byte_array_from_slice(&content),
        None => Ok(JByteArray::default()),
    }
}
