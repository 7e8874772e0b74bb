//! The host outlives its agent, and no longer than it means to.

use std::io::Write;

use crate::support::{Launch, assert_contains, assert_lacks, build_stop_call};

#[tokio::test]
async fn an_eval_cannot_end_the_jvm_and_the_host_still_can() {
    let mut host = Launch::new()
        .before("(defn quit [& _] (System/exit 3))")
        .before("(binding [*compiler-options* {:direct-linking true}] (eval '(defn stop [] (shutdown-agents))))")
        .before("(defn quit-on-thread [] (let [task (java.util.concurrent.FutureTask. quit)] (doto (Thread. #(.run task)) .start .join) (.get task)))")
        .before("(def pool (doto (java.util.concurrent.Executors/newFixedThreadPool 1) .prestartCoreThread))")
        .before("(defn call-on-host [f] (.get (.submit pool ^Callable (fn [] (f)))))")
        .main("(.read System/in) (shutdown-agents) (System/exit (if (.isShutdown clojure.lang.Agent/soloExecutor) 7 1))")
        .start()
        .await;
    let client = host.connect_client().await;
    for code in [
        "(System/exit 0)",
        "(.halt (Runtime/getRuntime) 0)",
        "(user/quit)",
        "(user/quit-on-thread)",
        "(q/task (user/quit))",
        "@(future (user/quit))",
        "(doall (pmap user/quit [1]))",
        "(doall (pmap (fn [delay] (Thread/sleep (long delay)) (user/quit)) [0 50]))",
        "(doall (pmap user/quit (range 40)))",
        "@(future-call user/quit)",
        "(let [a (agent 0)] (send a user/quit) (while (not (agent-error a))) (throw (agent-error a)))",
        "(let [task (java.util.concurrent.FutureTask. user/quit)] (.start (Thread. task)) (.get task))",
        "(.get (.submit user/pool ^Callable user/quit))",
        "(.get (java.util.concurrent.CompletableFuture/runAsync #(user/quit)))",
        "(user/call-on-host #(System/exit 0))",
        "(defn leave [] (user/quit)) (user/call-on-host leave)",
        "(user/call-on-host leave)",
        "(let [a (agent 0)] (send a (fn [_] (user/quit))) (while (not (agent-error a))) (throw (agent-error a)))",
    ] {
        assert_contains(&client.eval_error(code).await, "Fusee blocked an attempt to end the JVM");
    }
    for code in [
        "(shutdown-agents)",
        "@(future (shutdown-agents))",
        "(load-string \"(shutdown-agents)\")",
        "(user/stop)",
        "(clojure.lang.Agent/shutdown)",
        "(.shutdownNow clojure.lang.Agent/soloExecutor)",
        "(def solo clojure.lang.Agent/soloExecutor)
         (set-agent-send-off-executor! (java.util.concurrent.Executors/newCachedThreadPool)) (user/stop)",
        "(do (set-agent-send-off-executor! (java.util.concurrent.ForkJoinPool.)) (shutdown-agents))",
    ] {
        assert_contains(&client.eval_error(code).await, "Fusee blocked (shutdown-agents)");
    }
    let use_executors = "[@(future 1) @(doto (agent 1) (send inc) await) (.isShutdown solo)]";
    assert_eq!(client.eval_value(use_executors).await, "[1 2 false]");
    client.start("@(promise)").await;
    host.process.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(host.wait_for_exit().await.code(), Some(7));
    assert_eq!(host.read_stdout(), "");
}

#[tokio::test]
async fn a_worker_that_a_host_function_started_can_end_the_jvm() {
    let mut host = Launch::new()
        .before("(defn start-worker [] (future (.read System/in) (System/exit 5)) nil)")
        .main("@(promise)")
        .start()
        .await;
    let client = host.connect_client().await;
    let result = client.eval("(user/start-worker)").await;
    assert_lacks(&result.text, "outliving");
    host.process.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(host.wait_for_exit().await.code(), Some(5));
}

