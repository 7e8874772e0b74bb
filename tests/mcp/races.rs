//! Cancellations, disconnections and session deletions that race with an eval.

use std::collections::BTreeMap;

use serde_json::json;

use crate::fixture::{CAPACITY, Fixture, build_pause_code};
use crate::mcp_client::{HANDSHAKE, LONG_AWAIT_MILLIS, McpClient, STATELESS, parse_completions};
use crate::support::{assert_contains, wait_until};

#[tokio::test]
async fn a_cancel_notification_stops_only_the_eval_of_its_request() {
    let fixture = Fixture::start().await;
    let (one, other) =
        (fixture.connect_client(HANDSHAKE).await, fixture.connect_client(HANDSHAKE).await);

    let stopped = one.build_eval(&build_pause_code("stopped")).send().await;
    let spared = other.build_eval(&build_pause_code("spared")).send().await;
    let (id, _) =
        (fixture.wait_until_paused("stopped").await, fixture.wait_until_paused("spared").await);
    McpClient::new(&fixture.host.url, HANDSHAKE).send_cancellation(None).await;
    one.send_cancellation(Some("The user pressed escape")).await;
    assert_eq!(stopped.read_response().await.find_reply(), None);
    assert_eq!(fixture.observer.wait_for_status(id).await, "cancelled");
    fixture.resume_eval("spared").await;
    assert_eq!(spared.read_response().await.get_metadata()["value"], ":spared");
    fixture.assert_undelivered(&one, id, "cancelled").await;

    // Some clients close the connection first.
    let call = one.build_eval(&build_pause_code("closed")).send().await;
    let id = fixture.wait_until_paused("closed").await;
    call.half_close().await;
    one.send_cancellation(None).await;
    assert_eq!(fixture.observer.wait_for_status(id).await, "cancelled");
    fixture.assert_undelivered(&one, id, "cancelled").await;

    // The notification overtakes its request, which then never runs.
    let overtaken = McpClient { transport: Some("overtaken".to_owned()), ..other.clone() };
    overtaken.send_cancellation(None).await;
    let response = overtaken.build_eval("(user/count-run :overtaken)").read_response().await;
    assert_eq!((response.get_status(), response.find_reply()), (200, None));
    assert_eq!(
        overtaken.build_eval("@user/runs").read_response().await.get_metadata()["value"],
        "{}"
    );

    let timeouts = ["SdkError: Request timed out", "timed out after 5s", "TimeoutError"];
    for (round, reason) in timeouts.into_iter().enumerate() {
        let label = format!("timeout{round}");
        let call = one.build_eval(&build_pause_code(&label)).send().await;
        let id = fixture.wait_until_paused(&label).await;
        one.send_cancellation(Some(reason)).await;
        assert_eq!(call.read_response().await.find_reply(), None);
        assert_eq!(fixture.finish_eval(&label).await, "done", "{reason}");
        fixture.assert_undelivered(&one, id, "done").await;
    }
}

#[tokio::test]
async fn a_cancel_notification_counts_until_the_response_is_written() {
    let fixture = Fixture::start().await;
    let owner = fixture.connect_client(HANDSHAKE).await;

    // Just after admission.
    for _ in 0..20 {
        let next = fixture.observer.eval("1").await.get_id() + 1;
        let call = owner.build_eval("@(promise)").send().await;
        wait_until("it is admitted", async || {
            let look = owner.build_tool_call("await", json!({"all-of": [next], "await": 0}));
            let look = look.remove_header("mcp-session-id").read_response().await;
            (look.get_result()["isError"] != true).then_some(())
        })
        .await;
        owner.send_cancellation(None).await;
        assert_eq!(call.read_response().await.find_reply(), None);
        assert_eq!(fixture.observer.wait_for_status(next).await, "cancelled");
    }
    owner.run_small_evals(1).await;

    // During the write.
    let mut call = owner
        .build_eval(&format!("(user/print-large-output) {}", build_pause_code("writing")))
        .send()
        .await;
    let id = fixture.wait_until_paused("writing").await;
    call.wait_for_head().await;
    fixture.resume_eval("writing").await;
    call.read_until("data: ").await;
    owner.send_cancellation(None).await;
    assert_eq!(call.read_response().await.get_metadata()["value"], ":writing");
    fixture.assert_undelivered(&owner, id, "done").await;

    // After the response.
    let running =
        owner.build_tool_call("eval", json!({"code": build_pause_code("answered"), "await": 1}));
    assert_eq!(running.read_response().await.get_metadata()["status"], "running");
    owner.send_cancellation(None).await;
    assert_eq!(fixture.finish_eval("answered").await, "done");
    owner.run_small_evals(1).await;
    let id = owner.build_eval(":read").read_response().await.get_metadata()["id"].as_u64().unwrap();
    owner.send_cancellation(None).await;
    fixture.assert_delivered(&owner, id).await;
}

