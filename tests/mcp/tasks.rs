//! `background`, and the MCP tasks extension.

use serde_json::{Value, json};

use crate::fixture::{CAPACITY, Fixture, build_pause_code};
use crate::http::Request;
use crate::mcp_client::{HANDSHAKE, McpClient, STATELESS};
use crate::support::{assert_contains, wait_until};

fn enable_tasks(caller: McpClient) -> McpClient {
    McpClient {
        capabilities: json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}),
        ..caller
    }
}

fn build_task_request(caller: &McpClient, method: &str, task: &str) -> Request {
    caller.build_request(method, json!({"taskId": task}))
}

/// Returns the task's id and its eval's id.
async fn create_task(caller: &McpClient, code: &str) -> (String, u64) {
    let created = caller.build_background_eval(code).read_response().await.get_result();
    assert_eq!([&created["resultType"], &created["status"]], ["task", "working"]);
    let task = created["taskId"].as_str().unwrap();
    (task.to_owned(), task.split_once('-').unwrap().0.parse().unwrap())
}

async fn wait_for_task(caller: &McpClient, task: &str) -> Value {
    wait_until("the task ends", async || {
        let found =
            build_task_request(caller, "tasks/get", task).read_response().await.get_result();
        (found["status"] != "working").then_some(found)
    })
    .await
}

#[tokio::test]
async fn a_background_eval_is_a_task_for_a_call_that_declares_them() {
    let fixture = Fixture::start().await;
    for revision in [HANDSHAKE, STATELESS] {
        let plain = fixture
            .connect_client(revision)
            .await
            .build_background_eval("@(promise)")
            .read_response()
            .await;
        assert_eq!(plain.get_metadata()["status"], "running");
    }
    let owner = enable_tasks(fixture.connect_stateless().await);

    let (task, id) =
        create_task(&owner, &format!("(println :working) {}", build_pause_code("task"))).await;
    assert_eq!(fixture.wait_until_paused("task").await, id);
    assert_eq!(
        build_task_request(&owner, "tasks/get", &task).read_response().await.get_result()["status"],
        "working"
    );
    fixture.finish_eval("task").await;
    fixture.assert_undelivered(&owner, id, "done").await;
    for _ in 0..2 {
        let found = wait_for_task(&owner, &task).await;
        let metadata = &found["result"]["_meta"]["fusee/result"];
        assert_eq!(found["status"], "completed");
        assert_eq!([&metadata["value"], &metadata["out"]], [":task", ":working\n"]);
    }
    fixture.assert_delivered(&owner, id).await;
    assert_contains(
        &build_task_request(&owner, "tasks/get", &task).read_response().await.0,
        "evicted",
    );

    let (task, id) = create_task(&owner, "(/ 1 0)").await;
    let found = wait_for_task(&owner, &task).await;
    assert_eq!(
        (&found["status"], &found["result"]["isError"]),
        (&json!("completed"), &json!(true))
    );
    fixture.assert_delivered(&owner, id).await;

    // Clients send a cancellation twice.
    let (task, id) = create_task(&owner, "@(promise)").await;
    for _ in 0..2 {
        build_task_request(&owner, "tasks/cancel", &task).read_response().await.get_result();
    }
    assert_eq!(wait_for_task(&owner, &task).await["status"], "cancelled");
    fixture.assert_delivered(&owner, id).await;

    // A last `tasks/get` that is not written delivers nothing.
    let (task, id) = create_task(&owner, "(user/print-large-output)").await;
    fixture.observer.wait_for_status(id).await;
    let mut cut = build_task_request(&owner, "tasks/get", &task).send().await;
    cut.read_until("\"result\"").await;
    let socket = cut.find_server_socket();
    cut.reset();
    fixture.wait_until_closed(&socket).await;
    assert_eq!(owner.run_small_evals(CAPACITY + 2).await, [(id, "done".to_owned())]);
    assert_eq!(wait_for_task(&owner, &task).await["status"], "completed");
}

#[tokio::test]
async fn after_a_restart_sessions_are_adopted_and_ids_are_void() {
    let (old, new) = tokio::join!(Fixture::start(), Fixture::start());
    let anonymous = |fixture: &Fixture| enable_tasks(McpClient::new(&fixture.host.url, STATELESS));
    let (old_task, old_id) = create_task(&anonymous(&old), ":old").await;
    let (_, id) = create_task(&anonymous(&new), &build_pause_code("new")).await;
    assert_eq!(id, old_id);
    for task in [&old_task, &id.to_string(), &format!("{id}-"), "nonsense"] {
        for method in ["tasks/get", "tasks/cancel"] {
            let error = build_task_request(&anonymous(&new), method, task)
                .read_response()
                .await
                .find_reply()
                .unwrap();
            assert_eq!(error["error"]["code"], -32602);
            assert_contains(error["error"]["message"].as_str().unwrap(), "before a restart");
        }
    }

    let moved = async || {
        let (url, session) = (new.host.url.clone(), "new".to_owned());
        McpClient { url, session, ..old.connect_client(HANDSHAKE).await }
    };
    let refused =
        moved().await.build_tool_call("cancel", json!({"ids": [id]})).read_response().await;
    assert_contains(&refused.get_text(), "Nothing was done");
    assert_eq!(new.finish_eval("new").await, "done");

    let adopted = moved().await;
    assert_contains(
        &adopted.build_eval("(def kept 7)").read_response().await.get_text(),
        "JVM has restarted",
    );
    assert_eq!(adopted.build_eval("kept").read_response().await.get_metadata()["value"], "7");
}
