//! The audit log.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use fusee::protocol::control::VERSION;
use futures::future::join_all;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};

use crate::mcp_client::{McpClient, STATELESS};
use crate::support::{Host, Launch, assert_contains, assert_lacks, find_token, wait_until};

const CLIENT_COUNT: usize = 16;

fn get_log_path(host: &Host) -> PathBuf {
    host.get_directory().join("audit.jsonl")
}

/// Returns the records, each of which must be a complete line with the common keys.
fn read_records(host: &Host) -> Vec<Value> {
    let log = fs::read_to_string(get_log_path(host)).unwrap();
    assert!(log.is_empty() || log.ends_with('\n'));
    let parse_record = |line| {
        let record: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("{line:.500}"));
        assert_eq!(record["version"], 1);
        humantime::parse_rfc3339(record["at"].as_str().unwrap()).unwrap();
        assert!(["event", "id", "session", "peer"].iter().all(|key| record.get(key).is_some()));
        record
    };
    log.lines().map(parse_record).collect()
}

/// Sends each kind of call, and returns the events that the client's session should have logged.
async fn send_calls(host: &Host, index: usize) -> (String, Vec<Value>) {
    let client = host.connect_client().await;
    let mut expected = Vec::new();
    for round in 0..5 {
        let code = format!("(str \"private\" \"-result\") ; {index} {round} \"é\u{2028}\r\n;\\");
        let code = code + &"x".repeat(round * 5_000);
        let id = client.eval(&code).await.get_id();
        expected.push(json!(["eval", id, code]));
        expected.push(json!(["completion", id, "done"]));
    }
    let id = client.start("@(promise)").await;
    client.cancel(id, false).await;
    client.call("eval", json!({})).await;
    expected.push(json!(["eval", id, "@(promise)"]));
    expected.push(json!(["cancel", id, false]));
    expected.push(json!(["completion", id, "cancelled"]));
    expected.push(json!(["refused", null, 1]));
    (client.get_session(), expected)
}

#[tokio::test]
async fn each_event_of_concurrent_clients_is_one_line() {
    let launch = Launch::new().file("audit.jsonl", "").option("audit-log", "audit.jsonl");
    let host = &launch.start().await;
    assert_eq!(fs::metadata(get_log_path(host)).unwrap().permissions().mode() & 0o777, 0o600);

    let expected = join_all((0..CLIENT_COUNT).map(|index| send_calls(host, index))).await;
    let mut actual = BTreeMap::<String, Vec<Value>>::new();
    for record in read_records(host) {
        assert!(record["peer"].as_str().unwrap().starts_with("127.0.0.1:"));
        let detail = ["code", "status", "force", "count"].iter().find_map(|key| record.get(key));
        let events = actual.entry(record["session"].as_str().unwrap().to_owned()).or_default();
        events.push(json!([record["event"], record["id"], detail]));
    }
    assert!(actual == BTreeMap::from_iter(expected), "{:.3000}", json!(actual).to_string());
    let log = fs::read_to_string(get_log_path(host)).unwrap();
    assert_lacks(&log, "private-result");
    let token = find_token(&host.url).unwrap();

    // After the file is rotated, a new one is created.
    fs::rename(get_log_path(host), host.get_directory().join("audit.1")).unwrap();
    let client = McpClient::new(&host.url, STATELESS);
    client.build_http_request("POST").body("{").read_response().await;
    for _ in 0..50 {
        client.build_eval("1").header("authorization", "Bearer guess").read_response().await;
    }
    let summarize = |record: &Value| format!("{} {}", record["reason"], record["count"]);
    let list_refusals = || Vec::from_iter(read_records(host).iter().skip(1).map(summarize));
    assert_eq!(read_records(host)[0]["reason"], "HTTP 400 Bad Request");
    assert_eq!(list_refusals(), ["\"unauthenticated\" 1"]);

    // Closing the endpoint writes the remainder of the minute's refusals.
    let stop = json!({"version": VERSION, "command": {"stop": {"revert": false}}}).to_string();
    client.build_eval(&format!("(fusee.jvm.boot.Control/sendJson {stop:?})")).read_response().await;
    assert_contains(&list_refusals().join("\n"), "\"unauthenticated\" 49");
    let log = log + &fs::read_to_string(get_log_path(host)).unwrap();
    assert_lacks(&log, &token);
    assert_lacks(&log, "guess");
}

