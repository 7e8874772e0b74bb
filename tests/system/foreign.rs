//! Root reaching another user's JVM, and one in a container.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use serde_json::Value;

use crate::stdio_client::{GET_PID, StdioClient};
use crate::support::{assert_contains, assert_lacks, get_java_path};
use crate::workspace::{IDLE_MAIN, JVM_OPTIONS, Process, RunCommand, UNPRIVILEGED_ID, Workspace};

/// Attaches as root, and uses every client command. The JVM knows itself as `inner_pid`.
async fn use_from_outside(root: &Workspace, pid: &str, inner_pid: &str) -> String {
    assert_eq!(root.get_ps_row(pid).await["uid"], UNPRIVILEGED_ID);
    let url = root.attach(pid).await;
    assert!(url.ends_with(&format!("/mcp?jvm={pid}")), "{url}");
    assert_eq!(root.get_ps_row(pid).await["endpoint"]["url"], url);
    assert_eq!(
        root.build_fusee_command(&["eval", "--url", &url, GET_PID]).expect_success().await.trim(),
        inner_pid
    );
    let user = r#"(System/getProperty "user.name")"#;
    assert_eq!(
        root.build_fusee_command(&["eval", "--jvm", pid, user]).expect_success().await,
        "\"nobody\"\n"
    );
    root.build_fusee_command(&["eval", "1"]).expect_failure("no endpoint is open").await;
    let mut client =
        StdioClient::start(&mut root.build_fusee_command(&["stdio", "--url", &url])).await;
    assert_eq!(client.get_pid(Value::Null).await.0, inner_pid);
    assert!(client.server.close_and_wait().await.success());

    let mut eval = root
        .build_fusee_command(&["eval", "--jvm", pid, r#"(println "\u001b]0;title") 1"#])
        .start();
    assert!(eval.close_and_wait().await.success());
    assert_contains(&eval.read_stderr(), "\u{fffd}]0;title");
    url
}

#[tokio::test]
async fn root_uses_another_users_jvm_with_that_users_credentials() {
    let (root, user) = (Workspace::new(), Workspace::new_unprivileged());
    let (jvm, roots_jvm) = (user.start_clojure(&[]).await, root.start_clojure(&[]).await);
    let url = use_from_outside(&root, &jvm.get_pid(), &jvm.get_pid()).await;
    for entry in fs::read_dir(user.resolve_path("fusee-home")).unwrap() {
        assert_eq!(entry.unwrap().metadata().unwrap().uid(), UNPRIVILEGED_ID);
    }
    let token = root.build_fusee_command(&["token", "--url", &url]).expect_success().await;
    assert_eq!(user.build_fusee_command(&["token"]).expect_success().await, token);
    root.build_fusee_command(&["detach", &jvm.get_pid()]).expect_success().await;
    assert_eq!(root.get_ps_row(&jvm.get_pid()).await["endpoint"], Value::Null);

    let mut listing = user.build_fusee_command(&["ps"]).start();
    assert!(listing.close_and_wait().await.success());
    assert_contains(&listing.wait_for_line("left out").await, &roots_jvm.get_pid());
    assert_eq!(user.get_ps_row(&roots_jvm.get_pid()).await, Value::Null);
    user.build_fusee_command(&["attach", &roots_jvm.get_pid()])
        .expect_failure("is another user's")
        .await;

    let mut client = StdioClient::start(&mut root.build_fusee_command(&["stdio"])).await;
    assert_contains(&client.get_pid(roots_jvm.get_pid().into()).await.1, "never attaches as root");
    assert_contains(&client.get_pid(Value::Null).await.1, ";; started JVM");
    assert_eq!(root.get_ps_row(&roots_jvm.get_pid()).await["endpoint"], Value::Null);
}

/// Starts a JVM as `nobody`, in new mount, PID and network namespaces. It has its own /tmp, and sees
/// `workspace` as /mnt. Returns it with the JVM's pid outside the container.
async fn start_container(root: &Workspace, workspace: &Workspace) -> (Process, String) {
    let script = r#"mount --bind "$0" /mnt; mount -t tmpfs tmpfs /tmp; cd /mnt
        PATH=$PATH:/usr/sbin ip link set lo up
        exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@""#;
    let mut command = root.build_command("unshare");
    command.args(["--mount", "--net", "--pid", "--fork", "--mount-proc", "sh", "-ec", script]);
    command
        .arg(workspace.resolve_path(""))
        .arg(get_java_path())
        .args(JVM_OPTIONS)
        .args(["-cp", "/mnt/*"]);
    let container = command.args(IDLE_MAIN).env_remove("FUSEE_HOME").start();
    container.wait_for_line(":ready").await;
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", container.get_pid()));
    (container, children.unwrap().trim().to_owned())
}

#[tokio::test]
async fn root_uses_a_container_and_follows_nothing_that_its_user_planted() {
    let (root, workspace) = (Workspace::new(), Workspace::new_unprivileged());
    // Root's own, and visible at the same path inside the container.
    let protected = tempfile::tempdir_in("/var/tmp").unwrap();
    let secret = protected.path().join("secret");
    fs::write(&secret, "roots-secret").unwrap();
    fs::set_permissions(protected.path(), PermissionsExt::from_mode(0o700)).unwrap();
    let (_container, pid) = start_container(&root, &workspace).await;
    let run_as_jvm_user = async |script: &str| {
        let mut command = root.build_command("nsenter");
        command.args(["-t", &pid, "-m", "-S", "65534", "-G", "65534", "sh", "-ec", script]);
        command
            .env("PROTECTED", protected.path())
            .env("STATE", "/tmp/fusee-65534")
            .expect_success()
            .await
    };

    run_as_jvm_user("ln -s $PROTECTED $STATE").await;
    root.build_fusee_command(&["attach", &pid])
        .env_remove("FUSEE_HOME")
        .expect_failure("cannot use /tmp/fusee-65534")
        .await;
    let library = format!("libfusee-{}.so", env!("FUSEE_LIBRARY_HASH"));
    run_as_jvm_user(&format!(
        "rm $STATE; mkdir -m 700 $STATE; mkfifo $STATE/1.endpoint
         for link in /tmp/.attach_pid1 /tmp/.java_pid1 $STATE/{library} $STATE/1.token; do
           ln -s $PROTECTED/secret $link
         done"
    ))
    .await;
    use_from_outside(&root, &pid, "1").await;
    assert!(!Path::new("/tmp/fusee-65534/1.endpoint").exists());

    for replacement in ["ln -s $PROTECTED/secret", "mkfifo", "ln -s /dev/zero"] {
        run_as_jvm_user(&format!("rm $STATE/1.token; {replacement} $STATE/1.token")).await;
        root.build_fusee_command(&["token", "--jvm", &pid]).expect_failure("the token file").await;
    }
    // Writing in place keeps the JVM's lock on the record.
    run_as_jvm_user(r#"record=$(sed 's|/mcp|/mcp; reboot|' $STATE/1.endpoint); echo "$record" > $STATE/1.endpoint"#).await;
    assert_lacks(&root.build_fusee_command(&["ps"]).expect_success().await, "reboot");

    root.build_fusee_command(&["detach", &pid]).expect_success().await;
    assert_eq!(run_as_jvm_user("ls $STATE").await.trim(), library);
    assert_eq!(fs::read_dir(protected.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(&secret).unwrap(), "roots-secret");
    assert_eq!(fs::metadata(&secret).unwrap().mode() & 0o111, 0);
}
