//! What Fusee itself retains yields to the host.

use serde_json::json;

use super::{launch_service, wait_for_footer};
use crate::support::{assert_contains, build_stop_call, wait_until};

#[tokio::test]
async fn the_original_of_a_var_stays_until_the_heap_is_needed() {
    let define = "(def blocks (java.util.ArrayList. (repeatedly 12000 #(byte-array 10000))))";
    // By default an unused soft reference survives one second per free megabyte; here, none.
    let launch = launch_service("Serial").jvm_option("-XX:SoftRefLRUPolicyMSPerMB=0");
    let main = format!(
        "(.read System/in) {}
         (println {}) (System/exit 0)",
        build_stop_call(true),
        build_stop_call(false)
    );
    let launch = launch.before(define).before("(def pattern (re-pattern \"x\"))");
    let mut host = launch.main(&main).start().await;
    let client = host.connect_client().await;
    let replace = "(binding [*ns* (the-ns 'user)] (eval '(def blocks nil))) nil";
    client.eval_value(replace).await;
    let revert =
        "(dotimes [_ 3] (System/gc) (Thread/sleep 2)) (__r/revert-changes!) (count user/blocks)";
    assert_eq!(client.eval_value(revert).await, "12000");

    client.eval_value(replace).await;
    client.eval_value("(alter-var-root #'user/pattern (constantly nil))").await;
    let result = client.eval("(count (vec (repeatedly 15000 #(byte-array 10000))))").await;
    assert_eq!(result.metadata["value"], "15000", "{}", result.text);
    let released = "released — the original value of user/blocks was freed";
    wait_for_footer(&client, released, result.text).await;
    let error = client.eval_error("(__r/revert-changes!)").await;
    assert_contains(&error, "of user/blocks has been garbage collected");
    assert_contains(&error, "Reverted: user/pattern");

    // A change that `detach --revert` could not undo is listed by the next detach too.
    drop(host.process.stdin.take());
    host.wait_for_exit().await;
    assert_contains(&host.read_stdout(), "definition of user/blocks");
}

#[tokio::test]
async fn retained_results_yield_to_the_host_and_otherwise_stay() {
    // By default an unused soft reference survives one second per free megabyte; here, none.
    let launch = launch_service("G1").jvm_option("-XX:SoftRefLRUPolicyMSPerMB=0");
    // The last array needs contiguous regions, which only a serial compaction guarantees.
    let mut host = launch.jvm_option("-XX:ParallelGCThreads=1").start().await;
    let client = host.connect_client().await;
    let create_blocks = "(java.util.ArrayList. (repeatedly 2000 #(byte-array 10000)))";
    let first = client.eval(create_blocks).await.get_id();
    let read_first = format!("(dotimes [_ 3] (System/gc) (Thread/sleep 2)) (count @(res {first}))");
    assert_eq!(client.eval_value(&read_first).await, "2000");
    assert_eq!(client.eval_value(&read_first).await, "2000");

    // Gradual pressure releases delivered results, and keeps an undelivered one.
    let undelivered = client.start(create_blocks).await;
    let mut footers = String::new();
    for _ in 0..11 {
        let result = client.eval("(vec (range 700000))").await;
        assert_eq!(result.get_status(), "done", "{}", result.text);
        footers += &result.text;
    }
    assert_contains(&footers, "released — ");
    assert_eq!(client.eval_value(&format!("(count @(res {undelivered}))")).await, "2000");
    assert_eq!(client.eval_value("(service/allocate 60000000)").await, "60000000");

    // One allocation of the host's, while no eval runs, takes every large value.
    let small = client.start("{:ids [1 2 3]}").await;
    let undelivered = client.start(create_blocks).await;
    for _ in 0..2 {
        client.eval_value(create_blocks).await;
    }
    client.eval_value("(service/allocate-when-idle! 215000000)").await;
    wait_until("the host allocates", async || {
        assert_eq!(host.process.try_wait().unwrap(), None, "the host has exited");
        host.read_stdout().contains("215000000").then_some(())
    })
    .await;
    let result = client.eval(&format!("@(res {small})")).await;
    assert_eq!(result.metadata["value"], "{:ids [1 2 3]}");
    assert_eq!(result.metadata["dropped"], json!([undelivered]), "{}", result.text);
    assert_contains(&result.text, "released — ");
    let report = client.call("await", json!({"all-of": [undelivered], "await": 0})).await;
    assert_eq!(report.get_status_of(undelivered), "done");
    assert_contains(
        &client.eval_error(&format!("@(res {undelivered})")).await,
        "released to free the heap",
    );
}
