//! The operations of `fusee.task`, and the tree that they build.

use serde_json::json;

use crate::cancellation::wait_until_at;
use crate::check_values;
use crate::support::{
    Client, Host, Launch, assert_contains, assert_lacks, get_jdk_version, wait_until,
};

const HELPERS: &str = "(defn never [] (q/sleep 600000)) (defn failing [] (q/task (throw (ex-info \"boom\" {}))))
                       (defn await-outcome [t] @(q/await t 60000) (cond (q/cancelled? t) :cancelled (q/exceptional? t) :failed :else @t))";

#[tokio::test]
async fn each_operation_does_what_is_documented() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    client.eval_value(HELPERS).await;
    check_values(&client, &[
        ("[(task 1) (cpu-task 2) (q 3) (q/sleep 1) (q/sleep 1 5) (q/as-task 6)]", "[1 2 3 nil 5 6]"),
        ("(let [t (Thread/currentThread)] [(q (= t (Thread/currentThread))) (task (= t (Thread/currentThread)))])", "[true false]"),
        ("(task (.contains (str (class (Thread/currentThread))) \"Virtual\"))", if get_jdk_version() >= 21 { "true" } else { "false" }),
        ("(def ^:dynamic *v* 0) (binding [*v* 1] [(task *v*) (q/then 0 (fn [_] *v*))])", "[1 1]"),
        ("(q/then (task 1) 2 [(task 3)] (fn [a b [c]] (task (+ a b c))))", "6"),
        ("[(q/catch (failing) ex-message) (q/catch 1 ex-message)]", "[\"boom\" 1]"),
        ("(q/catch (failing) Error (constantly :error) RuntimeException (constantly :runtime))", ":runtime"),
        ("(await-outcome (q/catch (failing) Error identity))", ":failed"),
        ("[(q/handle 1 vector) (q/handle (failing) (fn [v e] [v (ex-message e)]))]", "[[1 nil] [nil \"boom\"]]"),
        ("(let [t (never) ts [(q/then t str) (q/catch t str) (q/handle t str)]] (q/cancel t) (mapv await-outcome ts))", "[:cancelled :cancelled :cancelled]"),
        ("(let [seen (atom nil)] [@(q/finally 1 (fn [& all] (reset! seen all))) @seen])", "[1 (1 nil false)]"),
        ("(let [t (never)] [@(q/await t 1) (q/cancelled? t) @(q/await (failing) 60000) (q/cancel t) (q/cancel t)])", "[false false true true false]"),
        ("(let [t (never)] [@(q/timeout t 1 :late) (await-outcome t) (q/timeout 1 60000) (q/timeout (never) 1 nil)])", "[:late :cancelled 1 nil]"),
        ("(q/catch (q/timeout (never) 1) class)", "java.util.concurrent.TimeoutException"),
        ("(let [t (never)] [@(q/race (failing) t (q/sleep 20 :won)) (await-outcome t)])", "[:won :cancelled]"),
        ("(let [t (never)] [@(q/any-of t (task :won)) (q/cancel t)])", "[:won true]"),
        ("(q/catch (q/race (failing) (failing)) #(map ex-message (:errors (ex-data %))))", "(\"boom\" \"boom\")"),
        ("(let [t (never)] (q/cancel (q/then (q/then t inc) inc)) (await-outcome t))", ":cancelled"),
        ("(let [log (atom [])] (qdo (task (Thread/sleep 20) (swap! log conj 1)) (task (swap! log conj 2))))", "[1 2]"),
        ("[(q/qjoin (task 1) (task 2)) (q/qmerge {:a (task 1)} (task {:b (task 2)}))]", "[2 {:a 1, :b 2}]"),
        ("(let [p (promise)] (qlet [a (task @p) {:keys [b]} {:b (task (deliver p 1) 2)} a (+ a b) c (* a b)] [a b c]))", "[3 2 6]"),
        ("(qlet [{:keys [n]} {:n 1} n (inc n)] n)", "2"),
        ("(qlet [[a b] [1 2] a (task (+ a b)) {c :c :or {c a}} {} [b] [(* c 2)] b (inc b)] [a b c])", "[3 7 3]"),
        ("(let [n (atom 0)] (qlet [{:keys [x] :or {x (swap! n inc)}} {} y x] [x y @n]))", "[1 1 1]"),
        ("(let [p (promise)] (qlet [{:keys [a]} (task {:a @p}) {:keys [b]} (task (deliver p 1) {:b 2})] [a b]))", "[1 2]"),
        ("(def p (q/promise)) (def r (q/promise)) (deliver p (task 1)) (p 2) (r nil) [p r]", "[1 nil]"),
        ("(let [p (q/promise) e (ex-info \"x\" {})] [(q/fail p e) (q/fail p e) (= e (q/get-ex p) (q/get-ex (q/failed-task e)))])", "[true false true]"),
        ("(let [log (atom []) add #(swap! log conj %)] [@(q/ok 1 add) @(q/err 2 add) (await-outcome (q/ok (failing) add)) (await-outcome (q/err (failing) (comp add ex-message))) @(q/done 3 #(add [%1 %2])) @log])",
         "[1 2 :failed :failed 3 [1 \"boom\" [3 nil]]]"),
        ("(let [t (never) d (q/done t (fn [& _] (/ 1 0)))] (q/cancel t) [(await-outcome d) (await-outcome (q/ok 1 #(/ % 0)))])", "[:cancelled :failed]"),
        ("(let [log (atom [])] [(await-outcome (q/retry #(do (swap! log conj %) (failing)) {:retries 2 :backoff-ms 2 :backoff-factor 3 :retry-callback #(swap! log conj [(ex-message %1) %2 %3])})) @log])",
         "[:failed [false [\"boom\" 2 2] true [\"boom\" 1 6] true]]"),
        ("(let [n (atom 0)] (q/retry (fn [_] (swap! n inc)) {:backoff-ms (java.time.Duration/ofMillis 1) :validate (fn [v _] (assert (= 3 v)) (- v))}))", "-3"),
        ("[(q/retry #(if % :second (/ 1 0)) {:backoff-ms 0}) (q/timeout (q/retry (fn [_] (failing))) 20 :late)]", "[:second :late]"),
        ("(let [p (q/promise) n (atom 0)] [(q/monitor p 1 #(do (p :slow) (/ 1 0))) (q/monitor (q 1) 0 #(swap! n inc)) (q/then (q/sleep 20) (fn [_] @n))])", "[:slow 1 0]"),
        ("(let [a (promise) b (promise) started (promise) late (task (try (deliver started 1) @(promise) (catch InterruptedException _ b)))] @started [@(q/race-stateful #(deliver % :released) (q :won) (q a) late) @a @b])",
         "[:won :released :released]"),
        ("(let [d java.time.Duration/ZERO] [(q/sleep d 1) (q/await (never) d) (q/timeout (never) d :late) (q/timeout 2 (.getDuration java.time.temporal.ChronoUnit/FOREVER))])", "[1 false :late 2]"),
        ("[(if-qlet [x (task 1)] x :no) (if-qlet [x (task nil)] x :no) (when-qlet [[x] (task [2])] x) (when-qlet [x false] 1)]", "[1 :no 2 nil]"),
        ("(qfor [x [1 2 3] :when (odd? x)] (task (* x x)))", "[1 9]"),
        ("(let [g (q/gate 3) now (atom 0) all (java.util.concurrent.CyclicBarrier. 3)]
            (q/then (qfor [_ (range 30)] (gate-task g (let [n (swap! now inc)] (.await all) (swap! now dec) n))) #(apply max %)))", "3"),
        ("(let [t (never)] [(q/task? t) (q/task? 1) (q/get-now t :no) (q/get-now (q 1) :no) (q/get-ex t) (ex-message (q/get-ex (q (/ 1 0)))) (q/cancel t) (q/exceptional? t)])",
         "[true false :no 1 nil \"Divide by zero\" true true]"),
        ("(nth (iterate #(q/then % inc) 0) 5000)", "5000"),
        ("(let [t (never)] (q/cancel (nth (iterate #(q/then % inc) t) 20000)) (await-outcome t))", ":cancelled"),
    ])
    .await;
    assert_contains(&client.eval_error("(:k (task {:k 1}))").await, "@");
    for (code, expected) in [
        ("(deliver (never) 1)", "not a q/promise"),
        ("(q/fail (never) (Exception.))", "Only a q/promise"),
        ("(q/failed-task :oops)", "Expected a Throwable"),
        ("(q/sleep \"1s\")", "java.time.Duration"),
        ("(q/race-stateful (never) (never))", "takes a function first"),
    ] {
        assert_contains(&client.eval_error(code).await, expected);
    }
    let mixed = client.eval("(task 1)\n(def kept (compel (q/sleep 600000)))").await.get_id();
    let summary =
        format!("(mapv (juxt (comp :line :site) (comp inst? :ended) :task) (__r/tasks {mixed}))");
    let cancel = format!("[(q/cancel (:task (last (__r/tasks {mixed})))) (q/cancelled? kept)]");
    check_values(
        &client,
        &[(&summary, "[[1 true nil] [2 false #task[2 :running]]]"), (&cancel, "[true true]")],
    )
    .await;
    let listed = client.eval("(task (task 1)) (await-outcome (failing))").await.get_id();
    assert_eq!(
        client.eval_value(&format!("(mapv (juxt :id :parent :state #(or (ex-message (:outcome %)) (:outcome %))) (take 3 (__r/tasks {listed})))")).await,
        "[[1 nil :done 1] [2 1 :done 1] [3 nil :failed \"boom\"]]"
    );
}

#[tokio::test]
async fn tasks_end_with_their_parent_and_values_are_grounded() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    client.eval_value(HELPERS).await;
    let dropped = client.eval("(def t (never)) (await-outcome t)").await;
    assert_eq!(dropped.metadata["value"], ":cancelled");
    assert_contains(&dropped.text, "1 unfinished task of form 1 · (q/compel …)");
    assert_lacks(&client.eval("(def t (compel (q/then (never) inc)))").await.text, "unfinished");
    check_values(&client, &[
        ("[(realized? t) (q/cancel t)]", "[false true]"),
        ("(let [child (promise)] @(task (deliver child (never)) 1) (await-outcome @child))", ":cancelled"),
        ("(def log (atom [])) (task (Thread/sleep 30) (swap! log conj 1)) (swap! log conj 2)", "[1 2]"),
        ("(defrecord R [a]) (let [v @(q {:a [(task 1) #{(task 2)}] (task :k) (list (task 3)) :r (->R (task 4))})] [(:a v) (:k v) (record? (:r v)) (:a (:r v))])", "[[1 #{2}] (3) true 4]"),
        ("(let [v (vec (range 100000))] (identical? v @(task (task 0) v)))", "true"),
        ("(let [v (nth (iterate #(vec (repeat 25 %)) 1) 12)] (identical? v @(task (task 0) v)))", "true"),
        ("(peek @(q (conj (vec (range 100000)) (task :deep))))", ":deep"),
        ("(let [s (map inc (range))] @(task (task 0) [s (repeat 1)]) (realized? s))", "false"),
        ("(let [t (never)] [(await-outcome (q [t (failing)])) (await-outcome t)])", "[:failed :cancelled]"),
        ("[(seq {:a (q/sleep 20 1)}) (repeat 2 (q/sleep 20 1))]", "[([:a 1]) (1 1)]"),
        ("(let [t (q/sleep 50 :v)] (def c (compel (q/then t identity)))) (await-outcome c)", ":v"),
        ("(def kept (q 5)) {:a [kept]}", "{:a [5]}"),
    ])
    .await;
    let failing =
        "(let [t (never) f (q/finally t (fn [& _] (/ 1 0)))] (q/cancel t) (await-outcome f))";
    assert_contains(
        &client.eval(failing).await.text,
        "a q/finally handler threw java.lang.ArithmeticException",
    );
    let lazy = client.eval("(for [i (range 300)] (task i))").await.get_id();
    assert_eq!(client.eval_value(&format!("(= (range 300) @e{lazy})")).await, "true");
}

