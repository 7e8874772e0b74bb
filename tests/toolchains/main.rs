//! The ways in that need the official Clojure CLI on PATH, and Maven Central.

#[path = "../support/mod.rs"]
mod support;
#[path = "../cli/workspace.rs"]
mod workspace;

use rustix::process::Signal;
use support::assert_contains;
use workspace::{RunCommand, Workspace};

fn create_deps_project() -> Workspace {
    let workspace = Workspace::with_plain_name();
    workspace.write("src/app.clj", include_str!("../cli/fixtures/app.clj"));
    workspace
        .write("test/check.clj", "(ns check) (def text :check) (defn -main [& _] (System/exit 9))");
    workspace.write(
        "deps.edn",
        r#"{:deps {org.clojure/clojure {:mvn/version "1.12.7"}}
            :aliases {:test {:extra-paths ["test"] :jvm-opts ["-Dalias=on"] :main-opts ["-m" "check"]}}}"#,
    );
    workspace
}

#[tokio::test]
async fn a_deps_project_is_served_with_its_aliases_and_can_add_a_library() {
    let workspace = create_deps_project();
    // The tool behind `add-lib` is a long download the first time.
    assert!(workspace.build_command("clojure").args(["-P", "-X:deps"]).status().unwrap().success());
    let mut server = workspace
        .build_fusee_command(&["serve", "--port", "0", "-A:test", "-J-Xcheck:jni"])
        .start();
    let client = server.connect_client().await;
    let code = r#"[@(requiring-resolve 'check/text) (System/getProperty "alias")]"#;
    assert_eq!(client.eval_value(code).await, r#"[:check "on"]"#);
    let add = r#"((requiring-resolve 'clojure.repl.deps/add-lib) 'org.clojure/data.json {:mvn/version "2.5.0"})"#;
    assert_eq!(client.eval_value(add).await, "[org.clojure/data.json]");
    let from_a_task = "@(q/task ((requiring-resolve 'clojure.data.json/write-str) [1]))";
    assert_eq!(server.connect_client().await.eval_value(from_a_task).await, r#""[1]""#);
    server.send_signal(Signal::TERM);
    assert_eq!(server.wait_for_exit().await.code(), Some(143));
}

#[tokio::test]
async fn under_the_clojure_cli_only_the_application_gets_the_endpoint() {
    let workspace = create_deps_project();
    for (signal, status) in [(None, 7), (Some(Signal::TERM), 143)] {
        let mut app = workspace
            .build_fusee_command(&["run", "--port", "0", "--", "clojure", "-M", "-m", "app"])
            .start();
        app.wait_for_line("app has ").await;
        assert_eq!(app.connect_client().await.eval_value("@app/state").await, ":live");
        match signal {
            Some(signal) => app.send_signal(signal),
            None => drop(app.child.stdin.take()),
        }
        assert_eq!(app.wait_for_exit().await.code(), Some(status));
        assert_eq!(app.read_stderr().matches("fusee listening").count(), 1);
        assert_contains(&app.read_stdout(), "hook ran");
    }
}
