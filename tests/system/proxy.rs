use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Client, Revision, wait_until};
use crate::workspace::{Process, RunCommand, Workspace, is_running, occupy_port};

/// Starts nginx on the configuration that the docs show, with only its ports changed.
async fn start_nginx(workspace: &Workspace, billing: &str, search: &str) -> (Process, String) {
    let (_, page) = include_str!("../../docs/usage/proxy.md").split_once("```nginx\n").unwrap();
    let (shown, _) = page.split_once("```").unwrap();
    let port = |url: &str| format!(":{}/", reqwest::Url::parse(url).unwrap().port().unwrap());
    let shown = shown.replace(":7901/", &port(billing)).replace(":7902/", &port(search));
    let directories = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let directories = directories.map(|name| format!("{name}_temp_path {name};")).concat();
    std::fs::set_permissions(workspace.resolve_path(""), PermissionsExt::from_mode(0o755)).unwrap();
    // nginx cannot pick a port, and another process may take the one picked for it.
    for _ in 0..5 {
        let (_, front) = occupy_port();
        let server = shown.replace(":8080;", &format!(":{front};"));
        let configuration = format!(
            "daemon off; pid nginx.pid; events {{}} http {{ access_log off; {directories} {server} }}"
        );
        workspace.write("nginx.conf", configuration);
        let mut command = workspace.build_command("/usr/sbin/nginx");
        let nginx = command
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(workspace.resolve_path(""))
            .start();
        let settled = async || {
            (workspace.resolve_path("nginx.pid").exists() || !is_running(&nginx.get_pid()))
                .then_some(())
        };
        wait_until("nginx listens or ends", settled).await;
        if is_running(&nginx.get_pid()) {
            TcpStream::connect(format!("127.0.0.1:{front}")).unwrap();
            return (nginx, format!("http://127.0.0.1:{front}"));
        }
        eprintln!("{}", nginx.read_stderr());
    }
    panic!("nginx did not start");
}

#[tokio::test]
async fn two_jvms_are_reached_through_nginx_each_with_its_own_token() {
    let workspace = Workspace::with_plain_name();
    let [billing, search] = ["billing", "search"].map(|name| {
        workspace.write(name, format!("{name}-token\n"));
        workspace
            .build_serve_command(&[
                "--port",
                "0",
                "--token-file",
                name,
                &format!("-J-Dname={name}"),
            ])
            .start()
    });
    let (_nginx, front) =
        start_nginx(&workspace, &billing.wait_for_url().await, &search.wait_for_url().await).await;

    for (name, other, revision) in
        [("billing", "search", Revision::Handshake), ("search", "billing", Revision::Stateless)]
    {
        let url = format!("{front}/{name}/mcp");
        let client = Client::with_token(&url, revision, Some(&format!("{name}-token"))).await;
        let large =
            format!("(def latch (promise)) {} (System/getProperty \"name\")", " ".repeat(2 << 20));
        assert_eq!(client.eval_value(&large).await, format!("{name:?}"));
        // The eval ends only once its output has come through, so buffering would hang it.
        let (result, _) =
            tokio::join!(client.eval("(.println System/out (str :waiting)) @latch"), async {
                let is_expected = |(_, message): &(_, String)| message == ":waiting\n";
                wait_until("progress arrives", async || {
                    client.list_progress().into_iter().find(is_expected)
                })
                .await;
                client.eval_value("(deliver latch :opened) nil").await
            });
        assert_eq!(result.metadata["value"], ":opened");

        workspace.build_fusee_command(&["eval", "1", "--url", &url]).expect_failure("401").await;
        workspace
            .build_fusee_command(&["eval", "1", "--url", &url, "--token-file", other])
            .expect_failure("token is wrong")
            .await;
        assert_eq!(
            workspace
                .build_fusee_command(&["eval", "1", "--url", &url, "--token-file", name])
                .expect_success()
                .await,
            "1\n"
        );
    }
}
