//! How a call selects its session, and what a session holds.

use serde_json::json;

use crate::support::{Client, Host, Launch, Revision, assert_contains, assert_lacks};

#[tokio::test]
async fn new_means_the_urls_session_then_the_transports_then_a_fresh_one() {
    let host = Host::start().await;
    let named = format!("{}?session=team%20a", host.url);
    for (url, revision, is_shared) in [
        (&named, Revision::Handshake, true),
        (&host.url, Revision::Handshake, true),
        (&host.url, Revision::Stateless, false),
    ] {
        let client = Client::connect(url, revision).await;
        let arguments = json!({"code": "1", "session": "new", "await": 90_000});
        let (first, second) =
            (client.call("eval", arguments.clone()).await, client.call("eval", arguments).await);
        assert_eq!(first.metadata["session"] == second.metadata["session"], is_shared);
        assert_contains(&first.text, "session started");
        assert_eq!(second.text.contains("session started"), !is_shared);
        let session = first.metadata["session"].as_str().unwrap();
        if *url == named {
            assert_eq!(
                (session, &first.metadata["ns"]),
                ("team a", &json!("fusee.scratch.steam_20_a"))
            );
        } else {
            assert!(
                session.len() == 8 && session.bytes().all(|letter| letter.is_ascii_lowercase())
            );
        }
    }
}

#[tokio::test]
async fn an_unknown_session_name_acts_on_no_id_until_it_repeats_the_call() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    let id = client.start("@(promise)").await;
    let anonymous = client.call("await", json!({"await": 0, "session": null})).await;
    assert_contains(&anonymous.text, "if you have a handle, keep using yours");
    let arguments = json!({"ids": [id], "session": "oldhandl", "await": 90_000});
    let rejected = client.call("cancel", arguments.clone()).await;
    assert!(rejected.is_error);
    assert_contains(&rejected.text, "void");
    assert_eq!(client.eval_value(&format!("(q/cancelled? (res {id}))")).await, "false");
    assert_eq!(client.call("cancel", arguments).await.get_status_of(id), "cancelled");
}

#[tokio::test]
async fn a_name_defined_in_another_namespace_gets_a_hint() {
    let host = Launch::new()
        .file("app/core.clj", "(ns app.core) (defn total [] 1)")
        .before("(require 'app.core)")
        .start()
        .await;
    let (owner, other) = (host.connect_client().await, host.connect_client().await);
    assert_contains(
        &owner.eval("(defn total [] 2)").await.text,
        "the project's app.core/total is unchanged",
    );
    assert_lacks(&owner.eval("(def mine 1) (def join 2)").await.text, "unchanged");
    assert_contains(
        &other.eval_error("(inc mine)").await,
        &format!("mine is defined in session {}", owner.get_session()),
    );
    assert_contains(&other.eval_error("(doc map)").await, "Fusee has __r/doc");
    assert_contains(&other.eval_error("(__r/reload)").await, "Did you mean __r/reload!");
    assert_contains(&other.eval_error("(__r/watch 'inc)").await, "Did you mean __r/watch!");
    assert_contains(&other.eval_error("(sleep 1)").await, "q/sleep");
    assert_contains(&other.eval_error("(q/timeout 1 (q/task 1))").await, "(q/timeout t ms)");
    assert_contains(
        &other.eval_error("(in-ns 'user) (q/task 1)").await,
        "q is an alias only in scratch",
    );
    assert_eq!(other.eval_value("(count (__r/sessions))").await, "2");
}

#[tokio::test]
async fn an_eval_that_settles_late_does_not_change_its_sessions_namespace() {
    let host = Launch::new().before("(def go (promise))").start().await;
    let client = host.connect_client().await;
    let late = client.start("@user/go (ns late)").await;
    client.eval_value("(ns recent) (deliver user/go 1)").await;
    client.wait_for_status(late).await;
    assert_eq!(client.eval("1").await.metadata["ns"], "recent");
}
