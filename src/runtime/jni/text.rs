//! Reads Java strings whole. JNI's own UTF-8 is not UTF-8, and does not report the offset of an error.

use jni::Env;
use jni::objects::JString;

/// A lone surrogate becomes a visible escape. A null string reads as empty.
pub(crate) fn read(env: &Env, string: &JString) -> String {
    read_tail(env, string, usize::MAX).1
}

/// As `read`, for JSON, in which that escape needs escaping.
pub(crate) fn read_json(env: &Env, string: &JString) -> String {
    decode(&read_units(env, string, usize::MAX).1, "\\\\")
}

/// The number of UTF-16 units before the last `limit`, and those last ones.
pub(crate) fn read_tail(env: &Env, string: &JString, limit: usize) -> (usize, String) {
    let (skipped, units) = read_units(env, string, limit);
    let torn = usize::from(skipped > 0 && matches!(units.first(), Some(0xDC00..=0xDFFF)));
    (skipped + torn, decode(&units[torn..], "\\"))
}

fn read_units(env: &Env, string: &JString, limit: usize) -> (usize, Vec<u16>) {
    if string.is_null() {
        return (0, Vec::new());
    }
    let raw = env.get_raw();
    // SAFETY: `raw` is this thread's environment, and `string` a live reference to a String. The
    // region lies inside the string and fills the capacity of `units`, so nothing is thrown.
    unsafe {
        let functions = &(**raw).v1_2;
        let length = (functions.GetStringLength)(raw, string.as_raw()) as usize;
        let count = length.min(limit);
        let (skipped, mut units) = (length - count, Vec::with_capacity(count));
        (functions.GetStringRegion)(
            raw,
            string.as_raw(),
            skipped as i32,
            count as i32,
            units.as_mut_ptr(),
        );
        units.set_len(count);
        (skipped, units)
    }
}

fn decode(units: &[u16], backslash: &str) -> String {
    let mut text = String::with_capacity(units.len());
    for decoded in char::decode_utf16(units.iter().copied()) {
        match decoded {
            Ok(character) => text.push(character),
            Err(lone) => text.push_str(&format!("{backslash}u{:04X}", lone.unpaired_surrogate())),
        }
    }
    text
}
