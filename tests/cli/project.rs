//! `fusee stdio` without `--url`.

use std::fs;
use std::time::Duration;

use fusee::platform::endpoint_record;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::stdio_client::StdioClient;
use crate::support::{assert_contains, assert_lacks, get_java_path, wait_until};
use crate::workspace::{RunCommand, Workspace, is_running};

async fn wait_for_exit(pid: &str) {
    wait_until("the JVM exits", async || (!is_running(pid)).then_some(())).await;
}

#[tokio::test]
async fn a_jvm_is_started_at_the_first_call_and_an_endpoint_elsewhere_is_only_listed() {
    let workspace = Workspace::new();
    fs::create_dir(workspace.resolve_path("other")).unwrap();
    let other = workspace
        .build_serve_command(&["--port", "0"])
        .current_dir(workspace.resolve_path("other"))
        .start();
    let mut client = StdioClient::start(&mut workspace.build_fusee_command(&["stdio"])).await;
    let tools = client.request("tools/list", json!({})).await["result"]["tools"].take();
    let get_type = |tool: &Value| tool["inputSchema"]["properties"]["jvm"]["type"].clone();
    assert_eq!(Vec::from_iter(tools.as_array().unwrap().iter().map(get_type)), ["integer"; 3]);
    assert_eq!(client.server.read_stderr(), "", "no JVM has started");

    other.wait_for_url().await;
    let (first_pid, text) = client.get_pid(Value::Null).await;
    assert_contains(&text, &format!(";; started JVM {first_pid} "));
    assert_contains(&text, &format!(";; also running — JVM {} ", other.get_pid()));
    let text = client.call("eval", json!({"code": "(def x 1)", "await": 90000})).await;
    assert_lacks(&text, "JVM");

    kill_process(Pid::from_raw(first_pid.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    let read_record =
        || endpoint_record::read(&workspace.resolve_path("fusee-home"), first_pid.parse().unwrap());
    wait_until("the record is unlocked", async || read_record().is_none().then_some(())).await;
    let text = client.call("cancel", json!({"ids": [1]})).await;
    assert!(text.starts_with("Nothing was run") && text.contains("ids are void"), "{text}");
    let (second_pid, _) = client.get_pid(Value::Null).await;
    assert_contains(&text, &format!(";; started JVM {second_pid} "));

    assert_eq!(client.get_pid(other.get_pid().into()).await.0, other.get_pid());
    assert!(client.server.close_and_wait().await.success());
    wait_for_exit(&second_pid).await;
    assert!(is_running(&other.get_pid()));
}

#[tokio::test]
async fn the_projects_jvm_is_attached_to_chosen_and_followed_across_a_restart() {
    let workspace = Workspace::new_unprivileged();
    let mut web = workspace.start_clojure(&[]).await;
    let mut client = StdioClient::start(&mut workspace.build_fusee_command(&["stdio"])).await;
    let (pid, text) = client.get_pid(Value::Null).await;
    assert_eq!(pid, web.get_pid(), "{text}");
    assert_contains(&text, &format!(";; attached to JVM {pid} (clojure.main) in "));

    // An open endpoint takes precedence over a JVM that has none.
    let worker = workspace.start_clojure(&[]).await;
    let announcement = format!(";; also running — JVM {} ", worker.get_pid());
    wait_until("a JVM that started later is announced", async || {
        tokio::time::sleep(Duration::from_millis(200)).await;
        client.get_pid(Value::Null).await.1.contains(&announcement).then_some(())
    })
    .await;
    let mut client = StdioClient::start(&mut workspace.build_fusee_command(&["stdio"])).await;
    let (pid, text) = client.get_pid(Value::Null).await;
    assert_eq!(pid, web.get_pid());
    assert_contains(&text, &announcement);
    assert_eq!(client.get_pid(worker.get_pid().into()).await.0, worker.get_pid());
    assert_contains(
        &client.get_pid(Value::Null).await.1,
        &format!(";; using JVM {} ", worker.get_pid()),
    );

    let mut client = StdioClient::start(&mut workspace.build_fusee_command(&["stdio"])).await;
    let text = client.call("eval", json!({"code": "(spit \"ran\" 1)"})).await;
    assert_contains(&text, "Nothing was run: several JVMs run in");
    assert!(text.contains(&web.get_pid()) && text.contains(&worker.get_pid()), "{text}");
    assert!(!workspace.resolve_path("ran").exists());
    assert_contains(&client.get_pid(1.into()).await.1, "`jvm` 1 is not a running JVM");
    assert_contains(&client.get_pid("web".into()).await.1, "`jvm` must be a process id");
    assert_eq!(client.get_pid(web.child.id().into()).await.0, web.get_pid());

    workspace.build_fusee_command(&["detach", &web.get_pid()]).expect_success().await;
    assert_contains(&client.get_pid(Value::Null).await.1, "was closed");
    web.close_and_wait().await;
    assert_contains(&client.get_pid(Value::Null).await.1, "has exited");
    let web = workspace.start_clojure(&[]).await;
    let (pid, text) = client.get_pid(Value::Null).await;
    assert_eq!(pid, web.get_pid(), "{text}");
    assert_contains(&text, "ids are void");
}

#[tokio::test]
async fn a_failure_to_start_reaches_the_model() {
    let workspace = Workspace::new();
    workspace.write("deps.edn", "{:paths [\"src\"]\n :deps {}\n");
    fs::create_dir(workspace.resolve_path("bin")).unwrap();
    std::os::unix::fs::symlink(
        which::which(get_java_path()).unwrap(),
        workspace.resolve_path("bin/java"),
    )
    .unwrap();
    let mut command = workspace.build_fusee_command(&["stdio"]);
    let mut client = StdioClient::start(command.env("PATH", workspace.resolve_path("bin"))).await;
    let (_, text) = client.get_pid(Value::Null).await;
    assert_contains(&text, "deps.edn has a syntax error: EOF while reading, starting at line 1");

    let workspace = Workspace::new();
    let mut command = workspace.build_fusee_command(&["stdio"]);
    let mut client = StdioClient::start(command.env("JAVA_TOOL_OPTIONS", "-XX:+NoSuchFlag")).await;
    assert_contains(&client.get_pid(Value::Null).await.1, "Unrecognized VM option 'NoSuchFlag'");
}