#[tokio::test]
async fn a_result_whose_caller_disconnected_is_kept_and_announced_once() {
    let fixture = Fixture::start().await;
    for (revision, later_evals) in [(HANDSHAKE, CAPACITY + 2), (STATELESS, 500)] {
        let owner = fixture.connect_client(revision).await;
        let label = format!("on{revision}");
        let call = owner.build_eval(&build_pause_code(&label)).send().await;
        let id = fixture.wait_until_paused(&label).await;
        drop(call);
        assert_eq!(fixture.finish_eval(&label).await, "done");
        assert_eq!(owner.run_small_evals(later_evals).await, [(id, "done".to_owned())]);
        let read = owner.build_eval(&format!("@(res {id})")).read_response().await;
        assert_eq!(read.get_metadata()["value"], format!(":{label}"));
        fixture.assert_delivered(&owner, id).await;
    }

    // A caller that never learned its handle comes back as a new session.
    let anonymous = McpClient::new(&fixture.host.url, STATELESS);
    let call = anonymous.build_eval(&build_pause_code("orphan")).send().await;
    let id = fixture.wait_until_paused("orphan").await;
    call.half_close().await;
    fixture.resume_eval("orphan").await;
    fixture.observer.wait_until(&format!("(= \"done\" (user/get-status {id}))")).await;
    assert_eq!(anonymous.run_small_evals(2).await, [(id, "done".to_owned())]);
}

#[tokio::test]
async fn a_response_that_is_not_written_consumes_no_notification() {
    let fixture = Fixture::start().await;
    let owner = fixture.connect_stateless().await;
    let oldest = owner.build_eval("1").read_response().await.get_metadata()["id"].clone();
    let unseen = owner.start_eval(&build_pause_code("unseen")).await;
    owner.run_small_evals(CAPACITY).await;
    fixture.finish_eval("unseen").await;

    // Admitting this evicts `oldest`, and its response holds both notifications.
    let mut call = owner.build_eval("(user/print-large-output)").send().await;
    call.read_until("\"result\"").await;
    let socket = call.find_server_socket();
    call.reset();
    fixture.wait_until_closed(&socket).await;
    let reported =
        owner.build_tool_call("await", json!({"await": 0})).read_response().await.get_metadata();
    assert_eq!(reported["evicted"], json!([oldest]));
    let completions = parse_completions(&reported);
    assert_eq!((completions.len(), &completions[0]), (2, &(unseen, "done".to_owned())));
    let reported =
        owner.build_tool_call("await", json!({"await": 0})).read_response().await.get_metadata();
    assert_eq!(reported, json!({"session": owner.session, "statuses": {}}));
}

