use super::get_short_value;
use crate::support::{Client, Launch, assert_contains, get_jdk_version};
use crate::{assert_rejected, assert_value, get_output};

const STUCK: &str = r#"(ns stuck
  (:import (java.util.concurrent CountDownLatch) (java.util.concurrent.locks ReentrantLock)))

(defn start-platform [name body] (doto (Thread. body name) (.setDaemon true) .start))
;; Compiled when called, because JDK 17 has no such method.
(defn start-virtual [name body]
  ((eval '(fn [^String n ^Runnable r] (.start (.name (Thread/ofVirtual) n) r))) name body))

(defn create-deadlock [start prefix]
  (let [monitor (Object.) lock (ReentrantLock.) latch (CountDownLatch. 2)
        await-both #(do (.countDown latch) (.await latch))]
    (start (str prefix "-left") #(locking monitor (await-both) (.lock lock)))
    (start (str prefix "-right") #(do (.lock lock) (await-both) (locking monitor nil)))
    (.await latch)
    (start-platform (str prefix "-waiter") #(locking monitor nil))))

(def never (promise))
(defn idle [] @never)

(def lock (ReentrantLock.))
(defn hold-lock [] (.lock lock) (idle))
(defn acquire-lock [] (.lock lock))

(def running (atom true))
;; Many frames of a library that is not the JDK lie between the top of the stack and this function.
(defn burn-cpu []
  (while @running
    (clojure.walk/postwalk identity (nth (iterate vector (range 100)) 20))))
"#;

fn list_waits(prefix: &str) -> String {
    format!(
        "(vec (sort (map (juxt (comp first :threads) :owner :deadlock) (__r/threads \"{prefix}-\"))))"
    )
}

async fn wait_until_deadlocked(client: &Client, prefix: &str) {
    let expected = format!(
        r#"[["{prefix}-left" "{prefix}-right" true] ["{prefix}-right" "{prefix}-left" true]
            ["{prefix}-waiter" "{prefix}-left" nil]]"#
    );
    client.wait_until(&format!("(= {} {expected})", list_waits(prefix))).await;
}

fn create_launch() -> Launch {
    Launch::new().file("stuck.clj", STUCK).before("(require 'clojure.walk 'stuck)")
}

/// The busy thread must precede idle ones, although they are more and run application code.
async fn check_busy_thread(client: &Client) {
    client
        .eval_value("(reset! stuck/running true) (stuck/start-platform \"busy\" stuck/burn-cpu)")
        .await;
    let find_group = "(first (remove (some-fn :deadlock :wants :holds) (__r/threads)))";
    let is_named = "(some #{'stuck/burn-cpu} (map :sym (:stack group)))";
    let condition = format!("(= [\"busy\"] (:threads group)) (<= 5 (:cpu group 0)) {is_named}");
    client.wait_until(&format!("(let [group {find_group}] (boolean (and {condition})))")).await;
    client.eval_value("(reset! stuck/running false)").await;
}

#[tokio::test]
async fn deadlocked_blocked_and_busy_threads_come_first() {
    let host = create_launch().start().await;
    let client = &host.connect_client().await;

    client.eval_value("(stuck/create-deadlock stuck/start-platform \"plain\")").await;
    client.eval_value("(dotimes [n 30] (stuck/start-platform (str \"idle\" n) stuck/idle))").await;
    wait_until_deadlocked(client, "plain").await;
    client.wait_until("(= [30] (map :count (__r/threads \"idle\")))").await;
    assert_value(client, "(map :deadlock (take 3 (__r/threads)))", "(true true nil)").await;
    client.eval_value("(def idle (first (filter (comp #{30} :count) (__r/threads))))").await;
    let summary = "[(count (:threads idle)) (:state idle) (:sym (second (:stack idle)))]";
    assert_value(client, summary, "[5 :waiting stuck/idle]").await;
    let site_count = "(count (:stack (first (__r/threads \"idle\"))))";
    let code = format!("(= {site_count} (+ (count (:stack idle)) (:elided idle)))");
    assert_value(client, &code, "true").await;
    assert_contains(
        &get_output(client, "(__r/threads \"plain-lfet\")").await,
        "Similar names: plain-left",
    );
    check_busy_thread(client).await;

    if get_jdk_version() >= 21 {
        client.eval_value("(stuck/start-virtual \"lock-holder\" stuck/hold-lock)").await;
        client.wait_until("(.isLocked stuck/lock)").await;
        client.eval_value("(stuck/start-virtual \"lock-waiter\" stuck/acquire-lock)").await;
        let expected = r#"[["lock-holder" nil nil] ["lock-waiter" "lock-holder" nil]]"#;
        client.wait_until(&format!("(= {} {expected})", list_waits("lock"))).await;
        assert_value(client, "(map :virtual (__r/threads \"lock-\"))", "(true true)").await;
    }
    if get_jdk_version() >= 25 {
        client.eval_value("(stuck/create-deadlock stuck/start-virtual \"virtual\")").await;
        wait_until_deadlocked(client, "virtual").await;
    }

    let start_distinct = "(stuck/start-platform \"distinct\"
                            @(eval `(defn ~(symbol (str \"wait-\" n)) [] (stuck/idle) nil)))";
    client.eval_value(&format!("(dotimes [n 40] {start_distinct})")).await;
    client.wait_until("(< 40 (count (__r/threads)))").await;
    assert_contains(&get_short_value(client, "(__r/threads)").await, ":deadlock true");
}

#[tokio::test]
async fn only_profiles_need_a_module_other_than_java_base() {
    let host = create_launch().jvm_option("--limit-modules=java.base").start().await;
    let client = &host.connect_client().await;

    check_busy_thread(client).await;
    client.eval_value("(stuck/create-deadlock stuck/start-platform \"plain\")").await;
    if get_jdk_version() >= 25 {
        wait_until_deadlocked(client, "plain").await;
    } else {
        let expected = r#"[["plain-left" "plain-right" nil] ["plain-right" nil nil] ["plain-waiter" nil nil]]"#;
        client.wait_until(&format!("(= {} {expected})", list_waits("plain"))).await;
        client.wait_until("(= :blocked (:state (first (__r/threads \"plain-right\"))))").await;
        assert_contains(&get_output(client, "(__r/threads)").await, "java.management");
    }
    client.eval_value("(def buffer (byte-array 8000000)) nil").await;
    assert_value(client, "(name (:sym (first (__r/find-largest-vars))))", "\"buffer\"").await;
    assert_value(client, "(count (__r/instances (class stuck/never)))", "1").await;
    assert_rejected(client, "(__r/profile-cpu 100)", "jdk.jfr").await;
}

#[tokio::test]
async fn the_console_has_the_hosts_output_and_taps() {
    let host = Launch::new()
        .before("(def requested (promise))")
        .main("@requested (println \"from the host\") (tap> {:from :host}) (.read System/in) (System/exit 0)")
        .start()
        .await;
    let client = &host.connect_client().await;

    client.eval_value("(println \"from an eval\") (deliver user/requested true)").await;
    client.wait_until("(= [{:from :host}] (:taps (__r/console)))").await;
    assert_value(
        client,
        "(filter #(re-find #\"from\" %) (:out (__r/console)))",
        "(\"from the host\")",
    )
    .await;
    client.eval_value("(dotimes [n 40] (tap> n))").await;
    client.wait_until("(= (range 8 40) (:taps (__r/console)))").await;
    assert_contains(&get_output(client, "(__r/console)").await, "9 earlier taps dropped");
}
