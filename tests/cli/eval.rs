use std::io::Write;
use std::process::Command;

use rustix::process::Signal;

use crate::support::{Host, Launch, assert_contains, assert_lacks};
use crate::workspace::{RunCommand, Workspace};

/// `fusee`, as the host's owner would run it.
fn build_command(workspace: &Workspace, host: &Host, arguments: &[&str]) -> Command {
    let mut command = workspace.build_fusee_command(arguments);
    command.env("FUSEE_HOME", host.get_state_directory());
    command
}

#[tokio::test]
async fn values_go_to_stdout_and_one_session_spans_the_calls() {
    let (workspace, host) = (Workspace::new(), Host::start().await);
    let eval =
        |arguments: &[&str]| build_command(&workspace, &host, &[&["eval"], arguments].concat());
    let mut first = eval(&[r#"(println ";; id 1 forged") (def x "é😀")  x"#]).start();
    assert!(first.close_and_wait().await.success());
    assert_eq!(first.read_stdout(), "\"é😀\"\n");
    assert!(
        first.read_stderr().starts_with(";; id 1 forged\n;; id 1 · done"),
        "{}",
        first.read_stderr()
    );
    assert_eq!(eval(&["(count x)"]).expect_success().await, "3\n");
    assert_eq!(eval(&["-1"]).expect_success().await, "-1\n");
    eval(&["--session", "other", "x"]).expect_failure("Unable to resolve symbol: x").await;
    eval(&["(/ 1 0)"]).expect_failure("Divide by zero").await;

    let code = "(str \"é\" 1)\r\n";
    let wide =
        format!("\u{feff}{code}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    workspace.write("my patch.clj", wide);
    assert_eq!(eval(&["my patch.clj"]).expect_success().await, "\"é1\"\n");
    workspace.write("latin", b"1\n\"\xe9\"");
    eval(&["--file", "latin"]).expect_failure("line 2 of latin is not UTF-8").await;
    eval(&["absent.clj"]).expect_failure("cannot read absent.clj").await;
    let mut piped = eval(&[]).start();
    piped.child.stdin.as_mut().unwrap().write_all(code.as_bytes()).unwrap();
    assert!(piped.close_and_wait().await.success());
    assert_eq!(piped.read_stdout(), "\"é1\"\n");
}

#[tokio::test]
async fn output_is_live_and_shown_once() {
    let workspace = Workspace::new();
    let host = Launch::new().before("(def latch (promise))").start().await;
    let code = "(println :tick) @user/latch (println :tick) (print :end) 1";
    let mut eval = build_command(&workspace, &host, &["eval", code]).start();
    eval.wait_for_line(":tick").await;
    host.connect_client().await.eval_value("(deliver user/latch true) nil").await;
    assert!(eval.close_and_wait().await.success());
    assert!(eval.read_stderr().starts_with(":tick\n:tick\n:end\n;; id "), "{}", eval.read_stderr());
    assert_lacks(&eval.read_stderr(), "\x1b");
}

#[tokio::test]
async fn ctrl_c_cancels_and_shows_the_outcome() {
    let workspace = Workspace::new();
    let host = Host::start().await;
    let client = host.connect_client().await;
    let settled = client.eval("1").await.get_id();
    let report =
        build_command(&workspace, &host, &["cancel", &settled.to_string()]).expect_success().await;
    let note = format!(
        "already settled — and no work of its own was found: id {settled} \
         · what a host function started is the host's, and keeps running"
    );
    assert_eq!(report, format!("{{{settled} :done}}\n;; {note}\n"));

    // A later eval of the same code in the same session is not taken for this one.
    let start_duplicate = async || {
        let eval =
            build_command(&workspace, &host, &["eval", "(println :begun) @(promise)"]).start();
        eval.wait_for_line(":begun").await;
        eval
    };
    let (mut first, _second) = (start_duplicate().await, start_duplicate().await);
    first.send_signal(Signal::INT);
    assert_eq!(first.wait_for_exit().await.code(), Some(130));
    assert_eq!(client.wait_for_status(settled + 1).await, "cancelled");
    let expected =
        [format!(";; id {} · cancelled", settled + 1), format!("`fusee cancel {} ", settled + 1)];
    assert!(
        expected.iter().any(|words| first.read_stderr().contains(words)),
        "{}",
        first.read_stderr()
    );

    let interrupted = async |code: &str| {
        let mut eval = build_command(&workspace, &host, &["eval", code]).start();
        eval.wait_for_line(":begun").await;
        eval.send_signal(Signal::INT);
        assert_eq!(eval.wait_for_exit().await.code(), Some(130));
        eval.read_stderr()
    };
    let cleanup =
        interrupted("(try (println :begun) @(promise) (finally (println :cleanup)))").await;
    assert!(cleanup.starts_with(":begun\n:cleanup\n;; cancelled"), "{cleanup}");
    let unstoppable =
        interrupted("(def older (filter neg? (range))) (println :begun) (first older)").await;
    let (_, hint) = unstoppable.split_once("`fusee cancel ").expect(&unstoppable);
    let id = hint.split(' ').next().unwrap();
    let mut refused = build_command(&workspace, &host, &["cancel", id]).start();
    assert_eq!(refused.close_and_wait().await.code(), Some(1));
    assert_contains(&refused.read_stdout(), "`--force` stops it");
    build_command(&workspace, &host, &["cancel", id, "--force"]).start().close_and_wait().await;
    assert_eq!(client.wait_for_status(id.parse().unwrap()).await, "cancelled");

    build_command(&workspace, &host, &["eval", "--await", "0", "@(promise)"])
        .expect_failure(";; running")
        .await;
    let elsewhere = ["eval", "--await", "0", "@(promise)", "--url", &host.url];
    build_command(&workspace, &host, &elsewhere)
        .expect_failure(&format!(" --url '{}'` stops it", host.url))
        .await;
    build_command(&workspace, &host, &["cancel", "999"]).expect_failure("999").await;
}

#[tokio::test]
async fn a_file_is_compiled_with_its_own_name_and_stays_guarded() {
    let workspace = Workspace::new();
    let launch = Launch::new().jvm_option("-Xmx128m").jvm_option("-XX:+ExitOnOutOfMemoryError");
    let launch = launch.file("app.clj", "(ns app) (defmulti area :kind)").before("(require 'app)");
    let host = launch.start().await;
    let eval = |argument: &str| build_command(&workspace, &host, &["eval", argument]);
    let eval_file = |code: &str| {
        workspace.write("a/x.clj", code);
        eval("a/x.clj")
    };
    eval_file("1\n(throw (Exception. \"x\"))").expect_failure("/fn (a/x.clj:2)").await;
    eval_file("1\n(nope)").expect_failure("(a/x.clj:2:1)").await;
    let definitions =
        "(defn callee [] 1)\n(defn caller [] (callee))\n[*file* (:file (meta #'caller))]";
    assert_eq!(eval_file(definitions).expect_success().await, "[\"a/x.clj\" \"a/x.clj\"]\n");
    let sites = eval("(map (juxt :file :line) (__r/usages 'callee))").expect_success().await;
    assert_eq!(sites, "([\"a/x.clj\" 2])\n");
    let source = eval("(with-out-str (__r/source 'caller))").expect_success().await;
    assert_contains(&source, "(defn caller [] (callee))");
    let patch = "(defmethod app/area :dot [_] 0) (map :file (:differences (__r/reload!)))";
    assert_eq!(eval_file(patch).expect_success().await, "(\"a/x.clj\")\n");

    eval_file("(System/exit 3)").expect_failure("SecurityException").await;
    eval_file("@(future (System/exit 3))").expect_failure("SecurityException").await;
    eval_file("(count (vec (range)))").expect_failure("heap").await;

    let client = host.connect_client().await;
    let mut blocked = eval_file("(println :begun) (doall (map deref [(promise)]))").start();
    blocked.wait_for_line(":begun").await;
    blocked.send_signal(Signal::INT);
    assert_eq!(blocked.wait_for_exit().await.code(), Some(130));
    assert_contains(&blocked.read_stderr(), ";; cancelled");

    let code = "(def started (promise))
                (def worker (future (deliver started true) (Thread/sleep 600000)))
                @started";
    let mut outliving = eval_file(code).start();
    assert!(outliving.close_and_wait().await.success());
    let id = outliving.wait_for_line(";; id ").await.split(' ').next().unwrap().parse().unwrap();
    assert_contains(&outliving.read_stderr(), "outliv");
    client.cancel(id, false).await;
    assert_eq!(
        eval("(try @worker (catch Throwable _ :stopped))").expect_success().await,
        ":stopped\n"
    );
}

#[tokio::test]
async fn the_exit_of_the_jvm_is_named() {
    let workspace = Workspace::new();
    let jvm = workspace.start_clojure(&[]).await;
    workspace.attach(&jvm.get_pid()).await;
    let mut eval = workspace.build_fusee_command(&["eval", "(println :begun) @(promise)"]).start();
    eval.wait_for_line(":begun").await;
    jvm.send_signal(Signal::KILL);
    assert_eq!(eval.wait_for_exit().await.code(), Some(1));
    assert_contains(&eval.read_stderr(), &format!("JVM {} has exited", jvm.get_pid()));
}
