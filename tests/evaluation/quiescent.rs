//! Interoperation with Quiescent, in both directions, against a test double.

use crate::cancellation::wait_until_at;
use crate::check_values;
use crate::support::{Launch, build_stop_call};

const APP: &str = "
(ns app (:require [co.multiply.quiescent :as other]))
(def job (atom (other/pending)))
(defn get-job [] @job)";

#[tokio::test]
async fn tasks_work_in_both_libraries_and_a_cancel_spares_the_hosts() {
    let host = Launch::new()
        .file("co/multiply/quiescent.clj", include_str!("quiescent.clj"))
        .file("app.clj", APP)
        .before("(require 'app)")
        .start()
        .await;
    let client = host.connect_client().await;
    client.eval_value("(require '[co.multiply.quiescent :as other]) (def named @app/job) (def made (atom nil))").await;
    let unrelated = client.start("@(promise)").await;
    let race_with_eval =
        format!("[@(other/race e{unrelated} (other/done :won)) (realized? e{unrelated})]");
    check_values(
        &client,
        &[
            ("(other/done 1)", "1"),
            ("(inc @(other/done 1))", "2"),
            ("(q/then (other/done 2) inc)", "3"),
            ("(q/timeout named 1 :late)", ":late"),
            ("(q/timeout (q/sleep 60000) 1 (other/done :default))", ":default"),
            ("(let [p (other/promise)] (future (p 4)) p)", "4"),
            ("@(q/task {:a [(other/done 1) (doto (other/promise) (deliver 2))]})", "{:a [1 2]}"),
            ("{:a [(other/done 1)]}", "{:a [1]}"),
            ("(map other/done [1 2])", "(1 2)"),
            ("(other/then (q/sleep 1 5) inc)", "6"),
            (
                "(let [t (q/sleep 60000)] [@(other/race t (other/done :won)) (q/cancelled? t)])",
                "[:won true]",
            ),
            (
                "(let [t (compel (q/sleep 60000))] @(other/race t (other/done 1)) (q/cancel t))",
                "true",
            ),
            (&race_with_eval, "[:won false]"),
            ("(other/throw-on-platform-park! true) @other/strict", "true"),
        ],
    )
    .await;
    for code in [
        "named",
        "@app/job",
        "(app/get-job)",
        "(:job {:job named})",
        "{:job @app/job}",
        "(other/then @app/job inc)",
        "(-> named (other/then inc))",
        "(let [t named] (other/race t (other/pending)))",
        "(reset! made (other/compel (other/pending)))",
    ] {
        let id = client.start(code).await;
        wait_until_at(&client, id, "waiting for a task").await;
        assert_eq!(client.cancel(id, false).await, "cancelled");
        assert_eq!(client.eval_value("(other/cancelled? named)").await, "false", "{code}");
    }
    assert_eq!(client.eval_value("(other/cancelled? @made)").await, "false");
    for task in ["(other/pending)", "(-> (other/pending) (other/then inc))"] {
        let id = client.start(&format!("(reset! made {task})")).await;
        wait_until_at(&client, id, "waiting for a task").await;
        assert_eq!(client.cancel(id, false).await, "cancelled");
        assert_eq!(client.eval_value("(other/cancelled? @made)").await, "true", "{task}");
    }
}

#[tokio::test]
async fn detach_lists_the_park_check_and_revert_restores_it() {
    let main = format!(
        "(.read System/in)
         (doseq [stop [(fn [] {}) (fn [] {})]]
           (println (.contains (stop) \"platform-park\") @other/strict))
         (System/exit 0)",
        build_stop_call(false),
        build_stop_call(true)
    );
    for (is_strict, expected) in
        [(true, "true false\nfalse true\n"), (false, "false false\nfalse false\n")]
    {
        let mut host = Launch::new()
            .file("co/multiply/quiescent.clj", include_str!("quiescent.clj"))
            .before("(require '[co.multiply.quiescent :as other])")
            .before(&format!("(reset! other/strict {is_strict})"))
            .main(&main)
            .start()
            .await;
        assert_eq!(
            host.connect_client().await.eval_value("@(co.multiply.quiescent/done 1)").await,
            "1"
        );
        drop(host.process.stdin.take());
        host.wait_for_exit().await;
        assert_eq!(host.read_stdout(), expected);
    }
}
