use crate::assert_value;
use crate::support::{Launch, assert_contains};

#[tokio::test]
async fn shapes_describe_data_and_realize_nothing() {
    let host = Launch::new().before("(defrecord Row [id])").start().await;
    let client = &host.connect_client().await;
    for (value, shape) in [
        ("nil", "{:is nil?}"),
        (
            "(assoc (user/->Row 1) :extra nil)",
            "{:is user.Row, :keys {:id {:is pos-int?, :values #{1}}, :extra {:is nil?}}}",
        ),
        ("(vals {:a 1})", "{:is seq?, :count 1, :of {:is pos-int?, :values #{1}}}"),
        ("(keys {:a 1})", "{:is seq?, :count 1, :of {:is keyword?, :values #{:a}}}"),
        (
            "(let [inner (lazy-seq [1])] (seq (lazy-seq inner)) inner)",
            "{:is seq?, :count 1, :of {:is pos-int?, :values #{1}}}",
        ),
        ("[]", "{:is vector?, :count 0}"),
        ("(vec (range -5 100))", "{:is vector?, :count 105, :of {:is int?, :min -5, :max 99}}"),
        (
            "(doall (map inc (range 100)))",
            "{:is seq?, :count 100, :of {:is pos-int?, :min 1, :max 100}}",
        ),
        (
            "(mapv #(cond-> {:id % :state :new :note (when (odd? %) (str %))} (< % 5) (assoc :rate 0.5)) (range 20))",
            "{:is vector?, :count 20, :of {:is map?, :keys {:id {:is nat-int?, :min 0, :max 19}, \
             :state {:is keyword?, :values #{:new}}, :note {:is string?, :length [1 2], :nils 10}, \
             :rate {:is double?, :values #{0.5}, :missing 15}}}}",
        ),
        (
            "[1 \"a\" 1 nil]",
            "{:is vector?, :count 4, :of {:one-of [{:is pos-int?, :values #{1}, :times 2} \
             {:is string?, :values #{\"a\"}, :times 1}], :nils 1}}",
        ),
        (
            "(into (sorted-map) (for [n (range 10)] [n (byte-array n)]))",
            "{:is map?, :count 10, :key {:is nat-int?, :min 0, :max 9}, :val {:is byte[], :count [0 9]}}",
        ),
        (
            "(atom (java.util.ArrayList. [(java.util.HashMap. {\"on\" true})]))",
            "{:is clojure.lang.Atom, :holds {:is java.util.ArrayList, :count 1, \
             :of {:is map?, :keys {\"on\" {:is boolean?, :values #{true}}}}}}",
        ),
    ] {
        assert_value(client, &format!("(__r/shape {value})"), shape).await;
    }

    client.eval_value("(def forced (atom 0)) (defn force! [_] (swap! forced inc))").await;
    for lazy in [
        "(map force! (range))",
        "{:rows (cons 1 (lazy-seq [(force! 0)]))}",
        "(iterate force! 0)",
        "[(delay (force! 0))]",
        "(vals (cons (first {1 2}) (lazy-seq {(force! 0) 0})))",
        "(cons 1 (keys (cons (first {1 2}) (lazy-seq {(force! 0) 0}))))",
        "(java.util.Collections/unmodifiableList (repeatedly #(force! 0)))",
        "{:rows (java.util.Collections/synchronizedCollection (java.util.Collections/unmodifiableList (map force! [1])))}",
        "(.keySet (java.util.Collections/unmodifiableMap (proxy [java.util.AbstractMap] [] (entrySet [] (force! 0) #{}) (keySet [] (proxy [java.util.AbstractSet] [] (size [] (force! 0)))))))",
        "(doto (map #(when (< 31 %) (force! %)) (range 99)) first)",
    ] {
        let code = format!("[(:partial (__r/shape {lazy})) @forced]");
        assert_value(client, &code, "[\"unrealized lazy values are not described\" 0]").await;
    }
    assert_value(
        client,
        "[(:is (__r/shape (eduction (map force!) [1]))) @forced]",
        "[clojure.core.Eduction 0]",
    )
    .await;
    for (lazy, realize) in [
        ("(lazy-seq (block))", "seq"),
        ("(lazy-seq (lazy-seq (block)))", "seq"),
        ("(delay (block))", "deref"),
    ] {
        let in_progress = format!(
            "(let [started (promise) gate (promise) block #(do (deliver started true) @gate) value {lazy}]
               (future ({realize} value))
               @started
               (try (:partial (__r/shape value)) (finally (deliver gate nil))))"
        );
        assert_value(client, &in_progress, "\"unrealized lazy values are not described\"").await;
    }
    let cyclic = "(let [a (atom nil)] (reset! a [a a]) (:partial (__r/shape a)))";
    assert_value(client, cyclic, "\"the deepest levels are not described\"").await;

    let deep =
        client.eval_value("(__r/shape (nth (iterate (fn [inner] {:in [inner]}) :leaf) 4))").await;
    assert_contains(&deep, ":count 1, :of {:is keyword?, :values #{:leaf}}");
    let truncated = "(set! *print-level* 1) (__r/shape [:leaf])";
    assert_value(client, truncated, "{:is vector?, :count 1, :of {…}}").await;
    assert_value(client, "(__r/shape :leaf)", "{:is keyword?, :values #{…}}").await;
    client.eval_value("(set! *print-level* nil)").await;

    // Over the print budget, a value is shown as its shape, which says when it is partial.
    client.eval_value("(defn rows [n] (mapv (fn [id] {:id id :text (apply str (repeat 200 \\x))}) (range n)))").await;
    let complete = client.eval("(rows 100)").await.text;
    assert_contains(
        &complete,
        "{:is vector?, :count 100, :of {:is map?, :keys {:id {:is nat-int?, :min 0, :max 99}",
    );
    assert!(!complete.contains(":partial") && complete.len() < 6000, "{complete}");
    for large in
        ["(vec (repeat 1000000 (first (rows 1))))", "(nth (iterate #(vec (repeat 25 %)) 1) 8)"]
    {
        assert_contains(
            &client.eval(large).await.text,
            ":partial \"only the first elements were seen",
        );
    }

    let image =
        client.eval("(doto (java.awt.image.BufferedImage. 3 2 1) (.setRGB 2 1 0xff8800))").await;
    let sent = image.raw.content.iter().find_map(|content| content.as_image()).unwrap();
    assert_eq!(sent.mime_type, "image/png");
    let decode = format!(
        "(let [png (.decode (java.util.Base64/getDecoder) {:?})
               image (javax.imageio.ImageIO/read (java.io.ByteArrayInputStream. png))]
           [(.getWidth image) (.getHeight image) (format \"%x\" (.getRGB image 2 1))])",
        sent.data
    );
    assert_value(client, &decode, "[3 2 \"ffff8800\"]").await;
}
