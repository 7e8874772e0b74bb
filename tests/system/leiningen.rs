//! `fusee run` and `fusee serve` on a Leiningen project.

use rustix::process::Signal;
use serde_json::json;

use crate::support::assert_contains;
use crate::workspace::{JVM_OPTIONS, RunCommand, Workspace};

/// A project that needs only what Debian's own Maven repository holds.
fn create_project(more: &str) -> Workspace {
    let workspace = Workspace::with_plain_name();
    let project = format!(
        r#"(defproject app "1" :dependencies [[org.clojure/clojure "1.x"]] :main ^:skip-aot app
             :offline? true :local-repo "/usr/share/maven-repo" :jvm-opts {} {more})"#,
        json!(JVM_OPTIONS)
    );
    workspace.write("project.clj", project);
    workspace.write("src/app.clj", include_str!("../cli/fixtures/app.clj"));
    workspace
}

#[tokio::test]
async fn under_leiningen_only_the_application_gets_the_endpoint() {
    let workspace = create_project(r#":aot [app] :java-source-paths ["java"]"#);
    workspace.write("java/Helper.java", "public class Helper {}");
    let mut lein =
        workspace.build_fusee_command(&["run", "--port", "0", "--", "lein", "run", "x"]).start();
    lein.wait_for_line("app has ").await;
    assert_contains(&lein.read_output(), "Compiling 1 source files");
    assert_contains(&lein.read_output(), "Compiling app");
    assert_eq!(
        lein.connect_client().await.eval_value("[@app/state (find-ns 'leiningen.core.main)]").await,
        "[:live nil]"
    );
    assert_eq!(lein.read_stderr().matches("fusee listening").count(), 1);
    assert_eq!(lein.close_and_wait().await.code(), Some(7));
}

#[tokio::test]
async fn a_leiningen_project_is_served_with_its_profiles() {
    let workspace = create_project(":profiles {:extra {:source-paths [\"extra\"]}}");
    workspace.write("extra/bonus.clj", "(ns bonus) (def text :bonus)");
    let mut server = workspace
        .build_fusee_command(&["serve", "--port", "0", "-A:extra", "-J-Dshop.name=a b"])
        .start();
    let client = server.connect_client().await;
    let code = r#"[@(requiring-resolve 'bonus/text) (System/getProperty "shop.name")]"#;
    assert_eq!(client.eval_value(code).await, r#"[:bonus "a b"]"#);
    assert_eq!(
        client.eval_value("(.pid (java.lang.ProcessHandle/current))").await,
        server.get_pid()
    );
    server.send_signal(Signal::TERM);
    assert_eq!(server.wait_for_exit().await.code(), Some(143));
}
