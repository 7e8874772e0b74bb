//! Reading and evaluating, as a REPL does.

use serde_json::json;

use crate::check_values;
use crate::support::{Host, Launch, assert_contains, assert_lacks};

#[tokio::test]
async fn unbalanced_code_runs_nothing_and_a_failure_stops_the_rest() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    let unclosed = client.eval("(println :a) (let [x 1] (inc x)").await;
    assert_eq!((unclosed.get_status(), unclosed.get_output()), ("failed", ""));
    assert_contains(&unclosed.text, "`(` at line 1, column 14");
    assert_contains(
        &client.eval_error(&format!("@(res {})", unclosed.get_id())).await,
        "never closed",
    );
    let ambiguous = client.eval_error("(when false\n(println :fired)").await;
    assert_contains(&ambiguous, "Nothing ran");
    assert!(!ambiguous.contains("before line"), "{ambiguous}");
    assert_eq!(host.read_stdout(), "");

    let second = client.eval("(println :a) (nth [] 3) (println :b)").await;
    assert_eq!(
        (second.get_status(), second.get_output(), &second.metadata["forms"]),
        ("failed", ":a\n", &json!(2))
    );
    assert_contains(&second.text, "in form 2");
}

#[tokio::test]
async fn code_is_read_as_a_repl_reads_it() {
    let host = Launch::new()
        .file("data_readers.clj", "{my/upper clojure.string/upper-case}")
        .start()
        .await;
    let client = host.connect_client().await;
    check_values(&client, &[
        (r#"[\( #"[)]" "(" #_(a) \;] ; )"#, r#"[\( #"[)]" "(" \;]"#),
        ("[#?@(:clj [1 2] :cljs [3])]", "[1 2]"),
        ("1 #?(:cljs 2)", "1"),
        ("(read-line)", "nil"),
        ("", "nil"),
        ("; only a comment", "nil"),
        ("1 #_2", "1"),
        ("(+ 1 ; one\r\n 2)\r\n", "3"),
        ("(+ 1 ; one\r 2)", "3"),
        ("\u{feff}(+ 1 2)", "3"),
        ("(map int \"a\0b\")", "(97 0 98)"),
        ("#my/upper \"a\"", "\"A\""),
        ("(def res 1) (defn task [] 2) [res (task)]", "[1 2]"),
        ("(defrecord Point [x]) @(q/task (.getSimpleName (clojure.lang.RT/classForName (.getName Point))))", "\"Point\""),
        ("(instance? clojure.lang.DynamicClassLoader (.getContextClassLoader (Thread/currentThread)))", "true"),
        ("'*1", "*1"),
        // What the text of a string or a comment contains has no effect.
        ("\"*1 e7654321 (def res)\" ; *e e7654321\n(resolve (symbol (str \\e 7654321)))", "nil"),
        ("(defonce e1 42) e1", "42"),
        ("(require '[clojure.string :as q]) (q/reverse \"ab\")", "\"ba\""),
    ])
    .await;
    assert_contains(&client.eval_error("(inc *1)").await, "@(__r/res id)");
    assert_contains(
        &client.eval_error("```clojure\n(def fenced 1)\n```\n").await,
        "Markdown fence",
    );
    assert_eq!(client.eval_value("[(resolve 'fenced) (count \"```\n```\")]").await, "[nil 7]");
    let unresolved = client.eval("1\n\n  (nope)").await;
    assert_contains(&unresolved.text, &format!("(fusee-eval-{}:3:3)", unresolved.get_id()));
    for bytes in
        ["\0\u{1}\u{7f}", "#<", "\\", "\"\\x\"", "::nope/k", "{1}", "#=(", "\u{202e}(", "^"]
    {
        assert_eq!(client.eval(bytes).await.get_status(), "failed", "{bytes:?}");
    }
}

#[tokio::test]
async fn a_session_keeps_its_namespace_and_its_settings() {
    let host = Host::start().await;
    let (client, other) = (host.connect_client().await, host.connect_client().await);
    let scratch = client.eval("(set! *warn-on-reflection* true)").await.metadata["ns"].clone();
    assert_contains(client.eval("(fn [s] (.length s))").await.get_output(), "Reflection warning");
    assert_eq!(other.eval("(fn [s] (.length s))").await.get_output(), "");

    let moved = client.eval("(ns a.b) ::k ; end").await;
    assert_eq!(
        (&moved.metadata["value"], &moved.metadata["ns"]),
        (&json!(":a.b/k"), &json!("a.b"))
    );
    check_values(
        &client,
        &[
            ("(str *ns*)", "\"a.b\""),
            ("(keys (ns-aliases *ns*))", "(__r)"),
            ("(resolve 'res)", "nil"),
        ],
    )
    .await;
    client.eval_value("(do (ns-unalias *ns* '__r) (alias '__r 'clojure.string))").await;
    assert_eq!(client.eval_value("(vector? (__r/evals))").await, "true");

    let mistyped =
        client.call("eval", json!({"code": "1", "ns": "clojure.strng", "await": 90_000})).await;
    assert!(mistyped.is_error && mistyped.text.lines().count() <= 4, "{}", mistyped.text);
    assert_contains(&mistyped.text, "Did you mean clojure.string?");
    check_values(&client, &[("(find-ns 'clojure.strng)", "nil"), ("(str *ns*)", "\"a.b\"")]).await;
    let unloaded =
        client.call("eval", json!({"code": "1", "ns": "clojure.zip", "await": 90_000})).await;
    assert_contains(&unloaded.text, "(require 'clojure.zip)");

    other.eval_value("(remove-ns 'a.b)").await;
    assert_contains(&client.eval_error("1").await, &format!("Pass ns {scratch}"));
    assert_eq!(
        client
            .call("eval", json!({"code": "1", "ns": scratch, "await": 90_000}))
            .await
            .get_status(),
        "done"
    );
}

#[tokio::test]
async fn concurrent_requires_of_one_lib_both_see_the_complete_file() {
    let slow = "(ns slow) (def a 1) (deliver user/loading true) @user/finish (def b 2)";
    let host = Launch::new()
        .file("slow.clj", slow)
        .before("(def loading (promise)) (def finish (promise))")
        .start()
        .await;
    let client = host.connect_client().await;
    let code = "(require 'slow) [slow/a slow/b]";
    let first = client.start(code).await;
    client.eval_value("@user/loading").await;
    let (second, third) = (client.start(code).await, client.start(code).await);
    for id in [second, third] {
        crate::cancellation::wait_until_at(&client, id, "wants the lock").await;
    }
    assert_eq!(client.cancel(third, false).await, "cancelled");
    client.eval_value("(deliver user/finish true)").await;
    assert_eq!(client.eval_value(&format!("[e{first} e{second}]")).await, "[[1 2] [1 2]]");
}

#[tokio::test]
async fn a_reload_updates_references_in_scratch_but_not_in_host_namespaces() {
    let host = Launch::new()
        .file("demo.clj", "(ns demo) (defrecord T [a]) (def version (Object.))")
        .start()
        .await;
    let client = host.connect_client().await;
    client.eval_value("(require '[demo :as d :refer [version]]) (import demo.T) #demo.T[1] (binding [*ns* (create-ns 'host)] (alias 'd 'demo))").await;
    let removed = client.eval("(remove-ns 'demo) (str ('d (ns-aliases *ns*)))").await;
    assert_eq!((&removed.metadata["value"], removed.get_output()), (&json!("\"demo\""), ""));
    let reloaded = client.eval("(require 'demo :reload) (def x (d/->T 1))").await;
    assert_contains(reloaded.get_output(), "re-pointed after a reload: T, d, version");
    check_values(&client, &[
        ("[(instance? demo.T x) (instance? T #demo.T[1]) (identical? version demo/version)]", "[true true true]"),
        ("(in-ns 'host) (clojure.core/identical? (clojure.core/get (clojure.core/ns-aliases 'host) 'd) (clojure.core/find-ns 'demo))", "false"),
    ])
    .await;
    assert_lacks(&host.read_stdout(), "re-pointed");
}

#[tokio::test]
async fn the_registry_survives_reloading_fusee_itself() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    client.eval_value("(def kept (q/as-task 7)) :first").await;
    client.eval_value("(doseq [n (all-ns) :when (re-matches #\"fusee\\.(?!scratch\\.s).*\" (str n))] (require (ns-name n) :reload))").await;
    check_values(&client, &[("@(res 1)", ":first"), ("(q/then kept inc)", "8")]).await;
    assert_eq!(client.eval("@(future (println :still))").await.get_output(), ":still\n");
}
