//! Fusee and nREPL in one JVM.

use crate::embedded_host::start_host;
use crate::support::{assert_contains, find_system_jar};
use crate::workspace::Workspace;

#[tokio::test]
async fn beside_nrepl_neither_loses_output() {
    let workspace = Workspace::new();
    let host = start_host(
        &workspace,
        r#"(require '[nrepl.core :as nrepl] '[nrepl.server :as server])
           (def port (:port (server/start-server :bind "127.0.0.1" :port 0)))
           (def barrier (java.util.concurrent.CyclicBarrier. 2))
           (defn print-numbers [name] (dotimes [n 50] (.await barrier) (println name n)))
           (with-open [connection (nrepl/connect :port port)]
             (let [client (nrepl/client connection 90000)
                   run #(apply str (keep :out (nrepl/message client {:op "eval" :code %})))]
               (run "(fusee.core/init! {:port 0})")
               (prn :nrepl-saw (run "(user/print-numbers 'nrepl)"))))"#,
        &[find_system_jar("nrepl")],
    );
    let lines = |name: &str| String::from_iter((0..50).map(|number| format!("{name} {number}\n")));
    assert_eq!(
        host.connect_client().await.eval("(user/print-numbers 'fusee)").await.get_output(),
        lines("fusee")
    );
    assert_eq!(host.wait_for_line(":nrepl-saw ").await, format!("{:?}", lines("nrepl")));
    assert_contains(&host.read_stdout(), "fusee 49\n");
}
