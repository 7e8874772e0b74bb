//! Resolves the table in `protocol::names`, and accesses the classes and members in it.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::OnceLock;

use jni::errors::{Error, Result};
use jni::objects::{JClass, JMethodID, JObject, JStaticMethodID};
use jni::refs::Global;
use jni::signature::{JavaType, RuntimeFieldSignature, RuntimeMethodSignature};
use jni::strings::JNIString;
use jni::sys::jvalue;
use jni::{Env, JValue, JValueOwned, jni_sig, jni_str};

use super::archives::TOOLKIT;
use crate::protocol::names::{self, Member, MemberKind};

/// Held because a native thread's `FindClass` cannot see into Fusee's class loader.
static TABLE: OnceLock<Table> = OnceLock::new();

#[derive(Default)]
struct Table {
    classes: HashMap<&'static str, Global<JClass<'static>>>,
    methods: HashMap<Member, (JMethodID, RuntimeMethodSignature)>,
    static_methods: HashMap<Member, (JStaticMethodID, RuntimeMethodSignature)>,
    fields: HashMap<Member, (JNIString, RuntimeFieldSignature)>,
}

/// Fails with the first name in the table that `loader` or the toolkit does not have.
pub(super) fn resolve(env: &mut Env, loader: &JObject) -> std::result::Result<(), String> {
    let mut table = Table::default();
    let report_missing = |name: &dyn Display| format!("the JVM side of Fusee has no {name}");
    for &name in names::CLASSES {
        let class = env.with_local_frame(4, |env| load_class(env, loader, name));
        table.classes.insert(name, class.map_err(|_| report_missing(&name))?);
    }
    for member in names::MEMBERS {
        let Member { class, name, descriptor, .. } = member;
        (table.add_member(env, *member))
            .map_err(|_| report_missing(&format_args!("{class}.{name} {descriptor}")))?;
    }
    for name in names::NAMESPACES {
        if !TOOLKIT.contains(&format!("{}__init.class", name.replace('.', "/"))) {
            return Err(report_missing(name));
        }
    }
    TABLE.set(table).map_err(|_| "the library was initialized twice".to_owned())
}

fn load_class(env: &mut Env, loader: &JObject, name: &str) -> Result<Global<JClass<'static>>> {
    let name = env.new_string(name)?;
    let signature = jni_sig!((JString) -> JClass);
    let class = env.call_method(loader, jni_str!("loadClass"), signature, &[(&name).into()])?;
    env.new_cast_global_ref::<JClass>(class.l()?)
}

impl Table {
    fn add_member(&mut self, env: &mut Env, member: Member) -> Result<()> {
        let (class, name) = (&self.classes[member.class], JNIString::from(member.name));
        if member.kind == MemberKind::Field {
            let signature = RuntimeFieldSignature::from_str(member.descriptor)?;
            env.get_field_id(class, &name, signature.field_signature())?;
            self.fields.insert(member, (name, signature));
            return Ok(());
        }
        let signature = RuntimeMethodSignature::from_str(member.descriptor)?;
        if member.kind == MemberKind::StaticMethod {
            let id = env.get_static_method_id(class, &name, signature.method_signature())?;
            self.static_methods.insert(member, (id, signature));
        } else {
            let id = env.get_method_id(class, &name, signature.method_signature())?;
            self.methods.insert(member, (id, signature));
        }
        Ok(())
    }
}

fn get_table() -> &'static Table {
    TABLE.get().expect("natives are registered only after the table is resolved")
}

/// `name` is a constant of `names::CLASSES`.
pub fn get_class(name: &str) -> &'static Global<JClass<'static>> {
    &get_table().classes[name]
}

pub fn call_static<'local>(
    env: &mut Env<'local>,
    method: Member,
    arguments: &[JValue],
) -> Result<JValueOwned<'local>> {
    let (id, signature) = &get_table().static_methods[&method];
    let (return_type, values) = check_arguments(signature, arguments)?;
    // SAFETY: `id` is a method of this class, and the arguments and return type match its signature.
    unsafe { env.call_static_method_unchecked(get_class(method.class), *id, return_type, &values) }
}

pub fn call<'local>(
    env: &mut Env<'local>,
    object: &JObject,
    method: Member,
    arguments: &[JValue],
) -> Result<JValueOwned<'local>> {
    let (_, signature) = &get_table().methods[&method];
    env.call_method(object, JNIString::from(method.name), signature.method_signature(), arguments)
}

pub fn construct<'local>(
    env: &mut Env<'local>,
    constructor: Member,
    arguments: &[JValue],
) -> Result<JObject<'local>> {
    let (id, signature) = &get_table().methods[&constructor];
    let (_, values) = check_arguments(signature, arguments)?;
    // SAFETY: `id` is a constructor of this class, and the arguments match its signature.
    unsafe { env.new_object_unchecked(get_class(constructor.class), *id, &values) }
}

/// Returns the return type and the raw arguments. The crate's checked calls do the same, but also
/// look the method up on each call.
fn check_arguments(
    signature: &RuntimeMethodSignature,
    arguments: &[JValue],
) -> Result<(JavaType, Vec<jvalue>)> {
    let method = signature.method_signature();
    let expected = method.args().iter().map(|parameter| match parameter {
        JavaType::Primitive(primitive) => Some(*primitive),
        JavaType::Object | JavaType::Array => None,
    });
    if !expected.eq(arguments.iter().map(JValue::primitive_type)) {
        return Err(Error::InvalidArgList(signature.clone()));
    }
    Ok((method.ret(), arguments.iter().map(JValue::as_jni).collect()))
}

pub fn get_field<'local>(
    env: &mut Env<'local>,
    object: &JObject,
    field: Member,
) -> Result<JValueOwned<'local>> {
    let (name, signature) = &get_table().fields[&field];
    env.get_field(object, name, signature.field_signature())
}

pub fn set_field(env: &mut Env, object: &JObject, field: Member, value: JValue) -> Result<()> {
    let (name, signature) = &get_table().fields[&field];
    env.set_field(object, name, signature.field_signature(), value)
}

/// Throws a `RequestException`, whose `message` is shown to the caller without a stack trace.
pub fn throw_request_error<T>(env: &mut Env, message: &dyn Display) -> Result<T> {
    env.throw_new(get_class(names::REQUEST_EXCEPTION), JNIString::from(message.to_string()))?;
    Err(Error::JavaException)
}
