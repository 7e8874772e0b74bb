//! Clients that send invalid or oversized requests, or stall.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::fixture::{Fixture, build_pause_code};
use crate::http::Request;
use crate::mcp_client::{HANDSHAKE, McpClient, STATELESS};
use crate::support::assert_contains;

const MEBIBYTE: usize = 1024 * 1024;

async fn assert_refused(request: Request, status: u16, expected_text: &str) {
    let response = request.read_response().await;
    assert_eq!(response.get_status(), status, "{expected_text}: {:.500}", response.0);
    assert_contains(&response.0, expected_text);
}

/// Returns an eval whose unknown argument is this JSON.
fn build_eval_with_extra(caller: &McpClient, extra: &str) -> Request {
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"eval","arguments":{"code":"1","extra":EXTRA}}}"#;
    caller.build_http_request("POST").body(call.replace("EXTRA", extra))
}

#[tokio::test]
async fn a_bad_body_is_refused_and_harms_nothing() {
    let fixture = Fixture::start().await;
    let caller = fixture.connect_client(HANDSHAKE).await;
    let post = |body: &[u8]| caller.build_http_request("POST").body(body);

    for body in [&b""[..], b"{", b"{\"id\":1,}", b"\xff\xfe", b"{\"method\":\"\xff\"}", b"{} {}"] {
        assert_refused(post(body), 400, "-32700").await;
    }
    for body in ["7", "null", "{}", "[]", r#"{"method":7}"#, r#"{"jsonrpc":"2.0","id":1}"#] {
        assert_refused(post(body.as_bytes()), 400, "-32600").await;
    }
    assert_refused(caller.build_eval("1").header("content-type", "text/plain"), 415, "json").await;
    assert_refused(caller.build_eval("1").header("content-length", "many"), 400, "").await;
    assert_refused(caller.build_eval("1").header("padding", "x".repeat(MEBIBYTE)), 431, "").await;

    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    for depth in [62, 127, 1_000_000] {
        assert_refused(build_eval_with_extra(&caller, &nested(depth)), 400, "nested").await;
    }
    assert_refused(
        build_eval_with_extra(&caller, &format!("[{}0]", "0,".repeat(MEBIBYTE))),
        400,
        "values",
    )
    .await;
    // The deepest and the widest that get through are merely bad arguments.
    for extra in [nested(61), format!("[{}0]", "0,".repeat(20_000))] {
        assert_contains(
            &build_eval_with_extra(&caller, &extra).read_response().await.get_text(),
            "extra",
        );
    }

    // Brackets and quotes within a string are no structure.
    let counting =
        |length| caller.build_eval(&format!("(count \"\\\\\\\"{}\")", "[".repeat(length)));
    assert_eq!(counting(30_000).read_response().await.get_metadata()["value"], "30002");
    let padded = |length: usize| {
        let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"}).to_string();
        post((" ".repeat(length - ping.len()) + &ping).as_bytes())
    };
    assert_eq!(padded(4 * MEBIBYTE).read_response().await.get_result(), json!({}));
    for length in [4 * MEBIBYTE + 1, 40 * MEBIBYTE] {
        assert_refused(padded(length), 413, "load-file").await;
    }
    assert_refused(post(b"").header("content-length", 1_u64 << 40), 413, "load-file").await;
    let chunk = format!("{MEBIBYTE:x}\r\n{}\r\n", " ".repeat(MEBIBYTE));
    let endless = post(chunk.repeat(5).as_bytes()).remove_header("content-length");
    assert_refused(endless.header("transfer-encoding", "chunked"), 413, "load-file").await;

    // A response announces that the connection will close, or else the connection stays usable.
    let keep_alive = |request: Request| request.remove_header("connection");
    for target in ["/mcp", "/probe", "/elsewhere"] {
        let oversized = keep_alive(padded(5_000_000)).target(target).read_response().await;
        assert_eq!(
            (oversized.get_status(), oversized.get_header("connection")),
            (413, Some("close"))
        );
        let mut connection = keep_alive(padded(3_000_000)).target(target).send().await;
        connection.write(&caller.build_eval(":second").to_bytes()).await;
        assert_contains(&connection.read_response().await.0, r#""value":":second""#);
    }

    assert_eq!(caller.build_eval("(+ 1 2)").read_response().await.get_metadata()["value"], "3");
}

#[tokio::test]
async fn silent_connections_cannot_use_up_the_hosts_descriptors() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let fixture = Fixture::start().await;
    let owner = fixture.connect_stateless().await;
    let waiting = owner.build_eval(&build_pause_code("admitted")).send().await;
    fixture.wait_until_paused("admitted").await;

    let mut silent = Vec::new();
    for _ in 0..800 {
        silent.push(owner.build_http_request("POST").send_part(0).await);
    }
    assert_eq!(owner.build_eval("(+ 1 2)").read_response().await.get_metadata()["value"], "3");
    assert!(fixture.list_descriptors().len() < 600, "{}", fixture.list_descriptors().len());
    fixture.resume_eval("admitted").await;
    assert_eq!(waiting.read_response().await.get_metadata()["value"], ":admitted");
}