#[tokio::test]
async fn the_guards_stay_after_stop_until_the_last_work_has_ended() {
    let main = r#"(.read System/in)
        (println STOP)
        (deliver start true)
        (println @attempt)
        (while (some #(= "fusee-guard" (.getName %)) (keys (Thread/getAllStackTraces))) (Thread/sleep 10))
        (@callback)"#;
    let mut host = Launch::new()
        .before("(def start (promise)) (def attempt (promise)) (def callback (promise))")
        .main(&main.replace("STOP", &build_stop_call(false)))
        .start()
        .await;
    let client = host.connect_client().await;
    let code = "(deliver user/callback #(System/exit 6))
                (future @user/start (deliver user/attempt (mapv #(try (%) (catch SecurityException _ :refused)) [shutdown-agents (fn [] (System/exit 1))]))) nil";
    let id = client.eval(code).await.get_id();
    host.process.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(host.wait_for_exit().await.code(), Some(6));
    assert_contains(
        &host.read_stdout(),
        &format!("eval {id} has 1 future, thread or task still running"),
    );
    assert_eq!(
        host.read_stdout().matches(&format!("eval {id}")).count(),
        1,
        "{}",
        host.read_stdout()
    );
    assert_contains(&host.read_stdout(), "[:refused :refused]");
}

#[tokio::test]
async fn a_watch_that_an_eval_starts_after_stop_ends_with_that_eval() {
    let main = r#"(.read System/in)
        (println STOP)
        (deliver stopped true)
        (let [is-recorded? (fn [] (let [before (@count-calls)] (f) (< before (@count-calls))))]
          (println :recorded (is-recorded?))
          (deliver checked true)
          (while (is-recorded?) (Thread/sleep 10)))
        (System/exit 6)"#;
    let mut host = Launch::new()
        .before("(defn f []) (def stopped (promise)) (def checked (promise)) (def count-calls (promise))")
        .main(&main.replace("STOP", &build_stop_call(false)))
        .start()
        .await;
    let code = "(let [_ @user/stopped]
                  (fusee.api/watch! 'user/f)
                  (deliver user/count-calls #(:seen (meta (fusee.api/calls 'user/f))))
                  @user/checked)";
    let id = host.connect_client().await.start(code).await;
    host.process.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(host.wait_for_exit().await.code(), Some(6), "{}", host.read_stderr());
    assert_contains(&host.read_stdout(), &format!("eval {id} is still running"));
    assert_contains(&host.read_stdout(), ":recorded true");
}

#[tokio::test]
async fn an_idle_fusee_keeps_no_jvm_alive() {
    let mut host = Launch::new().main("(.read System/in)").start().await;
    let client = host.connect_client().await;
    client
        .eval_value("(def t (q/compel (q/sleep 600000))) (q/qfor [i (range 5)] (q/cpu-task i))")
        .await;
    let id = client.start("@(promise)").await;
    client.cancel(id, false).await;
    drop(host.process.stdin.take());
    assert_eq!(host.wait_for_exit().await.code(), Some(0));
}

#[tokio::test]
async fn restarting_the_hosts_only_server_does_not_end_the_jvm() {
    let mut host = Launch::new()
        .before("(def main (Thread/currentThread)) (def server (atom nil))
                 (defn start [] (let [stop (promise)] (reset! server [stop (doto (Thread. #(deref stop)) .start)])))
                 (defn stop [] (let [[stop thread] @server] (deliver stop 1) (.join thread)))
                 (start)")
        .main("")
        .start()
        .await;
    let client = host.connect_client().await;
    client.wait_until("(not (.isAlive user/main))").await;
    client.eval_value("(user/stop) (Thread/sleep 500) (user/start) nil").await;
    assert_eq!(client.eval_value("(.isDaemon (second @user/server))").await, "false");
    // The response may not be sent before the JVM, which now has nothing left to do, ends.
    let stop = rmcp::model::CallToolRequestParams::new("eval")
        .with_arguments([("code".into(), "(user/stop)".into())].into_iter().collect());
    let _ = client.service.call_tool(stop).await;
    assert_eq!(host.wait_for_exit().await.code(), Some(0));
}
