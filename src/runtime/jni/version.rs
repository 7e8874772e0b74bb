//! The version of the JDK.

use std::sync::OnceLock;

use jni::errors::Result;
use jni::{Env, jni_sig, jni_str};

/// Returns the feature release, such as 17.
pub fn get_jdk_version(env: &mut Env) -> Result<i32> {
    static VERSION: OnceLock<i32> = OnceLock::new();
    if let Some(version) = VERSION.get() {
        return Ok(*version);
    }
    let (class, signature) =
        (jni_str!("java/lang/Runtime"), jni_sig!("()Ljava/lang/Runtime$Version;"));
    let version = env.call_static_method(class, jni_str!("version"), signature, &[])?.l()?;
    let feature = env.call_method(&version, jni_str!("feature"), jni_sig!("()I"), &[])?.i()?;
    Ok(*VERSION.get_or_init(|| feature))
}
