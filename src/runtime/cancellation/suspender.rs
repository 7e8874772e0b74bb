//! Suspends threads, reads their stacks and stops them, through JVMTI alone: Java code that ran here
//! could need a lock that a suspended thread holds.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use jni::Env;
use jni::errors::Result;
use jni::objects::JObject;
use jvmti_bindings::sys::jni::{jmethodID, jthread};
use jvmti_bindings::sys::jvmti::jvmtiError;

use super::execution::Execution;
use super::interrupt::get_blocker;
use super::lazy_seqs::LAZY_SEQ;
use super::snapshot::StackSnapshot;
use crate::clojure::Frame;
use crate::runtime::jni::version::get_jdk_version;
use crate::runtime::jvmti::{Jvmti, SharedEnvironment};

const STATE_WAITING: i32 = 0x80;
const STATE_BLOCKED: i32 = 0x400;
const ACC_SYNCHRONIZED: i32 = 0x20;
const ACC_NATIVE: i32 = 0x100;
/// `monitorenter; aconst_null`, which is how Clojure compiles `locking`.
const LOCKING_BYTECODE: [u8; 2] = [0xC2, 0x01];
const INITIAL_STACK_DEPTH: i32 = 128;

/// Older JDKs deliver a stop some instructions past the location that was checked.
const FIRST_JDK_TO_STOP_PRECISELY: i32 = 21;

/// Only one environment in a JVM can suspend threads. If a debugger has that capability, stacks
/// are read from running threads.
static ENVIRONMENT: SharedEnvironment = SharedEnvironment::new();

struct Method {
    frame: Frame,
    takes_monitor: bool,
    polls_interrupt: bool,
}

pub struct ThreadSuspender {
    jvmti: Jvmti,
    methods: HashMap<jmethodID, Method>,
    pub can_suspend: bool,
    /// A stop is delivered exactly where the thread was suspended.
    pub stops_precisely: bool,
}

/// Resumes its threads when dropped.
pub struct SuspendedThreads<'suspender> {
    jvmti: &'suspender Jvmti,
    methods: &'suspender mut HashMap<jmethodID, Method>,
    threads: Vec<&'suspender JObject<'suspender>>,
    can_suspend: bool,
}

impl ThreadSuspender {
    pub fn new(env: &mut Env) -> Result<Self> {
        let jdk = get_jdk_version(env)?;
        let acquire = |can_suspend| {
            ENVIRONMENT.get_or_acquire(env, |can| {
                can.set_can_suspend(can_suspend);
                can.set_can_signal_thread(true);
                can.set_can_get_source_file_name(true);
                can.set_can_get_bytecodes(true);
                can.set_can_get_constant_pool(true);
                can.set_can_support_virtual_threads(jdk >= 21);
            })
        };
        let jvmti = acquire(true).or_else(|_| acquire(false))?;
        let can_suspend = jvmti.get_capabilities().is_ok_and(|granted| granted.can_suspend());
        let stops_precisely = can_suspend && jdk >= FIRST_JDK_TO_STOP_PRECISELY;
        Ok(Self { jvmti, methods: HashMap::new(), can_suspend, stops_precisely })
    }

    /// Skips a thread that has ended or is already suspended.
    pub fn suspend<'suspender>(
        &'suspender mut self,
        mut threads: Vec<&'suspender JObject>,
    ) -> SuspendedThreads<'suspender> {
        if self.can_suspend {
            // SAFETY: each is a live reference to a Thread other than the calling one.
            let outcomes = unsafe { self.jvmti.suspend_thread_list(&to_raw_threads(&threads)) };
            let mut outcomes = outcomes.into_iter().flatten();
            threads.retain(|_| outcomes.next() == Some(jvmtiError::NONE));
        }
        SuspendedThreads {
            jvmti: &self.jvmti,
            methods: &mut self.methods,
            threads,
            can_suspend: self.can_suspend,
        }
    }
}

