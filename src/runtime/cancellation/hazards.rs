//! Finds the frames that make an interrupt or a stop harmful. Stacks have their top frame first.

use super::lazy_seqs::{self, FormCode};
use crate::clojure::Frame;
use crate::protocol::names;

/// Prefixes of the classes that change no shared state, except those in `STOP_UNSAFE`.
const STOP_SAFE: &[&str] = &[
    "clojure.core$",
    "clojure.core.protocols",
    "clojure.core.Vec",
    "clojure.lang.",
    "clojure.set$",
    "clojure.string$",
    "clojure.walk$",
    "java.lang.AbstractStringBuilder",
    "java.lang.Boolean",
    "java.lang.Character",
    "java.lang.Double",
    "java.lang.Integer",
    "java.lang.Long",
    "java.lang.Math",
    "java.lang.Number",
    "java.lang.StrictMath",
    "java.lang.String",
    "java.math.",
    "java.util.regex.",
    "jdk.internal.math.",
    "jdk.internal.util.",
    names::API_NAMESPACE,
    names::AUTOLOAD_NAMESPACE,
    names::EVALUATOR_NAMESPACE,
    names::PRINTER_NAMESPACE,
    names::PROFILING_NAMESPACE,
    names::READER_NAMESPACE,
    names::REFLECTION_NAMESPACE,
    names::RESULT_NAMESPACE,
    names::TASK_NAMESPACE,
    names::BOUNDED_WRITER,
    names::CONTAINER_NODE,
    names::PAIR_NODE,
    names::PRINTOUT,
    names::TASK_OPERATIONS,
];

/// Each of these changes shared state in several steps.
const STOP_UNSAFE: &[&str] = &[
    "clojure.core$future",
    "clojure.core$load",
    "clojure.core$promise",
    "clojure.core$refer",
    "clojure.lang.ARef",
    "clojure.lang.Agent",
    "clojure.lang.Atom",
    "clojure.lang.Compiler",
    "clojure.lang.Delay",
    "clojure.lang.DynamicClassLoader",
    "clojure.lang.LockingTransaction",
    "clojure.lang.MultiFn",
    "clojure.lang.Namespace",
    "clojure.lang.Ref",
    "clojure.lang.Var",
];

/// The methods of `STOP_UNSAFE` classes that only read or delegate.
const STOP_SAFE_METHODS: &[(&str, &[&str])] = &[
    ("clojure.lang.Compiler", &["eval"]),
    ("clojure.lang.MultiFn", &["invoke"]),
    ("clojure.lang.Atom", &["deref"]),
    ("clojure.lang.Var", &["invoke", "applyTo", "call", "fn", "get", "deref", "getRawRoot"]),
];

/// The base classes of the JDK's locks. On JDK 25, `ReentrantReadWriteLock` uses the second.
pub const CONDITION_CLASSES: [&str; 2] = [
    "java.util.concurrent.locks.AbstractQueuedSynchronizer$ConditionObject",
    "java.util.concurrent.locks.AbstractQueuedLongSynchronizer$ConditionObject",
];

