//! Which endpoint a command chooses, and where its token is sent.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use serde_json::json;

use crate::stdio_client::StdioClient;
use crate::support::{assert_contains, assert_lacks};
use crate::workspace::{RunCommand, Workspace};

/// Listens at `address`, responds 401 to one request, and returns that request's headers.
fn record_one_request(address: &str) -> thread::JoinHandle<String> {
    let listener = TcpListener::bind(address).unwrap();
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: String = lines.take_while(|line| !line.is_empty()).collect();
        let response = "HTTP/1.1 401 Unauthorized\r\nwww-authenticate: Bearer\r\n\
            connection: close\r\ncontent-length: 0\r\n\r\n";
        stream.write_all(response.as_bytes()).unwrap();
        head.to_lowercase()
    })
}

#[tokio::test]
async fn the_endpoint_is_never_guessed_and_its_token_goes_nowhere_else() {
    let workspace = Workspace::new();
    let fusee = |arguments: &[&str]| workspace.build_fusee_command(arguments);
    fusee(&["eval", "1"]).expect_failure("no endpoint is open").await;
    fusee(&["token"]).expect_failure("no endpoint is open").await;
    workspace.write("token", "\u{feff}sesame\r\n");
    let first = workspace.build_serve_command(&["--port", "0"]).start();
    // It is bound again below. Parallel tests get only ephemeral ports, which are higher.
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    let port = (rand::random_range(20_000..30_000)..32_768).find(is_free).unwrap().to_string();
    let second = workspace.build_serve_command(&["--port", &port, "--token-file", "token"]).start();
    let (_, url) = (first.wait_for_url().await, second.wait_for_url().await);
    fusee(&["eval", "1"]).expect_failure("several endpoints are open").await;
    fusee(&["eval", "1"]).env("FUSEE_URL", "").expect_failure("the URL is empty").await;
    assert_eq!(fusee(&["eval", "1"]).env("FUSEE_URL", &url).expect_success().await, "1\n");
    let by_name = url.replace("127.0.0.1", "localhost");
    assert_eq!(fusee(&["eval", "1", "--url", &by_name]).expect_success().await, "1\n");
    assert_eq!(fusee(&["token", "--url", &url]).expect_success().await, "sesame\n");
    assert_eq!(fusee(&["token", "--jvm", &second.get_pid()]).expect_success().await, "sesame\n");
    workspace.write("wrong", "barley");
    fusee(&["eval", "1", "--url", &url, "--token-file", "wrong"])
        .expect_failure("token is wrong")
        .await;
    fusee(&["eval", "1", "--url", &url, "--token-file", "token"]).expect_success().await;
    let mut client = StdioClient::start(&mut fusee(&["stdio", "--url", &url])).await;
    assert_eq!(client.get_pid(json!(null)).await.0, second.get_pid());

    // A killed JVM leaves its record behind, and another process takes its port.
    let stale_record = workspace.resolve_path(&format!("fusee-home/{}.endpoint", second.get_pid()));
    drop(second);
    assert_eq!(fusee(&["eval", "2"]).expect_success().await, "2\n");
    let address = url.trim_start_matches("http://").trim_end_matches("/mcp");
    let foreign_server = record_one_request(address);
    let response =
        client.request("tools/call", json!({"name": "eval", "arguments": {"code": "1"}})).await;
    assert_contains(response["error"]["message"].as_str().unwrap(), "no token was sent");
    assert_lacks(&foreign_server.join().unwrap(), "authorization");

    // After pid reuse, the stale record has the name of a live JVM that holds the library.
    fusee(&["detach", &first.get_pid()]).expect_success().await;
    std::fs::rename(
        stale_record,
        workspace.resolve_path(&format!("fusee-home/{}.endpoint", first.get_pid())),
    )
    .unwrap();
    let foreign_server = record_one_request(address);
    fusee(&["eval", "1", "--url", &url]).expect_failure("401").await;
    assert_lacks(&foreign_server.join().unwrap(), "authorization");
    fusee(&["token", "--url", &url]).expect_failure("no JVM of this user listens").await;

    let restarted =
        workspace.build_serve_command(&["--port", address.rsplit(':').next().unwrap()]).start();
    restarted.wait_for_url().await;
    let (pid, text) = client.get_pid(json!(null)).await;
    assert_eq!(pid, restarted.get_pid());
    assert_contains(&text, "ids are void");
}
