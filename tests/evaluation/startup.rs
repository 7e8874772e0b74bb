//! What loading the library does to the host, and what it must not do.

use std::fs;
use std::process::Command;

use crate::support::{
    Launch, assert_contains, assert_lacks, get_clojure_classpath, get_java_path, wait_until,
};

#[test]
fn a_name_that_the_jvm_side_lacks_fails_the_start() {
    let directory = tempfile::tempdir().unwrap();
    let mut library = fs::read(env!("FUSEE_LIBRARY")).unwrap();
    // Class files spell names with slashes, so this changes only the table in Rust.
    let name = fusee::protocol::names::THREAD_LOCATION.as_bytes();
    // Each code generation unit that uses the constant has its own copy.
    let mut offset = 0;
    while let Some(index) = library[offset..].windows(name.len()).position(|bytes| bytes == name) {
        offset += index + name.len();
        library[offset - 1] = b'X';
    }
    let path = directory.path().join("libfusee.so");
    fs::write(&path, library).unwrap();
    let output = Command::new(get_java_path())
        .args(["-Xcheck:jni", "-cp", &get_clojure_classpath(), "clojure.main", "-e"])
        .arg(format!("(System/load {path:?})"))
        .output()
        .unwrap();
    assert!(!output.status.success());
    assert_contains(
        &String::from_utf8_lossy(&output.stderr),
        "has no fusee.jvm.evaluation.ThreadLocatioX",
    );
}

#[tokio::test]
async fn the_log_follows_an_eval_and_never_has_the_token() {
    let host = Launch::new().wrapper(&["env", "FUSEE_LOG=trace"]).start().await;
    assert_eq!(host.connect_client().await.eval_value("(+ 1 2)").await, "3");
    let log = wait_until("the delivery is logged", async || {
        Some(host.read_stderr()).filter(|log| log.contains("deliver"))
    })
    .await;
    let offsets = ["admitted", "starting", "settled", "deliver"]
        .map(|step| log.find(step).unwrap_or_else(|| panic!("no {step} in:\n{log}")));
    assert!(offsets.is_sorted(), "{log}");
    assert_lacks(&log, &crate::support::find_token(&host.url).unwrap());
}

#[tokio::test]
async fn the_host_sees_no_class_of_fusee_and_evals_see_none_of_its_libraries() {
    let host = Launch::new().start().await;
    let client = host.connect_client().await;
    client.eval_value("(defn visible? [name loader] (try (some? (Class/forName name false loader)) (catch ClassNotFoundException _ false)))").await;
    for code in [
        r#"(visible? "fusee.jvm.task.Task" (ClassLoader/getSystemClassLoader))"#,
        r#"(visible? "com.grack.nanojson.JsonParser" (clojure.lang.RT/baseLoader))"#,
        r#"(visible? "org.objectweb.asm.ClassReader" (clojure.lang.RT/baseLoader))"#,
        r#"(.isOpen (.getModule Object) "java.lang" (.getModule clojure.lang.RT))"#,
        "(.isDaemon (Thread.))",
    ] {
        assert_eq!(client.eval_value(code).await, "false", "{code}");
    }
    assert_eq!(
        host.read_stderr().lines().count(),
        1,
        "it logs only its URL: {}",
        host.read_stderr()
    );
}

#[tokio::test]
async fn evals_see_a_library_that_the_host_added_between_stop_and_init() {
    let restart = r#"
        (.read System/in)
        (load-file core)
        ((resolve 'fusee.core/stop!))
        (let [loader (clojure.lang.DynamicClassLoader. (ClassLoader/getSystemClassLoader))]
          (.addURL loader (.toURL (.toURI (java.io.File. "host-library/"))))
          (.setContextClassLoader (Thread/currentThread) loader)
          (println (:url ((resolve 'fusee.core/init!) {:port 0}))))
        (.read System/in)"#;
    let mut host = Launch::new()
        .file("host-library/added.clj", "(ns added) (def x :from-host)")
        .file("eval-library/earlier.clj", "(ns earlier) (def x :from-eval)")
        .before(concat!("(def core \"", env!("CARGO_MANIFEST_DIR"), "/jvm/core/fusee/core.clj\")"))
        .main(restart)
        .start()
        .await;
    let add_url = r#"(.addURL (.getContextClassLoader (Thread/currentThread)) (.toURL (.toURI (java.io.File. "eval-library/"))))"#;
    host.connect_client().await.eval_value(add_url).await;
    std::io::Write::write_all(host.process.stdin.as_mut().unwrap(), b"\n").unwrap();
    host.url = wait_until("the endpoint reopens", async || {
        host.read_stdout().strip_suffix('\n').map(str::to_owned)
    })
    .await;
    let code = "(require 'added 'earlier) [added/x earlier/x @(q/task 1)]";
    assert_eq!(host.connect_client().await.eval_value(code).await, "[:from-host :from-eval 1]");
}

#[tokio::test]
async fn the_first_call_of_a_function_can_be_on_a_thread_of_the_hosts() {
    let pool = "(def pool (doto (java.util.concurrent.Executors/newFixedThreadPool 1) .prestartCoreThread))";
    let host = Launch::new().before(pool).start().await;
    let code = "(.get (.submit user/pool ^Callable (fn [] (__r/source 'mapcat) (seq? (seq (__r/find-largest-vars))))))";
    let result = host.connect_client().await.eval(code).await;
    assert_eq!(result.metadata["value"], "true", "{}", result.text);
    assert_contains(result.get_output(), "(defn mapcat");
    assert_eq!(host.read_stdout(), "");
}
