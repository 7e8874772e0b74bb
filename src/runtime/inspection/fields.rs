//! The natives of `ObjectFields`: fields and sizes, with no class loaded or initialized for them.

use std::collections::HashMap;

use jni::objects::{JClass, JObject, JObjectArray, JString};
use jni::signature::{FieldSignature, JavaType};
use jni::strings::JNIString;
use jni::{Env, NativeMethod, native_method};

use super::classes::Classes;
use super::{Result, create_string_array};
use crate::runtime::jni::text;

pub(in crate::runtime) const NATIVES: &[NativeMethod] = &[
    native_method! { static fn get_object_size(object: JObject) -> jlong, fn = get_object_size },
    native_method! {
        static fn get_declared_fields(target: JClass, is_static: jboolean) -> JObject[],
        fn = list_declared_fields,
    },
    native_method! {
        static fn read_static_reference(target: JClass, name: JString, descriptor: JString) -> JObject,
        fn = read_static_reference,
    },
];

fn get_object_size(env: &mut Env, _: JClass, object: JObject) -> Result<i64> {
    Classes::get_shared(env)?.get_object_size(&object)
}

fn list_declared_fields<'local>(
    env: &mut Env<'local>,
    _: JClass,
    class: JClass,
    is_static: bool,
) -> Result<JObjectArray<'local>> {
    let fields = Classes::get_shared(env)?.list_fields(&class)?;
    // An obfuscator may give two fields one name. Their offsets are looked up by name, so one of
    // them would be read with the other's type.
    let mut name_counts = HashMap::<_, usize>::new();
    fields.iter().for_each(|field| *name_counts.entry(&field.name).or_default() += 1);
    let pairs: Vec<_> = (fields.iter())
        .filter(|field| field.is_static == is_static && name_counts[&field.name] == 1)
        .flat_map(|field| [field.name.clone(), field.descriptor.clone()])
        .collect();
    create_string_array(env, &pairs)
}

fn read_static_reference<'local>(
    env: &mut Env<'local>,
    _: JClass,
    class: JClass,
    name: JString,
    descriptor: JString,
) -> Result<JObject<'local>> {
    let [name, descriptor] = [name, descriptor].map(|text| JNIString::new(text::read(env, &text)));
    // SAFETY: the caller passes the descriptor of a reference field, as JVMTI reported it.
    let signature = unsafe { FieldSignature::from_raw_parts(&descriptor, JavaType::Object) };
    Ok(env.get_static_field(&class, name, signature)?.l()?)
}
