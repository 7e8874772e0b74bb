//! Initialization, the probe, the choice of a request's session, and logging.

use serde_json::json;

use crate::http::Request;
use crate::mcp_client::{HANDSHAKE, McpClient, REVISIONS, STATELESS};
use crate::support::{Launch, assert_contains, wait_until};

#[tokio::test]
async fn every_revision_gets_the_description() {
    let describe = format!("The \"shop\", in staging. {}", "é".repeat(470));
    let host = Launch::new().option("describe", &*describe).start().await;
    let http = |method| Request::new(method, &host.url);

    let probe = http("GET").target("/probe").read_response().await;
    let expected =
        json!({"server": "fusee", "version": env!("CARGO_PKG_VERSION"), "describe": describe});
    assert_eq!((probe.get_status(), probe.find_reply()), (200, Some(expected)));

    for revision in REVISIONS {
        let caller = McpClient::new(&host.url, revision);
        let response = caller.build_initialize().read_response().await;
        let server_info = response.get_result();
        match revision {
            STATELESS => assert_eq!(server_info["supportedVersions"], json!(REVISIONS)),
            _ => assert_eq!(server_info["protocolVersion"], revision),
        }
        assert_eq!(response.get_header("mcp-session-id").is_some(), revision != STATELESS);
        let instructions = server_info["instructions"].as_str().unwrap();
        assert_contains(instructions, &describe);
        assert!(instructions.chars().count() < 2_000);
        let listed =
            caller.build_request("tools/list", json!({})).read_response().await.get_result();
        let names = listed["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]);
        assert_eq!(Vec::from_iter(names), ["eval", "await", "cancel"]);
    }
    assert_eq!(http("GET").read_response().await.get_status(), 405);
    assert_eq!(http("DELETE").read_response().await.get_status(), 400);
    assert_eq!(http("GET").target("/").read_response().await.get_status(), 404);

    // None of that has started an eval or a session.
    let first = host.connect_client().await.eval("(count (__r/sessions))").await;
    assert_eq!((first.get_id(), &first.metadata["value"]), (1, &json!("1")));

    let session = async |caller: &McpClient, target: &str| {
        let caller = McpClient { session: "new".to_owned(), ..caller.clone() };
        caller.build_eval("1").target(target).read_response().await.get_metadata()["session"]
            .clone()
    };
    let handshake = McpClient::connect(&host.url, HANDSHAKE).await;
    let stateless = McpClient::connect(&host.url, STATELESS).await;
    assert_eq!(session(&handshake, "/mcp").await, handshake.session);
    assert_ne!(session(&stateless, "/mcp").await, stateless.session);
    for caller in [&handshake, &stateless] {
        assert_eq!(session(caller, "/mcp?session=night%20shift").await, "night shift");
    }
}

#[tokio::test]
async fn the_debug_log_shows_an_eval_from_request_to_delivery() {
    let host = Launch::new().wrapper(&["env", "FUSEE_LOG=debug"]).start().await;
    McpClient::new(&host.url, STATELESS).build_eval("(+ 1 2)").read_response().await;
    let read_log =
        async || Some(host.read_stderr()).filter(|log| log.contains("results delivered"));
    let log = wait_until("the delivery is logged", read_log).await;
    let mut rest = log.as_str();
    for step in ["request received", "tool called", "admitted", "settled", "results delivered"] {
        (_, rest) =
            rest.split_once(step).unwrap_or_else(|| panic!("no {step:?} in order in {log}"));
    }
    assert!(!log.contains(&crate::support::find_token(&host.url).unwrap()));
}
