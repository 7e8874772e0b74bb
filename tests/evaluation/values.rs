//! Printing a value within the budget.

use crate::check_values;
use crate::support::{Host, Launch, assert_contains, assert_lacks};

#[tokio::test]
async fn infinite_and_large_values_are_truncated_and_retained_whole() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    for (code, expected_start, expected_omissions) in [
        ("(range)", "(0 1 2 ", "— at least 1 element omitted"),
        ("{:xs (map inc (range))}", "{:xs (1 2 ", "— at least 1 element omitted"),
        ("(range 10000)", "(0 1 2 ", "— 9872 elements omitted"),
        ("(java.util.ArrayList. (range 200))", "[0 1 2 ", "— 72 elements omitted"),
        (
            "(atom (zipmap (range 200) (range)))",
            "#object[clojure.lang.Atom",
            "— 72 map entries omitted",
        ),
        ("(nth (iterate #(vec (repeat 25 %)) 1) 8)", "[[[[[[[[1 1 ", " elements omitted"),
        ("(.repeat \"x\" 50000000)", "\"xxx", "— 49988003 characters omitted"),
        ("(symbol (.repeat \"x\" 50000))", "xxx", "— 38001 characters omitted"),
        (
            "(let [a (atom nil)] (reset! a a))",
            "#object[clojure.lang.Atom",
            "— 2 map entries omitted",
        ),
        ("(let [a (java.util.ArrayList.)] (.add a a) a)", "[[[", "— 1 element omitted"),
        ("(eduction (map inc) (range))", "(1 2 ", "— at least 1 element omitted"),
        ("(.repeat \"😀\" 9000)", "\"😀", " characters omitted"),
        ("(with-meta [1 2 3] {:fusee/print-length 1})", "[1 ...]", "— 2 elements omitted"),
        ("(nth (iterate vector #{1}) 12)", "[[[[[[[[[[[[#{…}]]", "— 1 element omitted"),
    ] {
        let result = client.eval(code).await;
        let value = result.metadata["value"].as_str().unwrap();
        assert!(
            value.starts_with(expected_start) && value.chars().count() <= 12_000,
            "{code}: {value:.200}"
        );
        assert_lacks(value, "\\uD83D");
        assert_contains(
            &result.text,
            &format!("{expected_omissions} · @(__r/res {}) is the whole value", result.get_id()),
        );
    }
    check_values(&client, &[("(count @e7)", "50000000"), ("(get-in @e6 (repeat 8 24))", "1")])
        .await;

    // Each count has its unit, and the counts and the text add up to the value.
    let strings = client.eval("(apply list (repeat 1000000 (.repeat \"z\" 300)))").await;
    let prefix = strings.metadata["value"].as_str().unwrap().split("\n;; shape").next().unwrap();
    let shown_count = prefix.matches('"').count() / 2;
    let omitted_characters = shown_count * 300 - prefix.matches('z').count();
    assert_contains(
        &strings.text,
        &format!("— {} elements, {omitted_characters} characters omitted", 1_000_000 - shown_count),
    );

    // A large element does not hide its siblings.
    let siblings = "(let [text (.repeat \"x\" 50000)] {:a text :b {:c [text] :d 1} :e :last})";
    let siblings = client.eval_value(siblings).await;
    assert_contains(&siblings, "x…\"], :d 1}, :e :last}\n;; shape");
}

const LARGE_VALUES: &str = r#"
(def text (.repeat "x" 300))
(def strings (java.util.Collections/nCopies 1000000 text))
(def queue (java.util.concurrent.LinkedBlockingQueue. strings))
(deftype Wrapper [content] Object (toString [_] (str "wraps " content)))
(deftype Hashed [content] Object (hashCode [_] (hash content)))"#;

