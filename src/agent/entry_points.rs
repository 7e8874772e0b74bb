//! How the JVM enters the library: as a start-up agent (`fusee run`), as an attached agent
//! (`fusee attach`), or through `System.load` (`fusee.core`).

use std::error::Error;
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::panic::catch_unwind;
use std::path::Path;
use std::sync::OnceLock;
use std::{env, fs, ptr, thread};

use jni::objects::{JClass, JString};
use jni::{Env, JavaVM, NativeMethod, jni_sig, jni_str, native_method, sys};
use jvmti_bindings::sys::jni as raw;
use jvmti_bindings::sys::jvmti::{JVMTI_EVENT_VM_INIT, jvmtiEnv, jvmtiEventCallbacks};

use super::build_tools::is_build_tool;
use super::{endpoint, logging};
use crate::platform::state_directory;
use crate::protocol::control::Reply;
use crate::protocol::names;
use crate::runtime::jni::{bootstrap, text};
use crate::runtime::{self, jvmti};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const SEND_JSON: NativeMethod = native_method! { static fn send_json(message: JString) -> JString };

/// The message from `fusee run`, which is sent when the JVM has started.
static STARTUP_MESSAGE: OnceLock<(JavaVM, String)> = OnceLock::new();

/// `argument` is a form-encoded control message. A failure never stops the host from starting.
///
/// # Safety
/// Only the JVM calls this, as JVMTI specifies.
#[unsafe(no_mangle)]
unsafe extern "system" fn Agent_OnLoad(
    vm: *mut sys::JavaVM,
    argument: *const c_char,
    _: *mut c_void,
) -> sys::jint {
    // The panic hook has already written the cause to stderr.
    let _ = catch_unwind(|| {
        // SAFETY: the JVM passes itself, and a C string or null.
        let (vm, argument) = unsafe { (JavaVM::from_raw(vm), read_argument(argument)) };
        send_after_startup(vm, &argument.to_string_lossy()).unwrap_or_else(report_failure);
    });
    sys::JNI_OK
}

/// `argument` names a file that holds the control message, because attach carries at most 1,024
/// bytes in and only a number out. The reply replaces the file's content.
///
/// # Safety
/// Only the JVM calls this, as JVMTI specifies.
#[unsafe(no_mangle)]
unsafe extern "system" fn Agent_OnAttach(
    vm: *mut sys::JavaVM,
    argument: *const c_char,
    _: *mut c_void,
) -> sys::jint {
    let outcome = catch_unwind(|| -> Result<()> {
        // SAFETY: the JVM passes itself, and a C string or null.
        let (vm, file) = unsafe { (JavaVM::from_raw(vm), Path::new(read_argument(argument))) };
        let message = fs::read_to_string(file)?;
        let reply = spawn(move || send(&vm, &message))?.join().map_err(|_| "panicked")?;
        Ok(state_directory::write_file(file, &serde_json::to_vec(&reply)?)?)
    });
    if matches!(outcome, Ok(Ok(()))) { sys::JNI_OK } else { sys::JNI_ERR }
}

/// # Safety
/// Only the JVM calls this, as JNI specifies.
#[unsafe(no_mangle)]
unsafe extern "system" fn JNI_OnLoad(vm: *mut sys::JavaVM, _: *mut c_void) -> sys::jint {
    let outcome = catch_unwind(|| {
        // SAFETY: the JVM passes itself.
        let vm = unsafe { JavaVM::from_raw(vm) };
        let installed = vm.with_local_frame(32, |env| install(env).map(drop));
        installed.inspect_err(|error| report_failure(error))
    });
    if matches!(outcome, Ok(Ok(()))) { sys::JNI_VERSION_1_8 } else { sys::JNI_ERR }
}

/// # Safety
/// `argument` is null, or a C string that outlives the result.
unsafe fn read_argument<'call>(argument: *const c_char) -> &'call OsStr {
    // SAFETY: the caller's contract.
    let text = if argument.is_null() { c"" } else { unsafe { CStr::from_ptr(argument) } };
    OsStr::from_bytes(text.to_bytes())
}

fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<thread::JoinHandle<T>> {
    thread::Builder::new().name("fusee-agent".into()).spawn(work)
}

fn report_failure(cause: impl Display) {
    // If the host has closed its stderr, there is nowhere else to report to.
    let _ = writeln!(io::stderr(), "fusee: no endpoint in this JVM: {cause}");
}

