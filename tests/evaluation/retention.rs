//! Delivery, eviction, notifications and the limits.

use serde_json::json;

use crate::support::{Host, Launch, assert_contains};

#[tokio::test]
async fn only_delivered_results_are_evicted_and_each_notification_is_sent_once() {
    let host = Launch::new().option("capacity", 2).before("(def go (promise))").start().await;
    let (client, other) = (host.connect_client().await, host.connect_client().await);
    let unread = client.start("@user/go :unread").await;
    let read = client
        .eval("(def weak (java.lang.ref.WeakReference. (Object.))) (.get weak)")
        .await
        .get_id();
    other.eval_value("(deliver user/go 1)").await;
    other.wait_for_status(unread).await;

    let (mut settled, mut evicted) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        let metadata = client.eval("1").await.metadata;
        settled.extend(metadata["settled"].as_array().into_iter().flatten().cloned());
        evicted.extend(metadata["evicted"].as_array().into_iter().flatten().cloned());
    }
    assert_eq!(settled, [json!({"id": unread, "status": "done"})]);
    assert_eq!(evicted, [json!(read), json!(4), json!(5)]);
    client.wait_until("(System/gc) (nil? (.get weak))").await;
    assert_contains(
        &client.call("await", json!({"all-of": [read], "await": 0})).await.text,
        "id 2 was evicted",
    );
    assert_contains(&client.eval_error("(res 2)").await, "id 2 was evicted");
    assert_contains(&client.eval_error("@e999").await, "id 999 was never assigned");

    // Listing, awaiting and reading output are not delivery; `res` is, and keeps it fresh.
    client.wait_for_status(unread).await;
    client.eval_value("(evals) (__r/out 1)").await;
    for _ in 0..5 {
        client.eval_value("1").await;
    }
    for _ in 0..5 {
        assert_eq!(client.eval_value("@(res 1)").await, ":unread");
    }
    for _ in 0..3 {
        client.eval_value("1").await;
    }
    assert_contains(&client.eval_error("(res 1)").await, "evicted");
}

#[tokio::test]
async fn past_the_limits_an_eval_is_refused_with_the_remedy() {
    let host = Launch::new().before("(def go (promise))").start().await;
    let client = host.connect_client().await;
    client.eval_value("1").await;
    let mut ids = Vec::new();
    for _ in 0..1000 {
        ids.push(client.start("@user/go").await);
    }
    let rejected = client.call("eval", json!({"code": "1"})).await;
    assert!(rejected.is_error);
    assert_contains(
        &rejected.text,
        "1000 evals are running, which is the limit. `await` or `cancel` some",
    );
    let report = client.call("await", json!({"all-of": ids, "await": 0})).await;
    assert!(
        report.text.chars().count() < 48_000
            && report.metadata["statuses"].as_object().unwrap().len() == 1000
    );

    assert_eq!(client.cancel(ids.remove(0), false).await, "cancelled");
    client.eval_value("(deliver user/go 1)").await;
    client.call("await", json!({"all-of": ids, "await": 90_000})).await;
    assert_eq!(client.eval_value("(count (:unread (first (__r/sessions))))").await, "999");
    assert_contains(
        &client.call("cancel", json!({"ids": ids[..9], "force": true})).await.text,
        "discarded — the settled results (9)",
    );
    assert_eq!(client.eval_value("(count (__r/release!))").await, "990");
    // Only the results that were read remain: 1, the cancelled one, three since, and this one.
    assert_eq!(client.eval_value("(count (evals))").await, "6");
}

#[tokio::test]
async fn an_evaluation_records_its_session_peer_and_code() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    client.eval_value("(+ 1 2)").await;
    let row =
        client.eval_value("(-> (first (evals)) (update :at inst?) (update :peer subs 0 10))").await;
    assert_eq!(
        row,
        format!(
            "{{:id 1, :status :done, :session {:?}, :peer \"127.0.0.1:\", :at true, :code \"(+ 1 2)\"}}",
            client.get_session()
        )
    );
}

#[tokio::test]
async fn the_classes_of_finished_evals_are_unloaded_and_live_ones_still_work() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    client.eval_value("(let [] (def weak (java.lang.ref.WeakReference. (class (fn [])))) nil) (let [n 1] (def later (fn [] (fn [] n))))").await;
    for _ in 0..500 {
        client.eval_value("1").await;
    }
    client.wait_until("(System/gc) (nil? (.get weak))").await;
    assert_eq!(client.eval_value("((later))").await, "1");
}
