use std::path::Path;
use std::sync::Arc;

use proptest::prelude::*;

use super::*;

fn create_files(files: &[(&str, &str)]) -> Vec<ProjectFile> {
    let create_file = |(name, text): &(&str, &str)| ProjectFile {
        name: (*name).to_owned(),
        path: Path::new("/project/src").join(name),
        source: Arc::new(SourceFile::parse((*text).into())),
        is_writable: true,
    };
    files.iter().map(create_file).collect()
}

fn describe_error(text: &str) -> String {
    SourceFile::parse(text.into()).describe_error("f").unwrap_or_default()
}

/// The texts of `files` after the rename, and the text of each unresolved match.
fn rename(
    files: &[(&str, &str)],
    kind: RenameKind,
    old: &str,
    new: &str,
) -> Result<(Vec<String>, Vec<String>), String> {
    let files = create_files(files);
    let plan = plan_rename(&Project::new(&files), kind, old, new)?;
    let apply = |file: &ProjectFile| {
        apply_edits(&file.source, plan.edits.iter().filter(|it| it.file == file.name).collect())
            .unwrap()
    };
    Ok((
        files.iter().map(apply).collect(),
        plan.unresolved.iter().map(|it| it.text.clone()).collect(),
    ))
}

/// `«old»` in a file marks the text that the rename must replace with `replacement`, and no other may change.
#[track_caller]
fn assert_renames(
    files: &[(&str, &str)],
    kind: RenameKind,
    [old, new]: [&str; 2],
    replacement: &str,
) -> Vec<String> {
    let before: Vec<_> = files.iter().map(|(_, text)| text.replace(['«', '»'], "")).collect();
    let replace = |text: &str| -> String {
        text.split(['«', '»'])
            .enumerate()
            .map(|(index, part)| if index % 2 == 1 { replacement } else { part })
            .collect()
    };
    let expected: Vec<_> = files.iter().map(|(_, text)| replace(text)).collect();
    let files: Vec<_> =
        files.iter().zip(&before).map(|((name, _), text)| (*name, &**text)).collect();
    let (actual, unresolved) = rename(&files, kind, old, new).unwrap();
    assert_eq!(actual, expected);
    unresolved
}

#[test]
fn syntax_errors_have_positions() {
    for (text, expected) in [
        ("(a)\n  {:a}", "f:2:3: a map literal must contain an even number of forms"),
        ("(a\r\n(b)", "f:1:1: ( is never closed"),
        ("(a\r[b)", "f:2:3: expected ] but found )"),
        ("\u{feff}\"😀\" )", "f:1:6: unmatched )"),
        ("\"\\d\"", "f:1:2: unsupported escape \\d"),
        ("(a \"b)", "f:1:4: the string is never closed"),
        ("(a #_)", "f:1:4: a form is missing after this position"),
        ("#?@(:clj [a])", "f:1:1: #?@ is not allowed at the top level"),
        ("{a: 1}", "f:1:2: invalid token a:"),
        ("#<Object>", "f:1:1: a reader tag must be a symbol"),
        ("(\0n\0s\0", "f:1:2: NUL byte: save the file as UTF-8"),
        ("{:a #?(:cljs 1)}", "f:1:1: a map literal must contain an even number of forms"),
        (
            "#!/bin/clj\n[\\) \\\" \\; \\é #\"\\d\\\"\" ##Inf #_#_ a b {#?@(:clj [:a 1]) #_:b} #::{:a 1} a'b 1/2 clojure.core//]",
            "",
        ),
    ] {
        assert_eq!(describe_error(text), expected, "{text}");
    }
}

#[test]
fn deep_nesting_is_refused_and_the_limit_fits_the_stack() {
    for opener in ["(", "[", "'", "#_", "^a ", "#?(:clj ", "#a ", "`~"] {
        assert!(
            describe_error(&opener.repeat(1_000_000)).contains("nested more than 200 deep"),
            "{opener}"
        );
    }
    for opener in ["(fn [] ", "(foo ", "(let [] ", "(defn f [] "] {
        let deepest = opener.repeat(199) + &")".repeat(199);
        // The JVM gives its threads 1 MiB.
        let thread = std::thread::Builder::new().stack_size(512 << 10);
        assert_eq!(thread.spawn(move || describe_error(&deepest)).unwrap().join().unwrap(), "");
    }
}