#[tokio::test]
async fn ending_a_wait_leaves_the_work_alone() {
    let fixture = Fixture::start().await;
    let owner = fixture.connect_client(HANDSHAKE).await;
    let id = owner.start_eval(&build_pause_code("awaited")).await;

    let expired =
        owner.build_tool_call("await", json!({"all-of": [id], "await": 20})).read_response().await;
    assert_eq!(expired.get_metadata()["statuses"], json!({id.to_string(): "running"}));
    let mut cancelled = owner.build_await_all(&[id]).send().await;
    cancelled.wait_for_head().await;
    owner.send_cancellation(None).await;
    assert_eq!(cancelled.read_response().await.find_reply(), None);
    let mut dropped = owner.build_await_all(&[id]).send().await;
    dropped.wait_for_head().await;
    dropped.half_close().await;
    assert_eq!(fixture.finish_eval("awaited").await, "done");
    fixture.assert_undelivered(&owner, id, "done").await;

    // A cancel that arrives after completion.
    let lost = owner.build_tool_call("cancel", json!({"ids": [id]})).read_response().await;
    assert_eq!(lost.get_metadata()["statuses"], json!({id.to_string(): "done"}));
    assert_eq!(owner.run_small_evals(CAPACITY + 2).await, []);
    assert_eq!(fixture.get_status(id).await, "done");

    // Cancelling a `cancel` request does not undo the cancellation.
    let slow_cleanup =
        format!("(try {} (finally (user/pause :leaving)))", build_pause_code("slow_cleanup"));
    let id = owner.start_eval(&slow_cleanup).await;
    fixture.wait_until_paused("slow_cleanup").await;
    let cancel = owner
        .build_tool_call("cancel", json!({"ids": [id], "await": LONG_AWAIT_MILLIS}))
        .send()
        .await;
    fixture.wait_until_paused("leaving").await;
    owner.send_cancellation(None).await;
    cancel.read_response().await;
    assert_eq!(fixture.finish_eval("leaving").await, "cancelled");

    for (first, last) in [("all", "any"), ("any", "all")] {
        let label = |role: &str| format!("{role}-with-{first}-first");
        let all = owner.start_eval(&build_pause_code(&label("all"))).await;
        let any = owner.start_eval(&build_pause_code(&label("any"))).await;
        let never = owner.start_eval("@(promise)").await;
        let both = json!({"all-of": [all], "any-of": [never, any], "await": LONG_AWAIT_MILLIS});
        let mut wait = owner.build_tool_call("await", both).send().await;
        wait.wait_for_head().await;
        fixture.finish_eval(&label(first)).await;
        fixture.finish_eval(&label(last)).await;
        let expected = [(all, "done"), (any, "done"), (never, "running")];
        let expected = BTreeMap::from(expected);
        assert_eq!(wait.read_response().await.get_metadata()["statuses"], json!(expected));
    }
}

#[tokio::test]
async fn a_session_that_ends_under_its_eval_leaves_nothing_behind() {
    let fixture = Fixture::start().await;
    let owner = fixture.connect_client(HANDSHAKE).await;
    let id = owner.start_eval(&format!("{} (def late 1)", build_pause_code("outliving"))).await;
    fixture.wait_until_paused("outliving").await;
    assert_eq!(owner.build_http_request("DELETE").read_response().await.get_status(), 200);
    let refused = owner.build_eval("1").read_response().await;
    assert_eq!(refused.get_status(), 404);
    assert_contains(&refused.0, "Initialize another");
    assert_eq!(fixture.finish_eval("outliving").await, "done");

    // The DELETE and the eval reach the server together, in either order.
    for round in 0..60 {
        let mut caller = McpClient::new(&fixture.host.url, HANDSHAKE);
        let initialized = caller.build_initialize().read_response().await;
        caller.transport = initialized.get_header("mcp-session-id").map(str::to_owned);
        let mut requests =
            [caller.build_eval("(def early 1)"), caller.build_http_request("DELETE")];
        requests.rotate_left(round % 2);
        let [mut first, mut second] = [
            fixture.open_authenticated_connection().await,
            fixture.open_authenticated_connection().await,
        ];
        first.write(&requests[0].to_bytes()).await;
        second.write(&requests[1].to_bytes()).await;
        tokio::join!(first.read_response(), second.read_response());
    }

    let own = fixture.observer.get_session();
    assert_eq!(
        fixture.observer.eval_value("(map :session (__r/sessions))").await,
        format!("(\"{own}\")")
    );
    let scratches = r#"(filter #(.startsWith (str %) "fusee.scratch.s") (all-ns))"#;
    fixture.observer.wait_until(&format!("(= [*ns*] {scratches})")).await;
    let successor = fixture.connect_stateless().await;
    for _ in 0..10 * CAPACITY {
        McpClient { session: "new".to_owned(), ..successor.clone() }.run_small_evals(1).await;
    }
    assert_eq!(fixture.get_status(id).await, "evicted");
}
