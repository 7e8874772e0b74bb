use std::fs;

use super::get_short_value;
use crate::support::{Client, Launch, assert_contains, assert_lacks, get_jdk_version, wait_until};
use crate::{assert_rejected, assert_value, get_output, get_repository_path};

/// With this many samples, 8 points are more than four standard deviations.
const MIN_SAMPLE_COUNT: u32 = 450;

/// The host runs the workload until C2 has compiled it, and only then loads Fusee.
fn create_hot_launch() -> Launch {
    Launch::new()
        .classpath(get_repository_path("tests/toolkit/fixtures"))
        .jvm_option("-XX:TieredStopAtLevel=4")
        .jvm_option("-XX:CompileCommand=quiet")
        .jvm_option("-XX:CompileCommand=BackgroundCompilation,diagnosis.*::*,false")
        .jvm_option("-Dclojure.compiler.direct-linking=true")
        .before(
            "(require '[diagnosis.workload :as workload]) (dotimes [_ 20000] (workload/compute))",
        )
}

/// Sums profiles of `argument` until there are enough samples, and checks the planted split.
async fn check_split(client: &Client, argument: &str) {
    client.eval_value("(def profiles [])").await;
    let count_samples = "(reduce + (map :samples profiles))";
    let record = format!("(def profiles (conj profiles (__r/profile-cpu {argument})))");
    client.wait_until(&format!("{record} (<= {MIN_SAMPLE_COUNT} {count_samples})")).await;
    let mut sample_counts = Vec::new();
    for function in ["heavy-step", "light-step"] {
        let code = format!(
            "(reduce + 0.0 (for [profile profiles, row (:top profile)
                                 :when (= 'diagnosis.workload/{function} (:sym row))]
                             (* (:self row) (:samples profile))))"
        );
        sample_counts.push(client.eval_value(&code).await.parse::<f64>().unwrap());
    }
    let total: f64 = client.eval_value(count_samples).await.parse().unwrap();
    for (sample_count, expected_percent) in sample_counts.iter().zip([80.0, 20.0]) {
        let percent = sample_count / total;
        assert!(
            (percent - expected_percent).abs() <= 8.0,
            "{}",
            client.eval_value("(map :top profiles)").await
        );
    }
}

