//! Fusee in a real Clojure service. It needs root and Debian's puppetserver, which takes a minute of
//! CPU to start, so all cases share one server: `cargo test --test puppetserver`.

#[path = "../support/mod.rs"]
mod support;

mod diagnosis;
mod server;
mod watching;

use server::PuppetServer;

#[tokio::test]
async fn fusee_works_in_a_running_puppetserver() {
    let server = PuppetServer::start().await;
    let client = server.attach().await;
    diagnosis::check_diagnosis_under_load(&server, &client).await;
    watching::check_watches_and_patches(&server, &client).await;
}
