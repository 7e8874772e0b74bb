//! `fusee attach`.

use std::fs;

use rustix::process::Signal;
use sysinfo::ProcessStatus;

use crate::support::{
    Client, Revision, assert_lacks, get_clojure_classpath, get_java_path, wait_until,
};
use crate::workspace::{
    IDLE_MAIN, JVM_OPTIONS, RunCommand, Workspace, get_process_status, occupy_port,
};

#[tokio::test]
async fn clojure_is_found_in_a_child_loader() {
    let workspace = Workspace::new();
    workspace.write("Container.java", include_str!("fixtures/Container.java"));
    let mut jvm = workspace
        .build_command(get_java_path())
        .args(JVM_OPTIONS)
        .args(["Container.java", &get_clojure_classpath()])
        .start();
    jvm.wait_for_line("empty").await;
    std::io::Write::write_all(jvm.child.stdin.as_mut().unwrap(), b"x").unwrap();
    jvm.wait_for_line("deployed").await;
    let client =
        Client::connect(&workspace.attach(&jvm.get_pid()).await, Revision::Stateless).await;
    assert_eq!(
        client.eval_value("(.getName (.getClassLoader clojure.lang.RT))").await,
        "\"application\""
    );
}

#[tokio::test]
async fn a_process_that_is_no_jvm_gets_no_signal() {
    let workspace = Workspace::new();
    let mut cat = workspace.build_command("cat").start();
    workspace
        .build_fusee_command(&["attach", &cat.get_pid()])
        .expect_failure("(cat) is not a JVM")
        .await;
    assert!(cat.close_and_wait().await.success());
    workspace
        .build_fusee_command(&["attach", &cat.get_pid()])
        .expect_failure("there is no process")
        .await;
}

#[tokio::test]
async fn a_script_that_is_about_to_become_the_jvm_is_waited_for() {
    let workspace = Workspace::new();
    let mut script = workspace.build_command("sh");
    script.args(["-c", r#"sleep 1; exec "$@""#, "sh"]).arg(get_java_path()).args(JVM_OPTIONS);
    let host = script.args(["-cp", &workspace.classpath]).args(IDLE_MAIN).start();
    workspace.attach(&host.get_pid()).await;
    assert_eq!(workspace.build_fusee_command(&["eval", "(+ 1 2)"]).expect_success().await, "3\n");
}

#[tokio::test]
async fn a_jvm_that_refuses_attach_is_left_alone() {
    let workspace = Workspace::new();
    workspace.write("flags", "-XX:+DisableAttachMechanism");
    let cases = [
        (vec!["@flags"], "attach is disabled"),
        (vec!["@flags", "-XX:+PerfDisableSharedMem"], "attach is disabled"),
        (vec!["-XX:+DisableAttachMechanism", "-XX:-UsePerfData"], "attach is disabled"),
        (vec!["@deleted", "-XX:-UsePerfData", "-Xrs"], "does not handle SIGQUIT"),
        (vec!["-XX:-EnableDynamicAgentLoading"], "disabled by -XX:-EnableDynamicAgentLoading"),
    ];
    for (flags, cause) in cases {
        workspace.write("deleted", "-XX:+DisableAttachMechanism");
        let mut jvm = workspace.start_clojure(&flags).await;
        fs::remove_file(workspace.resolve_path("deleted")).unwrap();
        workspace
            .build_fusee_command(&["attach", &jvm.get_pid(), "--port", "0"])
            .expect_failure(cause)
            .await;
        assert!(jvm.close_and_wait().await.success());
    }
}

#[tokio::test]
async fn an_undetectable_flag_costs_one_signal_and_is_named_as_the_likely_cause() {
    let workspace = Workspace::new();
    workspace.write("flags", "-XX:+DisableAttachMechanism");
    let mut jvm = workspace.start_clojure(&["@flags", "-XX:+PerfDisableSharedMem"]).await;
    jvm.allows_thread_dump = true;
    fs::remove_file(workspace.resolve_path("flags")).unwrap();
    let cause = "likely cause is -XX:+DisableAttachMechanism";
    workspace
        .build_fusee_command(&["attach", &jvm.get_pid(), "--port", "0"])
        .expect_failure(cause)
        .await;
    assert!(jvm.close_and_wait().await.success());
    assert_eq!(jvm.read_stdout().matches("Full thread dump").count(), 1);
}

#[tokio::test]
async fn a_failed_attach_leaves_the_jvm_ready_for_the_next() {
    let workspace = Workspace::new();
    let (jvm, (_listener, port)) = (workspace.start_clojure(&[]).await, occupy_port());
    let pid = jvm.get_pid();
    jvm.send_signal(Signal::STOP);
    let is_stopped = || get_process_status(&pid) == Some(ProcessStatus::Stop);
    wait_until("it is stopped", async || is_stopped().then_some(())).await;
    workspace
        .build_fusee_command(&["attach", &pid, "--port", "0"])
        .expect_failure("suspended")
        .await;
    jvm.send_signal(Signal::CONT);
    wait_until("it resumes", async || (!is_stopped()).then_some(())).await;
    workspace
        .build_fusee_command(&["attach", &pid, "--port", &port])
        .expect_failure(&format!("port {port} is taken"))
        .await;

    // From another directory and FUSEE_HOME than the JVM's, with more text than the handshake carries.
    let (shell, describe) = (Workspace::new(), "\"é\" 😀".repeat(90));
    shell.write("token", "sesame\n");
    let options = ["attach", &pid, "--port", "0", "--token-file", "token", "--describe", &describe];
    let url = shell.build_fusee_command(&options).expect_success().await;
    assert_eq!(shell.get_ps_row(&pid).await["endpoint"]["describe"], describe);
    assert_eq!(
        shell.build_fusee_command(&["eval", "--url", &url, "(+ 1 2)"]).expect_success().await,
        "3\n"
    );
    assert_lacks(&jvm.read_output(), "sesame");
}
