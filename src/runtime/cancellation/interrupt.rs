//! Interrupts a suspended thread so that its wait throws.
//!
//! A wait that completes at the same moment returns normally and leaves the interrupt status set.
//! That would hit whatever the thread does next, such as a write to a shared file channel.

use std::time::{Duration, Instant};

use jni::errors::Result;
use jni::objects::JObject;
use jni::strings::JNIStr;
use jni::{Env, jni_sig, jni_str};

use super::hazards::Wait;
use super::suspender::SuspendedThreads;

/// The longest time for which the lock of a host's queue is held while its waiter wakes.
const WAKE_TIMEOUT: Duration = Duration::from_millis(100);
const WAKE_POLL_INTERVAL: Duration = Duration::from_micros(20);

/// Returns false if the wait had completed, in which case the thread sees no interrupt.
/// `exception` is the result of `create_exception`, which must precede the suspension.
pub fn deliver(
    env: &mut Env,
    thread: &JObject,
    suspended: SuspendedThreads,
    wait: Option<Wait>,
    exception: &JObject,
) -> Result<bool> {
    match wait {
        Some(Wait::Sleep) => interrupt_sleep(env, thread, &suspended),
        Some(Wait::Condition) => interrupt_condition(env, thread, suspended),
        Some(Wait::Future) => throw_from_park(env, thread, &suspended, exception),
        Some(Wait::Socket) => {
            // Closing the socket takes locks that the thread may hold.
            drop(suspended);
            interrupt(env, thread).map(|()| true)
        }
        _ => interrupt(env, thread).map(|()| true),
    }
}

pub fn create_exception<'local>(env: &mut Env<'local>) -> Result<JObject<'local>> {
    env.new_object(jni_str!("java/lang/InterruptedException"), jni_sig!("()V"), &[])
}

pub fn interrupt(env: &mut Env, thread: &JObject) -> Result<()> {
    env.call_method(thread, jni_str!("interrupt"), jni_sig!("()V"), &[])?.v()
}

/// Returns the object that `thread` is parked on, or null.
pub fn get_blocker<'local>(env: &mut Env<'local>, thread: &JObject) -> Result<JObject<'local>> {
    env.get_field(thread, jni_str!("parkBlocker"), jni_sig!(JObject))?.l()
}

pub fn clear_status(env: &mut Env, thread: &JObject) -> Result<()> {
    env.set_field(thread, jni_str!("interrupted"), jni_sig!("Z"), false.into())
}

/// Suspension does not reach into the JVM's native sleep, which clears the status before it throws.
fn interrupt_sleep(env: &mut Env, thread: &JObject, suspended: &SuspendedThreads) -> Result<bool> {
    interrupt(env, thread)?;
    let is_too_late = !suspended.is_waiting(thread)
        && env.get_field(thread, jni_str!("interrupted"), jni_sig!("Z"))?.z()?;
    if is_too_late {
        clear_status(env, thread)?;
    }
    Ok(!is_too_late)
}

/// `FutureTask.get` prefers a result to an interrupt, and has no lock to hold. But it tolerates a
/// waiter that disappears, and every JDK delivers a stop as the native `park` returns.
fn throw_from_park(
    env: &mut Env,
    thread: &JObject,
    suspended: &SuspendedThreads,
    exception: &JObject,
) -> Result<bool> {
    let is_thrown = suspended.throw_into(thread, exception);
    if is_thrown {
        clear_status(env, thread)?;
        let null = JObject::null();
        env.set_field(thread, jni_str!("parkBlocker"), jni_sig!(JObject), (&null).into())?;
    }
    Ok(is_thrown)
}

/// The lock of a condition, whose methods take an `int` or a `long`.
struct Synchronizer<'local> {
    object: JObject<'local>,
    is_long: bool,
}

impl<'local> Synchronizer<'local> {
    fn find(env: &mut Env<'local>, condition: &JObject) -> Result<Option<Self>> {
        let int_condition =
            jni_str!("java/util/concurrent/locks/AbstractQueuedSynchronizer$ConditionObject");
        let long_condition =
            jni_str!("java/util/concurrent/locks/AbstractQueuedLongSynchronizer$ConditionObject");
        let (signature, is_long) = if condition.is_null() {
            return Ok(None);
        } else if env.is_instance_of(condition, int_condition)? {
            (jni_sig!(java.util.concurrent.locks.AbstractQueuedSynchronizer), false)
        } else if env.is_instance_of(condition, long_condition)? {
            (jni_sig!(java.util.concurrent.locks.AbstractQueuedLongSynchronizer), true)
        } else {
            return Ok(None);
        };
        let object = env.get_field(condition, jni_str!("this$0"), signature)?.l()?;
        Ok(Some(Self { object, is_long }))
    }

    /// Calls `tryAcquire` or `release` with one permit.
    fn call(&self, env: &mut Env, method: &JNIStr) -> Result<bool> {
        match self.is_long {
            true => env.call_method(&self.object, method, jni_sig!("(J)Z"), &[1i64.into()])?.z(),
            false => env.call_method(&self.object, method, jni_sig!("(I)Z"), &[1i32.into()])?.z(),
        }
    }
}

/// No thread can signal a condition without its lock, so holding the lock makes the interrupt win.
fn interrupt_condition(
    env: &mut Env,
    thread: &JObject,
    suspended: SuspendedThreads,
) -> Result<bool> {
    let condition = get_blocker(env, thread)?;
    let Some(lock) = Synchronizer::find(env, &condition)? else { return Ok(false) };
    if !lock.call(env, jni_str!("tryAcquire"))? {
        return Ok(false);
    }
    let result = interrupt_waiter(env, thread, suspended, &condition);
    // The host's lock must be released after any error, and JNI allows no call with one pending.
    env.exception_clear();
    lock.call(env, jni_str!("release"))?;
    result
}

fn interrupt_waiter(
    env: &mut Env,
    thread: &JObject,
    suspended: SuspendedThreads,
    condition: &JObject,
) -> Result<bool> {
    if !is_waiter(env, thread, condition)? {
        return Ok(false);
    }
    interrupt(env, thread)?;
    drop(suspended);
    let deadline = Instant::now() + WAKE_TIMEOUT;
    while is_waiter(env, thread, condition)? && Instant::now() < deadline {
        std::thread::sleep(WAKE_POLL_INTERVAL);
    }
    Ok(true)
}

fn is_waiter(env: &mut Env, thread: &JObject, condition: &JObject) -> Result<bool> {
    env.with_local_frame(2, |env| {
        let signature = jni_sig!(() -> java.util.Collection);
        let waiters = env.call_method(condition, jni_str!("getWaitingThreads"), signature, &[])?;
        let signature = jni_sig!((JObject) -> jboolean);
        env.call_method(&waiters.l()?, jni_str!("contains"), signature, &[thread.into()])?.z()
    })
}
