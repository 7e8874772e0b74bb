//! Receives JVMTI's allocation samples and collection events.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use jni::errors::{Error, Result};
use jni::objects::JObject;
use jni::{Env, EnvUnowned, Outcome};
use jvmti_bindings::sys::jni::{JNIEnv, jclass, jlong, jobject, jthread};
use jvmti_bindings::sys::jvmti::{
    JVMTI_EVENT_GARBAGE_COLLECTION_FINISH, JVMTI_EVENT_SAMPLED_OBJECT_ALLOC, jvmtiCapabilities,
    jvmtiEnv, jvmtiError, jvmtiEvent, jvmtiEventCallbacks,
};
use tracing::{debug, warn};

use super::tracker::StopMode;
use super::{RESUMED, STATE, WeakObject, with_state};
use crate::protocol::names;
use crate::registry::EvaluationId;
use crate::runtime::jni::members;
use crate::runtime::jvmti::{Jvmti, SharedEnvironment};

const EVENTS: [jvmtiEvent; 2] =
    [JVMTI_EVENT_SAMPLED_OBJECT_ALLOC, JVMTI_EVENT_GARBAGE_COLLECTION_FINISH];
/// The guard's thread may be blocked on a lock of the paused thread, which then advances by one sample.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(1);
/// After a large object, the very next allocation may fail.
const LARGE_OBJECT_PAUSE_TIMEOUT: Duration = Duration::from_secs(30);

/// While evals have no known work, only one sample in this many is examined, because that reads a stack.
const IDLE_SAMPLE_STRIDE: u64 = 16;

static COLLECTION_COUNT: AtomicU64 = AtomicU64::new(0);
static IDLE_SAMPLE_COUNT: AtomicU64 = AtomicU64::new(0);

fn get_environment(env: &Env) -> Result<Jvmti> {
    static ENVIRONMENT: SharedEnvironment = SharedEnvironment::new();
    ENVIRONMENT.get_or_acquire(env, |can| can.set_can_generate_garbage_collection_events(true))
}

/// It is held only from the first eval to the detach, because a profiler may need it.
fn get_sampling_capability() -> jvmtiCapabilities {
    let mut capabilities = jvmtiCapabilities::default();
    capabilities.set_can_generate_sampled_object_alloc_events(true);
    capabilities
}

fn convert_error(error: jvmtiError) -> Error {
    Error::ParseFailed(format!("JVMTI failed: {error:?}"))
}

/// `interval` is the mean number of allocated bytes between two samples.
pub fn start(env: &Env, interval: u64) -> Result<()> {
    let jvmti = get_environment(env)?;
    let mut callbacks = jvmtiEventCallbacks::default();
    callbacks.SampledObjectAlloc = Some(on_sampled_allocation);
    callbacks.GarbageCollectionFinish = Some(on_collection_finish);
    (jvmti.add_capabilities(&get_sampling_capability()))
        .and_then(|()| jvmti.set_heap_sampling_interval(interval as i32))
        .and_then(|()| jvmti.set_event_callbacks(callbacks))
        .and_then(|()| jvmti.enable_events_global(&EVENTS))
        .map_err(convert_error)
}

pub fn set_interval(env: &Env, interval: u64) -> Result<()> {
    get_environment(env)?.set_heap_sampling_interval(interval as i32).map_err(convert_error)
}

pub fn stop(env: &Env) -> Result<()> {
    let jvmti = get_environment(env)?;
    (jvmti.disable_events_global(&EVENTS))
        .and_then(|()| jvmti.relinquish_capabilities(&get_sampling_capability()))
        .map_err(convert_error)
}

/// Unlike `System.gc`, this works under `-XX:+DisableExplicitGC`, except on Shenandoah.
pub fn force_collection(env: &Env) -> Result<()> {
    get_environment(env)?.force_garbage_collection().map_err(convert_error)
}

/// Returns a number that increases with each collection.
pub fn get_epoch() -> u64 {
    COLLECTION_COUNT.load(Ordering::SeqCst)
}

pub fn read_used_bytes(env: &mut Env) -> Result<u64> {
    Ok(members::call_static(env, names::HEAP_USAGE_GET_USED_BYTES, &[])?.j()?.cast_unsigned())
}

extern "system" fn on_collection_finish(_: *mut jvmtiEnv) {
    COLLECTION_COUNT.fetch_add(1, Ordering::SeqCst);
}

/// HotSpot throws an exception that is pending on return from the allocation, like `OutOfMemoryError`.
///
/// # Safety
/// Only the JVM calls this, as JVMTI specifies.
unsafe extern "system" fn on_sampled_allocation(
    _: *mut jvmtiEnv,
    raw_env: *mut JNIEnv,
    thread: jthread,
    object: jobject,
    _: jclass,
    size: jlong,
) {
    // A thread that is attaching has no `Thread` object yet, and cannot run Java code.
    if thread.is_null() {
        return;
    }
    // On JDK 17, -Xcheck:jni counts the references of an interrupted native method against this
    // callback, unless its first call asks for more than the default capacity of 32.
    // SAFETY: the JVM passes the calling thread's environment.
    unsafe { ((**raw_env).EnsureLocalCapacity)(raw_env, 64) };
    // SAFETY: as above.
    let mut unowned = unsafe { EnvUnowned::from_raw(raw_env.cast()) };
    let outcome = unowned.with_env(|env| {
        if env.exception_check() {
            return Ok(());
        }
        // SAFETY: the JVM passes a local reference that is valid during the callback.
        let object = unsafe { JObject::from_raw(env, object.cast()) };
        handle_sample(env, &object, size.cast_unsigned()).or_else(|error| filter_error(env, error))
    });
    match outcome.into_outcome() {
        Outcome::Ok(()) => {}
        Outcome::Err(error) => warn!(%error, "cannot process an allocation sample"),
        Outcome::Panic(_) => warn!("the allocation callback panicked"),
    }
}