#[tokio::test]
async fn a_waiter_never_cancels_an_eval_or_a_foreign_future() {
    let host = Launch::new().before("(def go (promise))").start().await;
    let client = host.connect_client().await;
    client.start("@user/go").await;
    client.eval_value(HELPERS).await;
    check_values(&client, &[
        ("[(q/race e1 (task :won)) (q/timeout e1 1 :late) (await-outcome (q [e1 (failing)])) (q/cancel (q/then e1 inc))]", "[:won :late :failed true]"),
        ("(.cancel (q/as-cf e1) true)", "true"),
        ("(def fired (promise)) (do (q/finally e1 (fn [& all] (deliver fired all))) nil)", "nil"),
        ("(def cf (java.util.concurrent.CompletableFuture.)) (def f (future @user/go)) (q/timeout (q/qjoin cf f) 1 :late)", ":late"),
    ])
    .await;
    assert_contains(&client.eval_value("cf").await, "Not completed");
    assert_contains(&client.eval_value("f").await, ":status :pending");
    let waiter = client.start("(q/then e1 inc)").await;
    wait_until_at(&client, waiter, "waiting for a task").await;
    assert_eq!(client.cancel(waiter, false).await, "cancelled");
    check_values(&client, &[
        ("(deliver user/go 1) (.complete cf 2) [e1 @fired (q/then cf f +) (.get (q/as-cf (task 4)))]", "[1 (1 nil false) 3 4]"),
        ("[(q/get-now f :none) (q/cancelled? (doto (future @(promise)) future-cancel))]", "[1 true]"),
        ("(q/catch (future (/ 1 0)) class)", "java.lang.ArithmeticException"),
    ])
    .await;
    let cancelled_id = client.start("@(promise)").await;
    client.eval_value(&format!("(q/cancel (res {cancelled_id}))")).await;
    assert_eq!(client.wait_for_status(cancelled_id).await, "cancelled");
    assert_contains(
        &client.eval_error(&format!("(q/then e{cancelled_id} inc)")).await,
        &format!("eval {cancelled_id} was cancelled"),
    );
}