fn send_after_startup(vm: JavaVM, argument: &str) -> Result<()> {
    let (message, _) = form_urlencoded::parse(argument.as_bytes()).next().ok_or("no message")?;
    let jvmti = jvmti::acquire_from_vm(&vm)?;
    // The property is absent if a program other than `java` created the JVM.
    if is_build_tool(&jvmti.get_system_property("sun.java.command").unwrap_or_default()) {
        // SAFETY: this function is the environment's only user.
        unsafe { jvmti::dispose(jvmti) };
        return Ok(());
    }
    remove_agent_option(argument);
    STARTUP_MESSAGE.get_or_init(|| (vm, message.into_owned()));
    let mut callbacks = jvmtiEventCallbacks::default();
    callbacks.VMInit = Some(on_vm_init);
    (jvmti.set_event_callbacks(callbacks))
        .and_then(|()| jvmti.enable_events_global(&[JVMTI_EVENT_VM_INIT]))
        .map_err(|error| format!("cannot wait for the JVM to start: {error:?}").into())
}

/// Removes the option that `fusee run` added, so that child processes do not inherit it.
fn remove_agent_option(argument: &str) {
    const VARIABLE: &str = "JAVA_TOOL_OPTIONS";
    let options = env::var(VARIABLE).unwrap_or_default();
    let Some((before, after)) = options.split_once(&format!("={argument}\"")) else { return };
    let Some((before, _)) = before.rsplit_once("\"-agentpath:") else { return };
    // SAFETY: agents load before the JVM starts any thread; the launcher's only waits for this one.
    unsafe {
        match format!("{before}{after}").trim() {
            "" => env::remove_var(VARIABLE),
            rest => env::set_var(VARIABLE, rest),
        }
    }
}

unsafe extern "system" fn on_vm_init(_: *mut jvmtiEnv, _: *mut raw::JNIEnv, _: raw::jthread) {
    let start = || {
        if let Some((vm, message)) = STARTUP_MESSAGE.get()
            && let Reply::Error(cause) = send(vm, message)
        {
            report_failure(cause);
        }
    };
    spawn(start).map_or_else(report_failure, drop);
}

/// Sends `message` from a new native thread, attached as a daemon so that it keeps no JVM alive.
fn send(vm: &JavaVM, message: &str) -> Reply {
    let name = c"fusee-agent".as_ptr().cast_mut();
    let mut thread =
        sys::JavaVMAttachArgs { version: sys::JNI_VERSION_1_8, name, group: ptr::null_mut() };
    let (raw_vm, mut raw_env) = (vm.get_raw(), ptr::null_mut());
    // SAFETY: the JVM is live and both arguments outlive the call.
    let code = unsafe {
        let attach = (**raw_vm).v1_4.AttachCurrentThreadAsDaemon;
        attach(raw_vm, &mut raw_env, (&raw mut thread).cast())
    };
    if code != sys::JNI_OK {
        return Reply::Error(format!("the JVM refused a new thread (error {code})"));
    }
    let reply = vm.with_local_frame(32, |env| {
        let reply = call_control(env, message);
        env.exception_catch()?;
        reply
    });
    let reply = reply.unwrap_or_else(|error| Reply::Error(error.to_string()));
    // SAFETY: this thread was attached above, and no longer holds a reference.
    unsafe { ((**raw_vm).v1_1.DetachCurrentThread)(raw_vm) };
    reply
}

/// Goes through the JVM, because an earlier copy of the library may own the endpoint.
fn call_control(env: &mut Env, message: &str) -> Result<Reply> {
    if jvmti::classes::find_by_name(env, names::UNVERSIONED_CONTROL)?.len(env)? > 0 {
        return Err(
            "it holds an older release of Fusee. Use that release, or restart the JVM".into()
        );
    }
    let (control, message) = (install(env)?, env.new_string(message)?);
    let (name, signature) = (jni_str!("sendJson"), jni_sig!((JString) -> JString));
    let reply = env.call_static_method(&control, name, signature, &[(&message).into()])?.l()?;
    let reply = env.cast_local::<JString>(reply)?;
    Ok(serde_json::from_str(&text::read(env, &reply))?)
}

fn install<'local>(env: &mut Env<'local>) -> Result<JClass<'local>> {
    logging::initialize();
    let natives = [runtime::NATIVES, &[(names::CONTROL, &[SEND_JSON])]].concat();
    // SAFETY: each method is static exactly if its Java declaration is.
    unsafe { bootstrap::install(env, &natives) }
}

fn send_json<'local>(
    env: &mut Env<'local>,
    _: JClass<'local>,
    message: JString<'local>,
) -> jni::errors::Result<JString<'local>> {
    let reply = endpoint::execute(&text::read_json(env, &message));
    env.new_string(serde_json::json!(reply).to_string())
}
