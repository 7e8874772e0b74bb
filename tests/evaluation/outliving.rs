//! Work that outlives its eval is counted, listed and cancelled by that eval's id.

use serde_json::json;

use crate::cancellation::wait_until_at;
use crate::support::{Client, Launch, assert_contains, assert_lacks, get_jdk_version};

const HOST: &str = "(def ticks (atom 0))
    (defn tick [] (swap! ticks inc) (Thread/sleep 10))
    (defn tick-forever [& _] (while true (tick)))
    (defn start-worker [] (future @(promise)))
    (defn start-agent [] (send-off (agent nil) (fn [_] @(promise))))
    (defn wait [_] @(promise))
    (defn start-waiting [] (send-off (agent nil) wait))
    (def tick-partially (partial tick-forever 1))
    (defmulti tick-generically identity)
    (defmethod tick-generically :default [_] (tick-forever))
    (defmulti start-component identity)
    (defmethod start-component :default [pool] (.schedule pool ^Runnable #(tick) 1 java.util.concurrent.TimeUnit/HOURS))
    (def is-locked (promise))
    (defn hold-lock [_] (locking is-locked (deliver is-locked true) @(promise)))
    (def ledger (agent 1))
    (def pool (doto (java.util.concurrent.Executors/newScheduledThreadPool 2) .prestartAllCoreThreads))";

async fn get_outliving_count(client: &Client, id: u64) -> String {
    client.eval_value(&format!("(:outliving (first (filter #(= {id} (:id %)) (evals))) 0)")).await
}

#[tokio::test]
async fn outliving_work_is_counted_and_cancelled() {
    let host = Launch::new().before(HOST).start().await;
    let client = host.connect_client().await;
    client.eval_value("(defn tick-forever [] (while true (user/tick)))").await;
    let schedule = "(import java.util.concurrent.TimeUnit)
        (defn schedule-ticks [] (.scheduleAtFixedRate user/pool #(user/tick) 1 1 TimeUnit/HOURS))";
    client.eval_value(schedule).await;
    // The repeated first case reuses an idle thread of the pool, which may not have been scheduled yet.
    let future = ("(future (while true (user/tick)))", 1);
    let virtual_threads = [
        ("(Thread/startVirtualThread tick-forever)", 1),
        ("(def thread (Thread/startVirtualThread (fn [] (loop [] (recur)))))", 1),
        ("(def thread (.start (Thread/ofVirtual) #(tick-forever)))", 1),
        (
            "(let [executor (java.util.concurrent.Executors/newVirtualThreadPerTaskExecutor)]
            (dotimes [_ 3] (.execute executor #(tick-forever))))",
            3,
        ),
    ];
    let virtual_threads = virtual_threads.into_iter().filter(|_| get_jdk_version() >= 21);
    for (code, count) in [future; 8].into_iter().chain(virtual_threads).chain([
        ("(def f (future (tick-forever)))", 1),
        ("(future-call tick-forever)", 1),
        ("(dotimes [_ 5] (future (tick-forever)))", 5),
        ("@(future (future (tick-forever)) nil)", 1),
        ("(.start (Thread. tick-forever))", 1),
        ("(def thread (Thread. tick-forever)) (.start thread)", 1),
        ("(.start (Thread. user/tick-forever))", 1),
        ("(send user/ledger (fn [_] (tick-forever)))", 1),
        ("(dotimes [_ 3] (send-off user/ledger (fn [_] (tick-forever))))", 1),
        ("(.scheduleAtFixedRate user/pool #(user/tick) 20 20 TimeUnit/MILLISECONDS)", 1),
        ("(def task (.scheduleWithFixedDelay user/pool user/tick 1 1 TimeUnit/HOURS))", 1),
        ("(def task (.schedule user/pool ^Runnable #(user/tick) 1 TimeUnit/HOURS))", 1),
        ("(.schedule user/pool ^Runnable (partial (bound-fn [_]) 1) 1 TimeUnit/HOURS)", 1),
        ("(send user/ledger (fn [_] (try (tick-forever) (catch Exception _ (throw (Error.))))))", 1),
        ("(schedule-ticks)", 1),
        ("(let [started (promise)] (.execute user/pool #(do (deliver started 1) (tick-forever))) @started)", 1),
        ("(doto (java.util.concurrent.Executors/newFixedThreadPool 1) (.execute #(tick-forever)) .shutdown)", 1),
    ]) {
        let result = client.eval(&format!("{code} nil")).await;
        let id = result.get_id();
        assert_eq!(result.metadata["outliving"][id.to_string()], count, "{code}\n{}", result.text);
        assert_contains(&result.text, &format!("outliving — eval {id} has {count} "));
        assert_eq!(get_outliving_count(&client, id).await, count.to_string());
        assert_eq!(client.cancel(id, false).await, "done");
        assert_eq!(get_outliving_count(&client, id).await, "0", "{code}");
        let is_stopped = "(let [before @user/ticks] (Thread/sleep 25) (= before @user/ticks))";
        assert_eq!(client.eval_value(is_stopped).await, "true", "{code}");
    }
    let use_agent = "(await (send user/ledger inc)) [@user/ledger (error-mode user/ledger) (error-handler user/ledger)]";
    assert_eq!(client.eval_value(use_agent).await, "[2 :fail nil]");
    assert_eq!(host.read_stderr().lines().filter(|line| line.contains("Exception")).count(), 0);

    for code in [
        "@(future 1)",
        "(doall (pmap inc (range 50)))",
        "(q/task 1)",
        "(await (send (agent 0) inc))",
        "(.get (.submit user/pool ^Callable (fn [] 1))) (user/start-component user/pool) nil",
        "(do (user/start-agent) (await (send-off (agent 0) inc)))",
    ] {
        assert_lacks(&client.eval(code).await.text, "outliving");
    }

    // The first eval calls an executor too, and is running while the second one schedules.
    let running = client.start("(.submit user/pool ^Callable (fn [] 1)) @(promise)").await;
    wait_until_at(&client, running, "Unsafe/park").await;
    client.eval_value("(def task (schedule-ticks))").await;
    assert_eq!(client.cancel(running, false).await, "cancelled");
    assert_eq!(client.eval_value("(.cancel task false)").await, "true");

    let result = client.eval("(def worker (user/start-worker)) nil").await;
    assert_lacks(&result.text, "outliving");
    client.cancel(result.get_id(), true).await;
    assert_eq!(client.eval_value("(realized? worker)").await, "false");

    let id = client.eval("(def start (promise)) (future @start) nil").await.get_id();
    for _ in 0..25 {
        client.eval_value("nil").await;
    }
    assert_eq!(get_outliving_count(&client, id).await, "1", "it must not be evicted");
    client.eval_value("(deliver start true) nil").await;
    client.wait_until("(empty? (filter :outliving (evals)))").await;

    let result =
        client.eval("(def compelled (q/compel (q/task (q/task (tick-forever))))) nil").await;
    let id = result.get_id();
    assert_contains(&result.text, &format!("outliving — eval {id}"));
    let report = client.call("cancel", json!({"ids": [id], "await": 100})).await;
    assert_contains(&report.text, "force");
    assert_eq!(client.eval_value("(realized? compelled)").await, "false");
    client.cancel(id, true).await;
    assert_eq!(get_outliving_count(&client, id).await, "0");
    assert_eq!(client.eval_value("(q/cancelled? compelled)").await, "true");
}

#[tokio::test]
async fn delegated_host_functions_are_counted_and_need_force() {
    let host = Launch::new().before(HOST).start().await;
    let client = host.connect_client().await;
    client.eval_value("(defn start-ticking [] (send-off (agent nil) user/tick-forever))").await;
    let is_idle = "(not-any? #(re-find #\"binding_conveyor_fn\" (str %)) (mapcat val (Thread/getAllStackTraces)))";
    for code in [
        "(send user/ledger user/tick-partially)",
        "(send-off user/ledger user/tick-generically)",
        "(-> (agent nil) (send user/tick-forever))",
        "(send-off (agent nil) (partial user/tick-forever 1))",
        "(send-off (agent (promise)) deref)",
        "(start-ticking)",
        "(future-call user/tick-forever)",
    ] {
        let result = client.eval(&format!("{code} nil")).await;
        let id = result.get_id();
        assert_eq!(result.metadata["outliving"][id.to_string()], 1, "{code}\n{}", result.text);
        let report = client.call("cancel", json!({"ids": [id], "await": 300})).await;
        assert_contains(&report.text, "not stopped — outliving work is still running");
        assert_contains(&report.text, "force");
        assert_contains(
            &client.call("cancel", json!({"ids": [id], "force": true})).await.text,
            "stopped — outliving work has ended",
        );
        client.wait_until(is_idle).await;
    }

    assert_eq!(client.eval_value("(await (send user/ledger inc)) @user/ledger").await, "2");

    // The eval's own thread cannot stop until the action has.
    let code = "(send-off (agent nil) user/hold-lock) @user/is-locked (locking user/is-locked 1)";
    let id = client.start(code).await;
    wait_until_at(&client, id, "wants the lock").await;
    client.call("cancel", json!({"ids": [id], "await": 300})).await;
    assert_eq!(client.cancel(id, true).await, "cancelled");

    client.eval_value("(reset! user/ticks 0)").await;
    let id = client.start("(dorun (pmap user/tick-forever [1 2]))").await;
    client.wait_until("(< 10 @user/ticks)").await;
    assert_eq!(client.cancel(id, true).await, "cancelled");
    client.wait_until(is_idle).await;

    // That an earlier eval delegated a function says nothing about the host's use of it.
    client.eval("(send-off (agent nil) user/wait) nil").await;
    let result = client.eval("(do (user/start-waiting) (doall (pmap inc [1])))").await;
    assert_eq!(get_outliving_count(&client, result.get_id()).await, "0");
    let report = client.call("cancel", json!({"ids": [result.get_id()]})).await;
    assert_contains(&report.text, "what a host function started is the host's");
}

#[tokio::test]
async fn an_evicted_value_is_freed_although_a_pooled_thread_keeps_its_bindings() {
    let host = Launch::new().start().await;
    let client = host.connect_client().await;
    let code = "(let [value (Object.)] (def weak (java.lang.ref.WeakReference. value))
                  (await (send (agent 0) inc)) value)";
    let id = client.start(code).await;
    client
        .wait_until(&format!("(= :done (:status (first (filter #(= {id} (:id %)) (evals)))))"))
        .await;
    assert_eq!(client.eval_value("(System/gc) (some? (.get weak))").await, "true");
    client.cancel(id, true).await;
    client.wait_until("(do (System/gc) (nil? (.get weak)))").await;
}
