//! Which work the guard stops, and what a stop leaves intact.

use serde_json::json;

use super::{
    DELEGATED_RUNAWAYS, STOP_MESSAGE, assert_outliving_work_is_stopped, launch_service,
    start_traffic, wait_for_announcement, wait_until_heap_is_free,
};
use crate::support::{assert_contains, assert_lacks, build_stop_call, wait_until};

#[tokio::test]
async fn only_the_offender_is_stopped_whatever_else_holds_the_heap() {
    let host = launch_service("G1").start().await;
    let client = host.connect_client().await;
    client.eval_value("(def is-holding (promise)) (def is-finished (promise))").await;
    let holder = "(let [blocks (vec (repeatedly 11000 #(byte-array 10000)))]
                    (deliver is-holding true) @is-finished (count blocks))";
    let holder = client.start(holder).await;
    client.eval_value("@is-holding").await;
    assert_contains(&client.eval_error("(service/fill)").await, STOP_MESSAGE);
    client.eval_value("(deliver is-finished true)").await;
    assert_eq!(client.wait_for_status(holder).await, "done");

    // An eval that a cancel has not managed to stop is still guarded.
    client.eval_value("(def is-filling (volatile! false))").await;
    let cancelled =
        client.start("(first (map (fn [_] (while (not @is-filling)) (service/fill)) [1]))").await;
    wait_until("the eval is in its loop", async || {
        let report = client.call("await", json!({"all-of": [cancelled], "await": 10})).await;
        report.text.contains("fusee-eval").then_some(())
    })
    .await;
    client.call("cancel", json!({"ids": [cancelled], "await": 0})).await;
    client.eval_value("(vreset! is-filling true)").await;
    assert_eq!(client.wait_for_status(cancelled).await, "cancelled");

    // Code that catches the guard's error is throttled.
    let catching = "(let [blocks (java.util.LinkedList.)]
                      (while (not (realized? is-released)) (try (.add blocks (byte-array 10000)) (catch Throwable _))))";
    client.eval_value("(def is-released (promise))").await;
    let id = client.start(catching).await;
    client.wait_until(&format!("(realized? (res {id}))")).await;
    client.call("await", json!({"all-of": [id], "await": 500})).await;
    client.eval_value("(deliver is-released true)").await;
    assert_eq!(client.wait_for_status(id).await, "failed");

    // What earlier evals have stored is the host's, so garbage is harmless on a nearly full heap.
    for _ in 0..20 {
        client
            .eval_value("(count (swap! service/cache into (repeatedly 1000 #(byte-array 10000))))")
            .await;
    }
    let garbage = "(count (filter #(pos? (count (vec (range %)))) (repeat 1000 10000)))";
    assert_eq!(client.eval_value(garbage).await, "1000");

    // Code that the heap has no space for is refused.
    for _ in 0..3 {
        client
            .eval_value("(count (swap! service/cache into (repeatedly 1000 #(byte-array 10000))))")
            .await;
    }
    let large_code = format!("(count \"{}\")", "x".repeat(4_000_000));
    assert_contains(&client.eval_error(&large_code).await, "the heap is too full");
    assert_eq!(
        client.eval_value("[(service/consistent?) @service/uncaught-count]").await,
        "[true 0]"
    );
}

#[tokio::test]
async fn work_that_starts_after_the_guard_has_become_idle_is_stopped() {
    let mut host = launch_service("G1").start().await;
    let client = host.connect_client().await;
    let id = client.eval("(service/execute-when-idle! (fn [] (service/fill)))").await.get_id();
    wait_until("the task has ended", async || {
        assert_eq!(host.process.try_wait().unwrap(), None, "the host has exited");
        host.read_stdout().contains(":executed").then_some(())
    })
    .await;
    wait_for_announcement(&client, id, String::new()).await;
}

#[tokio::test]
async fn a_stop_leaves_the_lazy_seq_that_the_eval_was_reading_whole() {
    let shared = "(def shared (map (comp count byte-array) (repeat 30000 50000)))";
    let host = launch_service("Serial").before(shared).start().await;
    let client = host.connect_client().await;
    let own = "(def own (map (fn [size] (count (byte-array size))) (repeat 30000 50000)))";
    // Only one sample in six is outside the seq.
    for (definition, wrapper, name) in
        [("", "do", "user/shared"), (own, "do", "own"), (own, "future", "own")]
    {
        let code = format!(
            "{definition} (let [x ({wrapper} (mapv (fn [_] (byte-array 10000)) {name}))] (when (future? x) @x))"
        );
        let result = client.eval(&code).await;
        assert_contains(&result.text, STOP_MESSAGE);
        assert_lacks(&result.text, "forced — ");
        assert_eq!(client.eval_value(&format!("(count {name})")).await, "30000");
    }
}

