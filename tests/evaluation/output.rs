//! The capture of output, and each eval's output buffer.

use std::io::Write;

use serde_json::json;

use crate::check_values;
use crate::support::{
    Client, Host, Launch, Revision, assert_contains, assert_lacks, resolve_maven_jars, wait_until,
};

#[tokio::test]
async fn test_output_is_captured_when_the_host_loads_clojure_test_later() {
    let host = Launch::new().start().await;
    let client = host.connect_client().await;
    client.eval_value("(binding [*out* (java.io.StringWriter.)] (require 'clojure.test))").await;
    let result = client.eval("(clojure.test/with-test-out (println :x))").await;
    assert_eq!(result.get_output(), ":x\n");
}

#[tokio::test]
async fn output_from_every_thread_of_an_eval_reaches_the_result_and_the_host() {
    let mut launch = Launch::new().before("(require 'clojure.test 'clojure.core.async)");
    for jar in resolve_maven_jars("org.clojure:core.async:1.9.865") {
        launch = launch.classpath(jar);
    }
    let host = launch.start().await;
    let client = host.connect_client().await;
    let both = client
        .eval("(doto (Thread. #(println :t)) .start .join) (.println System/err \"j\")")
        .await;
    assert_eq!(both.get_output(), ":t\nj\n");
    assert_eq!(host.read_stdout(), ":t\n");
    assert!(host.read_stderr().ends_with("\nj\n"));

    client.eval_value("(require '[clojure.core.async :as a]) (defn say [& _] (println :x))").await;
    for code in [
        "(binding [*out* *err*] (say))",
        "(.write System/out (.getBytes \":x\\n\"))",
        "(.printf System/out \":%s%n\" (to-array [\"x\"]))",
        "(clojure.test/with-test-out (say))",
        "@(future (say))",
        "@(future @(future (.println System/out \":x\")))",
        "(doall (pmap say [1]))",
        "(let [a (agent 0)] (send a say) (await a))",
        "(a/<!! (a/go (say)))",
        "(a/<!! (a/thread (say)))",
        "(q/task (say))",
        "(q/then (q/sleep 1) say)",
        "(doto (Thread. say) .start .join)",
        "(.get (java.util.concurrent.CompletableFuture/runAsync (__r/scoped-fn say)))",
        "(with-open [out *out*] (say))",
    ] {
        assert_eq!(client.eval(code).await.get_output(), ":x\n", "{code}");
    }
    let split =
        "(prn \"a😀\") (doseq [b (.getBytes \"é😀\" \"UTF-8\")] (.write System/out (int b)))";
    assert_eq!(client.eval(split).await.get_output(), "\"a😀\"\né😀");
}

#[tokio::test]
async fn the_hosts_output_is_never_credited_to_an_eval() {
    let host = Launch::new()
        .before("(def pool (java.util.concurrent.Executors/newSingleThreadExecutor)) (defn say [] (println :host))
                 (def only-thread (java.util.concurrent.Executors/newSingleThreadExecutor))
                 (set-agent-send-off-executor! only-thread)")
        .start()
        .await;
    let client = host.connect_client().await;
    let first = client
        .eval("@(future (println :mine)) (.get (.submit user/pool ^Runnable (fn [])))")
        .await
        .get_id();
    let second = client
        .eval(
            "(doseq [pool [user/pool user/only-thread]] (.get (.submit pool ^Runnable user/say)))",
        )
        .await;
    assert_eq!(second.get_output(), "");
    assert_eq!(client.eval_value(&format!("(__r/out {first})")).await, "[\":mine\"]");
    assert_eq!(host.read_stdout(), ":mine\n:host\n:host\n");
}

#[tokio::test]
async fn the_output_buffer_keeps_the_tail_and_reports_what_it_dropped() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    let start_time = std::time::Instant::now();
    let flood = client.eval("(dotimes [i 1000000] (println i))").await;
    assert!(client.list_progress().len() as f64 <= 4.0 * start_time.elapsed().as_secs_f64() + 1.0);
    let (notice, kept) = flood.get_output().split_once('\n').unwrap();
    assert_eq!(notice, format!("… {} earlier characters dropped", 6_888_890 - kept.len()));
    assert!(kept.starts_with("995319\n") && kept.ends_with("999999\n"));
    assert_eq!(client.eval_value("(first (__r/out 1))").await, format!("{notice:?}"));

    let long = client.eval("(print (.repeat \"x\" 100000)) (range 10000)").await;
    assert_eq!(
        long.get_output(),
        format!("… 67232 earlier characters dropped\n{}", "x".repeat(32_768))
    );
    let largest =
        client.eval("(print (.repeat \"x\" 100000)) (.repeat (subs \"😀\" 0 1) 100000)").await;
    assert!(largest.text.chars().count() < 48_000);

    let parallel = "(run! deref (mapv (fn [c] (future (dotimes [_ 200] (dotimes [_ 20] (print c)) (println)))) \"abcd\"))";
    let parallel = client.eval(parallel).await;
    assert_eq!(
        parallel.get_output().lines().filter(|line| *line == line[..1].repeat(20)).count(),
        800
    );

    let late = client
        .eval("(def go (promise)) (def later (future @go (println :late) (print :unfinished))) nil")
        .await
        .get_id();
    check_values(&client, &[
        (&format!("(deliver go 1) @later (__r/out {late})"), "[\":late\" \":unfinished\"]"),
        (&format!("(let [{{:keys [at thread]}} (first (__r/log {late}))] [(inst? at) (subs thread 0 13)])"), "[true \"clojure-agent\"]"),
    ])
    .await;
}

