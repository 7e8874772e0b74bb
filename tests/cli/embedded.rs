//! `fusee.core`, called by the host.

use crate::embedded_host::start_host;
use crate::support::{assert_contains, assert_lacks};
use crate::workspace::{RunCommand, Workspace, occupy_port};

#[tokio::test]
async fn the_host_opens_inspects_and_closes_its_endpoint() {
    let (workspace, (_listener, port)) = (Workspace::new(), occupy_port());
    let mut host = start_host(
        &workspace,
        &format!(
            r#"(defn get-error [f x] (try (f x) (catch clojure.lang.ExceptionInfo e (ex-message e))))
               (prn :before (fusee/status) (fusee/stop!))
               (prn :taken (get-error fusee/init! {{:port {port} :capacity 3}}) (fusee/status))
               (prn :unknown (get-error fusee/init! {{:port 0 :prot 1}}))
               (prn :zero (get-error fusee/capacity! 0))
               (def endpoint (fusee/init! {{:port 0 :describe nil}}))
               (require 'fusee.core :reload)
               (prn :again (= endpoint (fusee/init! {{:port 1}}) (fusee/status)) (:capacity endpoint))
               (prn :capacity (:capacity (fusee/capacity! 5)))
               (.read System/in)"#
        ),
        &[],
    );
    assert_eq!(host.wait_for_line(":before ").await, "nil nil");
    let taken = host.wait_for_line(":taken ").await;
    assert!(taken.contains("is taken") && taken.ends_with(" nil"), "{taken}");
    assert_contains(&host.wait_for_line(":unknown ").await, "prot");
    assert_contains(&host.wait_for_line(":zero ").await, "positive integer");
    assert_eq!(host.wait_for_line(":again ").await, "true 20");
    assert_eq!(host.wait_for_line(":capacity ").await, "5");
    let client = host.connect_client().await;
    assert_eq!(
        client.eval_value("(:url user/endpoint)").await,
        format!("{:?}", host.wait_for_url().await)
    );
    assert_lacks(&host.read_stderr(), "Reflection warning");

    // The command carries another copy of the library; the first one handles its messages.
    workspace.build_fusee_command(&["detach", &host.get_pid()]).expect_success().await;
    workspace
        .build_fusee_command(&["attach", &host.get_pid(), "--port", "0"])
        .expect_success()
        .await;
    let restart = "(fusee.core/stop!) (fusee.core/init! {:port 0}) (println :restarted) :alive";
    workspace.build_fusee_command(&["eval", restart]).start().close_and_wait().await;
    host.wait_for_line(":restarted").await;
    assert_eq!(
        workspace.build_fusee_command(&["eval", "@(res 2)"]).expect_success().await,
        ":alive\n"
    );
    assert!(host.close_and_wait().await.success());
}

#[tokio::test]
async fn a_hundred_rounds_leak_nothing_and_restore_the_streams() {
    let workspace = Workspace::new();
    let mut host = start_host(&workspace, include_str!("fixtures/rounds.clj"), &[]);
    host.wait_for_line(":finished ").await;
    assert_eq!(host.wait_for_line(":leaked ").await, "{}");
    assert_eq!(host.wait_for_line(":same-streams ").await, "true");
    assert_eq!(host.read_stderr().matches("fusee listening").count(), 101);
    assert!(host.close_and_wait().await.success());
}
