//! The three tools, their arguments and their schemas.

use std::collections::HashSet;

use expect_test::expect_file;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::{Client, Host, Launch, Revision, assert_contains};

#[tokio::test]
async fn each_revision_evaluates_awaits_cancels_and_reads_back() {
    let host = Host::start().await;
    for (revision, version) in
        [(Revision::Handshake, "2025-11-25"), (Revision::Stateless, "2026-07-28")]
    {
        let client = Client::connect(&host.url, revision).await;
        assert_eq!(client.service.peer_info().unwrap().protocol_version.as_str(), version);

        let first = client.eval("(println \"loading…\") (def go (promise)) {:users 3}").await;
        let (id, session) = (first.get_id(), client.get_session());
        let namespace = format!("fusee.scratch.s{session}");
        assert_eq!(
            first.text,
            format!(
                "{{:users 3}}\n;; out\nloading…\n;; id {id} · done · ns {namespace} · 3 forms · session {session}\n\
                 ;; session started — pass session \"{session}\" from now on"
            )
        );
        assert_eq!(
            first.metadata,
            json!({"id": id, "status": "done", "ns": namespace, "forms": 3, "session": session,
                   "value": "{:users 3}", "out": "loading…\n", "started": "generated"})
        );
        assert_eq!((first.raw.content.len(), first.raw.structured_content), (1, None));

        let slow = client.call("eval", json!({"code": "(inc @go)", "await": 0})).await;
        assert_eq!((slow.get_status(), slow.is_error), ("running", false));
        let blocked = client.start("@(promise)").await;
        client.eval_value("(deliver go 41)").await;
        let waited = client
            .call("await", json!({"any-of": [slow.get_id(), blocked], "await": 90_000}))
            .await;
        assert!(
            waited.text.starts_with(&format!("{{{} :done, {blocked} :running}}\n", slow.get_id())),
            "{}",
            waited.text
        );
        assert_contains(&waited.text, "\n42\n");
        assert_eq!(client.cancel(blocked, false).await, "cancelled");
        assert_eq!(client.eval_value(&format!("@(res {})", slow.get_id())).await, "42");
    }
}

#[tokio::test]
async fn more_evals_than_cores_all_run_at_once() {
    let count = 4 * std::thread::available_parallelism().unwrap().get().min(32);
    let barrier = format!("(def barrier (java.util.concurrent.CyclicBarrier. {count}))");
    let host = Launch::new().before(&barrier).start().await;
    let client = host.connect_client().await;
    client.eval_value("1").await;
    for _ in 0..5 {
        let arrival_indexes =
            join_all((0..count).map(|_| client.eval_value("(.await user/barrier)"))).await;
        assert_eq!(HashSet::<String>::from_iter(arrival_indexes).len(), count);
    }
}

#[tokio::test]
async fn arguments_are_coerced_or_rejected_with_the_cause() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    let lenient = json!({"code": "(+ 1 2)", "await": "90000", "ns": null, "background": "false"});
    assert_eq!(client.call("eval", lenient).await.metadata["value"], "3");
    for ids in [json!(1), json!("1"), json!("[1]"), json!(["1"]), json!([1.0]), json!("[1 1]")] {
        assert_eq!(
            client.call("await", json!({"all_of": ids, "await": 0})).await.get_status_of(1),
            "done"
        );
    }
    assert_contains(&client.call("await", json!({"await": 1e15})).await.text, "clamped to 24 h");

    let running = client.start("@(promise)").await;
    for (tool, arguments, expected_message) in [
        (
            "eval",
            json!({"code": "1", "timeout": 5}),
            "Unknown argument \"timeout\". The valid arguments are code, session, ns, await, background.",
        ),
        ("eval", json!({}), "`code` is required"),
        ("eval", json!({"code": ["1"]}), "`code` must be a string"),
        ("eval", json!({"code": "1", "await": -1}), "`await` must be a whole number"),
        ("eval", json!({"code": "1", "await": "soon"}), "`await` must be a whole number"),
        ("eval", json!({"code": "1", "session": "a\n;; id 9"}), "`session` must be"),
        ("await", json!({"all-of": [1]}), "`await` is required"),
        ("await", json!({"await": 0, "all-of": [1], "all_of": [2]}), "`all-of` was given twice"),
        ("await", json!({"await": 0, "any-of": [1.5]}), "`any-of` must be an array of ids"),
        ("cancel", json!({"ids": []}), "at least one"),
        ("cancel", json!({"ids": [running, 99]}), "id 99 was never assigned"),
    ] {
        let rejected = client.call(tool, arguments).await;
        assert!(rejected.is_error);
        assert_contains(&rejected.text, expected_message);
    }
    assert_eq!(client.eval_value("(mapv :status (evals))").await, "[:done :running :running]");
}

#[tokio::test]
async fn three_tools_are_listed_within_the_limits_of_clients() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    let tools = client.service.list_all_tools().await.unwrap();
    assert_eq!(
        tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>(),
        ["eval", "await", "cancel"]
    );
    for (tool, (_, schema)) in tools.iter().zip(fusee::tools::list_schemas()) {
        assert_eq!(Value::Object((*tool.input_schema).clone()), schema);
        assert!(tool.description.as_ref().unwrap().len() < 2000 && tool.output_schema.is_none());
        assert_eq!(tool.annotations.as_ref().unwrap().read_only_hint, Some(tool.name == "await"));
    }
    assert_eq!(tools[0].input_schema["required"], json!(["code", "session"]));
}

/// `UPDATE_EXPECT=1` rewrites the files.
#[test]
fn the_schema_files_match_the_rust_types() {
    for (name, schema) in fusee::tools::list_schemas() {
        let text = format!("{schema:#}\n");
        for unsupported in ["$schema", "$ref", "\"null\"", "\"format\"", "anyOf"] {
            assert!(!text.contains(unsupported), "{unsupported} in {text}");
        }
        expect_file![format!("{}/schemas/{name}.json", env!("CARGO_MANIFEST_DIR"))]
            .assert_eq(&text);
    }
}
