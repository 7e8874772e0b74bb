//! A cancel stops the work, and reports `cancelled` only then.

use serde_json::json;

use crate::check_values;
use crate::support::{
    Client, Host, Launch, assert_contains, assert_lacks, get_jdk_version, wait_until,
};

/// Whether a busy thread needs `force` on the JDK under test.
pub fn needs_force() -> bool {
    get_jdk_version() < 21
}

/// Waits until the report on a running eval contains `location`.
pub async fn wait_until_at(client: &Client, id: u64, location: &str) {
    wait_until(location, async || {
        let report = client.call("await", json!({"all-of": [id], "await": 0})).await;
        assert_eq!(report.get_status_of(id), "running", "{}", report.text);
        report.text.contains(location).then_some(())
    })
    .await;
}

async fn start_and_wait_until_entered(client: &Client, code: &str) -> u64 {
    let id = client.start(code).await;
    wait_until_at(client, id, &format!("(fusee-eval-{id}:")).await;
    id
}

pub async fn request_cancel(client: &Client, id: u64) {
    client.call("cancel", json!({"ids": [id], "await": 0})).await;
}

#[tokio::test]
async fn a_cancelled_wait_keeps_its_output_and_leaves_no_interrupt() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    let id = client.start("(println :before) @(promise)").await;
    wait_until_at(&client, id, "Unsafe/park").await;
    let cancelled = client.call("cancel", json!({"ids": [id], "await": 90_000})).await;
    assert_eq!((cancelled.get_status_of(id).as_str(), cancelled.is_error), ("cancelled", false));
    check_values(
        &client,
        &[("(Thread/sleep 10)", "nil"), (&format!("(__r/out {id})"), "[\":before\"]")],
    )
    .await;
    let waiter = client.eval_error(&format!("@(res {id})")).await;
    assert_contains(
        &waiter,
        &format!("waited on work that was cancelled: eval {id} was cancelled"),
    );
    assert_lacks(&waiter, "  at ");

    let self_cancelled = client.eval("(q/cancel (res (:id (last (evals))))) @(promise)").await;
    assert!(
        !self_cancelled.is_error && self_cancelled.text.starts_with(";; cancelled"),
        "{}",
        self_cancelled.text
    );
    let polling = start_and_wait_until_entered(&client, "(while (not (Thread/interrupted)))").await;
    assert_eq!(client.cancel(polling, false).await, "cancelled");
}

#[tokio::test]
async fn cleanup_that_waits_is_not_interrupted_again() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    client.eval_value("(def log (atom [])) (defn clean [what] (Thread/sleep 200) (dotimes [n 30000] (str n)) (swap! log conj what))").await;
    let mut bodies = vec![
        ("@(promise)", "Unsafe/park"),
        ("@(q/sleep 600000)", "waiting for a task"),
        ("@(q/task @(promise))", "waiting for a task"),
        ("@(future @(promise))", "Unsafe/park"),
    ];
    bodies.extend((!needs_force()).then_some(("(loop [] (recur))", "(fusee-eval-")));
    for (body, location) in bodies {
        let id = client
            .start(&format!("(try (reset! log [:begun]) {body} (finally (clean :cleaned)))"))
            .await;
        client.wait_until("(= [:begun] @log)").await;
        wait_until_at(&client, id, location).await;
        assert_eq!(client.cancel(id, false).await, "cancelled");
        assert_eq!(client.eval_value("@log").await, "[:begun :cleaned]", "{body}");
    }

    let chain = "(reset! log []) (-> (q/sleep 600000) (q/finally (fn [& _] (clean :inner)))
                                     (q/finally (fn [& _] (swap! log conj :outer) (/ 1 0))))";
    let id = client.start(chain).await;
    wait_until_at(&client, id, "waiting for a task").await;
    let report = client.call("cancel", json!({"ids": [id], "await": 90_000})).await;
    assert_contains(&report.text, "a q/finally handler threw java.lang.ArithmeticException");
    assert_eq!(client.eval_value("@log").await, "[:inner :outer]");

    for wrapper in ["do", "q/task", "q/q"] {
        let code = "(try @(promise) (finally (throw (ex-info \"rollback failed\" {:xs (range)}))))";
        let id = client.start(&format!("({wrapper} {code})")).await;
        wait_until_at(&client, id, &format!("(fusee-eval-{id}:")).await;
        let report = client.call("cancel", json!({"ids": [id], "await": 90_000})).await;
        assert_contains(&report.text, "code threw clojure.lang.ExceptionInfo: rollback failed");
    }

    // On JDK 25 the condition of a read-write lock belongs to the other synchronizer.
    let on_condition =
        "(def lock (.writeLock (java.util.concurrent.locks.ReentrantReadWriteLock.)))
                        (.lock lock) (try (.await (.newCondition lock)) (finally (.unlock lock)))";
    let id = client.start(on_condition).await;
    wait_until_at(&client, id, "Unsafe/park").await;
    let report = client.call("cancel", json!({"ids": [id], "await": 90_000})).await;
    assert_lacks(&report.text, "threw");
    assert_eq!(client.eval_value("(.tryLock lock)").await, "true");
}