/// `toString` of each of these values needs more than the host's heap, or never returns.
#[tokio::test]
async fn printing_cannot_exhaust_the_hosts_heap() {
    let host = Launch::new()
        .jvm_option("-Xmx256m")
        .jvm_option("-XX:+ExitOnOutOfMemoryError")
        .before(LARGE_VALUES)
        .start()
        .await;
    let client = host.connect_client().await;
    client.eval_value("(refer 'user) (import '(java.util ArrayDeque Collections Optional))").await;

    let queue = client.eval("queue").await.text;
    assert!(queue.starts_with("#object[java.util.concurrent.LinkedBlockingQueue 0x"), "{queue}");
    assert_contains(&queue, ":count 1000000");
    for code in [
        "queue",
        "(ArrayDeque. strings)",
        "(Collections/unmodifiableCollection queue)",
        "(Collections/unmodifiableList (repeat text))",
        "(.values (java.util.HashMap. {1 queue}))",
        "(first (java.util.HashMap. {1 queue}))",
        "(into clojure.lang.PersistentQueue/EMPTY strings)",
        "(object-array strings)",
        "(Optional/of queue)",
        "(java.util.concurrent.atomic.AtomicReference. (Optional/of strings))",
        "(doto (promise) (deliver queue))",
        "(tagged-literal 'tag queue)",
        "(ex-info \"failed\" {:queue queue :all (range)})",
        "(RuntimeException. \"outer\" (ex-info \"inner\" {:queue queue}))",
        "(doto (future (throw (ex-info \"failed\" {:queue queue}))) (as-> f (while (not (realized? f)))))",
        "(StringBuilder. (.repeat text 100000))",
        "(set! *print-meta* true) (with-meta [queue] {:queue queue})",
        "(set! *print-meta* false) (set! *print-namespace-maps* true) {:a/queue queue}",
    ] {
        let text = client.eval(code).await.text;
        assert_contains(&text, "\"xxxxxxxx");
        assert_contains(&text, ";; truncated — ");
        assert!(text.chars().count() < 13_000, "{code}");
    }
    for code in [
        "(->Wrapper queue)",
        "(->Wrapper (->Wrapper {:all (iterate inc 0)}))",
        "(->Hashed (repeat 1))",
        "(java.util.EventObject. queue)",
        "(java.util.concurrent.atomic.AtomicReferenceArray. (object-array [queue]))",
        "(java.util.concurrent.CompletableFuture/failedFuture (ex-info \"failed\" {:queue queue}))",
        "(.shiftLeft BigInteger/ONE 100000000)",
    ] {
        let result = client.eval(code).await;
        assert!(result.metadata["value"].as_str().unwrap().ends_with(" …]"), "{}", result.text);
        assert_contains(&result.text, ";; opaque — 1 object ");
    }
    // A small object, or one whose text does not include its content, prints as in Clojure.
    assert_contains(&client.eval_value("(->Wrapper [1 2])").await, " \"wraps [1 2]\"]");
    let pool =
        "(java.util.concurrent.ThreadPoolExecutor. 1 1 0 java.util.concurrent.TimeUnit/DAYS queue)";
    assert_contains(&client.eval_value(pool).await, "queued tasks = 1000000");

    let failure = client.eval_error("(throw (ex-info (.repeat text 100000) {:queue queue}))").await;
    assert_contains(&failure, "… (29997000 more characters)");
    assert_contains(&failure, " characters omitted)");
    let unprintable =
        "(throw (ex-info \"real\" {:a (lazy-seq (throw (ex-info \"nested\" {:all (range)})))}))";
    assert_contains(
        &client.eval_error(unprintable).await,
        "not printable: clojure.lang.ExceptionInfo: nested",
    );
    let unreadable = "(throw (proxy [Exception] [] (getMessage [] (throw this))))";
    assert_contains(&client.eval_error(unreadable).await, "Reading its message or cause threw");
    assert_contains(&client.eval_error("(get (task 1) queue)").await, "Cannot look up #object[");
    let cyclic = "(let [a (Exception. \"a\") b (Exception. \"b\" a)] (.initCause a b) a)";
    assert_contains(
        &client.eval_value(cyclic).await,
        "#error {:cause \"b\", :via [{:type java.lang.Exception",
    );
}

