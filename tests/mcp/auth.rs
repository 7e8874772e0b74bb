//! Authentication, and the `Host` and `Origin` checks.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

use crate::http::{Request, Response};
use crate::mcp_client::{HANDSHAKE, McpClient};
use crate::support::{Host, Launch, assert_contains, assert_lacks};

fn read_generated_token(host: &Host) -> String {
    let file = host.get_state_directory().join(format!("{}.token", host.process.id()));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    fs::read_to_string(file).unwrap()
}

/// Starts a plain TCP forwarder to the endpoint at `url`, and returns the forwarder's URL.
async fn start_forwarder(url: &str) -> String {
    let target = url.parse::<http::Uri>().unwrap().authority().unwrap().to_string();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut server = TcpStream::connect(&target).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    });
    format!("http://{address}/mcp")
}

/// Sends a request to every route, changed by `change`.
async fn request_every_route(host: &Host, change: impl Fn(Request) -> Request) -> Vec<Response> {
    let caller = McpClient::new(&host.url, HANDSHAKE);
    let routes = [
        caller.build_request("ping", json!({})),
        caller.build_http_request("GET").target("/probe"),
        caller.build_http_request("GET").target("/elsewhere"),
        caller.build_http_request("GET"),
        caller.build_http_request("DELETE"),
        caller.build_http_request("OPTIONS").header("access-control-request-method", "POST"),
    ];
    let mut responses = Vec::new();
    for route in routes {
        let response = change(route).read_response().await;
        assert_lacks(&response.0.to_lowercase(), "access-control");
        responses.push(response);
    }
    responses
}

async fn assert_accepted(host: &Host, change: impl Fn(Request) -> Request) {
    let responses = request_every_route(host, change).await;
    let statuses = Vec::from_iter(responses.iter().map(Response::get_status));
    assert_eq!(statuses, [200, 200, 404, 405, 400, 405], "{}", responses[0].0);
}

async fn assert_refused(
    host: &Host,
    status: u16,
    expected_text: &str,
    change: impl Fn(Request) -> Request,
) {
    for response in request_every_route(host, change).await {
        assert_eq!(response.get_status(), status, "{expected_text}: {}", response.0);
        assert_contains(&response.0, expected_text);
        assert_eq!(response.get_header("www-authenticate"), (status == 401).then_some("Bearer"));
    }
}

#[tokio::test]
async fn every_request_needs_the_token() {
    let host = &Host::start().await;
    let token = read_generated_token(host);
    let bearer = &format!("Bearer {token}");
    assert_accepted(host, |request| request).await;
    assert_accepted(host, |request| request.header("host", "LOCALHOST:1")).await;
    assert_accepted(host, |request| request.header("x-forwarded-for", "192.0.2.1")).await;
    assert_accepted(host, |request| request.header("authorization", format!("bearer {token}")))
        .await;

    for hint in ["no token", "`Authorization: Bearer TOKEN`", "`fusee token`"] {
        assert_refused(host, 401, hint, |request| request.remove_header("authorization")).await;
    }
    let wrong =
        ["Bearer", "Bearer wrong", &bearer[..bearer.len() - 1], &format!("{bearer}x"), &token];
    for wrong in wrong {
        assert_refused(host, 401, "wrong", |request| request.header("authorization", wrong)).await;
    }

    // A client that sends all of a large call before it reads still gets its refusal.
    let large = McpClient::new(&host.url, HANDSHAKE).build_eval(&" ".repeat(4_000_000));
    assert_eq!(large.remove_header("authorization").read_response().await.get_status(), 401);

    // Through a forwarder, the peer is a process of the owner and the request has no extra header.
    let forwarded =
        McpClient::new(&start_forwarder(&host.url).await, HANDSHAKE).build_eval("(+ 1 2)");
    let refused = forwarded.clone().remove_header("authorization").read_response().await;
    assert_eq!(refused.get_status(), 401);
    assert_contains(&refused.0, &format!("{}.token", host.process.id()));
    let accepted = forwarded.header("authorization", bearer).read_response().await;
    assert_eq!(accepted.get_metadata()["value"], "3");

    let fetch = |header: &str| {
        let probe = host.url.replace("/mcp", "/probe");
        format!(
            "(let [request (doto (.openConnection (java.net.URL. {probe:?})) {header})]
               [(.getResponseCode request) (some-> (.getErrorStream request) slurp)])"
        )
    };
    let client = host.connect_client().await;
    assert_contains(&client.eval_value(&fetch("")).await, "[401 \"The request has no token");
    let header = format!("(.setRequestProperty \"Authorization\" {bearer:?})");
    assert_eq!(client.eval_value(&fetch(&header)).await, "[200 nil]");

    let command_line = fs::read_to_string(format!("/proc/{}/cmdline", host.process.id())).unwrap();
    for public in [refused.0, command_line, host.read_stdout(), host.read_stderr()] {
        assert_lacks(&public, &token);
    }
}