#[tokio::test]
async fn a_fan_out_completes_cancels_or_is_refused() {
    let host = Launch::new().jvm_option("-Xmx256m").start().await;
    let client = host.connect_client().await;
    let width = if get_jdk_version() >= 21 { 10_000 } else { 1_000 };
    let sleepers =
        format!("(q/then (qfor [i (range {width})] (task (Thread/sleep 100) 1)) #(reduce + %))");
    assert_eq!(client.eval_value(&sleepers).await, width.to_string());
    client.eval_value("(def inside (atom 0))").await;
    let id = client.start(&format!("(qfor [i (range {width})] (task (swap! inside inc) (try (Thread/sleep 600000) (finally (swap! inside dec)))))")).await;
    client.wait_until(&format!("(= {width} @inside)")).await;
    assert_eq!(client.cancel(id, false).await, "cancelled");
    assert_eq!(client.eval_value("@inside").await, "0");

    assert_contains(
        &client.eval_error("(qfor [i (range)] (task (Thread/sleep 600000)))").await,
        "tasks hold a thread, which is the limit",
    );
    assert_contains(
        &client.eval_error("(qfor [i (range)] (q/sleep 600000))").await,
        "tasks are unfinished, which is the limit",
    );
    client.wait_until("(try (= 1 @(task 1)) (catch Exception _ false))").await;
}