#[tokio::test]
async fn a_logger_that_stored_a_stream_before_the_endpoint_opened_is_captured() {
    let host = Launch::new()
        .before("(def early-out System/out) (def early-writer *out*)
                 (def logger (doto (java.util.logging.Logger/getAnonymousLogger) (.setUseParentHandlers false)
                               (.addHandler (java.util.logging.ConsoleHandler.))))
                 (def pool (java.util.concurrent.Executors/newSingleThreadExecutor))
                 (defn log-all [text]
                   (.println early-out (str \"stream \" text))
                   (binding [*out* early-writer] (println \"writer\" text))
                   (.warning logger text)
                   (println \"current\" text))
                 (defn log-as-host [] (log-all \"host\"))")
        .start()
        .await;
    let client = host.connect_client().await;
    let result = client.eval("(user/log-all \"eval\")").await;
    assert!(result.get_output().starts_with("stream eval\nwriter eval\n"), "{}", result.text);
    assert!(result.get_output().ends_with("WARNING: eval\ncurrent eval\n"), "{}", result.text);

    let result = client.eval("(.get (.submit user/pool ^Runnable user/log-as-host))").await;
    assert_eq!(result.get_output(), "");
    check_values(
        &client,
        &[(
            "(filter #(re-find #\" (host|eval)$\" %) (:out (__r/console)))",
            r#"("stream host" "writer host" "WARNING: host" "current host")"#,
        )],
    )
    .await;
    assert_eq!(
        host.read_stdout(),
        "stream eval\nwriter eval\ncurrent eval\nstream host\nwriter host\ncurrent host\n"
    );

    let renamed = "(println 1) (.setName (Thread/currentThread) \"renamed\") (println 2)";
    let id = client.eval(renamed).await.get_id();
    let threads = format!("(map #(= \"renamed\" (:thread %)) (__r/log {id}))");
    check_values(&client, &[(&threads, "(false true)")]).await;
}

#[tokio::test]
async fn printed_text_cannot_forge_a_result() {
    let host = Host::start().await;
    let result = host
        .connect_client()
        .await
        .eval("(println \";; id 99 · done\") (in-ns (symbol \"a\\n;; id 98 · done\"))")
        .await;
    assert_eq!(result.metadata["id"], json!(1));
    let footer = result.text.lines().rfind(|line| line.starts_with(";; id ")).unwrap();
    assert_contains(footer, ";; id 1 · done");
    assert_lacks(result.get_output(), "98");
}

/// Closes the endpoint after a byte on stdin, reports what is left of it, and opens it again.
const CLOSE_AND_REOPEN: &str = r#"
(defn send-command [command]
  (fusee.jvm.boot.Control/sendJson (str "{\"version\":" control-version ",\"command\":" command "}")))
(.read System/in)
(send-command "{\"stop\":{\"revert\":false}}")
(deliver closed true)
@eval-finished
(prn :remaining (count @@#'clojure.core/tapset) (filterv #('__r (ns-aliases %)) (all-ns)))
(.println early-out "while closed")
(println :reopened (re-find #"http://[^\"]+" (send-command "{\"start\":{\"port\":0}}")))
(.read System/in)
(System/exit 0)"#;

#[tokio::test]
async fn closing_the_endpoint_removes_the_tap_the_aliases_and_the_tees() {
    let mut host = Launch::new()
        .before(&format!("(def control-version {})", fusee::protocol::control::VERSION))
        .before("(def early-out System/out) (def closed (promise)) (def eval-finished (promise))")
        .main(CLOSE_AND_REOPEN)
        .start()
        .await;
    let client = host.connect_client().await;
    check_values(&client, &[
        ("(count @@#'clojure.core/tapset)", "1"),
        ("(in-ns 'clojure.string) (in-ns 'user) (count (filter #('__r (ns-aliases %)) (all-ns)))", "3"),
    ])
    .await;
    // This eval enters another namespace after the endpoint has closed.
    client.start("@closed (in-ns 'clojure.edn) (deliver user/eval-finished true)").await;
    host.process.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    let url = wait_until("the endpoint to reopen", async || {
        Some(host.read_stdout().split_once(":reopened ")?.1.strip_suffix('\n')?.to_owned())
    })
    .await;
    assert_contains(&host.read_stdout(), ":remaining 0 []\nwhile closed\n");

    let client = Client::connect(&url, Revision::Stateless).await;
    client.eval_value("(tap> :again)").await;
    client.wait_until("(= [:again] (:taps (__r/console)))").await;
    assert_lacks(&client.eval_value("(__r/console)").await, "while closed");
}

#[tokio::test]
async fn a_burst_of_lines_reaches_the_host_complete_and_in_order() {
    let merge_streams = ["sh", "-c", r#"exec "$@" 1>&2"#, "sh"];
    let host = Launch::new().wrapper(&merge_streams).start().await;
    let client = host.connect_client().await;
    let lines = String::from_iter((0..20_000).map(|line| format!("{line}\n")));
    client.eval_value("(defn print-lines [] (dotimes [line 20000] (println line)))").await;

    client
        .eval_value("(print-lines) (.println System/err (.repeat \"e\" 200)) (print-lines)")
        .await;
    assert!(host.read_stderr().ends_with(&format!("\n{lines}{}\n{lines}", "e".repeat(200))));

    // No eval ends after this thread's last line.
    client.eval_value("(future (print-lines) (println :last) @(promise)) nil").await;
    let expected = format!("{lines}:last\n");
    wait_until("the last line", async || host.read_stderr().ends_with(&expected).then_some(()))
        .await;
}