impl SuspendedThreads<'_> {
    /// Returns `None` if the thread is not suspended, has ended or has left the cancelled code.
    /// A JVMTI error also returns `None`, and the next step inspects the thread again.
    pub fn take_snapshot(&mut self, env: &Env, execution: &Execution) -> Option<StackSnapshot<'_>> {
        let thread = execution.thread.as_raw();
        let thread = self.threads.iter().find(|other| other.as_raw() == thread)?.as_raw().cast();
        // SAFETY: `thread` is a live reference to a Thread.
        let (state, stack) = unsafe {
            let mut stack = self.jvmti.get_stack_trace(thread, 0, INITIAL_STACK_DEPTH).ok()?;
            if stack.len() == INITIAL_STACK_DEPTH as usize {
                let depth = self.jvmti.get_frame_count(thread).ok()?;
                stack = self.jvmti.get_stack_trace(thread, 0, depth).ok()?;
            }
            (self.jvmti.get_thread_state(thread).ok()?, stack)
        };
        let blocker_hash = env.with_local_frame(2, |env| {
            let blocker = get_blocker(env, &execution.thread)?;
            // SAFETY: `blocker` is a live reference, or null, for which JVMTI returns an error.
            Result::Ok(unsafe { self.jvmti.get_object_hash_code(blocker.as_raw().cast()) })
        });
        let mut location = DefaultHasher::new();
        for frame in &stack {
            (frame.method, frame.location).hash(&mut location);
            if !self.methods.contains_key(&frame.method) {
                let method = env
                    .with_local_frame(4, |_| Result::Ok(describe_method(self.jvmti, frame.method)));
                self.methods.insert(frame.method, method.ok()?.ok()?);
            }
        }
        let methods: Vec<&Method> =
            stack.iter().map(|frame| &self.methods[&frame.method]).collect();
        let body_depth = match execution.adopted_file.as_deref() {
            Some(file) => {
                methods.iter().rposition(|method| method.frame.file.as_deref() == Some(file))? + 1
            }
            None => methods.iter().position(|method| method.frame.is_boundary())?,
        };
        let (methods, callers) = methods.split_at(body_depth);
        Some(StackSnapshot {
            frames: methods.iter().map(|method| &method.frame).collect(),
            location: location.finish(),
            blocker_hash: blocker_hash.ok()?.unwrap_or(0),
            accepts_exception: self.can_suspend && !execution.is_virtual,
            is_waiting: state & STATE_WAITING != 0,
            is_blocked: state & STATE_BLOCKED != 0,
            holds_monitor: methods.iter().any(|method| method.takes_monitor),
            polls_interrupt: methods.iter().any(|method| method.polls_interrupt),
            is_adopted: execution.adopted_file.is_some(),
            is_pmap_future: callers
                .iter()
                .any(|method| method.frame.is_in_class("clojure.core$pmap")),
        })
    }

    pub fn is_waiting(&self, thread: &JObject) -> bool {
        // SAFETY: `thread` is a live reference to a Thread.
        let state = unsafe { self.jvmti.get_thread_state(thread.as_raw().cast()) };
        state.is_ok_and(|state| state & STATE_WAITING != 0)
    }

    /// Returns false for a virtual thread that is not mounted.
    pub fn throw_into(&self, thread: &JObject, error: &JObject) -> bool {
        // SAFETY: both are live references, to a Thread and to a Throwable.
        unsafe { self.jvmti.stop_thread(thread.as_raw().cast(), error.as_raw().cast()) }.is_ok()
    }

    pub fn resume_all_except(&mut self, kept: &[&JObject]) {
        let is_kept = |thread: &JObject| kept.iter().any(|other| other.as_raw() == thread.as_raw());
        let resumed = Vec::from_iter(self.threads.extract_if(.., |thread| !is_kept(thread)));
        if !resumed.is_empty() {
            // SAFETY: each is a live reference to a Thread.
            if let Err(error) = unsafe { self.jvmti.resume_thread_list(&to_raw_threads(&resumed)) }
            {
                // Expected where a debugger has the capability to suspend.
                tracing::trace!(?error, "cannot resume threads");
            }
        }
    }
}

impl Drop for SuspendedThreads<'_> {
    fn drop(&mut self) {
        self.resume_all_except(&[]);
    }
}

fn to_raw_threads(threads: &[&JObject]) -> Vec<jthread> {
    threads.iter().map(|thread| thread.as_raw().cast()).collect()
}

fn describe_method(jvmti: &Jvmti, method: jmethodID) -> std::result::Result<Method, jvmtiError> {
    // SAFETY: the id comes from JVMTI, and HotSpot returns an error for an unloaded method.
    unsafe {
        let class = jvmti.get_method_declaring_class(method)?;
        let (signature, _) = jvmti.get_class_signature(class)?;
        let modifiers = jvmti.get_method_modifiers(method)?;
        let frame = Frame {
            class: signature.trim_start_matches('L').trim_end_matches(';').replace('/', "."),
            method: jvmti.get_method_name(method)?.0,
            // A generated class has no source file.
            file: jvmti.get_source_file_name(class).ok(),
            line: if modifiers & ACC_NATIVE == 0 { 0 } else { Frame::NATIVE_LINE },
        };
        // A late agent may not ask which monitors a thread holds, and the management beans do not
        // know virtual threads. A method that takes one is assumed to hold it. A native method has no
        // bytecode.
        let uses_locking = frame.is_eval_code()
            && contains_bytes(&jvmti.get_bytecodes(method).unwrap_or_default(), &LOCKING_BYTECODE);
        // A class whose constant pool is unavailable is assumed not to poll.
        let polls_interrupt = frame.is_user_code() && {
            let constants = jvmti.get_constant_pool(class).unwrap_or_default();
            contains_bytes(&constants, b"\x0binterrupted")
                || contains_bytes(&constants, b"\x0disInterrupted")
        };
        // Before Clojure 1.12 a `LazySeq` is synchronized, and `lazy_seqs` decides about those frames.
        let is_synchronized = modifiers & ACC_SYNCHRONIZED != 0 && frame.class != LAZY_SEQ;
        Ok(Method { takes_monitor: is_synchronized || uses_locking, polls_interrupt, frame })
    }
}

fn contains_bytes(bytes: &[u8], pattern: &[u8]) -> bool {
    bytes.windows(pattern.len()).any(|window| window == pattern)
}