#[tokio::test]
async fn a_stop_at_an_unsafe_point_is_announced() {
    let host = launch_service("Serial").start().await;
    let client = host.connect_client().await;
    let code = "(def blocks (repeatedly #(byte-array 10000))) (dorun blocks)";
    let result = client.eval(code).await;
    assert_contains(&result.text, STOP_MESSAGE);
    assert_contains(&result.text, "a lazy seq that it was realizing may now end early");
}

#[tokio::test]
async fn a_host_function_that_an_eval_delegated_stays_guarded() {
    let host = launch_service("G1").start().await;
    let client = host.connect_client().await;
    assert_contains(&client.eval_error("(service/fill-on-thread)").await, STOP_MESSAGE);
    wait_until_heap_is_free(&client).await;
    for code in DELEGATED_RUNAWAYS {
        assert_outliving_work_is_stopped(&client, code).await;
        wait_until_heap_is_free(&client).await;
    }
}

#[tokio::test]
async fn a_thousand_threads_do_not_outrun_the_guard() {
    for collector in ["G1", "Parallel"] {
        let host = launch_service(collector).start().await;
        let client = host.connect_client().await;
        for _ in 0..3 {
            let code = "(run! deref (mapv (fn [_] (future (service/fill))) (range 1000)))";
            assert_contains(&client.eval_error(code).await, STOP_MESSAGE);
        }
    }
}

#[tokio::test]
async fn a_stop_does_not_fail_the_hosts_agent() {
    let host = launch_service("G1").before("(def ledger (agent 1))").start().await;
    let client = host.connect_client().await;
    for action in ["(fn [_] @start (service/fill))", "service/fill-later"] {
        assert_outliving_work_is_stopped(&client, &format!("(send user/ledger {action})")).await;
        client.eval_value("(await (send user/ledger inc))").await;
    }
    assert_eq!(client.eval_value("[@user/ledger (error-mode user/ledger)]").await, "[3 :fail]");
}

#[tokio::test]
async fn the_heap_guard_stays_after_stop_until_the_last_work_has_ended() {
    let stop = build_stop_call(false);
    let main = format!(
        "(.read System/in) {stop} (deliver start true)
         (try @@work (catch Exception _ (System/exit 6)))"
    );
    let launch = launch_service("G1").before("(def start (promise)) (def work (promise))");
    let mut host = launch.main(&main).start().await;
    let code = "(deliver user/work (future @user/start (service/fill))) nil";
    host.connect_client().await.eval_value(code).await;
    drop(host.process.stdin.take());
    assert_eq!(host.wait_for_exit().await.code(), Some(6));
}

/// Two of these arrays do not fit into the heap, and ZGC marks while the guard tests its samples.
#[tokio::test]
async fn the_guard_keeps_no_garbage_alive() {
    let host = launch_service("Z").jvm_option("-XX:+DisableExplicitGC").start().await;
    let client = host.connect_client().await;
    let _traffic = start_traffic(&client).await;
    for _ in 0..10 {
        assert_eq!(client.eval_value("(service/allocate 130000000)").await, "130000000");
    }
}

/// Loading a class takes locks and runs the host's transformers, in the middle of the host's code.
#[tokio::test]
async fn the_allocation_callback_loads_no_class() {
    let definitions = r#"(def work (promise))
        (defn allocate []
          (Class/forName "java.util.concurrent.Phaser")
          (dotimes [_ 10000] (vreset! service/scratch-space (byte-array 10000)))
          (Class/forName "java.util.concurrent.Exchanger"))"#;
    let main = "(.read System/in) (doto (Thread. ^Runnable @work) .start .join) (System/exit 0)";
    let launch = launch_service("G1").jvm_option("-Xlog:class+load:file=classes.log:tid");
    let mut host = launch.before(definitions).main(main).start().await;
    host.connect_client().await.eval_value("(deliver user/work #(user/allocate)) nil").await;
    drop(host.process.stdin.take());
    host.wait_for_exit().await;

    let log = std::fs::read_to_string(host.get_directory().join("classes.log")).unwrap();
    let start = log.lines().find(|line| line.contains("concurrent.Phaser ")).unwrap();
    let (thread_id, _) = start.split_once(' ').unwrap();
    let lines = log.lines().skip_while(|line| *line != start).skip(1);
    // Reflection defines hidden classes, which no class loader or transformer sees.
    let next = (lines.filter(|line| line.starts_with(thread_id)))
        .find(|line| !line.contains(" java.lang.invoke.LambdaForm$"));
    assert_contains(next.unwrap(), "concurrent.Exchanger ");
}
