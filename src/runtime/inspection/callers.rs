//! Finds the compiled code that refers to a var.
//!
//! Clojure does that in two ways. A class's initializer stores `RT.var(namespace, name)` in a static
//! field that its methods read; or, under direct linking, they call the function's `invokeStatic`.

use std::hash::{DefaultHasher, Hasher};

use jni::Env;
use jni::objects::{JClass, JObjectArray, JString};
use jvmti_bindings::mutf8;

use super::classes::{Classes, Method, find_line};
use super::{Result, create_object_array, create_string_array};
use crate::classfile::bytecode::{Instruction, decode_instructions};
use crate::classfile::pool::Pool;
use crate::runtime::jni::text;

/// A var, as constant pools spell it.
struct Target {
    namespace: Vec<u8>,
    name: Vec<u8>,
    /// The class that a directly linked call names.
    linked: Vec<u8>,
}

impl Target {
    fn read(env: &mut Env, namespace: &JString, name: &JString, linked: &JString) -> Self {
        let [namespace, name, linked] =
            [namespace, name, linked].map(|string| mutf8::encode(&text::read(env, string)));
        Self { namespace, name, linked }
    }

    fn is_named_in(&self, pool: &Pool) -> bool {
        let has = |expected: &[u8]| pool.list_strings().any(|string| string == expected);
        (has(&self.name) && has(&self.namespace)) || pool.list_classes().any(|it| it == self.linked)
    }

    /// The pool indices of the static fields in which `initializer` stores this var.
    fn find_fields(&self, pool: &Pool, initializer: &Method) -> Vec<u16> {
        use Instruction::{InvokeStatic, LoadConstant, PutStatic};
        let stored = |window: &[(usize, Instruction)]| match *window {
            [
                (_, LoadConstant(namespace)),
                (_, LoadConstant(name)),
                (_, InvokeStatic(call)),
                (_, PutStatic(field)),
            ] => (pool.get_string(namespace)? == self.namespace
                && pool.get_string(name)? == self.name
                && pool.get_member(call)? == (b"clojure/lang/RT", b"var"))
                .then_some(field),
            _ => None,
        };
        decode_instructions(&initializer.code).windows(4).filter_map(stored).collect()
    }
}

/// A text's bits in a 64-bit Bloom filter.
fn hash_to_bits(text: &[u8], count: u32) -> i64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text);
    let hash = hasher.finish();
    (0..count).fold(0, |bits, part| bits | (1 << ((hash >> (6 * part)) & 63)))
}

fn hash_string(text: &[u8]) -> i64 {
    hash_to_bits(text, 2)
}

/// A direct call is looked up by one text where a var has two, so that text gets more bits.
fn hash_class_name(name: &[u8]) -> i64 {
    hash_to_bits(name, 4)
}

/// Fetching a pool is what costs, so each class is tagged with a Bloom filter of its own. The tag
/// goes when the class does.
fn get_filter(classes: &Classes, class: &JClass) -> Result<i64> {
    /// Zero would mean untagged.
    const EMPTY: i64 = 1;
    const NOT_CLOJURE: [&str; 5] = ["java/", "jdk/", "sun/", "com/sun/", "clojure/lang/"];
    let tag = classes.get_tag(class)?;
    if tag != 0 {
        return Ok(tag);
    }
    let mut tag = EMPTY;
    if classes
        .get_name(class)?
        .is_some_and(|name| !NOT_CLOJURE.iter().any(|it| name.starts_with(it)))
    {
        let bytes = classes.get_constant_pool(class);
        let pool = Pool::parse(&bytes);
        let linked = pool.list_classes().filter(|name| name.contains(&b'$')).map(hash_class_name);
        tag = pool.list_strings().map(hash_string).chain(linked).fold(tag, |all, bits| all | bits);
    }
    classes.set_tag(class, tag)?;
    Ok(tag)
}

/// The loaded classes whose pools name the var.
pub(super) fn find_referrers<'local>(
    env: &mut Env<'local>,
    _: JClass,
    namespace: JString,
    name: JString,
    linked: JString,
) -> Result<JObjectArray<'local>> {
    let target = Target::read(env, &namespace, &name, &linked);
    let expected_bits = [
        hash_string(&target.namespace) | hash_string(&target.name),
        hash_class_name(&target.linked),
    ];
    let classes = Classes::get_shared(env)?;
    let mut found = Vec::new();
    for class in classes.list_loaded(env)? {
        let filter = get_filter(&classes, &class)?;
        if expected_bits.iter().any(|bits| bits & !filter == 0)
            && target.is_named_in(&Pool::parse(&classes.get_constant_pool(&class)))
        {
            found.push(class);
        }
    }
    create_object_array(env, &found)
}

/// `"LINE METHOD"` for each instruction with which a linked class refers to the var.
pub(super) fn find_references<'local>(
    env: &mut Env<'local>,
    _: JClass,
    class: JClass,
    namespace: JString,
    name: JString,
    linked: JString,
) -> Result<JObjectArray<'local>> {
    let target = Target::read(env, &namespace, &name, &linked);
    let classes = Classes::get_shared(env)?;
    let bytes = classes.get_constant_pool(&class);
    let pool = Pool::parse(&bytes);
    let (initializers, methods): (Vec<_>, Vec<_>) =
        classes.list_methods(&class)?.into_iter().partition(|method| method.name == "<clinit>");
    let fields: Vec<_> = initializers.iter().flat_map(|it| target.find_fields(&pool, it)).collect();
    let is_target =
        classes.get_name(&class)?.is_some_and(|own| mutf8::encode(&own) == target.linked);
    let mut found = Vec::new();
    for method in methods {
        // A function's `invoke` methods only pass the call on to its own `invokeStatic`.
        let is_forwarder = is_target && method.name != "invokeStatic";
        for (offset, instruction) in decode_instructions(&method.code) {
            let refers = match instruction {
                Instruction::GetStatic(field) => fields.contains(&field),
                Instruction::InvokeStatic(call) => {
                    !is_forwarder
                        && pool.get_member(call) == Some((&target.linked, b"invokeStatic"))
                }
                _ => false,
            };
            if refers {
                found.push(format!(
                    "{} {}",
                    find_reference_line(&method, offset, instruction),
                    method.name
                ));
            }
        }
    }
    create_string_array(env, &found)
}

/// Clojure marks a call's line only after it has read the var: at the cast that follows. It marks
/// none for a direct call, which gets the line of the nearest code before it.
fn find_reference_line(method: &Method, offset: usize, instruction: Instruction) -> i32 {
    const CHECK_CAST: u8 = 0xc0;
    let after_read = offset + 6;
    let is_call = matches!(instruction, Instruction::GetStatic(_))
        && method.code.get(after_read) == Some(&CHECK_CAST);
    find_line(&method.lines, if is_call { after_read } else { offset })
}

/// Returns the binary names of the classes in the constant pool of `class`.
pub(super) fn list_referenced_classes<'local>(
    env: &mut Env<'local>,
    _: JClass,
    class: JClass,
) -> Result<JObjectArray<'local>> {
    let classes = Classes::get_shared(env)?;
    let bytes = classes.get_constant_pool(&class);
    let names: Vec<_> = Pool::parse(&bytes)
        .list_classes()
        .map(|name| mutf8::decode_lossy(name).replace('/', "."))
        .collect();
    create_string_array(env, &names)
}
