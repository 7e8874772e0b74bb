use std::fs;

use crate::project::write_file;
use crate::support::{Launch, assert_contains, assert_lacks, resolve_maven_jars};
use crate::{assert_rejected, assert_value, get_output, launch_bank};

const EDGE_CASES: &str = r#"(ns placeholder (:require [clojure.string :as s]))
;; Apart from what follows.

;; Belongs to one.
;; So does this.
(defn one [] [::s/key \) "(" #"[(]" "é😀"]) ; about one
(def computed #=(+ 1 1))
#_(defn three [] :discarded)
(defn three [] `s/blank?) (defn four [] 4)
#?(:cljs (defn five [] :script) :clj (defn five [] 5))
(let [secret 6]
  (defn six [] secret))
"#;

#[tokio::test]
async fn source_is_cut_out_exactly_however_the_file_was_saved() {
    let saved_as = |name: &str, line_end: &str| {
        EDGE_CASES.replace("placeholder", name).replace('\n', line_end)
    };
    let host = Launch::new()
        .file("unix.cljc", &saved_as("unix", "\n"))
        .file("windows.cljc", &saved_as("windows", "\r\n"))
        .file("marked.cljc", &format!("\u{feff}{}", saved_as("marked", "\n")))
        .before("(require 'unix 'windows)")
        .start()
        .await;
    let client = &host.connect_client().await;
    let one =
        ";; Belongs to one.\n;; So does this.\n(defn one [] [::s/key \\) \"(\" #\"[(]\" \"é😀\"])";
    // Clojure itself cannot load the file with a byte order mark, so that one is read unloaded.
    for ns in ["unix", "windows", "marked"] {
        for (name, line, source) in [
            ("one", 6, one),
            ("computed", 7, "(def computed #=(+ 1 1))"),
            ("three", 9, "(defn three [] `s/blank?)"),
            ("four", 9, "(defn four [] 4)"),
            ("five", 10, "#?(:cljs (defn five [] :script) :clj (defn five [] 5))"),
        ] {
            let out = get_output(client, &format!("(__r/source '{ns}/{name})")).await;
            assert_eq!(out, format!(";; {ns}.cljc:{line}\n{source}\n"));
        }
        assert_value(client, &format!("(nth (__r/file '{ns}) 10)"), "\"(let [secret 6]\"").await;
    }
    assert_value(
        client,
        "(:source (__r/form 'unix/six))",
        "\"(let [secret 6]\\n  (defn six [] secret))\"",
    )
    .await;

    assert_value(client, "(:line (__r/form {:file \"unix.cljc\" :line 12}))", "11").await;
    let forgotten = "(reset-meta! #'unix/four {}) (:source (__r/form 'unix/four))";
    assert_value(client, forgotten, "\"(defn four [] 4)\"").await;

    let edited =
        saved_as("unix", "\n").replacen('\n', "\n(defn zero [])\n\n\n\n", 1) + "(unfinished";
    fs::write(host.get_directory().join("unix.cljc"), edited).unwrap();
    let out = get_output(client, "(__r/source 'unix/one)").await;
    assert_contains(&out, "the file has changed");
    assert_contains(&out, one);

    // A method has no var, so its form is found through the text that was loaded.
    let methods = "(ns shapes)\n(defmulti area :kind)\n(defmethod area ::square [_]\n  (/ 0))\n";
    write_file(&host, "shapes.clj", methods);
    let id = client.eval("(require 'shapes) (shapes/area {:kind :shapes/square})").await.get_id();
    write_file(&host, "shapes.clj", &methods.replace("(defmulti", "(def added\n1)\n(defmulti"));
    let frame = format!("(first (filter #(= \"shapes.clj\" (:file %)) (__r/trace {id})))");
    assert_contains(
        &get_output(client, &format!("(__r/source {frame})")).await,
        "shapes.clj:5\n(defmethod area",
    );
    let outline = "(map (juxt :kind :dispatch) (__r/outline 'shapes))";
    assert_value(client, outline, "([:multimethod nil] [:method :shapes/square])").await;
    assert_value(client, "(:line (__r/form (last (__r/outline 'shapes))))", "5").await;

    write_file(
        &host,
        "both.cljc",
        "(ns both)\n#?(:cljs (defn only-js []\n  1))\n\n(defn add [])\n(declare add)",
    );
    for setup in ["", "(require 'both)"] {
        let code = format!("{setup} ((juxt :line :source) (__r/form 'both/add))");
        assert_value(client, &code, "[5 \"(defn add [])\"]").await;
    }
    write_file(&host, "odd.clj", "(ns odd)\n(defn a [])\n(defn b [] {:a})\n(defn c [])");
    assert_rejected(client, "(__r/outline 'odd)", "odd.clj:3:12: a map literal").await;
    assert_rejected(client, "(__r/source 'odd/c)", "odd.clj:3:12").await;
    assert_value(client, "(:line (__r/form 'odd/a))", "2").await;
    write_file(&host, "deep.clj", &format!("(ns deep) {}", "[".repeat(100_000)));
    assert_rejected(client, "(__r/outline 'deep)", "nested more than 200 deep").await;

    client.eval_value("(def other 1) (defn mine \"Mine.\" [x]\n  (inc x))").await;
    for target in ["'mine", "#'mine", "mine", "\"mine\"", "(first (__r/vars \"mine\"))"] {
        let code = format!("(:source (__r/form {target}))");
        assert_value(client, &code, "\"(defn mine \\\"Mine.\\\" [x]\\n  (inc x))\"").await;
    }
    assert_contains(&get_output(client, "(__r/doc 'mine)").await, "/mine\n([x])\n  Mine.\n");
    assert_contains(
        &get_output(client, "(__r/doc 'clojure.string)").await,
        "Clojure String utilities",
    );
    assert_contains(&get_output(client, "(__r/doc 'recur)").await, "special form");
    assert_contains(&get_output(client, "(__r/doc '__r/usages)").await, "It cannot see");
    assert_rejected(client, "(__r/source 'unix/fuor)", "Similar names: unix/four").await;
    assert_rejected(client, "(__r/doc 'clojure.strng/join)", "clojure.string/join").await;
    assert_rejected(client, "(__r/source 'four)", "unix/four").await;
    assert_rejected(client, "(__r/source 'unix)", "is a namespace").await;
    assert_rejected(client, "(__r/doc 'marked/one)", "(require 'marked)").await;
    assert_rejected(client, "(__r/source 'if)", "is a special form").await;
    assert_rejected(client, "(__r/doc java.util.List)", "(__r/members 'java.util.List)").await;
    assert_rejected(client, "(__r/source nil)", "but got nil").await;
    assert_rejected(client, "(__r/file \"no/such.clj\")", "No file no/such.clj").await;
}

