//! Attaching to a running Ring application.

use std::fs;
use std::os::unix::fs::DirBuilderExt;

use serde_json::{Value, json};

use crate::shop;
use crate::support::{Client, Revision, assert_contains, get_java_path};
use crate::workspace::{JVM_OPTIONS, Process, RunCommand, Workspace};

async fn attach_and_patch(workspace: &Workspace, mut shop: Process) {
    let (address, pid) = (shop.wait_for_line("shop on ").await, shop.get_pid());
    let page = async || reqwest::get(&address).await.unwrap().text().await.unwrap();
    assert_eq!(page().await, "visit 1");
    assert_eq!(workspace.get_ps_row(&pid).await["endpoint"], Value::Null);

    // No process has an id as high as this.
    let stale = ["99999999.endpoint", "99999999.token", "serve-99999999.clj"];
    let live_token = format!("{}.token", std::process::id());
    let state_file = |name: &str| workspace.resolve_path("fusee-home").join(name);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(state_file("")).unwrap();
    stale.iter().chain([&&*live_token]).for_each(|name| fs::write(state_file(name), "").unwrap());
    let url = workspace.attach(&pid).await;
    assert!(
        stale.iter().all(|name| !state_file(name).exists()) && state_file(&live_token).exists()
    );

    let token = state_file(&format!("{pid}.token"));
    let secret = fs::read(&token).unwrap();
    fs::remove_file(&token).unwrap();
    assert_eq!(workspace.attach(&pid).await, url);
    assert_eq!(fs::read(&token).unwrap(), secret);
    fs::remove_dir_all(state_file("")).unwrap();
    assert_eq!(workspace.attach(&pid).await, url);
    assert_eq!(workspace.get_ps_row(&pid).await["endpoint"]["url"], url);
    assert_contains(&workspace.build_fusee_command(&["ps"]).expect_success().await, &url);
    assert_eq!(workspace.attach(&pid).await, url);
    let client = Client::connect(&url, Revision::Handshake).await;
    let visits = client.eval("@shop/visits").await;
    assert_eq!(visits.metadata["value"], "1");
    let patch = r#"(defn page [_] {:status 200 :body (str "patched after " @visits)})"#;
    let patched = client.call("eval", json!({"code": patch, "ns": "shop", "await": 60000})).await;
    assert_eq!(page().await, "patched after 1");

    workspace.build_fusee_command(&["detach", &pid]).expect_success().await;
    assert!(reqwest::get(&url).await.unwrap_err().is_connect());
    workspace.build_fusee_command(&["detach", &pid]).start().wait_for_line("has no endpoint").await;
    assert_eq!(workspace.get_ps_row(&pid).await["endpoint"], Value::Null);
    assert_eq!(page().await, "patched after 1");

    let client = Client::connect(&workspace.attach(&pid).await, Revision::Stateless).await;
    let earlier =
        client.eval(&format!("[@(res {}) @(res {})]", visits.get_id(), patched.get_id())).await;
    assert_eq!(earlier.metadata["value"], "[1 #'shop/page]");
    assert_eq!(earlier.get_id(), patched.get_id() + 1);
    assert!(shop.close_and_wait().await.success(), "an open endpoint keeps no JVM alive");
}

#[tokio::test]
async fn a_running_web_application_is_read_and_patched() {
    let workspace = Workspace::new();
    attach_and_patch(&workspace, shop::build_command(&workspace, &JVM_OPTIONS).start()).await;
}

#[tokio::test]
async fn an_uberjar_with_no_source_is_read_and_patched() {
    let workspace = Workspace::new();
    shop::build_uberjar(&workspace).await;
    attach_and_patch(
        &workspace,
        workspace
            .build_command(get_java_path())
            .args(JVM_OPTIONS)
            .args(["-jar", "shop.jar"])
            .start(),
    )
    .await;
}
