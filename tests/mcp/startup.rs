//! Starts that fail, and the addresses of those that do not.

use std::net::TcpListener;

use crate::support::{Launch, assert_contains, wait_until};

#[tokio::test]
async fn a_failed_start_says_why_and_changes_nothing() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let launch = Launch::new().option("capacity", 7).before(&format!("(def taken {port})"));
    let mut host = launch.main(include_str!("failed_starts.clj")).start().await;
    let stdout = wait_until("every start has been tried", async || {
        assert_eq!(host.process.try_wait().unwrap(), None);
        Some(host.read_stdout()).filter(|stdout| stdout.contains("finished"))
    })
    .await;
    let expected = [
        "is taken",
        "70000",
        "colour",
        "nonzero",
        "wildcard or public",
        "wildcard or public",
        "wildcard or public",
        "not an IP address",
        "one line",
        "token file",
        "not an origin",
        "not a host name",
        "capacity=7",
        "finished",
    ];
    assert_eq!(stdout.lines().count(), expected.len(), "{stdout}");
    stdout.lines().zip(expected).for_each(|(line, expected)| assert_contains(line, expected));
}

#[tokio::test]
async fn the_endpoint_serves_over_ipv6() {
    let host = Launch::new().option("bind", "::1").start().await;
    assert!(host.url.starts_with("http://[::1]:"), "{}", host.url);
    assert_eq!(host.connect_client().await.eval_value("(+ 1 2)").await, "3");
}
