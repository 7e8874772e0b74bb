use crate::project::{is_long_run, replace_in_file, write_file};
use crate::support::{Host, Launch, assert_contains, wait_until};
use crate::{assert_rejected, assert_value, get_output};

const SUMS: &str = r#"(ns sums-test (:require [clojure.test :refer :all] [sums]))
(def ^:dynamic *ready* false)
(use-fixtures :once (fn [run] (binding [*ready* true] (run))))
(deftest passes (is *ready*))
(deftest fails
  (testing "small numbers"
    (is (= 5 (+ 2 2)) "arithmetic")))
(deftest throws
  (sums/explode))
"#;

const FAULTY: &str = r#"(ns faulty-test (:require [clojure.test :refer :all]))
(def runs (atom 0))
(use-fixtures :each (fn [run] (assert (< 1 (swap! runs inc))) (run)))
(deftest unprepared (is true))
(deftest interrupted (throw (ex-info "x" {} (InterruptedException.))))
(deftest passes (is true))
"#;

const SLOW: &str = "(ns slow-test (:require [clojure.test :refer :all]))
(def reached (atom false))
(deftest waits (is @(promise)))
(deftest follows (reset! reached true))";

#[tokio::test]
async fn tests_run_and_their_failures_are_sites() {
    let host = Launch::new()
        .file(
            "sums.clj",
            "(ns sums)\n(defn explode []\n  (throw (ex-info \"Too big\" {:limit 9})))",
        )
        .file("sums_test.clj", SUMS)
        .file("sums_script.clj", "(ns sums-script) (assert false)")
        .file("slow_test.clj", SLOW)
        .file("faulty_test.clj", FAULTY)
        .file(
            "many_test.clj",
            "(ns many-test (:use clojure.test)) (deftest all (dotimes [n 70] (is (neg? n))))",
        )
        .file(
            "setup_test.clj",
            "(ns setup-test (:use clojure.test)) (use-fixtures :once (fn [_] (/ 0))) (deftest any)",
        )
        .start()
        .await;
    let client = &host.connect_client().await;
    assert_rejected(client, "(__r/run-tests)", "No tests found").await;
    assert_rejected(client, "(__r/run-tests 'sums)", "Namespaces that may have some: sums-test")
        .await;
    assert_rejected(client, "(__r/run-tests 'sums/explode)", "No tests found in sums/explode")
        .await;
    assert_rejected(client, "(__r/run-tests #\"nothing\")", "No tests found").await;
    assert_rejected(client, "(__r/run-tests [])", "the list of tests is empty").await;
    assert_rejected(client, "(__r/run-tests 'sums-tset)", "Similar names: sums-test").await;

    assert_value(
        client,
        "(__r/run-tests 'sums-test/passes)",
        "{:pass 1, :fail 0, :error 0, :failures []}",
    )
    .await;
    assert_value(
        client,
        "(__r/run-tests 'sums-test)",
        "{:pass 1, :fail 1, :error 1, :failures [\
         {:sym sums-test/fails, :file \"sums_test.clj\", :line 7, :type :fail, :context \"small numbers\", \
         :message \"arithmetic\", :expected (= 5 (+ 2 2)), :actual (not (= 5 4))} \
         {:sym sums-test/throws, :file \"sums_test.clj\", :line 9, :type :error, \
         :message \"Uncaught exception, not in assertion.\", :actual {:class clojure.lang.ExceptionInfo, \
         :message \"Too big\", :data {:limit 9}, :at {:sym sums/explode, :file \"sums.clj\", :line 3}}}]}",
    )
    .await;
    client.eval_value("(def failures (:failures (__r/run-tests #\"^sums\")))").await;
    assert_value(client, "((juxt :pass :fail :error) (__r/run-tests failures))", "[0 1 1]").await;
    assert_contains(&get_output(client, "(__r/source (first failures))").await, "(deftest fails");
    assert_value(client, "((juxt :pass :fail :error) (__r/run-tests))", "[1 1 1]").await;

    let result =
        client.eval("((juxt :fail (comp count :failures)) (__r/run-tests 'many-test))").await;
    assert_eq!(result.metadata["value"], "[70 50]");
    assert_contains(result.get_output(), "20 more left out");
    let fixture = "((juxt :error (comp :message first :failures)) (__r/run-tests 'setup-test))";
    assert_value(client, fixture, "[1 \"A fixture threw.\"]").await;
    let faulty = "((juxt :pass #(map :sym (:failures %))) (__r/run-tests 'faulty-test))";
    assert_value(client, faulty, "[1 (faulty-test/unprepared faulty-test/interrupted)]").await;

    // The test that is running shows as progress, and cancelling does not go on to the next.
    let other = host.connect_client().await;
    let id = other.eval("nil").await.get_id() + 1;
    let stop = async {
        let shown =
            || client.list_progress().iter().any(|(_, it)| it.contains("testing slow-test/waits"));
        wait_until("the test shows as progress", async || shown().then_some(())).await;
        other.cancel(id, false).await
    };
    let (_, status) = tokio::join!(client.eval("(__r/run-tests 'slow-test)"), stop);
    assert_eq!(status, "cancelled");
    assert_value(client, "@slow-test/reached", "false").await;
}

