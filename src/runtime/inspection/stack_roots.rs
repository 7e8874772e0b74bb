//! Lists the objects that threads' locals and JNI global references hold.
//!
//! A late agent may not read locals, but `FollowReferences` reports them as roots. Following none of
//! them keeps the pause proportional to the stacks, whatever the size of the heap.

use std::ffi::c_void;
use std::ptr;
use std::time::Instant;

use jni::objects::{JClass, JLongArray, JObject, JObjectArray, JString};
use jni::{Env, NativeMethod, jni_sig, jni_str, native_method};
use jvmti_bindings::sys::jni::jmethodID;
use jvmti_bindings::sys::jvmti::{
    JVMTI_HEAP_REFERENCE_JNI_GLOBAL, JVMTI_HEAP_REFERENCE_STACK_LOCAL,
    JVMTI_HEAP_REFERENCE_SYSTEM_CLASS, JVMTI_VISIT_ABORT, JVMTI_VISIT_OBJECTS, jvmtiHeapCallbacks,
    jvmtiHeapReferenceInfo, jvmtiHeapReferenceKind,
};

use super::classes::{Classes, MAX_LOCAL_REFERENCES};
use super::{Result, with_tagging_environment};
use crate::runtime::jvmti::Jvmti;

pub(in crate::runtime) const NATIVES: &[NativeMethod] = &[native_method! {
    static fn scan_stacks(threads: JObject[], has_virtual_threads: jboolean, pause_nanos: jlong[]) -> JObject[],
    fn = scan_stacks,
}];

/// The threads are tagged -1, -2, …, and the locals of `Scan::frames` 1, 2, ….
const THREAD_ARRAY_TAG: i64 = i64::MIN;
const JNI_GLOBAL_TAG: i64 = i64::MAX;
/// `GetObjectsWithTags` compares every tagged object with every given tag, and blocks safepoints.
const TAGS_PER_BATCH: usize = 128;

#[derive(Clone, Copy, PartialEq)]
struct StackFrame {
    thread_index: usize,
    method: jmethodID,
    location: i64,
}

struct Scan {
    has_virtual_threads: bool,
    frames: Vec<StackFrame>,
    object_count: usize,
}

fn scan_stacks<'local>(
    env: &mut Env<'local>,
    _: JClass,
    threads: JObjectArray,
    has_virtual_threads: bool,
    pause_nanos: JLongArray,
) -> Result<JObjectArray<'local>> {
    with_tagging_environment(env, |env, jvmti| {
        for index in 0..threads.len(env)? {
            let thread = threads.get_element(env, index)?;
            // SAFETY: `thread` is a live reference.
            unsafe { jvmti.set_tag(thread.as_raw().cast(), -1 - index as i64) }?;
            env.delete_local_ref(thread);
        }
        // A virtual thread's stack is reported only when the traversal reaches that thread.
        let root = env.new_local_ref(&threads)?;
        // SAFETY: `root` is a live reference.
        unsafe { jvmti.set_tag(root.as_raw().cast(), THREAD_ARRAY_TAG) }?;
        let mut scan = Scan { has_virtual_threads, frames: Vec::new(), object_count: 0 };
        let callbacks =
            jvmtiHeapCallbacks { heap_reference_callback: Some(visit), ..Default::default() };
        let (start, none) = (Instant::now(), ptr::null_mut());
        // SAFETY: `visit` is given the `Scan` that it expects, which outlives the traversal.
        unsafe { jvmti.follow_references(0, none, none, &callbacks, (&raw mut scan).cast()) }?;
        pause_nanos.set_region(env, 0, &[start.elapsed().as_nanos() as i64])?;
        collect_triples(env, jvmti, &scan, &threads)
    })
}

