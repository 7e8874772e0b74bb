use super::get_short_value;
use crate::support::{Client, Launch, assert_contains, assert_lacks, get_jdk_version};
use crate::{assert_rejected, assert_value, get_output, get_repository_path};

fn create_launch(namespace: &str) -> Launch {
    Launch::new()
        .classpath(get_repository_path("tests/toolkit/fixtures"))
        .before(&format!("(require 'diagnosis.{namespace})"))
}

#[tokio::test]
async fn leaks_are_found_with_paths_that_name_their_holders() {
    let host = create_launch("leaks").start().await;
    let client = &host.connect_client().await;
    client.eval_value("(alias 'leaks 'diagnosis.leaks)").await;

    check_largest_vars(client).await;
    check_retainers_of_classes(client).await;
    check_retainers_of_objects(client).await;
    check_inspection(client).await;
    check_instances(client).await;
}

async fn check_largest_vars(client: &Client) {
    let value = get_short_value(client, "(__r/find-largest-vars)").await;
    assert!(value.starts_with("[{:sym diagnosis.leaks/state, :bytes 1"), "{value}");
    client.eval_value("(def largest (take 6 (__r/find-largest-vars))) nil").await;
    let expected = "([diagnosis.leaks/state nil 12000] [diagnosis.leaks/render-report nil 10000] \
        [diagnosis.leaks/handler nil 8000] [java.lang.System/props nil 6000] \
        [nil \"buffer-thread\" 4000] [diagnosis.leaks/process-batch \"batch-thread\" 3000])";
    assert_value(client, "(map (juxt :sym :thread :count) largest)", expected).await;
    assert_value(client, "(every? #(<= 1040 (/ (:bytes %) (:count %)) 1250) largest)", "true")
        .await;
    let expected = "([{:deref clojure.lang.Atom} {:key :sessions}] \
        [{:local mem, :sym clojure.core/memoize} {:deref clojure.lang.Atom}] \
        [{:local recent-requests, :sym diagnosis.leaks/wrap-history} {:deref clojure.lang.Atom}] \
        [{:key \"listeners\"}] [{:thread-local diagnosis.leaks/buffers}] [])";
    assert_value(client, "(map :path largest)", expected).await;
    let source = get_output(client, "(__r/source (first (:path (nth largest 2))))").await;
    assert_contains(&source, "(defn wrap-history");
    assert_contains(
        &get_output(client, "(__r/source (last largest))").await,
        "(defn process-batch",
    );
}

async fn check_retainers_of_classes(client: &Client) {
    for (class, expected_count, expected) in [
        (
            "Session",
            12000,
            "{:sym diagnosis.leaks/state}, :path [{:deref clojure.lang.Atom} {:key :sessions} {:key \"",
        ),
        (
            "Report",
            10000,
            "{:sym diagnosis.leaks/render-report}, :path [{:local mem, :sym clojure.core/memoize} {:deref clojure.lang.Atom} {:key-class ",
        ),
        ("Request", 8000, "{:sym diagnosis.leaks/handler}, :path [{:local recent-requests, "),
        (
            "Listener",
            6000,
            "{:sym java.lang.System/props}, :path [{:key \"listeners\"} {:index 0}]",
        ),
        (
            "Buffer",
            4000,
            "{:thread \"buffer-thread\"}, :path [{:thread-local diagnosis.leaks/buffers} {:index ",
        ),
        ("Batch", 3000, "{:sym diagnosis.leaks/process-batch, :file \"leaks.clj\", :line "),
    ] {
        let code = format!("@(def retainers (__r/find-retainers diagnosis.leaks.{class}))");
        let value = get_short_value(client, &code).await;
        assert!(value.starts_with(&format!("[{{:root {expected}")), "{value}");
        let count: f64 = client.eval_value("(:count (first retainers))").await.parse().unwrap();
        assert!((0.98..=1.0).contains(&(count / f64::from(expected_count))), "{value}");
    }
    get_short_value(client, "(__r/find-retainers Object)").await;
    let remarks = get_output(client, "(__r/find-retainers 'Batch {:max-pause-ms 0})").await;
    assert_contains(&remarks, "the locals of threads were not searched");
    assert_contains(&remarks, "strongly holds an instance");
    assert_rejected(client, "(__r/find-retainers nil)", "got nil").await;
    assert_rejected(
        client,
        "(__r/find-retainers 'Sesion)",
        "Similar names: diagnosis.leaks.Session",
    )
    .await;
    assert_rejected(client, "(__r/find-largest-vars {:max-pause 1})", ":max-pause-ms").await;
}

