//! Hosts that are not an ordinary Clojure application.

use std::path::Path;

use crate::support::{Client, Revision, assert_contains, get_java_path};
use crate::workspace::{IDLE_MAIN, JVM_OPTIONS, Process, RunCommand, Workspace};

/// Starts `program` under `fusee run`, or attaches to it once it is ready.
async fn connect(
    workspace: &Workspace,
    uses_attach: bool,
    program: &Path,
    arguments: &[&str],
) -> (Process, Client) {
    let mut command = if uses_attach {
        workspace.build_command(program)
    } else {
        workspace.build_fusee_command(&["run", "--port", "0", "--", program.to_str().unwrap()])
    };
    let process = command.args(JVM_OPTIONS).args(arguments).start();
    process.wait_for_line(":ready").await;
    let url = if uses_attach {
        workspace.attach(&process.get_pid()).await
    } else {
        process.wait_for_url().await
    };
    (process, Client::connect(&url, Revision::Stateless).await)
}

#[tokio::test]
async fn clojure_on_the_boot_class_path_is_served() {
    let workspace = Workspace::new();
    let option = format!("-Xbootclasspath/a:{}", workspace.classpath);
    for uses_attach in [true, false] {
        let arguments = [&[option.as_str()], &IDLE_MAIN[..]].concat();
        let (_process, client) =
            connect(&workspace, uses_attach, &get_java_path(), &arguments).await;
        let code = "(defn f [] 1) [(.getClassLoader clojure.lang.RT) @(q/task (f)) (:sym (first (__r/vars \"mapcat\"))) (:line (__r/form 'f))]";
        assert_eq!(client.eval_value(code).await, "[nil 1 clojure.core/mapcat 1]");
        assert_contains(&client.eval("(__r/source 'mapcat)").await.text, "(defn mapcat");
    }
}

#[tokio::test]
async fn a_runtime_with_only_java_base_names_the_module_that_a_function_needs() {
    let workspace = Workspace::new();
    let mut jlink = workspace.build_command(get_java_path().with_file_name("jlink"));
    jlink
        .args(["-J-XX:TieredStopAtLevel=1", "--add-modules", "java.base", "--output", "runtime"])
        .expect_success()
        .await;
    let arguments = [&["-cp", &workspace.classpath], &IDLE_MAIN[..]].concat();
    let (_process, client) =
        connect(&workspace, true, &workspace.resolve_path("runtime/bin/java"), &arguments).await;
    assert_eq!(
        client.eval_value("(map #(.getName %) (.modules (java.lang.ModuleLayer/boot)))").await,
        "(\"java.base\")"
    );
    assert_contains(&client.eval_value("(mapcat :threads (__r/threads))").await, "\"main\"");
    assert_contains(&client.eval_error("(/ 1 0)").await, "Divide by zero");
    assert_contains(&client.eval_error("(__r/profile-cpu 10)").await, "jdk.jfr");
    let watch = "(defn f [x] x) (__r/watch! 'f) (f 1) (map :args (__r/calls 'f))";
    assert_eq!(client.eval_value(watch).await, "([1])");
    for code in [
        "(__r/manual)",
        "(__r/find-largest-vars)",
        "(__r/instances java.util.TreeMap)",
        "(__r/usages 'f)",
        "(__r/outline 'clojure.set)",
        "(__r/console)",
    ] {
        client.eval_value(code).await;
    }
    let id = client.start("@(promise)").await;
    assert_eq!(client.cancel(id, false).await, "cancelled");
}

#[tokio::test]
async fn a_host_without_clojure_gets_a_private_one() {
    let workspace = Workspace::new();
    workspace.write("Billing.java", include_str!("fixtures/Billing.java"));
    let mut javac = workspace.build_command(get_java_path().with_file_name("javac"));
    javac
        .args(["-J-XX:TieredStopAtLevel=1", "-Xlint:all", "-Werror", "Billing.java"])
        .expect_success()
        .await;
    for uses_attach in [false, true] {
        let (mut process, client) =
            connect(&workspace, uses_attach, &get_java_path(), &["-cp", ".", "Billing"]).await;
        let fee = client.eval_value("(Billing/computeFee 42)").await;
        assert_eq!(
            client.eval_value("[(Billing/seesClojure) @(q/task (clojure-version))]").await,
            "[false \"1.12.7\"]"
        );
        if uses_attach {
            client.eval_value("(__r/watch! 'Billing/computeFee)").await;
            client.wait_until("(pos? (count (__r/calls 'Billing/computeFee)))").await;
            let call = "((juxt :args :value :thread) (first (__r/calls 'Billing/computeFee)))";
            assert_eq!(client.eval_value(call).await, format!("[[42] {fee} \"traffic\"]"));
            let is_profiled =
                "(boolean (some #(= 'Billing/computeFee (:sym %)) (:top (__r/profile-cpu 1000))))";
            client.wait_until(is_profiled).await;
            assert_eq!(
                client.eval_value("(:sym (first (__r/find-largest-vars)))").await,
                "Billing/CACHE"
            );
        }
        assert!(
            process.close_and_wait().await.success(),
            "the host exits as it would without Fusee"
        );
    }
}

/// Every other test starts its JVM with options.
#[tokio::test]
async fn a_jvm_without_options_evaluates() {
    let workspace = Workspace::new();
    let process = workspace
        .build_command(get_java_path())
        .args(["-cp", &workspace.classpath])
        .args(IDLE_MAIN)
        .start();
    process.wait_for_line(":ready").await;
    let client =
        Client::connect(&workspace.attach(&process.get_pid()).await, Revision::Stateless).await;
    assert_eq!(client.eval_value("(+ 1 2)").await, "3");
}
