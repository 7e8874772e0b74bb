use crate::server::PuppetServer;
use crate::support::{Client, assert_contains};

const MAX_REQUEST_COUNT: usize = 50_000;

/// Runs the checks while loopback requests keep the server busy.
pub async fn check_diagnosis_under_load(server: &PuppetServer, client: &Client) {
    let send_requests = async {
        for _ in 0..MAX_REQUEST_COUNT {
            server.get("/puppet/v3/environments").await.unwrap();
        }
    };
    tokio::select! {
        () = check_profile_and_threads(client) => {}
        () = send_requests => panic!("the checks outlasted {MAX_REQUEST_COUNT} requests"),
    }

    let result = client.eval("(__r/find-largest-vars)").await;
    assert!(result.text.len() <= 4000, "{}", result.text);
    assert_contains(&result.text, "org.jruby");

    // Jetty logs a warning when it refuses a URI above 8 KiB.
    server.get(&format!("/{}", "x".repeat(20_000))).await;
    let is_warning = "#(re-find #\"^WARN .*too large\" %)";
    client.wait_until(&format!("(boolean (some {is_warning} (:out (__r/console))))")).await;
}

async fn check_profile_and_threads(client: &Client) {
    let result = client.eval("(__r/profile-cpu 3000)").await;
    assert!(result.text.len() <= 4000, "{}", result.text);
    assert_contains(&result.text, "{:sym puppetlabs.");
    println!("{}", result.text);

    // A request is not always in progress.
    let busiest = "(first (filter :cpu (__r/threads)))";
    let has_site = "(some #(.startsWith (str (:sym %)) \"puppetlabs.\") (:stack group))";
    client.wait_until(&format!("(let [group {busiest}] (boolean {has_site}))")).await;
    let result = client.eval("(__r/threads)").await;
    assert!(result.text.len() <= 4000, "{}", result.text);
    println!("{}", result.text);
}