#[tokio::test]
async fn results_feed_each_other_in_our_code_and_in_libraries() {
    let host = resolve_maven_jars("org.clojure:tools.namespace:1.5.1")
        .into_iter()
        .fold(launch_bank(), Launch::classpath)
        .before("(require 'clojure.tools.namespace.file)")
        .start()
        .await;
    let client = &host.connect_client().await;

    // A failure's frames: of a function, a method of a multimethod, of a record, and of a library.
    for (failing, file, form) in [
        ("(bank.callers/after-a-switch nil)", "callers.clj", "(defn after-a-switch"),
        (
            "(with-redefs [bank.rates/rate inc] (bank.rates/fee {:kind :wire}))",
            "callers.clj",
            "(defmethod rates/fee",
        ),
        (
            "(with-redefs [bank.rates/rate inc] (bank.rates/price (bank.callers/->Loan nil)))",
            "callers.clj",
            "(defrecord Loan",
        ),
        (
            "(clojure.tools.namespace.file/read-file-ns-decl \"missing\")",
            "file.clj",
            "(defn read-file-ns-decl",
        ),
    ] {
        let id = client.eval(failing).await.get_id();
        let frame = format!("(first (filter #(= \"{file}\" (:file %)) (__r/trace {id})))");
        assert_contains(&client.eval_value(&format!("(:source (__r/form {frame}))")).await, form);
    }
    let id = client.eval("(defn halve [n]\n (/ n 0))\n(halve 1)").await.get_id();
    let frame = format!("(first (filter #(= \"halve\" (name (:sym %))) (__r/trace {id})))");
    assert_contains(&get_output(client, &format!("(__r/source (:sym {frame}))")).await, "(/ n 0)");
    assert_rejected(client, &format!("(__r/source (first (__r/trace {id})))"), "Java").await;

    // A hit of `vars` feeds `usages`, and each of its sites feeds `source` and `file`.
    client
        .eval_value(
            "(def sites (-> (__r/vars \"namespace.parse/deps-from-ns-decl\") first __r/usages))",
        )
        .await;
    assert_contains(
        &client.eval_value("(map :sym sites)").await,
        "clojure.tools.namespace.file/files-and-deps",
    );
    let sources = get_output(client, "(run! __r/source sites)").await;
    assert_contains(&sources, "(defn- files-and-deps");
    assert_lacks(&sources, "(defn add-files");
    let lines = "(set (for [site sites] (re-find #\"deps-from-ns-decl\" (nth (__r/file site) (dec (:line site))))))";
    assert_value(client, lines, "#{\"deps-from-ns-decl\"}").await;
    // Clojure's own jar is compiled ahead of time, with direct linking.
    let spread = "(->> (__r/usages 'clojure.core/spread) (map __r/form) (map :sym) set)";
    assert_value(
        client,
        &format!("(= {spread} '#{{clojure.core/spread clojure.core/list* clojure.core/apply}})"),
        "true",
    )
    .await;
}
