use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{assert_contains, assert_lacks, get_java_path, get_jdk_version};
use crate::workspace::{RunCommand, Workspace, occupy_port};

#[tokio::test]
async fn the_command_becomes_a_jvm_with_the_options_given() {
    let workspace = Workspace::new();
    let describe = r#"Café "orders" \ $HOME ) 😀"#;
    let options = ["--port", "0", "--capacity", "7", "--describe", describe, "-J-Dshop.name=a b"];
    let mut server = workspace.build_serve_command(&options).env("LC_ALL", "C").start();
    let client = server.connect_client().await;
    assert_eq!(
        client.eval_value("(.pid (java.lang.ProcessHandle/current))").await,
        server.get_pid()
    );
    assert_eq!(
        client.eval_value("(.feature (Runtime/version))").await,
        get_jdk_version().to_string()
    );
    assert_eq!(client.eval_value(r#"(System/getProperty "shop.name")"#).await, r#""a b""#);
    let status = client.eval_value("((juxt :capacity :describe) (fusee.core/status))").await;
    assert_eq!(status, format!("[7 {}]", json!(describe)));
    assert_eq!(
        server.read_stderr().lines().next().unwrap(),
        format!("fusee listening on {}", server.wait_for_url().await)
    );
    server.send_signal(Signal::TERM);
    assert_eq!(server.wait_for_exit().await.code(), Some(143));
}

#[tokio::test]
async fn clojure_is_added_to_a_classpath_that_lacks_it() {
    let workspace = Workspace::new();
    workspace.write("src/greeting.clj", "(ns greeting) (def text :hello)");
    let server =
        workspace.build_fusee_command(&["serve", "--port", "0", "--classpath", "src:typo"]).start();
    assert_eq!(
        server.connect_client().await.eval_value("@(requiring-resolve 'greeting/text)").await,
        ":hello"
    );
    assert_contains(&server.read_stderr(), "typo is on the classpath but does not exist");
}

#[tokio::test]
async fn each_failure_to_start_names_its_cause() {
    let (workspace, (_listener, port)) = (Workspace::new(), occupy_port());
    let serve = || workspace.build_fusee_command(&["serve", "--port", "0"]);
    workspace
        .build_serve_command(&["--port", &port])
        .expect_failure(&format!("fusee: port {port} is taken"))
        .await;
    workspace.build_serve_command(&["--stdio", "--port", &port]).expect_failure("is taken").await;
    workspace
        .build_serve_command(&["--port", "0", "--bind", "0.0.0.0"])
        .expect_failure("0.0.0.0 is refused")
        .await;
    serve()
        .env("JAVA_HOME", workspace.resolve_path("nowhere"))
        .expect_failure("no JDK in JAVA_HOME")
        .await;
    serve()
        .env_remove("JAVA_HOME")
        .env("PATH", workspace.resolve_path(""))
        .expect_failure("no JDK")
        .await;
    serve().arg("-A:dev").expect_failure("-A needs a deps.edn").await;

    workspace.write("deps.edn", "{:deps {some/library {:mvn/version \"1\"}}}");
    workspace.write("bin/clojure", "#!/bin/sh\necho a plain REPL\n");
    workspace.build_command("chmod").args(["+x", "bin/clojure"]).expect_success().await;
    let mut without_cli = serve();
    std::os::unix::fs::symlink(
        which::which(get_java_path()).unwrap(),
        workspace.resolve_path("bin/java"),
    )
    .unwrap();
    without_cli.env_remove("JAVA_HOME").env("PATH", workspace.resolve_path("bin"));
    without_cli.expect_failure("the Clojure CLI is not on PATH").await;
    for (content, cause) in [
        ("{:paths [\"src\"]\n", "EOF while reading, starting at line 1"),
        ("{:paths [\"src\"]}\n}", "Unmatched delimiter: } (detected at line 2)"),
        ("[]", "it must hold exactly one map"),
    ] {
        workspace.write("deps.edn", content);
        without_cli.expect_failure(&format!("deps.edn has a syntax error: {cause}")).await;
    }
    workspace.write("deps.edn", "\u{feff}{:paths [\"code\"]}");
    workspace.write("code/found.clj", "(ns found)");
    let bare = without_cli.start();
    assert_eq!(bare.connect_client().await.eval_value("(require 'found)").await, "nil");

    std::fs::remove_file(workspace.resolve_path("bin/java")).unwrap();
    workspace.write("bin/java", "");
    workspace.build_command("chmod").args(["+x", "bin/java"]).expect_success().await;
    workspace.write("release", "JAVA_VERSION=\"1.8.0_402\"\n");
    without_cli.expect_failure("older than JDK 17").await;
}

#[tokio::test]
async fn schemas_and_completions_are_printed() {
    let workspace = Workspace::new();
    let print =
        async |arguments: &[&str]| workspace.build_fusee_command(arguments).expect_success().await;
    let all: Value = serde_json::from_str(&print(&["schema"]).await).unwrap();
    assert_eq!(
        Vec::from_iter(all.as_object().unwrap().keys()),
        ["eval", "await", "cancel", "result"]
    );
    let eval: Value = serde_json::from_str(&print(&["schema", "eval"]).await).unwrap();
    assert_eq!((&eval, &eval["properties"]["code"]["type"]), (&all["eval"], &json!("string")));

    workspace.write("completions", print(&["completions", "bash"]).await);
    let complete = "source completions; COMP_WORDS=(fusee att); COMP_CWORD=1; _fusee fusee att fusee; echo $COMPREPLY";
    assert_eq!(
        workspace.build_command("bash").args(["-c", complete]).expect_success().await,
        "attach\n"
    );
    assert_lacks(&print(&["--help"]).await, "helper");
}
