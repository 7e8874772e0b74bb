//! Reads loaded classes through JVMTI, behind safe methods.

use jni::Env;
use jni::objects::{JClass, JObject, JObjectArray, JString};
use jvmti_bindings::sys::jni::jmethodID;
use jvmti_bindings::sys::jvmti::jvmtiError;

use super::{Result, create_object_array};
use crate::clojure::Frame;
use crate::runtime::jvmti::{Jvmti, SharedEnvironment};

/// HotSpot's ceiling for `EnsureLocalCapacity`. More references than that still work.
pub(super) const MAX_LOCAL_REFERENCES: usize = 65_536;
const ACC_STATIC: i32 = 0x0008;

pub(super) struct Classes(Jvmti);

pub(super) struct Method {
    pub name: String,
    pub code: Vec<u8>,
    /// The offset at which each source line's code starts, and that line.
    pub lines: Vec<(usize, i32)>,
}

pub(super) struct Field {
    pub name: String,
    pub descriptor: String,
    pub is_static: bool,
}

impl Classes {
    /// One environment serves every call, because the tags that it puts on classes are a cache.
    pub fn get_shared(env: &Env) -> Result<Self> {
        static ENVIRONMENT: SharedEnvironment = SharedEnvironment::new();
        Ok(Self(ENVIRONMENT.get_or_acquire(env, |capabilities| {
            capabilities.set_can_get_bytecodes(true);
            capabilities.set_can_get_constant_pool(true);
            capabilities.set_can_get_line_numbers(true);
            capabilities.set_can_get_source_file_name(true);
            capabilities.set_can_tag_objects(true);
        })?))
    }

    pub fn list_loaded<'local>(&self, env: &mut Env<'local>) -> Result<Vec<JClass<'local>>> {
        env.ensure_local_capacity(MAX_LOCAL_REFERENCES)?;
        let classes = self.0.get_loaded_classes()?;
        // SAFETY: JVMTI made each of these as a local reference to a class, in the current frame.
        Ok(classes.into_iter().map(|raw| unsafe { JClass::from_raw(env, raw.cast()) }).collect())
    }

    /// Returns the name with slashes, as constant pools spell it. An array class has none.
    pub fn get_name(&self, class: &JClass) -> Result<Option<String>> {
        // SAFETY: `class` is a live reference.
        let (signature, _) = unsafe { self.0.get_class_signature(class.as_raw().cast()) }?;
        Ok(signature.strip_prefix('L').and_then(|name| name.strip_suffix(';')).map(str::to_owned))
    }

    /// Empty for a class whose initializer failed, which the JVM will not describe.
    pub fn get_constant_pool(&self, class: &JClass) -> Vec<u8> {
        // SAFETY: `class` is a live reference.
        unsafe { self.0.get_constant_pool(class.as_raw().cast()) }.unwrap_or_default()
    }

    pub fn get_tag(&self, class: &JClass) -> Result<i64> {
        // SAFETY: `class` is a live reference.
        Ok(unsafe { self.0.get_tag(class.as_raw().cast()) }?)
    }

    pub fn set_tag(&self, class: &JClass, tag: i64) -> Result<()> {
        // SAFETY: `class` is a live reference.
        Ok(unsafe { self.0.set_tag(class.as_raw().cast(), tag) }?)
    }

    pub fn get_object_size(&self, object: &JObject) -> Result<i64> {
        // SAFETY: `object` is a live reference.
        Ok(unsafe { self.0.get_object_size(object.as_raw().cast()) }?)
    }

    /// Returns the methods that have code. The class must be linked.
    pub fn list_methods(&self, class: &JClass) -> Result<Vec<Method>> {
        let mut methods = Vec::new();
        // SAFETY: `class` is a live reference, which also keeps the ids of its methods valid.
        unsafe {
            for id in self.0.get_class_methods(class.as_raw().cast())? {
                // A native method has no bytecode.
                let Ok(code) = self.0.get_bytecodes(id) else { continue };
                let (name, lines) = (self.0.get_method_name(id)?.0, self.list_lines(id));
                methods.push(Method { name, code, lines });
            }
        }
        Ok(methods)
    }

    /// Returns the declared fields, or none for a class that has not been linked.
    pub fn list_fields(&self, class: &JClass) -> Result<Vec<Field>> {
        let class = class.as_raw().cast();
        // SAFETY: `class` is a live reference, which also keeps the ids of its fields valid.
        unsafe {
            let ids = match self.0.get_class_fields(class) {
                Err(jvmtiError::CLASS_NOT_PREPARED) => Vec::new(),
                other => other?,
            };
            let describe_field = |id| {
                let (name, descriptor, _) = self.0.get_field_name(class, id)?;
                let is_static = self.0.get_field_modifiers(class, id)? & ACC_STATIC != 0;
                Ok(Field { name, descriptor, is_static })
            };
            ids.into_iter().map(describe_field).collect()
        }
    }

    /// Creates one local reference.
    pub fn describe_frame(&self, env: &Env, method: jmethodID, location: i64) -> Result<Frame> {
        // SAFETY: JVMTI checks a method id, even that of an unloaded class, and returns the class
        // as a local reference that keeps the id valid from then on.
        let (class, (name, ..), lines) = unsafe {
            let class = JClass::from_raw(env, self.0.get_method_declaring_class(method)?.cast());
            (class, self.0.get_method_name(method)?, self.list_lines(method))
        };
        Ok(Frame {
            class: self.get_name(&class)?.unwrap_or_default().replace('/', "."),
            method: name,
            file: self.get_source_file(&class)?,
            line: find_line(&lines, location as usize).into(),
        })
    }

    /// # Safety
    /// The class of `method` is loaded.
    unsafe fn list_lines(&self, method: jmethodID) -> Vec<(usize, i32)> {
        // SAFETY: the caller's contract. A method that was compiled without a table has no lines.
        let table = unsafe { self.0.get_line_number_table(method) }.unwrap_or_default();
        table.iter().map(|entry| (entry.start_location as usize, entry.line_number)).collect()
    }

    fn get_source_file(&self, class: &JClass) -> Result<Option<String>> {
        // SAFETY: `class` is a live reference.
        match unsafe { self.0.get_source_file_name(class.as_raw().cast()) } {
            Err(jvmtiError::ABSENT_INFORMATION) => Ok(None),
            other => Ok(Some(other?)),
        }
    }
}

/// Returns the source line of the code at `offset`, or 0.
pub(super) fn find_line(lines: &[(usize, i32)], offset: usize) -> i32 {
    let preceding = lines.iter().filter(|(start, _)| *start <= offset);
    preceding.max_by_key(|(start, _)| start).map_or(0, |(_, line)| *line)
}

pub(super) fn list_loaded<'local>(
    env: &mut Env<'local>,
    _: JClass,
) -> Result<JObjectArray<'local>> {
    let classes = Classes::get_shared(env)?.list_loaded(env)?;
    create_object_array(env, &classes)
}

pub(super) fn get_source_file<'local>(
    env: &mut Env<'local>,
    _: JClass,
    class: JClass,
) -> Result<JString<'local>> {
    match Classes::get_shared(env)?.get_source_file(&class)? {
        Some(name) => Ok(JString::new(env, name)?),
        None => Ok(JString::default()),
    }
}
