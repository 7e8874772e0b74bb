//! A Ring application on Jetty, from source or as an uberjar.

#![allow(dead_code, reason = "the benchmark uses only a part")]

use std::fs;
use std::process::Command;

use crate::support::{find_system_jar, get_clojure_classpath, get_java_path};
use crate::workspace::{RunCommand, Workspace};

const LIBRARIES: [&str; 8] = [
    "ring-jetty-adapter",
    "ring-servlet",
    "ring-core",
    "servlet-api",
    "jetty9-server",
    "jetty9-http",
    "jetty9-io",
    "jetty9-util",
];

fn build_classpath() -> String {
    let libraries = LIBRARIES.map(|name| find_system_jar(name).display().to_string());
    format!("{}:{}", get_clojure_classpath(), libraries.join(":"))
}

fn build_clojure_main(workspace: &Workspace, jvm_options: &[&str]) -> Command {
    workspace.write("src/shop.clj", include_str!("fixtures/shop.clj"));
    let mut command = workspace.build_command(get_java_path());
    command.args(jvm_options).args([
        "-cp",
        &format!("src:classes:{}", build_classpath()),
        "clojure.main",
    ]);
    command
}

pub fn build_command(workspace: &Workspace, jvm_options: &[&str]) -> Command {
    let mut command = build_clojure_main(workspace, jvm_options);
    command.args(["-m", "shop"]);
    command
}

/// Leaves shop.jar in the workspace, and no source of the application's.
pub async fn build_uberjar(workspace: &Workspace) {
    fs::create_dir(workspace.resolve_path("classes")).unwrap();
    let quick_options = ["-XX:TieredStopAtLevel=1"];
    build_clojure_main(workspace, &quick_options)
        .args(["-e", "(compile 'shop)"])
        .expect_success()
        .await;
    workspace.write("Pack.java", include_str!("fixtures/Pack.java"));
    workspace
        .build_command(get_java_path())
        .args(quick_options)
        .args(["Pack.java", &build_classpath()])
        .expect_success()
        .await;
    for directory in ["src", "classes"] {
        fs::remove_dir_all(workspace.resolve_path(directory)).unwrap();
    }
}
