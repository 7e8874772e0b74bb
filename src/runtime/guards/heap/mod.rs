//! The heap guard: the natives of `fusee.jvm.guard.HeapGuard`, and the state that they share.
//!
//! The JVM reports a sample of all allocations on the allocating thread (`sampler`). The samples
//! that survive collections estimate what each eval retains (`tracker`). When `policy` asks for a
//! forced collection, the threads of evals wait in the callback for its result, so no allocation
//! rate can outrun the guard. The host's threads never wait.

mod arrays;
mod policy;
mod regions;
mod sampler;
#[cfg(test)]
mod tests;
mod thinning;
mod tracker;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use arrays::NextArray;
use jni::errors::Result;
use jni::objects::{JClass, JLongArray, JObject, JString};
use jni::refs::Global;
use jni::sys::{jboolean, jlong};
use jni::{Env, NativeMethod, native_method};
use parking_lot::{Condvar, Mutex};
use policy::{Cause, Occupancy};
use regions::RegionLayout;
use thinning::{OVERSAMPLING_FACTOR, Thinning};
use tracing::{debug, info};
use tracker::{Offender, RetentionTracker};

use crate::protocol::names;
use crate::registry::EvaluationId;
use crate::runtime::jni::{members, text};

pub const NATIVES: &[NativeMethod] = &[
    native_method! { static fn start_sampling(capacity: jlong, used: jlong, jvm_arguments: JString) -> jboolean },
    native_method! { static fn suspend_tracking() },
    native_method! { static fn stop_sampling() },
    native_method! { static fn retain_evaluations(running_ids: jlong[], outliving_ids: jlong[]) -> jboolean },
    native_method! { static fn begin_measurement() -> jboolean },
    native_method! { static fn begin_collection() },
    native_method! { static fn force_collection() },
    native_method! { static fn is_under_pressure() -> jboolean },
    native_method! { static fn end_measurement() },
    native_method! { static fn resume_threads() },
];

/// Periodic work has no thread between two runs, so only its samples show that it still exists.
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(5);

/// A `java.lang.ref.WeakReference` to a sampled object.
type WeakObject = Global<JObject<'static>>;

/// `None` while sampling is off. It is never locked across a JNI call, which includes dropping a
/// `WeakObject`: the caller may be suspended there, and every allocating thread needs the lock.
static STATE: Mutex<Option<State>> = Mutex::new(None);
static RESUMED: Condvar = Condvar::new();

struct State {
    tracker: RetentionTracker<WeakObject>,
    thinning: Thinning,
    last_sample_times: HashMap<EvaluationId, Instant>,
    /// The collection count at the last sweep.
    swept_epoch: u64,
    /// Evals have no known work, so samples are examined only to find some.
    is_suspended: bool,
    /// Work has been found while suspended. It may be periodic, so no sample is skipped.
    has_late_work: bool,
    /// The threads of evals wait at their next sample.
    is_paused: bool,
    /// The host's samples during a forced collection, with their weights. A concurrent collector
    /// cannot free them in that cycle, so they are subtracted from the live heap.
    floating_samples: Option<Vec<(WeakObject, u64)>>,
}

fn with_state<T: Default>(action: impl FnOnce(&mut State) -> T) -> T {
    STATE.lock().as_mut().map(action).unwrap_or_default()
}

/// Returns false if another agent has the sampling capability, which only one can have.
fn start_sampling(
    env: &mut Env,
    _: JClass,
    capacity: jlong,
    used: jlong,
    jvm_arguments: JString,
) -> Result<jboolean> {
    let arguments = text::read(env, &jvm_arguments);
    let capacity = regions::get_usable_capacity(&arguments, capacity.cast_unsigned());
    let heap = Occupancy { used: used.cast_unsigned(), capacity };
    let layout = RegionLayout::from_jvm_arguments(&arguments, heap.capacity);
    let tracker = RetentionTracker::new(heap, layout);
    if let Err(error) =
        sampler::start(env, tracker.get_sampling_interval().div_ceil(OVERSAMPLING_FACTOR))
    {
        tracing::warn!(%error, "cannot sample allocations");
        return Ok(false);
    }
    debug!(?heap, ?layout, "heap guard started");
    let mut state = STATE.lock();
    let state = state.get_or_insert_with(|| State {
        tracker,
        thinning: Thinning::default(),
        last_sample_times: HashMap::new(),
        swept_epoch: sampler::get_epoch(),
        is_suspended: false,
        has_late_work: false,
        is_paused: false,
        floating_samples: None,
    });
    state.is_suspended = false;
    state.tracker.reset_heap(heap);
    RESUMED.notify_all();
    Ok(true)
}

fn suspend_tracking(env: &mut Env, _: JClass) -> Result<()> {
    let interval = with_state(|state| {
        state.is_suspended = true;
        state.has_late_work &= !state.last_sample_times.is_empty();
        Some(state.tracker.get_sampling_interval())
    });
    debug!("heap guard suspended");
    interval.map_or(Ok(()), |interval| sampler::set_interval(env, interval))
}

fn stop_sampling(env: &mut Env, _: JClass) -> Result<()> {
    let Some(state) = STATE.lock().take() else { return Ok(()) };
    RESUMED.notify_all();
    drop(state);
    debug!("heap guard stopped");
    sampler::stop(env)
}

