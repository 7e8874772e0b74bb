//! A default cancel never truncates a lazy seq that is older than the running form.

use serde_json::json;

use crate::cancellation::{needs_force, request_cancel, wait_until_at};
use crate::check_values;
use crate::support::{Client, Host, Launch, assert_contains};

const APP: &str = "
(ns app)
(def latch (atom nil))
(def waiting (atom 0))
(def held (atom nil))
(defn reset-latch! [] (reset! waiting 0) (reset! latch (promise)) nil)
(defn release-latch! [] (deliver @latch true) nil)
(defn pass [x] (swap! waiting inc) @@latch x)
(defn start-futures [] (mapv #(future (pass %)) (range 12)))
(defn get-held [& _] @held)
(defn count-held [& _] (count @held))";

async fn start_app() -> (Host, Client) {
    let host = Launch::new().file("app.clj", APP).before("(require 'app)").start().await;
    let client = host.connect_client().await;
    client.eval_value("(defn pass [x] (app/pass x))").await;
    (host, client)
}

/// Starts `code`, and returns once its main thread is parked on the latch.
async fn start_blocked(client: &Client, code: &str) -> u64 {
    let id = client.start(code).await;
    client.wait_until("(pos? @app/waiting)").await;
    wait_until_at(client, id, "Unsafe/park").await;
    id
}

#[tokio::test]
async fn an_older_seq_delays_the_cancel_and_keeps_its_elements() {
    let (_host, client) = start_app().await;
    let of_futures = "(map deref (app/start-futures))";
    let count = "(count @app/held)";
    for (seq, code) in [
        (of_futures, count),
        (of_futures, "@app/held"),
        (of_futures, "(doall (map (fn [x] x) @app/held))"),
        (of_futures, "(doall (for [x @app/held] x))"),
        (of_futures, "(doall (map (fn [_] (app/count-held)) [1]))"),
        (of_futures, "[(doall (map deref [(atom 1)])) (count @app/held)]"),
        (of_futures, "[(doall (map deref [(atom 1)])) (count (app/get-held))]"),
        (of_futures, "(doall (map deref (mapcat app/get-held [1])))"),
        (of_futures, "@(future (count @app/held) @(promise))"),
        (of_futures, "(q/task (count @app/held))"),
        ("(map pass (range 12))", count),
        ("(map pass (range 12))", "(doall (map pass @app/held))"),
        ("(for [x (range 12)] (pass x))", count),
        ("(pmap pass (range 12))", count),
        ("(map (fn [x] @(q/task (pass x))) (range 12))", count),
        ("(map (fn [x] @(q/task (pass x))) (range 12))", "(q/task (count @app/held))"),
        (
            "(map #(let [a (q/task (pass %)) b (q/task (pass %))] @a @b) (apply list (range 12)))",
            count,
        ),
        ("(map (fn [x] (q/q (/ 1 0)) (pass x)) (range 12))", count),
    ] {
        client.eval_value(&format!("(app/reset-latch!) (reset! app/held {seq}) nil")).await;
        let id = start_blocked(&client, code).await;
        request_cancel(&client, id).await;
        wait_until_at(&client, id, "older than this form, by cutting it short. `force: true`")
            .await;
        client.eval_value("(app/release-latch!)").await;
        assert_eq!(client.wait_for_status(id).await, "cancelled", "{seq} {code}");
        assert_eq!(client.eval_value("(= (range 12) @app/held)").await, "true", "{seq} {code}");
    }

    // The seq and its futures come from an earlier form of the same eval.
    for seq in ["(map deref (mapv #(future (pass %)) [0]))", "(map #(deref (future (pass %))) [0])"]
    {
        client.eval_value("(app/reset-latch!)").await;
        let id = start_blocked(&client, &format!("(do (reset! app/held {seq}) nil) {count}")).await;
        request_cancel(&client, id).await;
        wait_until_at(&client, id, "failing this future could damage a lazy seq").await;
        client.eval_value("(app/release-latch!)").await;
        assert_eq!(client.wait_for_status(id).await, "cancelled", "{seq}");
        assert_eq!(client.eval_value("@app/held").await, "(0)", "{seq}");
    }

    for seq in [of_futures, "(map (fn [x] @(q/task (pass x))) (range 12))"] {
        client.eval_value(&format!("(app/reset-latch!) (reset! app/held {seq}) nil")).await;
        let timeout = format!(
            "(let [t (q/task {count})] (while (zero? @app/waiting) (Thread/sleep 1)) (q/timeout t 50 :late))"
        );
        let result = client.eval(&timeout).await;
        assert_eq!(result.metadata["value"], ":late");
        assert_contains(&result.text, "force");
        check_values(&client, &[("(app/release-latch!) (= (range 12) @app/held)", "true")]).await;
    }

    for (body, reason) in [("q/task", "would damage a delay"), ("future", "failing this future")] {
        client
            .eval_value(&format!("(app/reset-latch!) (def cached (delay @({body} (pass 1))))"))
            .await;
        let id = start_blocked(&client, "@cached").await;
        request_cancel(&client, id).await;
        wait_until_at(&client, id, reason).await;
        client.eval_value("(app/release-latch!)").await;
        assert_eq!(client.wait_for_status(id).await, "cancelled", "{body}");
        assert_eq!(client.eval_value("@cached").await, "1", "{body}");
    }

    let seq = "(map (fn [x] @(q/task (pass x))) [0])";
    client.eval_value(&format!("(app/reset-latch!) (reset! app/held {seq}) nil")).await;
    let id = start_blocked(&client, count).await;
    assert_eq!(client.cancel(id, true).await, "cancelled");
}

#[tokio::test]
async fn a_seq_that_the_form_builds_is_cancelled_by_default() {
    let (_host, client) = start_app().await;
    client.eval_value("(def ids [1 2 3])").await;
    for code in [
        "(doall (map (fn [x] (pass x)) ids))",
        "(map #(pass %) ids)",
        "(for [x ids] (pass x))",
        "(def result (doall (filter odd? (map #(pass %) (range)))))",
        "(doall (map pass ids))",
        "(->> ids (map (comp app/pass inc)) (filter odd?) vec)",
        "(repeatedly 3 (partial pass 1))",
        "(doall (pmap (fn [x] (pass x)) (range 100)))",
        "(doall (pmap pass ids))",
        "(doall (map deref (mapv #(future (pass %)) ids)))",
        "(do (swap! app/waiting inc) (doall (map deref [(promise)])))",
        "(doall (for [x ids] @(q/task (pass x))))",
        "@(delay @(q/task (pass 1)))",
        "(q/task (doall (for [x ids] (pass x))))",
        "(def f (future (doall (for [x ids] (pass x))))) @(promise)",
    ] {
        client.eval_value("(app/reset-latch!)").await;
        let id = start_blocked(&client, code).await;
        assert_eq!(client.cancel(id, false).await, "cancelled", "{code}");
    }
    let busy = client.start("(doall (map (fn [_] (loop [] (recur))) [1]))").await;
    wait_until_at(&client, busy, "(fusee-eval-").await;
    assert_eq!(client.cancel(busy, needs_force()).await, "cancelled");

    // No value can complete a seq that waits on an eval which is cancelled by id.
    let source = client.start("@(promise)").await;
    client.eval_value(&format!("(reset! app/held (map deref [(res {source})])) nil")).await;
    let waiter = client.start("(count @app/held)").await;
    wait_until_at(&client, waiter, "waiting for a task").await;
    client.cancel(source, false).await;
    let report = client.call("await", json!({"all-of": [waiter], "await": 90_000})).await;
    assert_contains(&report.text, "a lazy seq or a delay was waiting on a task that was cancelled");
}

#[tokio::test]
async fn a_form_of_only_core_functions_is_stopped_inside_its_seqs() {
    let (_host, client) = start_app().await;
    let is_filtering = "(boolean (some #(.contains (str %) \"core$filter$\")
        (mapcat val (dissoc (into {} (Thread/getAllStackTraces)) (Thread/currentThread)))))";
    let start_in_seq = async |code| {
        let id = client.start(code).await;
        client.wait_until(is_filtering).await;
        id
    };
    for code in ["(first (filter neg? (range)))", "(filter #(neg? %) (range))"] {
        let id = start_in_seq(code).await;
        assert_eq!(client.cancel(id, needs_force()).await, "cancelled", "{code}");
    }
    for code in [
        "(first app/older)",
        "(do (in-ns 'app) (first older))",
        "(let [older app/older] (alter-var-root #'app/older (constantly nil)) (first older))",
    ] {
        client.eval_value("(intern 'app 'older (filter neg? (range)))").await;
        let id = start_in_seq(code).await;
        request_cancel(&client, id).await;
        wait_until_at(&client, id, "is not safe").await;
        assert_eq!(client.cancel(id, true).await, "cancelled");
    }
}
