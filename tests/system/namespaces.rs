//! JVMs of this user with another network, or with a noexec file system.

use std::process::Command;

use serde_json::json;

use crate::support::{Launch, assert_contains, get_java_path};
use crate::workspace::{FUSEE, IDLE_MAIN, JVM_OPTIONS, RunCommand, Workspace};

#[tokio::test]
async fn an_address_in_another_network_namespace_is_not_taken_for_one_here() {
    let script = "PATH=$PATH:/usr/sbin ip link set lo up && exec \"$@\"";
    let isolate = ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh"];
    let (workspace, host) = (Workspace::new(), Launch::new().wrapper(&isolate).start().await);
    assert_contains(&workspace.build_fusee_command(&["ps"]).expect_success().await, &host.url);
    let mut eval = workspace.build_fusee_command(&["eval", "1"]);
    eval.env("FUSEE_HOME", host.get_state_directory()).expect_failure("no endpoint is open").await;
    workspace
        .build_fusee_command(&["token", "--url", &host.url])
        .expect_failure("no JVM of this user")
        .await;
}

#[tokio::test]
async fn a_tailnet_bind_admits_its_token_alone() {
    let script = "PATH=$PATH:/usr/sbin; ip link set lo up && ip address add 10.1.2.3/32 dev lo \
                  && ip address add 100.101.102.103/32 dev lo && exec \"$@\"";
    let isolate = ["unshare", "--net", "sh", "-c", script, "sh"];
    let host = Launch::new().wrapper(&isolate).option("bind", "tailnet").start().await;
    assert!(host.url.starts_with("http://100.101.102.103:"), "{}", host.url);

    let evaluate = |authorization: &str| {
        let parameters = json!({"name": "eval", "arguments": {"code": "(+ 1 2)", "await": 60_000}});
        let message =
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters});
        let mut curl = Command::new("nsenter");
        curl.args(["--target", &host.process.id().to_string(), "--net", "curl", "--noproxy", "*"]);
        curl.args(["--include", "--header", "accept: application/json, text/event-stream"]);
        curl.args(["--header", authorization, "--json", &message.to_string(), &host.url]);
        String::from_utf8(curl.output().unwrap().stdout).unwrap()
    };
    assert_contains(&evaluate("authorization:"), "HTTP/1.1 401");
    assert_contains(&evaluate("authorization: Bearer wrong"), "HTTP/1.1 401");
    let token_file = host.get_state_directory().join(format!("{}.token", host.process.id()));
    let token = std::fs::read_to_string(token_file).unwrap();
    assert_contains(&evaluate(&format!("authorization: Bearer {token}")), r#""value":"3""#);
}

/// Returns a command that runs its arguments with the workspace's FUSEE_HOME mounted noexec.
fn mount_noexec(workspace: &Workspace) -> Command {
    let script =
        r#"mkdir -p fusee-home; mount -t tmpfs -o noexec,mode=700 tmpfs fusee-home; exec "$@""#;
    let mut command = workspace.build_command("unshare");
    command.args(["--mount", "sh", "-ec", script, "sh"]);
    command
}

#[tokio::test]
async fn a_noexec_directory_is_reported_with_a_remedy_that_needs_no_restart() {
    let workspace = Workspace::new();
    let remedy = "mounted noexec. Set FUSEE_HOME";
    mount_noexec(&workspace).args([FUSEE, "serve", "--port", "0"]).expect_failure(remedy).await;
    mount_noexec(&workspace)
        .args([FUSEE, "run", "--port", "0", "true"])
        .expect_failure(remedy)
        .await;

    let mut command = mount_noexec(&workspace);
    command.arg(get_java_path()).args(JVM_OPTIONS).args(["-cp", &workspace.classpath]);
    let jvm = command.args(IDLE_MAIN).start();
    jvm.wait_for_line(":ready").await;
    workspace
        .build_fusee_command(&["attach", &jvm.get_pid(), "--port", "0"])
        .expect_failure(remedy)
        .await;
    let other = Workspace::new();
    let url = other.attach(&jvm.get_pid()).await;
    assert_eq!(
        other.build_fusee_command(&["eval", "--url", &url, "(+ 1 2)"]).expect_success().await,
        "3\n"
    );
}