/// All other evals are inactive, unless they have allocated recently. Returns whether any is active.
fn retain_evaluations(
    env: &mut Env,
    _: JClass,
    running_ids: JLongArray,
    outliving_ids: JLongArray,
) -> Result<jboolean> {
    let (running_ids, outliving_ids) =
        (read_ids(env, &running_ids)?, read_ids(env, &outliving_ids)?);
    let (_removed_samples, has_active) = with_state(|state| {
        state.tracker.set_running(&running_ids);
        let (mut samples, mut has_active) = (Vec::new(), false);
        state.last_sample_times.retain(|id, time| {
            let is_active = time.elapsed() <= SAMPLE_TIMEOUT
                || running_ids.contains(id)
                || outliving_ids.contains(id);
            has_active |= is_active;
            let removed = if is_active { None } else { state.tracker.deactivate_evaluation(*id) };
            removed.map(|removed| samples.push(removed)).is_none()
        });
        (samples, has_active)
    });
    Ok(has_active)
}

fn read_ids(env: &Env, array: &JLongArray) -> Result<Vec<EvaluationId>> {
    let mut ids = vec![0; array.len(env)?];
    array.get_region(env, 0, &mut ids)?;
    Ok(ids.into_iter().map(i64::cast_unsigned).collect())
}

/// Returns whether a forced collection is needed. If so the evals stay paused, and if not they resume.
fn begin_measurement(env: &mut Env, _: JClass) -> Result<jboolean> {
    if with_state(|state| state.swept_epoch != sampler::get_epoch()) {
        let (epoch, used) = (sampler::get_epoch(), sampler::read_used_bytes(env)?);
        sweep_samples(env, epoch, used);
    }
    let is_needed = with_state(|state| {
        state.is_paused = state.tracker.needs_collection();
        if state.is_paused {
            state.tracker.begin_measurement();
        }
        state.is_paused
    });
    RESUMED.notify_all();
    Ok(is_needed)
}

fn begin_collection(_: &mut Env, _: JClass) -> Result<()> {
    with_state(|state| {
        state.floating_samples.get_or_insert_default();
    });
    Ok(())
}

fn force_collection(env: &mut Env, _: JClass) -> Result<()> {
    sampler::force_collection(env)
}

/// Measures the live heap. It is called after each forced collection.
fn is_under_pressure(env: &mut Env, _: JClass) -> Result<jboolean> {
    let (epoch, used) = (sampler::get_epoch(), sampler::read_used_bytes(env)?);
    let floating_samples = with_state(|state| state.floating_samples.take()).unwrap_or_default();
    let floating_bytes: u64 = (floating_samples.iter())
        .filter(|(object, _)| is_alive(env, object))
        .map(|(_, weight)| weight)
        .sum();
    debug!(used, floating_bytes, "forced a collection");
    sweep_samples(env, epoch, used.saturating_sub(floating_bytes));
    Ok(with_state(|state| state.tracker.is_under_pressure()))
}

fn sweep_samples(env: &mut Env, epoch: u64, used: u64) {
    let mut samples = with_state(|state| state.tracker.take_samples());
    samples.retain(|sample| is_alive(env, &sample.object));
    // Only the calling thread removes the state, so `samples` is not dropped under the lock.
    with_state(|state| {
        state.tracker.restore_samples(samples, epoch, used);
        state.swept_epoch = epoch;
    });
}

fn is_alive(env: &mut Env, object: &WeakObject) -> bool {
    // The call fails only with an exception pending, and then assuming the worst is safe.
    let result = members::call_static(env, names::HEAP_GUARD_IS_ALIVE, &[object.as_obj().into()]);
    result.and_then(|value| value.z()).unwrap_or(true)
}

fn end_measurement(env: &mut Env, _: JClass) -> Result<()> {
    for offender in with_state(|state| state.tracker.end_measurement()) {
        info!(?offender, "stopping an eval that fills the heap");
        env.with_local_frame(2, |env| {
            let evidence = env.new_string(describe_evidence(&offender))?;
            let arguments = [offender.id.cast_signed().into(), (&evidence).into()];
            members::call_static(env, names::HEAP_GUARD_ADD_OFFENDER, &arguments).map(drop)
        })?;
    }
    Ok(())
}

/// For a measurement that failed.
fn resume_threads(_: &mut Env, _: JClass) -> Result<()> {
    let _floating_samples = with_state(|state| {
        state.is_paused = false;
        state.floating_samples.take()
    });
    RESUMED.notify_all();
    Ok(())
}

fn describe_evidence(offender: &Offender) -> String {
    let to_mib = |bytes: u64| bytes.div_ceil(1 << 20);
    let Offender { cause, retained_bytes, heap, .. } = *offender;
    let prediction = match cause {
        Cause::NextArray(NextArray::Enlarged(size) | NextArray::Repeated(size)) => {
            format!(", and its next array of {} MiB might not have fitted", to_mib(size))
        }
        Cause::Growth | Cause::Retention => String::new(),
    };
    format!(
        "it retained about {} MiB, with {} of {} MiB in use{prediction}",
        to_mib(retained_bytes.min(heap.used)),
        to_mib(heap.used.min(heap.capacity)),
        to_mib(heap.capacity),
    )
}
