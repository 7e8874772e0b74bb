//! Decides whether a thread is realizing a lazy seq that other code may share.
//!
//! An exception that passes through a `LazySeq` empties it, because its thunk has cleared its
//! fields. A late agent cannot read locals, so a seq counts as shared unless the stack shows that
//! the running form built it. A `delay` caches the exception, so it is treated as a seq.

use serde::Deserialize;

use crate::clojure::Frame;
use crate::protocol::names::AUTOLOAD_NAMESPACE;

pub const LAZY_SEQ: &str = "clojure.lang.LazySeq";
pub const DELAY: &str = "clojure.lang.Delay";

/// Through these, a seq of any age can call new code.
const MUTABLE_DISPATCH: &[&str] = &[
    "clojure.lang.ARef",
    "clojure.lang.Agent",
    "clojure.lang.Atom",
    "clojure.lang.Compiler",
    "clojure.lang.LockingTransaction",
    "clojure.lang.MultiFn",
    "clojure.lang.Var",
];

/// The code of the top-level form that a thread works for. The default matches no frame.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FormCode {
    pub file: String,
    /// Each class that the form compiled has a greater number in its name.
    pub first_class_id: u64,
    /// The named functions that only the form's own seqs can be calling.
    pub function_classes: Vec<String>,
    /// It can reach no older seq, even if a stack has only core functions.
    pub is_self_contained: bool,
}

impl FormCode {
    pub fn is_in_file(&self, frame: &Frame) -> bool {
        frame.file.as_ref() == Some(&self.file)
    }

    /// Whether the form compiled the class of `frame`, so that no older seq can refer to it.
    pub fn has_compiled(&self, frame: &Frame) -> bool {
        self.is_in_file(frame)
            && parse_class_id(&frame.class).is_some_and(|id| id > self.first_class_id)
    }

    /// Whether a seq that calls `frame` was built by the form.
    pub fn is_element_function(&self, frame: &Frame) -> bool {
        self.has_compiled(frame) || self.function_classes.iter().any(|name| frame.is_in_class(name))
    }
}

/// Clojure ends the names of anonymous classes with a counter: `app$eval12$fn__13`.
fn parse_class_id(class: &str) -> Option<u64> {
    let stem = class.trim_end_matches(|character: char| character.is_ascii_digit());
    (stem.ends_with("__") || stem.ends_with("$eval")).then(|| class[stem.len()..].parse().ok())?
}

/// Returns the first `LazySeq` frame, from the top, whose seq may be shared. A seq is not shared if
/// it calls a frame that `is_own` accepts, or another such seq, through core functions alone.
pub fn find_shared<'frame>(
    frames: &[&'frame Frame],
    is_own: impl Fn(&Frame) -> bool,
) -> Option<&'frame Frame> {
    let mut calls_own_code = false;
    frames.iter().copied().find(|frame| {
        if [LAZY_SEQ, DELAY].contains(&frame.class.as_str()) {
            return !calls_own_code;
        }
        // A function of the toolkit is first called through a stub.
        let is_core =
            frame.class_starts_with(&["clojure.core$", "clojure.lang.", AUTOLOAD_NAMESPACE])
                && !frame.class_starts_with(MUTABLE_DISPATCH);
        calls_own_code = is_own(frame) || (calls_own_code && is_core);
        false
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &str = "clojure.core$map$fn__5954";
    const DEREF: &str = "clojure.core$deref";
    const NEW: &str = "user$eval101$fn__102";

    fn is_shared(classes: &[&str], function_classes: &[&str]) -> bool {
        let form = FormCode {
            file: "fusee-eval-2".into(),
            first_class_id: 100,
            function_classes: function_classes.iter().map(ToString::to_string).collect(),
            is_self_contained: false,
        };
        let frames = Vec::from_iter(classes.iter().map(|class| Frame {
            class: class.to_string(),
            file: class.starts_with("user$").then(|| form.file.clone()),
            ..Frame::default()
        }));
        find_shared(&Vec::from_iter(&frames), |frame| form.is_element_function(frame)).is_some()
    }

    #[test]
    fn a_seq_that_calls_the_forms_code_is_not_shared() {
        assert!(!is_shared(&["app$fetch", NEW, MAP, LAZY_SEQ, LAZY_SEQ], &[]));
        assert!(!is_shared(&[NEW, LAZY_SEQ, "clojure.lang.RT", MAP, LAZY_SEQ], &[]));
        assert!(!is_shared(&["app$fetch", MAP, LAZY_SEQ], &["app$fetch"]));
        let stub = format!("{AUTOLOAD_NAMESPACE}$stub__7");
        assert!(!is_shared(&["app$fetch", &stub, MAP, LAZY_SEQ], &["app$fetch"]));
    }

    #[test]
    fn any_other_seq_is_shared() {
        assert!(is_shared(&[DEREF, MAP, LAZY_SEQ, "user$eval101"], &[]));
        assert!(is_shared(&["user$fn__99", DELAY, DEREF, NEW], &[]));
        assert!(is_shared(&["user$fn__99", MAP, LAZY_SEQ], &[]));
        assert!(is_shared(&["user$sha256", MAP, LAZY_SEQ], &[]));
        assert!(is_shared(&["app$fn__500", MAP, LAZY_SEQ], &[]));
        assert!(is_shared(&["app$fetch_all", MAP, LAZY_SEQ], &["app$fetch"]));
        assert!(is_shared(&[NEW, "clojure.lang.Var", MAP, LAZY_SEQ], &[]));
        assert!(is_shared(&[NEW, "app$call", MAP, LAZY_SEQ], &[]));
        assert!(is_shared(&[DEREF, MAP, LAZY_SEQ, NEW, LAZY_SEQ], &[]));
        assert!(is_shared(&[NEW, LAZY_SEQ, "app$count_items", MAP, LAZY_SEQ], &[]));
    }
}
