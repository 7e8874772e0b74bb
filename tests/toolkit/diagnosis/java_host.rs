//! Profiles and heap analysis in a host that has no Clojure.

use super::workspace::{JVM_OPTIONS, RunCommand, Workspace};
use crate::support::{Client, Revision, get_java_path};

#[tokio::test]
async fn java_methods_and_static_fields_are_named() {
    let workspace = Workspace::new();
    workspace.write("Workload.java", include_str!("../fixtures/diagnosis/Workload.java"));
    let mut javac = workspace.build_command(get_java_path().with_file_name("javac"));
    javac.args(["-J-XX:TieredStopAtLevel=1", "Workload.java"]).expect_success().await;
    let host = workspace
        .build_command(get_java_path())
        .args(JVM_OPTIONS)
        .args(["-cp", ".", "Workload"])
        .start();
    host.wait_for_line("ready").await;
    let client =
        Client::connect(&workspace.attach(&host.get_pid()).await, Revision::Stateless).await;

    let path = r#"[{:field Workload$Cache/ordersByState} {:key "open"}]"#;
    for (code, expected) in [
        (
            "((juxt :sym :path :class :count) (first (__r/find-largest-vars)))",
            &*format!("[Workload$Cache/INSTANCE {path} java.util.ArrayList 2000]"),
        ),
        ("(:root (first (__r/find-retainers 'Workload$Order)))", "{:sym Workload$Cache/INSTANCE}"),
        (
            "(keys (__r/inspect-object (:INSTANCE (__r/inspect-object (import Workload$Cache)))))",
            "(:ordersByState)",
        ),
        (
            "(def row (first (:top (__r/profile-cpu 500)))) [(:sym row) (:file row)]",
            r#"[Workload/computeChecksum "Workload.java"]"#,
        ),
    ] {
        assert_eq!(client.eval_value(code).await, expected);
    }
    client.eval_value("(__r/watch! row)").await;
    client.wait_until("(= \"worker\" (:thread (first (__r/calls row))))").await;
}