#[tokio::test]
async fn a_run_is_green_only_if_every_selected_test_ran_as_written() {
    let host = Host::start().await;
    let client = &host.connect_client().await;
    let check_counts = async |targets: &str, expected: &str| {
        assert_value(
            client,
            &format!("((juxt :pass :fail :error) (__r/run-tests {targets}))"),
            expected,
        )
        .await;
    };
    let write_tests = |name: &str, body: &str| {
        let text = format!("(ns {name} (:require [clojure.test :as t]))\n{body}");
        write_file(&host, &format!("{}.clj", name.replace('.', "/")), &text);
    };

    write_tests("found.aliased", "(t/deftest broken (t/is false))");
    write_tests("found.support", "(defmacro check [sym] `(t/deftest ~sym (t/is false)))");
    write_file(&host, "found/custom.clj", "(ns found.custom (:use found.support)) (check a)");
    write_file(&host, "found/meta.clj", "(ns found.meta) (defn f {:test #(assert false)} [])");
    write_file(&host, "found/script.clj", "(ns found.script) \"(deftest \" (assert false)");
    check_counts("#\"^found\"", "[0 2 1]").await;
    assert_value(client, "(find-ns 'found.script)", "nil").await;

    write_tests("edited", "(t/deftest old (t/is true))");
    check_counts("'edited", "[1 0 0]").await;
    replace_in_file(
        &host,
        "edited.clj",
        "(t/is true))",
        "(t/is true)) (t/deftest added (t/is false))",
    );
    let result = client.eval_value("(__r/run-tests 'edited/old)").await;
    assert_contains(&result, ":error 1");
    assert_contains(&result, "Call (__r/reload!)");
    client.eval_value("(__r/reload!)").await;
    check_counts("'edited", "[1 1 0]").await;
    replace_in_file(&host, "edited.clj", "added (t/is false)", "renamed (t/is true)");
    client.eval_value("(__r/reload!)").await;
    check_counts("'edited", "[2 0 0]").await;

    write_tests("skipping", "(t/use-fixtures :each (fn [_])) (t/deftest never (t/is true))");
    assert_value(
        client,
        "(map :actual (:failures (__r/run-tests 'skipping)))",
        "([skipping/never])",
    )
    .await;
    replace_in_file(&host, "skipping.clj", "(t/use-fixtures :each (fn [_]))", "");
    client.eval_value("(__r/reload!)").await;
    check_counts("'skipping", "[1 0 0]").await;

    write_tests("reporter", "(defmethod t/report ::passed [_] (t/inc-report-counter :pass))");
    write_tests(
        "reporting",
        "(t/deftest loads (require 'reporter) (t/do-report {:type :reporter/passed}))",
    );
    check_counts("'reporting", "[1 0 0]").await;
    assert_value(client, "(contains? (methods clojure.test/report) :reporter/passed)", "true")
        .await;

    write_tests("mixed.broken", "(t/deftest a (misspelt))");
    write_tests("mixed.unbalanced", "(defn helper [) (t/deftest a)");
    write_tests("mixed.working", "(t/deftest a (t/is true))");
    for _ in 0..2 {
        let summary =
            "((juxt :pass #(map (juxt :sym :line) (:failures %))) (__r/run-tests #\"^mixed\"))";
        assert_value(client, summary, "[1 ([mixed.broken 2] [mixed.unbalanced 2])]").await;
    }

    write_tests("compiled", "(t/deftest a (t/is false))");
    let without_tests = "(binding [clojure.test/*load-tests* false] (require 'compiled) (:error (__r/run-tests 'compiled 'edited)))";
    assert_value(client, without_tests, "1").await;

    client.eval_value(include_str!("random_suites.clj")).await;
    let suite_count = if is_long_run() { 150 } else { 12 };
    client.eval_value(&format!("(check-random-suites {suite_count})")).await;
}