const INTERRUPTIBLE_CHANNELS: &[&str] = &[
    "sun.nio.ch.DatagramChannel",
    "sun.nio.ch.Selector",
    "sun.nio.ch.ServerSocketChannel",
    "sun.nio.ch.SocketChannel",
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wait {
    /// In the JVM's native sleep, which only platform threads use.
    Sleep,
    /// On a condition of a lock, as in a blocking queue.
    Condition,
    /// For the result of a `FutureTask`, as in the deref of a Clojure future.
    Future,
    /// In a latch, a semaphore or a virtual thread's sleep, where an interrupt always wins.
    Park,
    /// In any other interruptible wait. If it completes first, the interrupt status stays set.
    Racy,
    /// In a socket channel or a selector, which an interrupt wakes.
    Socket,
    /// In a wait that ignores an interrupt and restores the status afterwards.
    Uninterruptible,
    /// In a system call that an interrupt does not end.
    Native,
}

/// `is_waiting` is whether the JVM reports the thread as sleeping, parked or in `Object.wait`.
pub fn classify_wait(frames: &[&Frame], is_waiting: bool) -> Option<Wait> {
    let top = frames.first()?;
    let has_jdk_frame = |predicate: fn(&Frame) -> bool| {
        frames.iter().copied().take_while(|frame| frame.is_jdk()).any(predicate)
    };
    if !is_waiting {
        let is_system_call =
            top.is_native() && top.class_starts_with(&["sun.nio.", "java.io.", "java.net."]);
        let is_channel = has_jdk_frame(|frame| frame.class_starts_with(INTERRUPTIBLE_CHANNELS));
        return is_system_call.then_some(if is_channel { Wait::Socket } else { Wait::Native });
    }
    Some(match () {
        () if is_sleep(top) => Wait::Sleep,
        () if has_jdk_frame(ignores_interrupts) => Wait::Uninterruptible,
        () if has_jdk_frame(|frame| frame.class_starts_with(&CONDITION_CLASSES)) => Wait::Condition,
        () if top.method == "park" && has_jdk_frame(is_future_wait) => Wait::Future,
        () if has_jdk_frame(prefers_interrupts) => Wait::Park,
        () => Wait::Racy,
    })
}

fn prefers_interrupts(frame: &Frame) -> bool {
    is_sleep(frame) || frame.class.starts_with("java.util.concurrent.locks.AbstractQueued")
}

fn ignores_interrupts(frame: &Frame) -> bool {
    matches!(frame.method.as_str(), "lock" | "readLock" | "writeLock")
        || frame.method.ends_with("Uninterruptibly")
        || (frame.method == "join" && frame.class.starts_with("java.util.concurrent."))
}

fn is_future_wait(frame: &Frame) -> bool {
    frame.class == "java.util.concurrent.FutureTask" && frame.method == "awaitDone"
}

fn is_sleep(frame: &Frame) -> bool {
    frame.class == "java.lang.Thread" && frame.method.starts_with("sleep")
}

/// Describes what an interrupt would damage permanently, other than a lazy seq.
pub fn find_interrupt_hazard(frames: &[&Frame]) -> Option<&'static str> {
    frames.iter().find_map(|frame| match frame.class.as_str() {
        _ if frame.method == "<clinit>" => Some("a class that is being initialized"),
        lazy_seqs::DELAY => Some("a delay that is being realized"),
        "sun.nio.ch.FileChannelImpl" => Some("a file channel, by closing it"),
        _ => None,
    })
}

/// Returns a frame that a stop must not unwind.
pub fn find_stop_hazard<'frame>(
    frames: &[&'frame Frame],
    form: &FormCode,
) -> Option<&'frame Frame> {
    let below_sleep = frames.iter().rposition(|frame| is_sleep(frame)).map_or(0, |index| index + 1);
    let frames = &frames[below_sleep..];
    let find_shared_seq = || {
        let shared = lazy_seqs::find_shared(frames, |frame| form.has_compiled(frame));
        shared.filter(|_| !form.is_self_contained)
    };
    frames.iter().copied().find(|frame| !is_stop_safe(frame)).or_else(find_shared_seq)
}

fn is_stop_safe(frame: &Frame) -> bool {
    let is_safe_method = STOP_SAFE_METHODS.iter().any(|(class, methods)| {
        frame.class.starts_with(class) && methods.contains(&frame.method.as_str())
    });
    let is_clock = frame.class == "java.lang.System"
        && matches!(frame.method.as_str(), "nanoTime" | "currentTimeMillis");
    let is_load = frame.class == "clojure.lang.RT" && frame.method.starts_with("load");
    let is_safe_class =
        frame.class_starts_with(STOP_SAFE) && !frame.class_starts_with(STOP_UNSAFE) && !is_load;
    frame.method != "<clinit>"
        && (frame.is_eval_code() || is_safe_method || is_clock || is_safe_class)
}

/// Whether the thread is updating Fusee's own state, where not even `force` may stop it.
pub fn is_bookkeeping(frames: &[&Frame], is_waiting: bool) -> bool {
    // The heap guard's allocation callback may be running on top of any of the others.
    let packages = [names::TASK, names::EVALUATION, names::HEAP_GUARD, names::LIBRARY]
        .map(|class| class.trim_end_matches(|character| character != '.'));
    let is_internal = |frame: &Frame| frame.class_starts_with(&packages);
    let top_caller = frames.iter().find(|frame| !frame.is_jdk());
    // A class whose initializer is stopped is unusable for good.
    let is_initializer = |frame: &Frame| frame.is_fusee() && frame.method == "<clinit>";
    frames.iter().any(|frame| frame.is_method(names::TASK_PROPAGATE) || is_initializer(frame))
        || top_caller.is_none_or(|frame| !is_waiting && is_internal(frame))
}
