//! Watches and redefinitions across `fusee attach` and `fusee detach`.

#[allow(dead_code, reason = "each test binary uses its own part")]
#[path = "../toolkit/watching/depot.rs"]
mod depot;

use std::fs;

use serde_json::Value;

use crate::support::{Client, Revision, assert_contains, assert_lacks, get_java_path};
use crate::workspace::{JVM_OPTIONS, Process, RunCommand, Workspace};

async fn start_host(workspace: &Workspace, classpath: &str, arguments: &[&str]) -> Process {
    let mut command = workspace.build_command(get_java_path());
    let host = command.args(JVM_OPTIONS).args(["-cp", classpath]).args(arguments).start();
    host.wait_for_line("ready").await;
    host
}

async fn attach(workspace: &Workspace, host: &Process) -> Client {
    let arguments = ["attach", &host.get_pid(), "--port", "0", "--audit-log", "audit.jsonl"];
    let url = workspace.build_fusee_command(&arguments).expect_success().await;
    Client::connect(url.trim(), Revision::Stateless).await
}

/// Returns what `fusee detach` printed.
async fn detach(workspace: &Workspace, host: &Process, options: &[&str]) -> String {
    let mut command =
        workspace.build_fusee_command(&["detach", &host.get_pid()]).args(options).start();
    assert!(command.close_and_wait().await.success(), "{}", command.read_output());
    command.read_output()
}

#[tokio::test]
async fn detach_ends_watches_and_lists_or_reverts_redefinitions() {
    let workspace = &Workspace::new();
    let classpath = format!("{}:{}", depot::CLASSES.display(), workspace.classpath);
    let main = "(require 'depot.web) (depot.web/start-traffic!) (println 'ready) (.read System/in)";
    let host = &start_host(workspace, &classpath, &["clojure.main", "-e", main]).await;

    let client = attach(workspace, host).await;
    client.eval_value("(__r/watch! 'depot.web/handle)").await;
    client.eval_value("(in-ns 'depot.web) (defn discount [amount] :redefined)").await;
    client.wait_until("(= :redefined (:value (peek (__r/calls 'handle))))").await;
    assert_contains(&client.eval("(__r/source 'discount)").await.text, ":redefined");
    assert_contains(&detach(workspace, host, &[]).await, "definition of depot.web/discount");

    let client = attach(workspace, host).await;
    let count_calls = "(:seen (meta (__r/calls 'depot.web/handle)))";
    let ended = client.eval(count_calls).await;
    assert_contains(&ended.text, "no longer recording: the endpoint was closed");
    assert_eq!(client.eval_value("(depot.web/handle 100)").await, ":redefined");
    assert_eq!(ended.metadata["value"], client.eval_value(count_calls).await);
    let second_attach = ["attach", &host.get_pid(), "--audit-log", "other.jsonl"];
    workspace
        .build_fusee_command(&second_attach)
        .expect_failure("--audit-log was not applied")
        .await;
    assert_contains(&detach(workspace, host, &[]).await, "definition of depot.web/discount");
    let reverted = detach(workspace, host, &["--revert"]).await;
    assert_contains(&reverted, "the definitions that evals changed are restored\n");
    assert_lacks(&reverted, "depot.web/discount");

    let client = attach(workspace, host).await;
    assert_eq!(client.eval_value("[(depot.web/handle 100) (__r/list-changes)]").await, "[90 []]");
    assert_contains(&client.eval_error("(__r/source 'depot.web/discount)").await, "no source");

    let audit_log = fs::read_to_string(workspace.resolve_path("audit.jsonl")).unwrap();
    let records = audit_log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let host_changes: Vec<_> = records
        .filter(|record| record["target"].is_string())
        .map(|record| format!("{} {} {}", record["id"], record["event"], record["target"]))
        .collect();
    assert_eq!(
        host_changes,
        [r#"1 "watch" "depot.web/handle""#, r#"2 "redefinition" "depot.web/discount""#]
    );
}

#[tokio::test]
async fn java_methods_are_watched_in_a_host_with_no_clojure() {
    let workspace = &Workspace::new();
    let host = &start_host(workspace, depot::CLASSES.to_str().unwrap(), &["depot.Ledger"]).await;
    let client = attach(workspace, host).await;
    client
        .eval_value(
            "(__r/watch! 'depot.Ledger/post {:when :caught :stack? true})
             (__r/watch! 'depot.Ledger/new {:line 28})
             (__r/watch! NumberFormatException)",
        )
        .await;
    let targets = "'[depot.Ledger/post depot.Ledger/new NumberFormatException]";
    client.wait_until(&format!("(every? (comp seq __r/calls) {targets})")).await;
    let summary = format!(
        "(let [[post constructor exception] (map (comp first __r/calls) {targets})]
           [(:args post) (:value post) (map class (:caught post)) (:sym (first (:stack post)))
            (:locals constructor) (:thread exception)])"
    );
    let expected = r#"[["x"] -1 (java.lang.NumberFormatException) depot.Ledger/lambda$main$0 {opening 5} "traffic"]"#;
    assert_eq!(client.eval_value(&summary).await, expected);
}