/// Covers all of the server's long timeouts in one wait.
#[tokio::test]
async fn stalled_clients_time_out_while_waiting_ones_get_heartbeats() {
    let fixture = Fixture::start().await;
    let (waiting, stalling) =
        (fixture.connect_client(HANDSHAKE).await, fixture.connect_client(STATELESS).await);
    let mut commented = waiting.build_eval(&build_pause_code("commented")).send().await;
    let mut with_progress =
        waiting.with_progress().build_eval(&build_pause_code("with_progress")).send().await;

    let request = stalling.build_eval("(user/count-run :stalled)");
    let silent = request.send_part(0).await;
    let in_head = request.send_part(30).await;
    let in_body = request.send_part(request.to_bytes().len() - 1).await;
    let mut in_result = stalling
        .build_eval(&format!("(user/print-large-output) {}", build_pause_code("result")))
        .send()
        .await;
    let undelivered = fixture.wait_until_paused("result").await;
    fixture.resume_eval("result").await;
    in_result.read_until("\"result\"").await;
    let printing_code = format!(
        "(dotimes [_ 8] (user/print-large-output) (Thread/sleep 300)) {}",
        build_pause_code("progress")
    );
    let mut in_progress = waiting.with_progress().build_eval(&printing_code).send().await;
    in_progress.read_until("notifications/progress").await;
    let sockets = [in_result.find_server_socket(), in_progress.find_server_socket()];

    // Neither the stalled eval nor anyone in the same sessions waits for them.
    fixture.wait_until_paused("progress").await;
    for caller in [&waiting, &stalling] {
        assert_eq!(caller.build_eval("(+ 1 2)").read_response().await.get_metadata()["value"], "3");
    }
    assert!(sockets.iter().all(|socket| fixture.list_descriptors().contains(socket)));

    assert_eq!(in_body.read_response().await.get_status(), 408);
    for connection in [silent, in_head] {
        assert_eq!(connection.read_response().await.find_reply(), None);
    }
    for socket in &sockets {
        fixture.wait_until_closed(socket).await;
    }
    assert_eq!(fixture.observer.eval_value("@user/runs").await, "{}");
    fixture.assert_undelivered(&stalling, undelivered, "done").await;
    assert_eq!(fixture.finish_eval("progress").await, "done");

    commented.read_until(&"3\r\n:\n\n\r\n".repeat(3)).await;
    with_progress.read_until("\"progress\":2").await;
    for (label, call) in [("commented", commented), ("with_progress", with_progress)] {
        fixture.resume_eval(label).await;
        let response = call.read_response().await;
        assert_eq!(response.get_metadata()["value"], format!(":{label}"));
        let reported = response.list_progress();
        assert_eq!(reported.len() >= 2, label == "with_progress");
        assert!(
            reported
                .iter()
                .all(|notification| notification["message"].to_string().contains("still running"))
        );
    }
}