/// Runs with the JVM paused, so it must not call into it.
unsafe extern "system" fn visit(
    kind: jvmtiHeapReferenceKind,
    info: *const jvmtiHeapReferenceInfo,
    _class_tag: i64,
    _referrer_class_tag: i64,
    _size: i64,
    tag: *mut i64,
    _referrer_tag: *mut i64,
    _length: i32,
    state: *mut c_void,
) -> i32 {
    // SAFETY: `state` is `scan_stacks`'s scan, JVMTI reports one reference at a time, and `tag` is
    // valid for the length of this call.
    let (scan, tag) = unsafe { (&mut *state.cast::<Scan>(), &mut *tag) };
    let was_untagged = *tag == 0;
    match kind {
        JVMTI_HEAP_REFERENCE_STACK_LOCAL if *tag >= 0 => {
            // SAFETY: this is the member that JVMTI fills for this kind.
            let local = unsafe { (*info).stack_local };
            if local.thread_tag < 0 {
                let thread_index = (-1 - local.thread_tag) as usize;
                let frame =
                    StackFrame { thread_index, method: local.method, location: local.location };
                if scan.frames.last() != Some(&frame) {
                    scan.frames.push(frame);
                }
                // The outermost frame wins: the inner ones received the object as an argument.
                *tag = scan.frames.len() as i64;
            }
        }
        JVMTI_HEAP_REFERENCE_JNI_GLOBAL if was_untagged => *tag = JNI_GLOBAL_TAG,
        // These come last. Unless the traversal is aborted, JDK 17 then iterates over the whole heap.
        JVMTI_HEAP_REFERENCE_SYSTEM_CLASS if !scan.has_virtual_threads => return JVMTI_VISIT_ABORT,
        _ => {}
    }
    scan.object_count += usize::from(was_untagged && *tag != 0);
    if scan.has_virtual_threads && *tag < 0 { JVMTI_VISIT_OBJECTS } else { 0 }
}

/// The array ends in nulls if some objects have been collected since the scan.
fn collect_triples<'local>(
    env: &mut Env<'local>,
    jvmti: &Jvmti,
    scan: &Scan,
    threads: &JObjectArray,
) -> Result<JObjectArray<'local>> {
    let triples = JObjectArray::<JObject>::new(env, scan.object_count * 3, JObject::null())?;
    let tags: Vec<_> = (1..=scan.frames.len() as i64).chain([JNI_GLOBAL_TAG]).collect();
    let mut index = 0;
    for batch in tags.chunks(TAGS_PER_BATCH) {
        env.with_local_frame(MAX_LOCAL_REFERENCES, |env| -> Result<()> {
            let (objects, object_tags) = jvmti.get_objects_with_tags(batch)?;
            for (object, tag) in objects.into_iter().zip(object_tags) {
                // SAFETY: JVMTI returned it as a local reference in this frame.
                let object = unsafe { JObject::from_raw(env, object.cast()) };
                triples.set_element(env, index, object)?;
                if let Some(frame) = scan.frames.get(tag as usize - 1) {
                    env.with_local_frame(8, |env| -> Result<()> {
                        let thread = threads.get_element(env, frame.thread_index)?;
                        let element = create_stack_trace_element(env, frame)?;
                        triples.set_element(env, index + 1, thread)?;
                        Ok(triples.set_element(env, index + 2, element)?)
                    })?;
                }
                index += 3;
            }
            Ok(())
        })?;
    }
    Ok(triples)
}

fn create_stack_trace_element<'local>(
    env: &mut Env<'local>,
    frame: &StackFrame,
) -> Result<JObject<'local>> {
    let frame = Classes::get_shared(env)?.describe_frame(env, frame.method, frame.location)?;
    let (class, method) = (JString::new(env, frame.class)?, JString::new(env, frame.method)?);
    let file = frame.file.map(|file| JString::new(env, file)).transpose()?.unwrap_or_default();
    Ok(env.new_object(
        jni_str!("java/lang/StackTraceElement"),
        jni_sig!("(Ljava/lang/String;Ljava/lang/String;Ljava/lang/String;I)V"),
        &[(&class).into(), (&method).into(), (&file).into(), (frame.line as i32).into()],
    )?)
}
