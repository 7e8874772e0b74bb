use rustix::process::Signal;

use crate::support::{assert_contains, assert_lacks, get_clojure_classpath, get_java_path};
use crate::workspace::{JVM_OPTIONS, Process, RunCommand, Workspace, occupy_port};

async fn start_jar(workspace: &Workspace) -> Process {
    workspace.write("app.clj", include_str!("fixtures/app.clj"));
    let libraries = get_clojure_classpath().replace(':', "\n  ");
    workspace.write("manifest", format!("Main-Class: clojure.main\nClass-Path: {libraries}\n"));
    let mut jar = workspace.build_command(get_java_path().with_file_name("jar"));
    jar.args(["-cfm", "app.jar", "manifest", "app.clj"]).expect_success().await;
    let mut run = workspace.build_fusee_command(&[
        "run",
        "--port",
        "0",
        "--describe",
        "a \"b\" 'c' = é",
        "--",
    ]);
    run.arg(get_java_path()).args(JVM_OPTIONS).args([
        "-jar",
        "app.jar",
        "-m",
        "app",
        "two words",
        "--port",
    ]);
    run.env("JAVA_TOOL_OPTIONS", "-Dusers.own=kept").start()
}

#[tokio::test]
async fn a_jar_runs_unchanged_and_its_children_get_no_endpoint() {
    let workspace = Workspace::new();
    let mut app = start_jar(&workspace).await;
    assert_eq!(app.wait_for_line("app has ").await, r#"("two words" "--port")"#);
    let client = app.connect_client().await;
    assert_eq!(
        client.eval_value(r#"[@app/state (System/getProperty "users.own")]"#).await,
        r#"[:live "kept"]"#
    );
    let child = r#"(require 'clojure.java.shell) (:out (clojure.java.shell/sh "printenv" "JAVA_TOOL_OPTIONS"))"#;
    assert_eq!(client.eval_value(child).await, r#""-Dusers.own=kept\n""#);
    assert_contains(
        &workspace.build_fusee_command(&["ps", "--json"]).expect_success().await,
        r#""a \"b\" 'c' = é""#,
    );
    assert_eq!(app.close_and_wait().await.code(), Some(7));
}

#[tokio::test]
async fn a_signal_reaches_the_application() {
    let workspace = Workspace::new();
    let mut app = start_jar(&workspace).await;
    app.wait_for_line("app has ").await;
    app.wait_for_url().await;
    app.send_signal(Signal::TERM);
    assert_eq!(app.wait_for_exit().await.code(), Some(143));
    assert_contains(&app.read_stdout(), "hook ran");
}

#[tokio::test]
async fn a_jvm_with_no_clojure_and_a_brief_one_end_as_they_would() {
    let workspace = Workspace::new();
    let run = || {
        workspace.build_fusee_command(&[
            "run",
            "--port",
            "0",
            "--",
            get_java_path().to_str().unwrap(),
            "-Xcheck:jni",
        ])
    };
    let mut plain = run().arg("--version").start();
    assert!(plain.close_and_wait().await.success());
    assert_lacks(&plain.read_stderr(), "fusee listening");
    let mut brief = run();
    brief.args(["-cp", &get_clojure_classpath(), "clojure.main", "-e", "(+ 1 2)"]);
    assert_eq!(brief.expect_success().await, "3\n");
}

#[tokio::test]
async fn nothing_runs_when_the_endpoint_could_not_open() {
    let (workspace, (_listener, port)) = (Workspace::new(), occupy_port());
    workspace
        .build_fusee_command(&["run", "--port", &port, "--", "echo", "ran"])
        .expect_failure(&format!("port {port}"))
        .await;
    workspace.write("empty", "");
    workspace
        .build_fusee_command(&["run", "--port", "0", "--token-file", "empty", "echo", "ran"])
        .expect_failure("token file empty")
        .await;
    let mut missing =
        workspace.build_fusee_command(&["run", "--port", "0", "--", "no-such-program"]).start();
    assert_eq!(missing.close_and_wait().await.code(), Some(127));
}