async fn check_retainers_of_objects(client: &Client) {
    for index in [0, 1234, 2499] {
        let expected =
            format!("[{{:root {{:sym diagnosis.leaks/parcels}}, :path [{{:index {index}}}]}}]");
        assert_value(client, &format!("(__r/find-retainers (leaks/parcels {index}))"), &expected)
            .await;
    }
    let code = "(def holder (java.util.TreeMap. {\"k\" #{(leaks/->Job (leaks/parcels 7) nil)}}))
                (map (comp #(map vals %) :path) (__r/find-retainers (leaks/parcels 7)))";
    assert_value(client, code, "(((7)) ((\"k\") (diagnosis.leaks.Job) (:items)))").await;

    // The result of the first eval is in the registry.
    client.eval_value("(.get (second leaks/weak-references))").await;
    assert_value(client, "(__r/find-retainers (.get (first leaks/weak-references)))", "[]").await;

    if get_jdk_version() >= 21 {
        let code = "(deftype Parked [])
                    (defn park [] (let [local (Parked.)] @leaks/never (str local)))
                    (.start (.name (Thread/ofVirtual) \"virtual-holder\") park)";
        client.eval_value(code).await;
        let threads = "(map (comp :thread :root) (__r/find-retainers Parked))";
        client.wait_until(&format!("(= [\"virtual-holder\"] {threads})")).await;
    }
}

async fn check_inspection(client: &Client) {
    let code = "(let [fields (__r/inspect-object leaks/handler)]
                  [(set (keys fields)) (count @(:recent-requests fields))])";
    assert_value(client, &format!("(= {code} [#{{:handler :recent-requests}} 8000])"), "true")
        .await;
    let code =
        "(select-keys (__r/inspect-object (java.time.Duration/ofMillis 1500)) [:seconds :nanos])";
    assert_value(client, code, "{:seconds 1, :nanos 500000000}").await;
    assert_value(client, "(:MAX_VALUE (__r/inspect-object Short))", "32767").await;
    let code = "(vals (__r/inspect-object (java.util.Comparator/comparing (java.util.function.Function/identity))))";
    assert_value(client, &format!("(count {code})"), "1").await;
    assert_contains(&get_output(client, "(__r/inspect-object inc)").await, "captured no locals");
    assert_rejected(client, "(__r/inspect-object nil)", "got nil").await;

    for code in ["(__r/inspect-object leaks/job)", "(__r/instances diagnosis.leaks.Job)"] {
        let value = client.eval_value(code).await;
        assert_contains(&value, ":password");
        assert_lacks(&value, "hunter2");
        assert_value(client, "(.size leaks/queue)", "200").await;
    }
    get_short_value(client, "(__r/inspect-object leaks/handler)").await;
    get_short_value(client, "(__r/instances diagnosis.leaks.Session)").await;
    assert_value(client, "(:password (__r/inspect-object leaks/job))", "\"hunter2\"").await;
}

async fn check_instances(client: &Client) {
    // The garbage that this makes must not be counted.
    client.eval_value("(dotimes [n 1000] (leaks/->Parcel n)) (def rare (leaks/->Rare))").await;
    let code = "(= (set leaks/parcels) (set (__r/instances diagnosis.leaks.Parcel)))";
    let result = client.eval(code).await;
    assert_eq!(result.metadata["value"], "true");
    assert_contains(result.get_output(), "2500 live objects");
    assert_contains(result.get_output(), "paused for up to");
    assert_value(
        client,
        "(identical? rare (first (__r/instances diagnosis.leaks.Marked)))",
        "true",
    )
    .await;
    client
        .eval_value(
            "(def row (first (filter (comp #{'diagnosis.leaks.Session} :class) (__r/instances))))",
        )
        .await;
    assert_value(client, "[(:count row) (count (__r/instances row))]", "[12000 12000]").await;
    assert_value(
        client,
        "(:root (first (__r/find-retainers row)))",
        "{:sym diagnosis.leaks/state}",
    )
    .await;

    client.eval_value("(def many (mapv (fn [_] (leaks/->Rare)) (range 100009))) nil").await;
    let result = client.eval("(count (__r/instances 'Rare))").await;
    assert_eq!(result.metadata["value"], "100000");
    assert_contains(result.get_output(), "10 left out");
    assert_rejected(
        client,
        "(__r/instances 'diagnosis.leaks.Parcle)",
        "Similar names: diagnosis.leaks.Parcel",
    )
    .await;
    let result = client.eval("(count (__r/instances clojure.lang.LazySeq))").await;
    assert_eq!(result.metadata["value"], "0");
    assert_contains(result.get_output(), "seqs left out");
    for code in ["(__r/instances {:max-pause-ms 5})", "(__r/instances 'Rare {:max-pause-ms 5})"] {
        assert_rejected(client, code, "would pause the JVM for about").await;
    }
}

#[tokio::test]
async fn shared_and_cyclic_structure_is_counted_once_and_a_walk_can_be_cancelled() {
    const NODE_COUNT: f64 = 600_000.0;
    let host = create_launch("graphs").jvm_option("-Xmx512m").start().await;
    let client = &host.connect_client().await;

    for shape in ["tree", "ring", "ladder", "random"] {
        client
            .eval_value(&format!("(diagnosis.graphs/install-graph! :{shape} {NODE_COUNT})"))
            .await;
        let value = get_short_value(client, "@(def largest (__r/find-largest-vars))").await;
        assert!(value.starts_with("[{:sym diagnosis.graphs/graph"), "{value}");
        let byte_count: f64 = client.eval_value("(:bytes (first largest))").await.parse().unwrap();
        assert!((0.97..=1.0).contains(&(byte_count / 24.0 / NODE_COUNT)), "{shape}: {byte_count}");
    }

    let code = format!(
        "(diagnosis.graphs/install-graph! :ladder {NODE_COUNT})
         (__r/find-retainers (nth (iterate first diagnosis.graphs/graph) 500000))"
    );
    let value = get_short_value(client, &code).await;
    assert_contains(&value, "{:sym diagnosis.graphs/graph}, :path [{:index 0, :times ");

    let id = client.start("(def started true) (while true (__r/find-largest-vars))").await;
    client.wait_until("(some? (resolve 'started))").await;
    assert_eq!(client.cancel(id, false).await, "cancelled");
    assert_value(client, "(count (__r/instances 'fusee.jvm.inspection.HeapWalk))", "0").await;
}