#[tokio::test]
async fn a_function_that_was_hot_before_the_attach_is_attributed() {
    let host = create_hot_launch().start().await;
    let client = &host.connect_client().await;
    client.eval_value("(alias 'workload 'diagnosis.workload)").await;

    let run_for_a_while = "#(let [end (+ (System/nanoTime) 2500000000)]
                              (while (< (System/nanoTime) end) (workload/compute)))";
    check_split(client, run_for_a_while).await;
    let outermost = "(name (first (:frames (first (:stacks (first profiles))))))";
    assert_value(client, outermost, "\"fn\"").await;

    client.eval_value("(workload/start-threads! workload/compute)").await;
    let result = client.eval("(:top (__r/profile-cpu #(Thread/sleep 300)))").await;
    assert_lacks(result.metadata["value"].as_str().unwrap(), "heavy-step");
    assert_contains(result.get_output(), "samples of other threads are left out");
    client.eval_value("(workload/start-threads!)").await;

    let code = "(defn in-future [] (dotimes [_ 30000] (workload/compute)))
                (map (comp name :sym) (:top (__r/profile-cpu #(deref (future (in-future))))))";
    assert_contains(&client.eval_value(code).await, "heavy-step");
    check_reverted_function(client).await;
    check_cancellation(client).await;
}

/// The reverted definitions stay loaded, as classes of the same name.
async fn check_reverted_function(client: &Client) {
    let redefine = "(binding [*ns* (the-ns 'diagnosis.workload)] (eval '(defn compute [])))";
    client.eval_value(&format!("(def reverted (mapv (fn [_] @{redefine}) (range 3)))")).await;
    client.eval_value("(__r/revert-changes!)").await;
    let code = "(->> (__r/profile-cpu #(dotimes [_ 30000] (#'workload/compute)))
                     :top (filter #(= 'diagnosis.workload/compute (:sym %))) (map :file))";
    assert_value(client, code, "(\"workload.clj\")").await;
}

async fn check_cancellation(client: &Client) {
    let list_recordings =
        "(map #(.getName %) (.getRecordings (jdk.jfr.FlightRecorder/getFlightRecorder)))";
    client
        .eval_value("(def recording (doto (jdk.jfr.Recording.) (.setName \"host\") .start))")
        .await;
    // Before JDK 21, any busy loop needs `force`.
    for (code, force) in [
        ("(__r/profile-locks 600000)", false),
        ("(__r/profile-allocations #(loop [] (recur)))", get_jdk_version() < 21),
    ] {
        let id = client.start(code).await;
        client.wait_until(&format!("(= 2 (count {list_recordings}))")).await;
        assert_eq!(client.cancel(id, force).await, "cancelled", "{code}");
        client.wait_until(&format!("(= [\"host\"] {list_recordings})")).await;
    }
    assert_contains(&client.eval_error("(__r/profile-locks #(/ 1 0))").await, "Divide by zero");
    client.wait_until(&format!("(= [\"host\"] {list_recordings})")).await;
    assert_value(client, "(str (.getState recording))", "\"RUNNING\"").await;
}

#[tokio::test]
async fn the_hot_function_the_allocation_site_and_the_lock_rank_first() {
    let launch = create_hot_launch().before("(workload/start-threads! workload/compute)");
    let host = launch.start().await;
    let client = &host.connect_client().await;
    client.eval_value("(alias 'workload 'diagnosis.workload)").await;

    check_split(client, "2500").await;
    let value = get_short_value(client, "@(def cpu (last profiles))").await;
    let expected =
        "{:top [{:sym diagnosis.workload/heavy-step, :file \"workload.clj\", :line 16, :self ";
    assert!(value.starts_with(expected), "{value}");
    assert_contains(
        &get_output(client, "(__r/source (first (:top cpu)))").await,
        "(defn heavy-step",
    );

    client.eval_value("(workload/start-threads! workload/allocate)").await;
    // JFR's throttle can give one sample the weight of half a second.
    let value = get_short_value(client, "@(def allocations (__r/profile-allocations 2500))").await;
    assert!(value.starts_with("{:top [{:sym diagnosis.workload/allocate-large"), "{value}");
    assert_value(client, "(:class (first (:top allocations)))", "long[]").await;

    let functions = "(concat (repeat 4 workload/update-ledger) (repeat 2 workload/update-index))";
    client.eval_value(&format!("(apply workload/start-threads! {functions})")).await;
    get_short_value(client, "@(def locks (__r/profile-locks 700))").await;
    let expected = "([diagnosis.workload/update-ledger java.lang.StringBuilder] \
        [diagnosis.workload/update-index java.util.concurrent.locks.ReentrantLock$NonfairSync])";
    assert_value(client, "(map (juxt :sym :lock) (take 2 (:top locks)))", expected).await;

    // JFR has no event for a wait that does not end.
    let code = "(locking workload/monitor
                  (workload/start-threads! workload/update-ledger)
                  (while (not-any? :wants (__r/threads \"workload\")))
                  (:sym (first (:top (__r/profile-locks 200)))))";
    assert_value(client, code, "diagnosis.workload/update-ledger").await;
    client.eval_value("(workload/start-threads!)").await;
    wait_until("the lock profile is empty", async || {
        let remarks = get_output(client, "(__r/profile-locks 50)").await;
        remarks.contains("no thread waited").then_some(())
    })
    .await;

    check_flame_graphs(client, host.get_directory()).await;
    for (argument, cause) in [
        ("0", "from 1 to"),
        ("1000000000", "from 1 to"),
        ("##NaN", "an integer number"),
        ("(Math/sqrt 1000)", "wrap it in a function"),
        ("\"5s\"", "milliseconds"),
        ("nil", "got nil"),
    ] {
        assert_rejected(client, &format!("(__r/profile-cpu {argument})"), cause).await;
    }
    assert_rejected(client, "(__r/profile #(workload/compute))", "__r/profile-cpu").await;
}

async fn check_flame_graphs(client: &Client, directory: &std::path::Path) {
    let read_graph = async |code: &str| {
        let path: String = serde_json::from_str(&client.eval_value(code).await).unwrap();
        let svg = fs::read_to_string(&path).unwrap();
        fs::remove_file(&path).unwrap();
        (path, svg)
    };
    let (_, svg) = read_graph("(__r/write-flame-graph cpu)").await;
    assert_contains(&svg, "<title>diagnosis.workload/heavy-step (");
    let (path, svg) = read_graph("(__r/write-flame-graph allocations \"a <b>.svg\")").await;
    assert_eq!(path, directory.join("a <b>.svg").display().to_string());
    assert_contains(&svg, "<title>long[] (");
    let doubled = "(update cpu :stacks conj {:weight (:samples cpu) :frames [(symbol \"<img>\")]})";
    let (_, svg) = read_graph(&format!("(__r/write-flame-graph cpu {doubled})")).await;
    assert_contains(&svg, "<title>&lt;img&gt; (");
    assert_contains(&svg, "50.00%; +50.00%)");

    for (arguments, cause) in [
        ("cpu locks", "of one kind"),
        ("{:top []}", "Expected the result of profile-cpu"),
        ("(assoc cpu :stacks [])", "nothing to draw"),
        ("cpu \"deps.edn\"", "must end in .svg"),
        ("cpu \"absent/graph.svg\"", "Cannot write"),
    ] {
        assert_rejected(client, &format!("(__r/write-flame-graph {arguments})"), cause).await;
    }
}