#[tokio::test]
async fn waiting_on_a_long_lived_task_retains_nothing() {
    let host =
        Launch::new().jvm_option("-Xmx96m").jvm_option("-XX:+ExitOnOutOfMemoryError").start().await;
    let client = host.connect_client().await;
    let iterations = std::env::var("FUSEE_STRESS_AWAITS").unwrap_or_else(|_| "5000".to_owned());
    client.eval_value("(def source (compel (q/sleep 6000000))) (def stage (java.util.concurrent.CompletableFuture.))
                  (def gate (q/gate 1)) (def holder (compel (gate-task gate @(promise))))").await;
    for waiter in [
        "(q/await source 0)",
        "(q/timeout source 0 nil)",
        "(q/any-of source 1)",
        "(q/await stage 0)",
        "(q/timeout (gate-task gate 1) 0 nil)",
    ] {
        // The eval lists its last 1,000 tasks, so an earlier one is reachable only through a leak.
        let code = format!(
            "(let [tasks (mapv (fn [_] (java.lang.ref.WeakReference. (.getTask (doto {waiter} deref)))) (range 10))]
               (dotimes [_ {iterations}] @{waiter})
               (System/gc)
               [(count (keep #(.get %) tasks)) (<= (.getNumberOfDependents stage) 1)])"
        );
        assert_eq!(client.eval_value(&code).await, "[0 true]", "{waiter}");
    }

    let throwing = "(-> (q/sleep 60000) (q/finally (fn [_ _ _] (throw (ex-info MESSAGE {:xs (range)})))) (q/timeout 10 :t))";
    for message in ["\"x\"", "(.repeat \"x\" 100000)"] {
        let result = client.eval(&throwing.replace("MESSAGE", message)).await;
        assert_eq!(result.metadata["value"], ":t");
        wait_until_noted(
            &client,
            result.get_id(),
            "a q/finally handler threw clojure.lang.ExceptionInfo: x",
        )
        .await;
    }
}

/// A handler that is slower than the eval adds its note afterwards.
async fn wait_until_noted(client: &Client, id: u64, note: &str) {
    let text = wait_until(note, async || {
        let report = client.call("await", json!({"all-of": [id], "await": 0})).await;
        report.text.contains(note).then_some(report.text)
    })
    .await;
    assert!(text.len() < 2000, "{text}");
}

#[tokio::test]
async fn random_trees_settle_run_each_finally_once_and_spare_evals() {
    let host = Launch::new().file("trees.clj", include_str!("trees.clj")).start().await;
    let client = host.connect_client().await;
    let bystanders = [client.start("@(promise)").await, client.start("(q/sleep 600000)").await];
    client.eval_value("(require 'trees)").await;
    let code =
        format!("(into [] (keep #(trees/find-violation % (mapv res {bystanders:?}))) (range 400))");
    assert_eq!(client.eval_value(&code).await, "[]");
    assert_eq!(client.eval_value("(> @trees/finally-count 400)").await, "true");
    assert_eq!(client.cancel(bystanders[0], false).await, "cancelled");
}