/// Only a `StopError`, from the guard or from a cancel, may reach the allocating code.
fn filter_error(env: &mut Env, error: Error) -> Result<()> {
    let Some(throwable) = env.exception_occurred() else { return Err(error) };
    env.exception_clear();
    if !env.is_instance_of(&throwable, members::get_class(names::STOP_ERROR))? {
        return Err(error);
    }
    match env.throw(throwable) {
        Err(Error::JavaException) => Ok(()),
        other => other,
    }
}

fn find_owner(env: &mut Env) -> Result<Option<EvaluationId>> {
    let owner = members::call_static(env, names::HEAP_GUARD_FIND_OWNER_ID, &[])?.j()?;
    Ok((owner != 0).then_some(owner.cast_unsigned()))
}

/// Resumes the tracking if the calling thread works for an eval, as a task that was scheduled long
/// ago does. Returns whether it did.
fn resume_tracking(env: &mut Env, is_large: bool) -> Result<bool> {
    let is_examined = is_large
        || with_state(|state| state.has_late_work)
        || IDLE_SAMPLE_COUNT.fetch_add(1, Ordering::Relaxed).is_multiple_of(IDLE_SAMPLE_STRIDE);
    if !is_examined || find_owner(env)?.is_none() {
        return Ok(false);
    }
    with_state(|state| state.has_late_work = true);
    members::call_static(env, names::HEAP_GUARD_REQUEST_CHECK, &[])?;
    wait_while(|state| state.is_suspended, PAUSE_TIMEOUT);
    Ok(true)
}

fn handle_sample(env: &mut Env, object: &JObject, size: u64) -> Result<()> {
    let (is_large, is_suspended, is_tracked, may_stop) = with_state(|state| {
        let interval = state.tracker.get_sampling_interval();
        let is_tracked = state.is_suspended || state.thinning.select_sample(size, interval);
        let may_stop = !is_tracked && (state.is_paused || state.tracker.is_stopping());
        (size >= interval, state.is_suspended, is_tracked, may_stop)
    });
    if !(is_tracked || may_stop) || (is_suspended && !resume_tracking(env, is_large)?) {
        return Ok(());
    }
    let id = find_owner(env)?;
    let mut sample = if is_tracked { track_sample(env, object, size, id, is_large)? } else { None };
    let Some(id) = id else { return Ok(()) };

    let timeout = if is_large { LARGE_OBJECT_PAUSE_TIMEOUT } else { PAUSE_TIMEOUT };
    wait_while(|state| state.is_paused, timeout);
    let stop_mode = with_state(|state| {
        add_sample(state, id, size, &mut sample);
        state.tracker.get_stop_mode(id)
    });
    let is_anywhere = match stop_mode {
        None => return Ok(()),
        Some(StopMode::AtSafeFrame) => false,
        Some(StopMode::Anywhere { delay }) => {
            thread::sleep(delay);
            true
        }
    };
    let arguments = [id.cast_signed().into(), is_anywhere.into()];
    members::call_static(env, names::HEAP_GUARD_STOP_CURRENT_THREAD, &arguments).map(drop)
}

/// Returns the sample if it has yet to be added to the usage of eval `id`.
fn track_sample(
    env: &mut Env,
    object: &JObject,
    size: u64,
    id: Option<EvaluationId>,
    is_large: bool,
) -> Result<Option<WeakObject>> {
    let used = read_used_bytes(env)?;
    let reference = members::call_static(env, names::HEAP_GUARD_CREATE_SAMPLE, &[object.into()])?;
    let mut sample = Some(env.new_global_ref(reference.l()?)?);

    let needs_check = with_state(|state| {
        state.tracker.observe(size, used);
        match (id, &mut state.floating_samples) {
            (None, Some(samples)) => {
                samples.extend(sample.take().map(|weak| (weak, state.tracker.get_weight(size))));
            }
            // A small object stands for many others. While its thread waits it cannot be collected,
            // which would overstate them all, so it is added after the wait.
            (Some(id), _) if is_large => add_sample(state, id, size, &mut sample),
            _ => {}
        }
        let (was_paused, needs_sweep) = (state.is_paused, state.swept_epoch != get_epoch());
        // Evals with many threads could otherwise keep the guard's thread from sweeping in time.
        state.is_paused = was_paused
            || state.tracker.needs_collection()
            || (needs_sweep && state.tracker.may_need_collection());
        !was_paused && (state.is_paused || needs_sweep)
    });
    if needs_check {
        members::call_static(env, names::HEAP_GUARD_REQUEST_CHECK, &[])?;
    }
    Ok(sample)
}

fn add_sample(
    state: &mut super::State,
    id: EvaluationId,
    size: u64,
    sample: &mut Option<WeakObject>,
) {
    if let Some(object) = sample.take() {
        state.tracker.add_sample(id, size, get_epoch(), object);
        state.last_sample_times.insert(id, Instant::now());
    }
}

fn wait_while(condition: fn(&super::State) -> bool, timeout: Duration) {
    let result = RESUMED.wait_while_for(
        &mut STATE.lock(),
        |state| state.as_ref().is_some_and(condition),
        timeout,
    );
    if result.timed_out() {
        debug!(?timeout, "the guard's thread has not responded yet");
    }
}