#[test]
fn a_var_is_renamed_wherever_it_is_meant_and_nowhere_else() {
    let library = "\u{feff}(ns a.lib)\r\n(declare «total»)\r\n(defn ^:x «total» \"The total.\" [x] («total» x))\r
        (defmacro m [total] `(«total» ~total '«total»))\r
        (defn f [{:keys [total]} é😀] [total #'«total» a.lib/«total»])\r
        (defn g [x] (let [y («total») total y] total) (if-let [total x] total «total») (for [y x :let [total y]] total))\r
        (defn h [{:keys [total] :or {total «total»}}] (letfn [(total [] (total))]) (try (catch E total total)))\r
        (defn i [x] (. x total) (.. x (total «total»)) (-> x (. total) «total» (as-> total total)) (case x total «total»))\r
        (defrecord R [total] P (f [_] total)) (reify Object (total [_] («total»)))\r
        (comment («total»)) #_(total) 'total :total #?(:cljs (total) :clj («total»))";
    let unresolved = assert_renames(
        &[
            ("a/lib.cljc", library),
            (
                "a/alias.clj",
                "(ns a.alias (:require [a [lib :as l]])) (defn total [] (l/«total») (total)) (load \"part\")",
            ),
            ("a/part.clj", "(l/«total») (requiring-resolve 'a.lib/«total»)"),
            (
                "a/refer.clj",
                "(ns a.refer (:require [a.lib :refer [«total»]])) (with-redefs [«total» 1] #(«total» %)) (defimpl «total» 1)",
            ),
            ("a/use.clj", "(ns a.use (:use a.lib)) («total») (GET \"/\" [{:keys [total]}] total)"),
            (
                "a/other.clj",
                "(ns a.other) (require '[a.lib :refer [«total»] :rename {«total» t}]) (t) total",
            ),
            ("config.edn", "{:handler a.lib/total :other total}"),
        ],
        RenameKind::Var,
        ["a.lib/total", "sum"],
        "sum",
    );
    assert_eq!(unresolved.len(), 9, "{unresolved:?}");
    assert_eq!(unresolved[8], "a.lib/total");
}

#[test]
fn a_core_function_is_not_renamed_with_the_var_that_later_shadows_it() {
    let text = "(ns a) (def core-get get) (defn «get» [] («get»))";
    assert_renames(&[("a.clj", text)], RenameKind::Var, ["a/get", "fetch"], "fetch");
}

#[test]
fn protocol_methods_and_types_are_renamed_with_their_implementations() {
    let files = [
        (
            "a.clj",
            "(ns a) (defprotocol P («run» [this])) (defrecord R [] P («run» [_]) Runnable (run [_]))",
        ),
        (
            "b.clj",
            "(ns b (:require a)) (extend-protocol a/P nil («run» [x] (a/«run» x))) (extend String a/P {:run f})",
        ),
    ];
    assert!(
        assert_renames(&files, RenameKind::Var, ["a/run", "go"], "go").contains(&":run".to_owned())
    );
    let files = [
        ("a_b.clj", "(ns a-b) (defrecord «Row» []) (->«Row») («Row».) («Row»/create {})"),
        (
            "c.clj",
            "(ns c (:import (a_b «Row»))) (a-b/map->«Row» ^«Row» x) (new a_b.«Row») #a_b.«Row»{}",
        ),
    ];
    assert_renames(&files, RenameKind::Var, ["a-b/Row", "Line"], "Line");
}

#[test]
fn collisions_and_captures_are_refused() {
    let library = (
        "a.clj",
        "(ns a) (defn f [] (inc 1)) (defn g [x] (f)) (defn h [{::keys [k]} y] [k y ::j])",
    );
    let user = ("b.clj", "(ns b (:require [a :refer [f]] [c :refer [r]])) (def mine)");
    for (kind, old, new, expected) in [
        (RenameKind::Var, "a/f", "g", "collide in a with the definition at a.clj:1"),
        (RenameKind::Var, "a/f", "mine", "collide in b"),
        (RenameKind::Var, "a/f", "r", "refers it from c"),
        (RenameKind::Var, "a/f", "x", "the local x would capture"),
        (RenameKind::Var, "a/f", "inc", "would capture the existing reference to inc"),
        (RenameKind::Var, "a/f", "if", "not a valid name"),
        (RenameKind::Var, "a/f", "two words", "not a valid name"),
        (RenameKind::Var, "a/f", "b/f", "another namespace"),
        (RenameKind::Var, "a/absent", "z", "no file"),
        (RenameKind::Namespace, "a", "b", "already exists"),
        (RenameKind::Keyword, "a/k", "a/j", "already used"),
        (RenameKind::Keyword, "a/k", "a/y", "would capture"),
    ] {
        let error = rename(&[library, user], kind, old, new).unwrap_err();
        assert!(error.contains(expected), "{old} to {new}: {error}");
    }
    let error = rename(&[("a.clj", "(ns a) (def f) (f")], RenameKind::Var, "a/f", "g").unwrap_err();
    assert!(error.contains("syntax error at a.clj:1:16"), "{error}");
}

#[test]
fn a_keyword_is_renamed_in_every_spelling() {
    let files = [
        (
            "a.clj",
            "(ns a) ::«id» :a/«id» :id #::{:«id» :id :_/id 1} (fn [{::keys [«id»] :or {«id» 1}}] «id» (fn [id] id))",
        ),
        (
            "b.clj",
            "(ns b (:require [a :as-alias x])) ::id ::x/«id» '#:a{:«id» 1} (let [{:keys [a/«id»]} m] «id») (fn [#:a{:keys [«id»]}])",
        ),
    ];
    assert_renames(&files, RenameKind::Keyword, ["a/id", "a/key"], "key");
    let files = [("a.clj", "(ns a) «::id» #::{«:id» 1} (fn [{::keys [id]}] id)")];
    assert_eq!(assert_renames(&files, RenameKind::Keyword, ["a/id", "b/id"], ":b/id"), ["id"]);
}

#[test]
fn a_namespace_is_renamed_with_its_package_and_keywords() {
    let files = [
        ("a/old.clj", "(ns «a.old») (defrecord R []) ::k (load \"part\")"),
        ("a/part.clj", "(in-ns '«a.old»)"),
        ("a/old/child.clj", "(ns a.old.child (:require [«a.old» :as old]) (:import («a.old» R) «a.old».R))
            («a.old»/f old/f :«a.old»/k #:«a.old»{:k 1} '«a.old» 'a.old.child («a.old».R.) \"a.old/f\")"),
    ];
    assert_eq!(
        assert_renames(&files, RenameKind::Namespace, ["a.old", "b.new"], "b.new"),
        ["a.old/f"]
    );
    let files = [("a/old.clj", "(ns a.old)"), ("b.clj", "(ns b (:require [a [old :as o]]))")];
    let (texts, _) = rename(&files, RenameKind::Namespace, "a.old", "a.new").unwrap();
    assert_eq!(texts[1], "(ns b (:require [a [new :as o]]))");
    assert!(
        rename(&files, RenameKind::Namespace, "a.old", "c.new")
            .unwrap_err()
            .contains("prefix list at b.clj:1")
    );
}

#[test]
fn load_order_follows_every_kind_of_dependency_and_names_a_cycle() {
    let files = create_files(&[
        ("z.clj", "(ns z) (defn f [] (require 'a) (requiring-resolve 'a/f))"),
        ("a.clj", "(ns a) (load \"a_part\")"),
        ("a_part.clj", "(in-ns 'a) (require '[b :as b])"),
        ("b.clj", "(ns b) (when true (use 'c))"),
        ("c.clj", "(ns c) (z/f)"),
        ("d.clj", "(ns d (:require [z :as-alias z])) (comment (require 'z))"),
        ("x.clj", "(ns x (:require y))"),
        ("y.clj", "(ns y) (require 'x)"),
    ]);
    let project = Project::new(&files);
    let graph = LoadGraph::new(&project, &[], |_| Vec::new());
    let affected = Vec::from_iter(graph.find_dependents(&["z"]));
    assert_eq!(graph.sort(&affected), Ok(vec!["z", "c", "b", "a"]));
    assert_eq!(graph.sort(&["y"]), Err(vec!["x", "y", "x"]));
}

#[test]
fn formatting_is_not_a_change() {
    let files = create_files(&[
        ("a.clj", "(ns a) (def same [1 2]) (def edited 1) (def gone) (defmethod m ::k [_] 1)"),
        (
            "a.clj",
            "(ns a)\r\n(def added) ; note\r\n(def same\r\n[1, #_0 2])\n(def edited 2)\n(defmethod m ::k [_] 2)",
        ),
    ]);
    let changes = compare_entries(&list_entries(&files[0]), &list_entries(&files[1]));
    let changes: Vec<_> =
        changes.iter().map(|it| format!("{} {:?}", it.sym, it.change.unwrap())).collect();
    assert_eq!(changes, ["a/gone Removed", "a/added Added", "a/edited Modified", "m Modified"]);
}

const TOKENS: &[&str] = &[
    "(",
    "(",
    "(",
    ")",
    ")",
    ")",
    "[",
    "]",
    "{",
    "}",
    "#(",
    "#::",
    "#?",
    "#_",
    "'",
    "`",
    "~",
    "^",
    "\"é\"",
    "\r\n",
    "; x\n",
    "x",
    "x",
    "y",
    "a/x",
    "::x",
    ":keys",
    ":clj",
    ":as",
    ":refer",
    "ns",
    "let",
    "fn",
    "defn",
    "defrecord",
    "defmethod",
    "require",
    "case",
    "->",
    ".",
    "if-let",
    "letfn",
];

proptest! {
    #![proptest_config(crate::create_proptest_config(2000))]

    #[test]
    fn renaming_a_var_and_back_restores_any_text(tokens in prop::collection::vec(prop::sample::select(TOKENS), 0..14)) {
        let text = format!("(ns a) (def x) ({})", tokens.join(" "));
        if let Ok((renamed, _)) = rename(&[("a.clj", &text)], RenameKind::Var, "a/x", "fresh-name") {
            let (restored, _) = rename(&[("a.clj", &renamed[0])], RenameKind::Var, "a/fresh-name", "x").unwrap();
            prop_assert_eq!(&restored[0], &text);
        }
    }
}
