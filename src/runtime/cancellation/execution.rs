//! Reads and writes a Java `TaskExecution`. Only field accesses are safe while its thread is suspended.

use jni::Env;
use jni::errors::{Error, Result};
use jni::objects::{JObject, JString};

use super::lazy_seqs::FormCode;
use crate::protocol::names::{self, Member};
use crate::runtime::jni::{members, text};

pub struct Execution<'local> {
    object: JObject<'local>,
    pub thread: JObject<'local>,
    pub serial: i64,
    pub owner_id: i64,
    pub is_virtual: bool,
    pub is_forced: bool,
    /// For an adopted thread, the file of the frame at which the eval's code begins.
    pub adopted_file: Option<String>,
}

impl<'local> Execution<'local> {
    pub fn read(env: &mut Env<'local>, object: JObject<'local>) -> Result<Self> {
        let mut get = |field| members::get_field(env, &object, field);
        let thread = get(names::EXECUTION_THREAD)?.l()?;
        let serial = get(names::EXECUTION_SERIAL)?.j()?;
        let owner_id = get(names::EXECUTION_OWNER_ID)?.j()?;
        let is_virtual = get(names::EXECUTION_VIRTUAL)?.z()?;
        let is_forced = get(names::EXECUTION_FORCED)?.z()?;
        let adopted_file = get(names::EXECUTION_ADOPTED_FILE)?.l()?;
        let adopted_file = read_string(env, adopted_file)?;
        Ok(Self { object, thread, serial, owner_id, is_virtual, is_forced, adopted_file })
    }

    /// False once the thread has left the cancelled code, and may be doing other work.
    pub fn is_in_body(&self, env: &mut Env) -> Result<bool> {
        self.get_flag(env, names::EXECUTION_IN_BODY)
    }

    pub fn is_unwinding(&self, env: &mut Env) -> Result<bool> {
        self.get_flag(env, names::EXECUTION_UNWINDING)
    }

    fn get_flag(&self, env: &mut Env, field: Member) -> Result<bool> {
        members::get_field(env, &self.object, field)?.z()
    }

    /// Returns how many of its child tasks have had their cancellation deferred so far.
    pub fn get_deferred_count(&self, env: &mut Env) -> Result<i64> {
        members::get_field(env, &self.object, names::EXECUTION_DEFERRED_COUNT)?.j()
    }

    pub fn cancel_deferred_children(&self, env: &mut Env, count: i64) -> Result<()> {
        members::call(env, &self.object, names::EXECUTION_CANCEL_DEFERRED, &[count.into()])?.v()
    }

    pub fn read_form(&self, env: &mut Env) -> Result<FormCode> {
        let json = members::call(env, &self.object, names::EXECUTION_DESCRIBE_FORM, &[])?.l()?;
        let mut form = read_string(env, json)?.map_or(Ok(FormCode::default()), |json| {
            serde_json::from_str(&json).map_err(|error| Error::ParseFailed(error.to_string()))
        })?;
        // An adopted thread may be from an earlier form of the eval.
        form.is_self_contained &= self.adopted_file.is_none();
        Ok(form)
    }

    /// Sets the reason that a report on the running eval shows.
    pub fn set_delay_reason(&self, env: &mut Env, reason: &str) -> Result<()> {
        let reason = env.new_string(reason)?;
        members::set_field(env, &self.object, names::EXECUTION_DELAY_REASON, (&reason).into())
    }
}

fn read_string(env: &mut Env, object: JObject) -> Result<Option<String>> {
    let string = env.cast_local::<JString>(object)?;
    Ok((!string.is_null()).then(|| text::read(env, &string)))
}