#[tokio::test]
async fn tight_loops_on_every_core_are_stopped() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    client.eval_value("(defn spinning [] (count (filter (fn [[_ stack]] (some-> (first stack) .getClassName (.contains \"$eval\"))) (Thread/getAllStackTraces))))").await;
    let mut ids = Vec::new();
    for _ in 0..4 {
        ids.push(start_and_wait_until_entered(&client, "(loop [] (recur))").await);
    }
    check_values(&client, &[("(+ 1 2)", "3"), ("(spinning)", "4")]).await;
    if needs_force() {
        request_cancel(&client, ids[0]).await;
        wait_until_at(&client, ids[0], "JDK 21 or later and no debugger. `force: true`").await;
    }
    let report =
        client.call("cancel", json!({"ids": ids, "force": needs_force(), "await": 90_000})).await;
    assert!(ids.iter().all(|id| report.get_status_of(*id) == "cancelled"), "{}", report.text);
    assert_eq!(client.eval_value("(spinning)").await, "0");

    for code in [
        "(reduce + (range))",
        "(re-matches #\"(.*a){30}\" (str (.repeat \"a\" 60) \"!\"))",
        "(loop [] (try (Thread/sleep 60000) (catch InterruptedException _)) (recur))",
        "(def x (loop [] (recur)))",
        "(q/task (loop [] (recur)))",
        "(q/cpu-task (loop [] (recur)))",
        "(q/q (loop [] (recur)))",
    ] {
        let id = start_and_wait_until_entered(&client, code).await;
        assert_eq!(client.cancel(id, needs_force()).await, "cancelled", "{code}");
    }
}

#[tokio::test]
async fn an_unsafe_location_is_named_and_left_to_force() {
    let host = Launch::new()
        .before("(def lock (Object.)) (defn spin [] (loop [] (recur))) (def filtered (filter neg? (range))) (def go (promise)) (def shared (delay @go))")
        .start()
        .await;
    let client = host.connect_client().await;
    for (code, location, reason) in [
        ("(first user/filtered)", "fusee-eval", "is not safe"),
        ("(user/spin)", "user/spin", "inside user/spin is not safe"),
        ("(locking user/lock (loop [] (recur)))", "fusee-eval", "it holds a lock"),
    ] {
        let id = client.start(code).await;
        wait_until_at(&client, id, location).await;
        request_cancel(&client, id).await;
        wait_until_at(&client, id, reason).await;
        assert_eq!(client.cancel(id, true).await, "cancelled", "{code}");
    }

    let delayed = client.start("@user/shared @(promise)").await;
    wait_until_at(&client, delayed, "Unsafe/park").await;
    request_cancel(&client, delayed).await;
    wait_until_at(&client, delayed, "an interrupt would damage a delay").await;
    client.eval_value("(deliver user/go :whole)").await;
    assert_eq!(client.wait_for_status(delayed).await, "cancelled");
    assert_eq!(client.eval_value("@user/shared").await, ":whole");

    let holder = client.start("(locking user/lock @(promise))").await;
    wait_until_at(&client, holder, "Unsafe/park").await;
    let blocked = client.start("(locking user/lock 1)").await;
    wait_until_at(&client, blocked, "held by \"fusee-worker-").await;
}

#[tokio::test]
async fn a_blocked_read_stays_running_unless_a_finally_closes_its_socket() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    client
        .eval_value(
            "(def server (java.net.ServerSocket. 0 9 (java.net.InetAddress/getLoopbackAddress)))
                (defn connect [] (java.net.Socket. (.getInetAddress server) (.getLocalPort server)))
                (def plain (connect)) (def guarded (connect))",
        )
        .await;
    let blocked = client.start("(.read (.getInputStream plain))").await;
    wait_until_at(&client, blocked, "sun.nio.ch.").await;
    client.call("cancel", json!({"ids": [blocked], "await": 0, "force": true})).await;
    wait_until_at(&client, blocked, "blocked in native code").await;
    client.eval_value("(.close plain)").await;
    assert_eq!(client.wait_for_status(blocked).await, "cancelled");

    let closing = client.start("(q/finally (q/cpu-task (.read (.getInputStream guarded))) (fn [_ _ _] (.close guarded)))").await;
    wait_until_at(&client, closing, "sun.nio.ch.").await;
    assert_eq!(client.cancel(closing, false).await, "cancelled");
    assert_eq!(client.eval_value("(.isClosed guarded)").await, "true");
}

