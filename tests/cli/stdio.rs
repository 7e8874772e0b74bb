//! `fusee stdio --url` and `fusee serve --stdio`.

use std::process::Stdio;

use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::stdio_client::{
    build_eval, build_initialize, read_messages, send_line, wait_for_response, wait_for_value,
};
use crate::support::{Host, assert_contains, wait_until};
use crate::workspace::{RunCommand, Workspace, is_running};

#[tokio::test]
async fn nothing_but_mcp_reaches_stdout_and_the_jvm_ends_with_the_server() {
    let workspace = Workspace::new();
    let noisy = r#"(println :out) (.println System/out "system")
        (.write (java.io.FileOutputStream. java.io.FileDescriptor/out) (.getBytes "raw\n"))
        (.waitFor (.start (.inheritIO (ProcessBuilder. ["echo" "child"]))))
        (assert (= -1 (.read System/in)))
        (.pid (java.lang.ProcessHandle/current))"#;
    for signal in [None, Some(Signal::TERM), Some(Signal::KILL)] {
        let mut server = workspace.build_serve_command(&["--stdio", "-J-Xlog:gc"]).start();
        send_line(&mut server, build_initialize());
        send_line(&mut server, build_eval(1, noisy, json!({})));
        let jvm = wait_for_value(&server, 1).await;
        for noise in [":out", "system", "raw", "child", "[gc]"] {
            assert_contains(&server.read_stderr(), noise);
        }
        match signal {
            Some(signal) => server.send_signal(signal),
            None => assert!(server.close_and_wait().await.success()),
        }
        wait_until("the JVM ends", async || (!is_running(&jvm)).then_some(())).await;
        assert!(read_messages(&server).len() >= 2 && server.read_stdout().ends_with('\n'));
    }
}

#[tokio::test]
async fn rmcps_client_evaluates_on_both_revisions() {
    let (workspace, host) = (Workspace::new(), Host::start().await);
    let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
    for lifecycle in
        [ClientLifecycleMode::Initialize, ClientLifecycleMode::Discover { preferred_versions }]
    {
        let mut server = tokio::process::Command::from(
            workspace.build_fusee_command(&["stdio", "--url", &host.url]),
        );
        let mut server =
            server.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let pipes = (server.stdout.take().unwrap(), server.stdin.take().unwrap());
        let client = ().serve_with_lifecycle(pipes, lifecycle).await.unwrap();
        assert_eq!(client.list_all_tools().await.unwrap().len(), 3);
        let Value::Object(arguments) = json!({"code": "(* 6 7)", "await": 90000}) else {
            unreachable!()
        };
        let result =
            client.call_tool(CallToolRequestParams::new("eval").with_arguments(arguments)).await;
        assert_eq!(json!(result.unwrap().meta)["fusee/result"]["value"], "42");
        client.cancel().await.unwrap();
        assert!(server.wait().await.unwrap().success());
    }
}

#[tokio::test]
async fn progress_and_cancellation_pass_through_on_both_revisions() {
    let (workspace, host) = (Workspace::new(), Host::start().await);
    let observer = host.connect_client().await;
    let stateless = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "0"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let cancel = |id: u64| json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}});
    for (opening, meta) in [(build_initialize().to_string(), json!({})), (String::new(), stateless)]
    {
        let mut server = workspace.build_fusee_command(&["stdio", "--url", &host.url]).start();
        send_line(&mut server, opening);
        send_line(
            &mut server,
            build_eval(1, r#"(.println System/out ":begun") @(promise)"#, meta.clone()),
        );
        let is_progress = |message: &Value| message["params"]["message"] == ":begun\n";
        wait_until("progress arrives", async || {
            read_messages(&server).into_iter().find(is_progress)
        })
        .await;
        send_line(&mut server, cancel(1));
        // This notice is on its way before its request has been admitted.
        send_line(
            &mut server,
            format!("{}\n{}", build_eval(2, "@(promise)", meta.clone()), cancel(2)),
        );
        send_line(&mut server, build_eval(3, ":after", meta));
        assert_eq!(wait_for_value(&server, 3).await, ":after");
        assert!(server.close_and_wait().await.success());
        observer.wait_until("(= 1 (count (filter (comp #{:running} :status) (evals))))").await;
        assert!(
            read_messages(&server).iter().all(|message| message["id"] != 1 && message["id"] != 2)
        );
    }
}

#[tokio::test]
async fn bad_lines_and_a_lost_endpoint_are_answered_as_errors() {
    let (workspace, host) = (Workspace::new(), Host::start().await);
    let mut server = workspace.build_fusee_command(&["stdio", "--url", &host.url]).start();
    send_line(&mut server, format!("\u{feff}{}\r", build_initialize()));
    send_line(&mut server, "{oops");
    send_line(&mut server, build_eval(1, &" ".repeat(5 << 20), json!({})));
    assert_contains(
        wait_for_response(&server, 1).await["error"]["message"].as_str().unwrap(),
        "4 MiB",
    );
    assert_eq!(read_messages(&server)[1]["error"]["code"], -32700);
    send_line(&mut server, build_eval(2, "(println :begun) @(promise)", json!({})));
    server.wait_for_line(":begun").await;
    drop(host);
    assert_contains(
        wait_for_response(&server, 2).await["error"]["message"].as_str().unwrap(),
        "has exited",
    );
}