#[tokio::test]
async fn a_value_within_the_budget_prints_as_in_clojure() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    client.eval_value("(defrecord R [a]) (defrecord Own [a]) (defmethod print-method Own [_ w] (.write w \"#own\"))").await;
    let value = r#"[nil 1.5 1/2 2N \a "q\"\n\\" "" 'b :c/d {:a #{1} :b '(1 [])} (->R (->Own 1)) (first {1 2}) ##NaN
                    (java.util.HashMap. {1 2}) (java.util.LinkedList. [1]) #uuid "00000000-0000-0000-0000-000000000000" #'inc String
                    (vector-of :int 1) (with-meta {} {:type :unknown}) (tagged-literal 'tag [1]) *ns* java.io.File/separator
                    java.time.Duration/ZERO #"a\"" #inst "2020" (sorted-set 2 1) {:a/b {:a/c 1 :d 2}}]"#;
    for setting in ["nil", "(set! *print-namespace-maps* true)"] {
        client.eval_value(setting).await;
        assert_eq!(
            client.eval_value(value).await + "\n",
            client.eval(&format!("(prn {value})")).await.get_output()
        );
    }
    check_values(
        &client,
        &[
            ("(count (pr-str (range 1000)))", "3891"),
            ("(map #(count (pr-str %)) [(range 1000)])", "(3891)"),
            ("\"a😀b\"", "\"a😀b\""),
            ("(subs \"😀\" 0 1)", "\"\\uD83D\""),
            ("(str (char 0))", "\"\0\""),
            ("(set! *print-length* 2) (range 5)", "(0 1 ...)"),
            ("[[1 2 3]]", "[[1 2 ...]]"),
        ],
    )
    .await;
    assert_contains(
        &client.eval_value("(set! *print-length* nil) (def d (delay 1)) d").await,
        ":status :pending",
    );
    assert_eq!(client.eval_value("(realized? d)").await, "false");

    // Neither printing nor the search for tasks waits for a thread that is realizing a value.
    client.eval_value("(defn start-realizing [make] (let [started (promise) value (make #(do (deliver started 1) @(promise)))] (future (if (delay? value) @value (seq value))) @started value))").await;
    assert_contains(&client.eval_value("(start-realizing #(delay (%)))").await, ":status :pending");
    for lazy in ["(lazy-seq (%))", "(lazy-seq (lazy-seq (%)))"] {
        assert_eq!(client.eval_value(&format!("(start-realizing #{lazy}) :after")).await, ":after");
    }

    assert_eq!(client.eval_value(LAYOUT_PROPERTY).await, "[]");
}

/// Returns the seeds of the random values for which a property of the layout fails: the text fits
/// the budget, equals `pr-str` if that fits, and otherwise reports an omission.
const LAYOUT_PROPERTY: &str = r#"
(defn generate [^java.util.Random random depth]
  (let [children #(vec (repeatedly (.nextInt random 6) (fn [] (generate random (dec depth)))))]
    (case (int (.nextInt random (if (pos? depth) 7 3)))
      0 (.nextInt random 1000)
      1 (.repeat "a\n😀" (.nextInt random 30))
      2 :key
      3 (children)
      4 (set (children))
      5 (apply list (children))
      6 (zipmap (children) (children)))))
(vec (for [seed (range 400)
           :let [value [(generate (java.util.Random. (hash seed)) 4)]
                 expected (pr-str value)]
           budget [200 1000 (max 200 (count expected)) (max 200 (dec (count expected)))]
           :let [printout (fusee.impl.printer/print-value value budget)]
           :when (not (if (<= (count expected) budget)
                        (and (= expected (str printout)) (nil? (.describeOmissions printout)))
                        (and (<= (count (str printout)) budget) (.describeOmissions printout))))]
       seed))"#;

#[tokio::test]
async fn an_unprintable_value_is_still_a_success() {
    let host = Host::start().await;
    let client = host.connect_client().await;
    let result = client.eval("(defrecord R [] clojure.lang.IDeref (deref [_] 1)) (->R)").await;
    assert_eq!((result.get_status(), result.is_error), ("done", false));
    assert_contains(&result.text, "Evaluation succeeded, but printing the value failed");
    assert_eq!(client.eval_value("@@e1").await, "1");
    assert_contains(
        &client.eval_value("(lazy-seq (throw (Error.)))").await,
        "printing the value failed",
    );
    assert_contains(&client.eval_value("(map / [1] [0])").await, "Divide by zero");

    // User code that printing calls can be cancelled.
    for code in [
        "(map (fn [_] @(promise)) [1])",
        "(reify Object (toString [_] @(promise)))",
        "(proxy [Exception] [] (getMessage [] @(promise)))",
    ] {
        let printing = client.start(code).await;
        crate::cancellation::wait_until_at(&client, printing, "printing the value").await;
        assert_eq!(client.cancel(printing, false).await, "cancelled");
    }
}
