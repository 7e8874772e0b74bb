use crate::server::PuppetServer;
use crate::support::{Client, assert_contains};

const PROTOCOL_METHOD: &str = "'puppetlabs.services.protocols.request-handler/handle-request";
const JAVA_METHOD: &str = "'org.eclipse.jetty.server.Server/handle";
const STATE_FUNCTION: &str =
    "puppetlabs.trapperkeeper.services.status.status-core/summarize-states";

pub async fn check_watches_and_patches(server: &PuppetServer, client: &Client) {
    client.eval_value(&format!("(__r/watch! {PROTOCOL_METHOD}) (__r/watch! {JAVA_METHOD})")).await;
    for _ in 0..3 {
        assert_contains(&server.get("/puppet/v3/environments").await.unwrap(), "search_paths");
    }
    let requests = format!(
        "(map (juxt (comp :uri peek :args) (comp :status :value)) (__r/calls {PROTOCOL_METHOD}))"
    );
    assert_eq!(
        client.eval_value(&format!("(frequencies {requests})")).await,
        "{[\"/puppet/v3/environments\" 200] 3}"
    );
    // Each request passes through two overloads. Jetty sends the response before they return.
    client.wait_until(&format!("(<= 6 (count (__r/calls {JAVA_METHOD})))")).await;
    let arities = format!("(sort (map (comp count :args) (__r/calls {JAVA_METHOD})))");
    assert_eq!(client.eval_value(&arities).await, "(1 1 1 4 4 4)");
    let receivers = format!("(distinct (map (comp class :this) (__r/calls {JAVA_METHOD})))");
    assert_eq!(client.eval_value(&receivers).await, "(org.eclipse.jetty.server.Server)");
    assert_eq!(client.eval_value("(count (__r/unwatch!))").await, "2");

    let patch = format!(
        "(alter-var-root #'{STATE_FUNCTION} (constantly (constantly :stopping))) (__r/patch-var! '{STATE_FUNCTION})"
    );
    client.eval_value(&patch).await;
    assert_eq!(server.get("/status/v1/simple").await.unwrap(), "stopping");
    assert_eq!(client.eval_value("(__r/revert-changes!)").await, format!("[{STATE_FUNCTION}]"));
    assert_eq!(server.get("/status/v1/simple").await.unwrap(), "running");
}