#[tokio::test]
async fn an_eval_runs_only_if_its_line_was_written() {
    let launch = Launch::new().file("ran/.keep", "").option("audit-log", "audit.jsonl");
    let mut host = launch.start().await;
    let client = host.connect_client().await;
    let build_code = |name: &str| format!("(spit \"ran/{name}\" \"\")");
    client.eval_value(&format!("1 ;{}", "x".repeat(100_000))).await;
    let blocked_id = client.start("@(promise)").await;

    // The file size limit stands in for a full disk: first with no space, then with some.
    let unlimited = getrlimit(Resource::Fsize);
    let pid = Some(Pid::from_child(&host.process));
    let log_bytes = fs::metadata(get_log_path(&host)).unwrap().len();
    for free_bytes in [0, 30] {
        let limit = Rlimit { current: Some(log_bytes + free_bytes), ..unlimited };
        prlimit(pid, Resource::Fsize, limit).unwrap();
        let refused = client.eval(&build_code("refused")).await;
        assert!(refused.is_error);
        assert_contains(&refused.text, "Nothing ran: cannot write the audit log");
        assert_eq!(fs::metadata(get_log_path(&host)).unwrap().len(), log_bytes);
    }
    assert_eq!(client.cancel(blocked_id, false).await, "cancelled");
    prlimit(pid, Resource::Fsize, unlimited).unwrap();
    assert_eq!(client.eval(&build_code("recovered")).await.get_id(), blocked_id + 1);

    // The JVM is killed while clients send evals.
    let (url, ran_directory) = (host.url.clone(), host.get_directory().join("ran"));
    let list_ran = || {
        let names = fs::read_dir(&ran_directory).unwrap().map(|file| file.unwrap().file_name());
        Vec::from_iter(names.map(|name| name.into_string().unwrap()).filter(|name| name != ".keep"))
    };
    let send_evals = async |index| {
        let sender = McpClient::new(&url, STATELESS);
        for round in 0..u32::MAX {
            sender.build_eval(&build_code(&format!("{index}-{round}"))).read_response().await;
        }
    };
    tokio::select! {
        _ = join_all((0..CLIENT_COUNT).map(send_evals)) => unreachable!(),
        () = wait_until("100 evals have run", async || (list_ran().len() > 100).then_some(())) => {}
    }
    host.process.kill().unwrap();
    host.wait_for_exit().await;
    // The kernel can end a write at a page boundary. That line's eval has not run.
    let log = fs::read_to_string(get_log_path(&host)).unwrap();
    fs::write(get_log_path(&host), &log[..=log.rfind('\n').unwrap()]).unwrap();
    let records = read_records(&host);
    let logged = BTreeSet::from_iter(records.iter().filter_map(|record| record["code"].as_str()));
    for name in list_ran() {
        assert!(name != "refused" && logged.contains(build_code(&name).as_str()), "{name}");
    }
}

#[tokio::test]
async fn a_partial_last_line_does_not_corrupt_the_next_record() {
    let launch = Launch::new().file("audit.jsonl", "{\"version").option("audit-log", "audit.jsonl");
    let host = launch.start().await;
    host.connect_client().await.eval_value("(+ 1 2)").await;
    let log = fs::read_to_string(get_log_path(&host)).unwrap();
    let record: Value = serde_json::from_str(log.lines().nth(1).unwrap()).unwrap();
    assert_eq!(record["code"], "(+ 1 2)");
}
