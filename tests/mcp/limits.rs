//! What the server keeps and frees: sessions, results and output.

use serde_json::json;

use crate::support::{Client, Launch, assert_contains, assert_lacks};

/// Returns code whose value is reachable only through its result and a weak reference.
fn build_tracked_code(key: &str) -> String {
    format!("(doto (Object.) (->> java.lang.ref.WeakReference. (swap! user/tracked assoc {key})))")
}

async fn wait_until_collected(observer: &Client, key: &str) {
    observer.wait_until(&format!("(System/gc) (nil? (.get (@user/tracked {key})))")).await;
}

#[tokio::test]
async fn results_and_sessions_are_freed_only_when_nothing_is_lost() {
    let host = Launch::new().option("capacity", 3).before("(def tracked (atom {}))").start().await;
    let (owner, other) = (host.connect_client().await, host.connect_client().await);

    // A routine eviction says that the result had been read.
    owner.eval_value("(def x 1)").await;
    for _ in 0..3 {
        assert_lacks(&owner.eval("1").await.text, "evicted");
    }
    let footer = ";; evicted — already read, and no longer kept for __r/res: id 1";
    assert_contains(&owner.eval("1").await.text, footer);
    assert_contains(&owner.eval_error("(res 1)").await, "had already been read or discarded");

    // Calls that evaluate nothing start more sessions than the limit, in each way that there is.
    for index in 0..1_050 {
        let (tool, arguments) = match index % 3 {
            0 => ("await", json!({"await": 0, "session": null})),
            1 => ("await", json!({"await": 0, "session": format!("name-{index}")})),
            _ => ("cancel", json!({"ids": [0], "session": "new"})),
        };
        other.call(tool, arguments).await;
    }
    assert_eq!(owner.eval_value("x").await, "1");
    assert_eq!(owner.eval_value("(count (__r/sessions))").await, "1001");

    // Nor do sessions that evaluate, but define nothing, displace one with a definition.
    for _ in 0..1_010 {
        other.call("eval", json!({"code": "1", "await": 90_000, "session": null})).await;
    }
    assert_eq!(owner.eval_value("x").await, "1");

    // Each way to discard a result frees its value, with no further eval in its session.
    let mut ids = Vec::new();
    for key in [":forced", ":foreign", ":released"] {
        ids.push(owner.start(&build_tracked_code(key)).await);
    }
    owner.call("await", json!({"all-of": ids, "await": 90_000})).await;
    assert_eq!(
        other.eval_value("(System/gc) (every? #(.get %) (vals @user/tracked))").await,
        "true"
    );
    let forced = owner.call("cancel", json!({"ids": [ids[0]], "force": true})).await;
    assert_contains(&forced.text, ";; discarded — the settled results (1) were freed");
    wait_until_collected(&other, ":forced").await;
    other.cancel(ids[1], true).await;
    wait_until_collected(&other, ":foreign").await;
    let released = owner.eval("(__r/release!)").await;
    assert_eq!(released.metadata["value"], format!("[{}]", ids[2]));
    assert_eq!(released.metadata["discarded"], json!([ids[1]]));
    wait_until_collected(&other, ":released").await;

    // Output that is dropped to bound the buffer is counted exactly.
    let printed = owner.eval("(dotimes [_ 40000] (println))").await;
    let (notice, retained) = printed.get_output().split_once('\n').unwrap();
    assert_eq!(notice, format!("… {} earlier characters dropped", 40_000 - retained.len()));
    assert!((1_000..=32_768).contains(&retained.len()), "{}", retained.len());
}