#[tokio::test]
async fn a_cancel_reaches_what_the_eval_owns_and_nothing_else() {
    let host = Launch::new()
        .before("(def go (promise)) (def inside (atom 0)) (defn start-worker [] (future (swap! inside inc) @go (println :worked) :survived))")
        .start()
        .await;
    let client = host.connect_client().await;
    client.eval_value("(defn block [] (try (swap! user/inside inc) (Thread/sleep 600000) (finally (swap! user/inside dec))))").await;
    let fan_out = client.start("(q/qfor [i (range 50)] (q/task (block)))").await;
    client.wait_until("(= 50 @user/inside)").await;
    assert_eq!(client.cancel(fan_out, false).await, "cancelled");
    assert_eq!(client.eval_value("@user/inside").await, "0");

    let id = client
        .start(
            "(def worker (user/start-worker)) (def compelled (q/compel (q/task @user/go)))
                (future (block)) (.start (Thread. block)) (dorun (pmap (partial apply block) [[]]))",
        )
        .await;
    client.wait_until("(= 4 @user/inside)").await;
    // The reply does not wait for the compelled task.
    let cancel = client.call("cancel", json!({"ids": [id], "await": 86_400_000}));
    let reply = tokio::time::timeout(crate::support::TIMEOUT, cancel).await.unwrap();
    assert_eq!(reply.metadata["statuses"][id.to_string()], "cancelled");
    check_values(
        &client,
        &[
            ("@user/inside", "1"),
            ("(deliver user/go :too) [@worker @compelled]", "[:survived :too]"),
            (&format!("(__r/out {id})"), "[\":worked\"]"),
        ],
    )
    .await;
}

#[tokio::test]
async fn a_host_thread_that_runs_an_evals_patch_is_still_the_hosts() {
    let host = Launch::new()
        .before("(defn tick []) (def inside (promise)) (def go (promise))
                 (def job (.scheduleWithFixedDelay (java.util.concurrent.Executors/newScheduledThreadPool 1)
                                                   #'tick 0 5 java.util.concurrent.TimeUnit/MILLISECONDS))")
        .start()
        .await;
    let client = host.connect_client().await;
    let id =
        client.start("(in-ns 'user) (defn tick [] (deliver inside true) @go) @(promise)").await;
    client.eval_value("@user/inside").await;
    assert_eq!(client.cancel(id, true).await, "cancelled");
    assert_eq!(client.eval_value("(.isDone user/job)").await, "false");
}

#[tokio::test]
async fn a_timed_out_task_that_will_not_stop_is_announced_and_can_be_forced() {
    let host = Launch::new()
        .option("capacity", 1)
        .before("(def iterations (atom 0)) (defn spin [] (while true (swap! iterations inc)))")
        .start()
        .await;
    let client = host.connect_client().await;
    let result = client
        .eval(
            "(let [t (q/cpu-task (user/spin))] (while (zero? @user/iterations)) (q/timeout t 1 :late))",
        )
        .await;
    assert_contains(&result.text, "cancelled tasks of this eval have not stopped yet");
    for _ in 0..3 {
        client.eval_value("1").await;
    }
    let unforced = client.call("cancel", json!({"ids": [result.get_id()]})).await;
    assert_contains(&unforced.text, "cancelled tasks of this eval have not stopped yet");
    assert_eq!(client.cancel(result.get_id(), true).await, "done");
    client.wait_until("(empty? (rest (fusee.jvm.task.TaskExecution/listThreads)))").await;
}

#[tokio::test]
async fn interrupts_and_force_work_under_a_debugger() {
    let debugger = "-agentlib:jdwp=transport=dt_socket,server=y,suspend=n,address=127.0.0.1:0";
    // The debugger's agent fails JNI's checks by self_cancelled.
    let host = Launch::new().jvm_option(debugger).jvm_option("-XX:-CheckJNICalls").start().await;
    let client = host.connect_client().await;
    for (code, force) in [
        ("(Thread/sleep 600000)", false),
        ("(q/task @(promise))", false),
        ("(loop [] (recur))", true),
    ] {
        let id = start_and_wait_until_entered(&client, code).await;
        assert_eq!(client.cancel(id, force).await, "cancelled", "{code}");
    }
}
