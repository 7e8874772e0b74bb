//! The natives of `fusee.jvm.natives.Library`. `native_method!` turns a panic into an exception.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use jni::errors::Result;
use jni::objects::{JClass, JObject, JObjectArray, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, NativeMethod, jni_sig, jni_str, native_method};

use super::jni::members::throw_request_error;
use super::jni::text;
use super::{cancellation, complete, executor, jvmti, lock_registry, queries};
use crate::registry::Status;
use crate::registry::output::{OUTPUT_BUFFER_BYTES, Writer};

pub(super) const NATIVES: &[NativeMethod] = &[
    native_method! { static fn query_json(query: JString) -> JString },
    native_method! { static fn take_job(timeout_millis: jlong) -> fusee.jvm.natives.Job },
    native_method! { static fn end_job_waits() },
    native_method! { static fn read_code(id: jlong) -> JString },
    native_method! { static fn require_evaluation(id: jlong) },
    native_method! { static fn report_progress(id: jlong, form_count: jint, namespace: JString) },
    native_method! { static fn add_note(id: jlong, line: JString) },
    native_method! { static fn write_output(id: jlong, thread_id: jlong, thread_name: JString, name_hash: jint, text: JString) },
    native_method! { static fn report_value(id: jlong, text: JString) },
    native_method! { static fn report_failure(id: jlong, text: JString) },
    native_method! { static fn report_cancellation(id: jlong, text: JString) },
    native_method! { static fn mark_delivered(id: jlong, reader_id: jlong) },
    native_method! { static fn stop(executions: JObject[]) -> jlong },
    native_method! { static fn find_classes(name: JString) -> JObject[] },
    native_method! { static fn is_initialized(target: JClass) -> jboolean },
    native_method! { static fn open_package(module: java.lang.Module, name: JString, target: java.lang.Module) },
    native_method! { static fn release_archive_memory() },
    native_method! { static fn log_warning(message: JString) },
];

fn query_json<'local>(
    env: &mut Env<'local>,
    _: JClass<'local>,
    query: JString<'local>,
) -> Result<JString<'local>> {
    match queries::execute(&text::read_json(env, &query)) {
        Ok(result) => env.new_string(result.to_string()),
        Err(error) => throw_request_error(env, &error),
    }
}

fn take_job<'local>(env: &mut Env<'local>, _: JClass, millis: jlong) -> Result<JObject<'local>> {
    Ok(executor::take_job(env, Duration::from_millis(millis.cast_unsigned())))
}

fn end_job_waits(_: &mut Env, _: JClass) -> Result<()> {
    executor::end_job_waits();
    Ok(())
}

fn read_code<'local>(env: &mut Env<'local>, _: JClass, id: jlong) -> Result<JString<'local>> {
    let code = lock_registry().get(id.cast_unsigned()).map(|evaluation| evaluation.code.clone());
    match code {
        Ok(code) => env.new_string(code),
        Err(error) => throw_request_error(env, &error),
    }
}

fn require_evaluation(env: &mut Env, _: JClass, id: jlong) -> Result<()> {
    let found = lock_registry().get(id.max(0).cast_unsigned()).map(drop);
    found.or_else(|error| throw_request_error(env, &error))
}

fn report_progress(
    env: &mut Env,
    _: JClass,
    id: jlong,
    forms: jint,
    namespace: JString,
) -> Result<()> {
    let namespace = (!namespace.is_null()).then(|| text::read(env, &namespace));
    let mut registry = lock_registry();
    if let Ok(evaluation) = registry.get_mut(id.cast_unsigned()) {
        evaluation.forms = forms.cast_unsigned();
    }
    if let Some(namespace) = namespace {
        registry.set_namespace(id.cast_unsigned(), namespace);
    }
    Ok(())
}

fn add_note(env: &mut Env, _: JClass, id: jlong, note: JString) -> Result<()> {
    super::add_note(id.cast_unsigned(), text::read(env, &note));
    Ok(())
}

fn write_output(
    env: &mut Env,
    _: JClass,
    id: jlong,
    thread_id: jlong,
    thread_name: JString,
    name_hash: jint,
    text: JString,
) -> Result<()> {
    thread_local! {
        /// Consecutive writes share one copy of the thread's name, which its hash identifies.
        static LAST_WRITER: RefCell<Option<(Writer, jint)>> = const { RefCell::new(None) };
    }
    let (skipped, text) = text::read_tail(env, &text, OUTPUT_BUFFER_BYTES);
    LAST_WRITER.with_borrow_mut(|last| {
        last.take_if(|(writer, hash)| (writer.id, *hash) != (thread_id, name_hash));
        let (writer, _) = last.get_or_insert_with(|| {
            (Writer { id: thread_id, name: text::read(env, &thread_name).into() }, name_hash)
        });
        if let Ok(evaluation) = lock_registry().get_mut(id.cast_unsigned()) {
            evaluation.output.write(writer, skipped as u64, &text, SystemTime::now);
        }
    });
    Ok(())
}

fn report_value(env: &mut Env, _: JClass, id: jlong, text: JString) -> Result<()> {
    complete(id.cast_unsigned(), Status::Done, &text::read(env, &text));
    Ok(())
}

fn report_failure(env: &mut Env, _: JClass, id: jlong, text: JString) -> Result<()> {
    complete(id.cast_unsigned(), Status::Failed, &text::read(env, &text));
    Ok(())
}

fn report_cancellation(env: &mut Env, _: JClass, id: jlong, text: JString) -> Result<()> {
    complete(id.cast_unsigned(), Status::Cancelled, &text::read(env, &text));
    Ok(())
}

fn mark_delivered(_: &mut Env, _: JClass, id: jlong, reader_id: jlong) -> Result<()> {
    lock_registry().mark_taken(id.cast_unsigned(), reader_id.cast_unsigned());
    Ok(())
}

fn stop(env: &mut Env, _: JClass, executions: JObjectArray) -> Result<jlong> {
    Ok(cancellation::advance_cancellations(env, &executions)?.as_micros() as jlong)
}

fn find_classes<'local>(
    env: &mut Env<'local>,
    _: JClass,
    name: JString,
) -> Result<JObjectArray<'local>> {
    let name = text::read(env, &name);
    jvmti::classes::find_by_name(env, &name)
}

fn is_initialized(env: &mut Env, _: JClass, class: JClass) -> Result<jboolean> {
    jvmti::classes::is_initialized(env, &class)
}

fn open_package(
    env: &mut Env,
    _: JClass,
    module: JObject,
    name: JString,
    target: JObject,
) -> Result<()> {
    let (signature, arguments) =
        (jni_sig!((JString, java.lang.Module)), [(&name).into(), (&target).into()]);
    env.call_method(&module, jni_str!("implAddOpens"), signature, &arguments)?.v()
}

fn release_archive_memory(_: &mut Env, _: JClass) -> Result<()> {
    super::jni::archives::release_memory();
    Ok(())
}

fn log_warning(env: &mut Env, _: JClass, message: JString) -> Result<()> {
    tracing::warn!("{}", text::read(env, &message));
    Ok(())
}