#[tokio::test]
async fn no_token_excuses_a_foreign_origin_or_host() {
    let launch = Launch::new().option("allowed-origins", ["https://tools.example"]);
    let host = &launch.option("allowed-hosts", ["JVM.example"]).start().await;
    let bearer = &format!("Bearer {}", read_generated_token(host));
    let port = host.url.parse::<http::Uri>().unwrap().port_u16().unwrap();
    let with = |name: &'static str, value: &str| {
        let value = value.replace("PORT", &port.to_string());
        move |request: Request| request.header("authorization", bearer).header(name, &value)
    };

    let own = ["http://127.0.0.1:PORT", "http://localhost:PORT"];
    for origin in own.into_iter().chain(["https://tools.example", "https://TOOLS.example:443"]) {
        assert_accepted(host, with("origin", origin)).await;
    }
    for origin in [
        "null",
        "",
        "http://foreign.example",
        "http://foreign.example:PORT",
        "http://localhost",
        "http://127.0.0.1:1",
        "https://127.0.0.1:PORT",
        "http://127.0.0.2:PORT",
        "http://localhost.foreign.example:PORT",
        "http://foreign.example@localhost:PORT",
        "http://tools.example",
        "https://tools.example:8443",
    ] {
        assert_refused(host, 403, "allowed-origins", with("origin", origin)).await;
    }
    let both =
        |request| with("origin", own[0])(request).append_header("origin", "http://foreign.example");
    assert_refused(host, 403, "allowed-origins", both).await;

    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    for name in ["localhost:PORT", "[::1]:PORT", "jvm.example", "jvm.example:8080", &machine] {
        assert_accepted(host, with("host", name)).await;
    }
    let tokenless =
        |request: Request| request.header("host", "jvm.example").remove_header("authorization");
    assert_refused(host, 401, "no token", tokenless).await;
    for name in
        ["foreign.example:PORT", "127.0.0.1.foreign.example", "0.0.0.0:PORT", "a.jvm.example"]
    {
        assert_refused(host, 403, "allowed-hosts", with("host", name)).await;
    }
    assert_refused(host, 403, "one valid Host", |request| request.remove_header("host")).await;
    assert_refused(host, 403, "one valid Host", |request| {
        request.append_header("host", "localhost")
    })
    .await;
    assert_refused(host, 403, "one valid Host", with("host", "a@localhost")).await;
}

#[tokio::test]
async fn a_token_file_is_created_once_and_survives_a_restart() {
    let first = Launch::new().option("token-file", "new directory/token").start().await;
    let path = first.get_directory().join("new directory/token");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let token = fs::read_to_string(&path).unwrap();
    assert_eq!(token.trim().len(), 43);

    let second = Launch::new().option("token-file", path.to_str().unwrap()).start().await;
    let bearer = &format!("Bearer {}", token.trim());
    for host in [&first, &second] {
        assert_accepted(host, |request| request.header("authorization", bearer)).await;
        assert_refused(host, 401, "no token", |request| request.remove_header("authorization"))
            .await;
    }
}

#[tokio::test]
async fn each_start_generates_its_own_token() {
    let (first, second) = (Host::start().await, Host::start().await);
    let bearer = &format!("Bearer {}", crate::support::find_token(&first.url).unwrap());
    assert_accepted(&first, |request| request.header("authorization", bearer)).await;
    assert_refused(&second, 401, "token", |request| request.header("authorization", bearer)).await;
}
