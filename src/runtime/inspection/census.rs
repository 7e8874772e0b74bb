//! Counts and collects the live instances of classes.

use std::ffi::c_void;
use std::ptr;

use jni::Env;
use jni::objects::{JClass, JLongArray, JObject, JObjectArray};
use jvmti_bindings::env::Jvmti;
use jvmti_bindings::sys::jvmti::{JVMTI_HEAP_FILTER_CLASS_UNTAGGED, jvmtiHeapCallbacks};

use super::{Result, with_tagging_environment};

/// Returned instances share a tag in batches of this size, so that few local references exist at once.
const BATCH_SIZE: usize = 1000;

/// Classes are tagged 1, 2, … in the order given, and batches of returned instances -1, -2, ….
struct Census {
    counts: Vec<i64>,
    sizes: Vec<i64>,
    instance_count: usize,
    instance_limit: usize,
}

fn get_batch_tag(index: usize) -> i64 {
    -1 - (index / BATCH_SIZE) as i64
}

/// Fills `counts` and `sizes` for each of `classes`, and returns up to `instance_limit` of the instances.
/// The array ends in nulls if some were collected in the meantime.
pub(super) fn take_census<'local>(
    env: &mut Env<'local>,
    _: JClass,
    classes: JObjectArray,
    counts: JLongArray,
    sizes: JLongArray,
    instance_limit: i32,
) -> Result<JObjectArray<'local>> {
    with_tagging_environment(env, |env, jvmti| {
        let census = iterate_heap(env, jvmti, &classes, instance_limit.try_into().unwrap_or(0))?;
        counts.set_region(env, 0, &census.counts)?;
        sizes.set_region(env, 0, &census.sizes)?;
        collect_instances(env, jvmti, census.instance_count)
    })
}

fn iterate_heap(
    env: &mut Env,
    jvmti: &Jvmti,
    classes: &JObjectArray,
    instance_limit: usize,
) -> Result<Census> {
    let length = classes.len(env)?;
    for (index, tag) in (0..length).zip(1..) {
        let class = classes.get_element(env, index)?;
        // SAFETY: `class` is a live reference.
        unsafe { jvmti.set_tag(class.as_raw().cast(), tag) }?;
        env.delete_local_ref(class);
    }
    // The walk sees garbage too.
    jvmti.force_garbage_collection()?;
    let mut census = Census {
        counts: vec![0; length],
        sizes: vec![0; length],
        instance_count: 0,
        instance_limit,
    };
    let callbacks =
        jvmtiHeapCallbacks { heap_iteration_callback: Some(visit), ..Default::default() };
    let state = (&raw mut census).cast();
    // SAFETY: `visit` is given the `Census` that it expects, which outlives the walk.
    unsafe {
        jvmti.iterate_through_heap(
            JVMTI_HEAP_FILTER_CLASS_UNTAGGED,
            ptr::null_mut(),
            &callbacks,
            state,
        )
    }?;
    Ok(census)
}

/// Runs with the JVM paused, so it neither allocates nor panics.
unsafe extern "system" fn visit(
    class_tag: i64,
    size: i64,
    tag: *mut i64,
    _length: i32,
    state: *mut c_void,
) -> i32 {
    // SAFETY: `state` is `iterate_heap`'s census, JVMTI visits one object at a time, and `tag` is valid
    // for the length of this call.
    let (census, tag) = unsafe { (&mut *state.cast::<Census>(), &mut *tag) };
    let index = (class_tag as usize).wrapping_sub(1);
    if let (Some(count), Some(total_size)) =
        (census.counts.get_mut(index), census.sizes.get_mut(index))
    {
        *count += 1;
        *total_size += size;
        if census.instance_count < census.instance_limit && *tag == 0 {
            *tag = get_batch_tag(census.instance_count);
            census.instance_count += 1;
        }
    }
    0
}

fn collect_instances<'local>(
    env: &mut Env<'local>,
    jvmti: &Jvmti,
    instance_count: usize,
) -> Result<JObjectArray<'local>> {
    let array = JObjectArray::<JObject>::new(env, instance_count, JObject::null())?;
    let mut filled = 0;
    for first in (0..instance_count).step_by(BATCH_SIZE) {
        env.with_local_frame(BATCH_SIZE + 16, |env| -> Result<()> {
            for raw in jvmti.get_objects_with_tags(&[get_batch_tag(first)])?.0 {
                // SAFETY: JVMTI made it as a local reference in this frame.
                let object = unsafe { JObject::from_raw(env, raw.cast()) };
                array.set_element(env, filled, &object)?;
                filled += 1;
            }
            Ok(())
        })?;
    }
    Ok(array)
}
