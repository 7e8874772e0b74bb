//! Loads on an eval's threads are atomic, and lock only their own file.

use crate::cancellation::wait_until_at;
use crate::check_values;
use crate::support::Launch;

const LATCH: &str = "
(def latch (atom (promise)))
(def load-count (atom 0))
(defn pass [] (swap! load-count inc) @@latch)
(defn loaded? [lib] (contains? (loaded-libs) lib))";

#[tokio::test]
async fn a_cancelled_load_is_not_marked_and_a_blocked_one_blocks_no_other() {
    let host = Launch::new()
        .file("slow.clj", "(ns slow (:require base)) (def a 1) (user/pass) (def b 2)")
        .file("base.clj", "(ns base) (def ready true)")
        .file("outer.clj", "(ns outer (:require slow)) (def c slow/b)")
        .file("other.clj", "(ns other) (def d 4)")
        .file("first.clj", "(ns first) (user/pass) (require 'second) (def e 5)")
        .file("second.clj", "(ns second (:require first)) (def f 6)")
        .before(LATCH)
        .start()
        .await;
    let client = host.connect_client().await;
    let reset = "(reset! user/load-count 0) (reset! user/latch (promise))";
    let unload = "(dosync (alter @#'clojure.core/*loaded-libs* disj 'slow 'outer)) (run! remove-ns '[slow outer])";
    for (code, force, is_reload) in [
        ("(require 'slow)", false, false),
        ("(require 'slow)", true, false),
        ("(require 'outer)", false, false),
        ("(let [] (requiring-resolve 'outer/c))", false, false),
        ("(q/task (use 'outer))", false, false),
        ("(load-file \"slow.clj\")", false, false),
        ("(require 'slow :reload)", false, true),
        ("(load-file \"slow.clj\")", false, true),
    ] {
        client.eval_value(&format!("{reset} {}", if is_reload { "nil" } else { unload })).await;
        let id = client.start(code).await;
        client.wait_until("(= 1 @user/load-count)").await;
        check_values(&client, &[("(require 'other :reload) other/d", "4")]).await;
        assert_eq!(client.cancel(id, force).await, "cancelled", "{code}");
        assert_eq!(
            client.eval_value("(mapv user/loaded? '[slow base])").await,
            "[false true]",
            "{code}"
        );
        let reload = "(deliver @user/latch true) (require 'slow) [slow/b @user/load-count]";
        assert_eq!(client.eval_value(reload).await, "[2 2]", "{code}");
    }

    client.eval_value(&format!("{reset} {unload}")).await;
    let direct = client.start("(require 'slow) slow/b").await;
    client.wait_until("(= 1 @user/load-count)").await;
    let transitive = client.start("(require 'outer) outer/c").await;
    wait_until_at(&client, transitive, "wants the lock").await;
    let cancelled_waiter = client.start("(require 'slow)").await;
    wait_until_at(&client, cancelled_waiter, "wants the lock").await;
    assert_eq!(client.cancel(cancelled_waiter, false).await, "cancelled");
    let both = format!("(deliver @user/latch true) [@e{direct} @e{transitive} @user/load-count]");
    assert_eq!(client.eval_value(&both).await, "[2 2 1]");

    // Each thread holds the file that the other needs.
    client.eval_value(reset).await;
    let first = client.start("(require 'first) first/e").await;
    client.wait_until("(= 1 @user/load-count)").await;
    let second = client.start("(require 'second) second/f").await;
    wait_until_at(&client, second, "wants the lock").await;
    let both = format!("(deliver @user/latch true) [e{first} e{second}]");
    assert_eq!(client.eval_value(&both).await, "[5 6]");
}
