//! JVM stack frames, and the sites in source code that they stand for.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::protocol::names::{self, EVAL_FILE_PREFIX, Member};

const MUNGED: [(&str, &str); 23] = [
    ("_COLON_", ":"),
    ("_PLUS_", "+"),
    ("_GT_", ">"),
    ("_LT_", "<"),
    ("_EQ_", "="),
    ("_TILDE_", "~"),
    ("_BANG_", "!"),
    ("_CIRCA_", "@"),
    ("_SHARP_", "#"),
    ("_SINGLEQUOTE_", "'"),
    ("_DOUBLEQUOTE_", "\""),
    ("_PERCENT_", "%"),
    ("_CARET_", "^"),
    ("_AMPERSAND_", "&"),
    ("_STAR_", "*"),
    ("_BAR_", "|"),
    ("_LBRACE_", "{"),
    ("_RBRACE_", "}"),
    ("_LBRACK_", "["),
    ("_RBRACK_", "]"),
    ("_SLASH_", "/"),
    ("_BSLASH_", "\\"),
    ("_QMARK_", "?"),
];

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct Frame {
    pub class: String,
    pub method: String,
    pub file: Option<String>,
    pub line: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub sym: String,
    pub file: Option<String>,
    pub line: Option<i64>,
    /// On the first site after a break in the trace: what rethrew the failure on another thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

impl Frame {
    /// The line number that Java reports for a native method.
    pub const NATIVE_LINE: i64 = -2;

    pub fn class_starts_with(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.class.starts_with(prefix))
    }

    pub fn is_eval_code(&self) -> bool {
        self.file.as_deref().is_some_and(|file| file.starts_with(EVAL_FILE_PREFIX))
    }

    pub fn is_clojure_source(&self) -> bool {
        let is_clojure_file = |file: &str| file.contains(".clj") || file.starts_with("NO_SOURCE");
        self.is_eval_code() || self.file.as_deref().is_some_and(is_clojure_file)
    }

    pub fn is_native(&self) -> bool {
        self.line == Self::NATIVE_LINE
    }

    pub fn is_fusee(&self) -> bool {
        self.class.starts_with("fusee.") && !self.is_eval_code()
    }

    pub fn is_jdk(&self) -> bool {
        self.class_starts_with(&["java.", "javax.", "jdk.", "sun.", "com.sun."])
    }

    /// Code of an eval, of the host or of one of its libraries.
    pub fn is_user_code(&self) -> bool {
        let is_clojure =
            self.class_starts_with(&["clojure.lang.", "clojure.core$", "clojure.core.protocols"]);
        self.is_eval_code() || !(is_clojure || self.is_jdk() || self.is_fusee())
    }

    /// The frame through which a thread enters the code of an eval or a task.
    pub fn is_boundary(&self) -> bool {
        self.is_method(names::EXECUTION_ENTER)
    }

    pub fn is_method(&self, method: Member) -> bool {
        self.class == method.class && self.method == method.name
    }

    /// Whether the frame is in `class`, or in a nested class or lambda of it.
    pub fn is_in_class(&self, class: &str) -> bool {
        self.class.strip_prefix(class).is_some_and(|rest| rest.is_empty() || rest.starts_with('$'))
    }

    pub fn is_same_method(&self, other: &Self) -> bool {
        self.class == other.class && self.method == other.method
    }

    pub fn to_site(&self) -> Site {
        let line = (self.line > 0).then_some(self.line);
        Site {
            sym: self.to_symbol(),
            file: self.get_source_name().map(str::to_owned),
            line,
            from: None,
        }
    }

    /// Eval 12 of the file `x.clj` is compiled as `fusee-eval-12/x.clj`, and shown as `x.clj`.
    fn get_source_name(&self) -> Option<&str> {
        let file = self.file.as_deref()?;
        let id_and_name = file.strip_prefix(EVAL_FILE_PREFIX).and_then(|rest| rest.split_once('/'));
        Some(id_and_name.map_or(file, |(_id, name)| name))
    }

    /// A closure gets the name of its enclosing definition, which can be looked up.
    fn to_symbol(&self) -> String {
        // A frame that was running when its class was retransformed has no file.
        let has_clojure_name = ["invokeStatic", "invokePrim", "doInvoke"].contains(&&*self.method)
            || (self.method == "invoke" && self.class.contains("__"));
        let is_clojure = self.is_clojure_source() || (self.file.is_none() && has_clojure_name);
        let mut parts = self.class.split('$');
        match (parts.next(), parts.next()) {
            (Some(namespace), Some(name)) if is_clojure => {
                let unnumbered =
                    name.trim_end_matches(|character: char| character.is_ascii_digit());
                let name = match unnumbered {
                    _ if unnumbered == name => name,
                    "eval" => "fn",
                    _ => unnumbered.strip_suffix("__").unwrap_or(name),
                };
                format!("{}/{}", demunge(namespace), demunge(name))
            }
            _ if is_clojure => format!("{}/{}", self.class, demunge(&self.method)),
            _ => format!("{}/{}", self.class, self.method),
        }
    }
}

fn demunge(mut munged: &str) -> String {
    let mut name = String::new();
    while let Some(index) = munged.find('_') {
        let (before, rest) = munged.split_at(index);
        let escape = MUNGED.iter().find(|(code, _)| rest.starts_with(code));
        let (code, character) = escape.unwrap_or(&("_", "-"));
        name.extend([before, character]);
        munged = &rest[code.len()..];
    }
    name + munged
}

impl fmt::Display for Site {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(out, "{} ({file}:{line})", self.sym),
            (Some(file), None) => write!(out, "{} ({file})", self.sym),
            (None, _) => write!(out, "{}", self.sym),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clojure_frames_get_the_name_of_their_definition() {
        for (class, file, symbol) in [
            ("my_app.db$save_BANG_$fn__12", "db.clj", "my-app.db/save!"),
            ("app$__GT_Row", "app.cljc", "app/->Row"),
            ("app$sha256", "app.clj", "app/sha256"),
            ("clojure.core$seq__5467", "core.clj", "clojure.core/seq"),
            ("clojure.core$eval", "core.clj", "clojure.core/eval"),
            ("user$eval140$fn__141", "fusee-eval-3", "user/fn"),
            ("java.util.HashMap$Node", "HashMap.java", "java.util.HashMap$Node/invoke"),
        ] {
            let frame = Frame {
                class: class.into(),
                method: "invoke".into(),
                file: Some(file.into()),
                line: 1,
            };
            assert_eq!(frame.to_site().sym, symbol);
        }
    }

    #[test]
    fn a_frame_with_no_file_is_recognized_by_its_names() {
        for (class, method, symbol) in [
            ("shop.stock$restock_BANG_", "invokeStatic", "shop.stock/restock!"),
            ("shop.stock$start$fn__12", "invoke", "shop.stock/start"),
            ("shop.Router$Handler", "invoke", "shop.Router$Handler/invoke"),
        ] {
            let frame = Frame { class: class.into(), method: method.into(), ..Frame::default() };
            assert_eq!(frame.to_site().sym, symbol);
        }
    }
}
