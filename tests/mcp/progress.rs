//! What a client sees while it waits.

use std::time::Instant;

use serde_json::json;

use crate::fixture::{Fixture, build_pause_code};
use crate::http::Response;
use crate::mcp_client::REVISIONS;
use crate::support::assert_contains;

/// Returns the output that progress messages carried.
fn collect_streamed_output(response: &Response) -> String {
    let notifications = response.list_progress();
    let messages =
        notifications.iter().map(|notification| notification["message"].as_str().unwrap());
    messages.filter(|message| !message.starts_with("still running")).collect()
}

#[tokio::test]
async fn a_waiting_call_streams_on_every_revision() {
    let fixture = Fixture::start().await;
    for revision in REVISIONS {
        let owner = fixture.connect_client(revision).await;
        for caller in [owner.clone(), owner.with_progress()] {
            let label = format!("silent-{revision}-{}", caller.wants_progress);
            let mut call = caller.build_eval(&build_pause_code(&label)).send().await;
            call.read_until("\r\n:\n\n").await;
            fixture.resume_eval(&label).await;
            let response = call.read_response().await;
            assert_eq!(response.get_header("content-type"), Some("text/event-stream"));
            assert_eq!(response.get_metadata()["value"], format!(":{label}"));
            fixture.assert_delivered(&owner, response.get_metadata()["id"].as_u64().unwrap()).await;
        }

        let [first, second] = ["first", "second"].map(|label| format!("{label}-{revision}"));
        let code = format!(
            r#"(println "a😀\r\n\n data: b") {} (.print System/err "no line end") {}"#,
            build_pause_code(&first),
            build_pause_code(&second)
        );
        let mut call = owner.with_progress().build_eval(&code).send().await;
        call.read_until("data: b").await;
        fixture.resume_eval(&first).await;
        call.read_until("no line end").await;
        fixture.resume_eval(&second).await;
        let response = call.read_response().await;
        assert_eq!(collect_streamed_output(&response), "a😀\r\n\n data: b\nno line end");
        assert_eq!(response.get_metadata()["out"], collect_streamed_output(&response));
        let notifications = response.list_progress();
        assert!(
            notifications.iter().all(|notification| notification["progressToken"] == "watching")
        );
        assert!(notifications.is_sorted_by(|a, b| a["progress"].as_f64() < b["progress"].as_f64()));
        fixture.assert_delivered(&owner, response.get_metadata()["id"].as_u64().unwrap()).await;
    }
}

#[tokio::test]
async fn progress_has_only_new_output_is_rate_limited_and_delivers_nothing() {
    let fixture = Fixture::start().await;
    let owner = fixture.connect_stateless().await;
    let subscriber = owner.with_progress();

    let code = format!(
        "(println :stale) {} (user/print-line :fresh) {}",
        build_pause_code("one"),
        build_pause_code("two")
    );
    let id = owner.start_eval(&code).await;
    fixture.wait_until_paused("one").await;
    let mut wait = subscriber.build_await_all(&[id]).send().await;
    wait.wait_for_head().await;
    fixture.resume_eval("one").await;
    wait.read_until(":fresh\\n").await;
    assert_eq!(collect_streamed_output(&wait.half_close().await), ":fresh\n");
    fixture.finish_eval("two").await;
    fixture.assert_undelivered(&owner, id, "done").await;

    let mut unwatched =
        owner.build_eval(&format!("(println :aloud) {}", build_pause_code("three"))).send().await;
    unwatched.wait_for_head().await;
    fixture.resume_eval("three").await;
    assert_eq!(unwatched.read_response().await.list_messages().len(), 1);

    let began = Instant::now();
    let printing_code = "(dotimes [line 40000] (user/print-line line) (when (zero? (mod line 100)) (Thread/sleep 3)))";
    let mut call =
        subscriber.build_eval(&format!("{printing_code} {}", build_pause_code("end"))).send().await;
    call.read_until("39999\\n").await;
    let seconds = began.elapsed().as_secs_f64();
    fixture.resume_eval("end").await;
    let response = call.read_response().await;
    assert!(response.list_progress().len() as f64 <= 4.0 * seconds + 1.0);
    // Every line is either streamed, in order, or counted as dropped.
    let mut next = 0;
    for line in collect_streamed_output(&response).lines() {
        match line.strip_prefix("… ").and_then(|rest| rest.strip_suffix(" lines dropped")) {
            Some(count) => next += count.parse::<u64>().unwrap(),
            None => {
                assert_eq!(line, next.to_string());
                next += 1;
            }
        }
    }
    assert_eq!(next, 40_000);

    // A client that asks for the eval's id gets it first.
    let arguments = json!({"code": build_pause_code("id"), "await": 600_000});
    let params =
        json!({"name": "eval", "arguments": arguments, "_meta": {"fusee/report-id": true}});
    let mut call = subscriber.build_request("tools/call", params).send().await;
    call.read_until("fusee/eval").await;
    let id = fixture.wait_until_paused("id").await;
    fixture.resume_eval("id").await;
    assert_eq!(call.read_response().await.list_progress()[0]["_meta"]["fusee/eval"], id);

    // An HTTP error is not hidden behind a stream that was opened early.
    let mismatched =
        subscriber.build_tool_call("eval", json!({"code": "1"})).header("mcp-name", "await");
    let refused = mismatched.read_response().await;
    assert_eq!(refused.get_status(), 400);
    assert_contains(&refused.0, "Mcp-Name");
}
