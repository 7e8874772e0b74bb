//! What Fusee prints where it chooses what to show: automatic shapes and inspection results.

use crate::assert_value;
use crate::support::{Client, Launch, assert_contains, assert_lacks};

const APPLICATION: &str = r##"(ns app)
(def queue (java.util.concurrent.LinkedBlockingQueue. (range 1000)))
(defn take-all [] (repeatedly #(.take queue)))
(defrecord Job [items])
(def job (->Job (take-all)))
(deftype Printed [items])
(defmethod print-method Printed [x w] (.write w "#printed ") (print-method (.-items x) w))
(deftype Described [password items] Object (toString [_] (str "password=" password " items=" items)))
(defrecord User [id pin])
(defmethod print-method User [user w] (.write w (str "#user " (:id user))))
(defmethod print-method ::card [_ w] (.write w "#card"))
(defn mark [x] (with-meta x {:fusee/inspection true}))"##;

async fn print_marked(client: &Client, code: &str) -> String {
    client.eval_value(&format!("(app/mark [{code}])")).await
}

#[tokio::test]
async fn inspection_realizes_nothing_and_reveals_nothing() {
    let host = Launch::new().file("app.clj", APPLICATION).before("(require 'app)").start().await;
    let client = &host.connect_client().await;

    let instances = client.eval("(__r/instances app.Job)").await.text;
    assert_contains(&instances, "[#app.Job{:items (<unrealized>)}]");
    assert_contains(&instances, ";; not realized — 1 lazy seq");
    for (code, expected) in [
        ("(cons 1 (app/take-all))", "(1 <unrealized>)"),
        (
            "(vals (cons (first {1 2}) (map (fn [x] (first {x x})) (app/take-all))))",
            "(2 <unrealized>)",
        ),
        ("(java.util.Collections/unmodifiableList (app/take-all))", "(<unrealized>)"),
        ("(java.util.Collections/unmodifiableList (doall (map inc [1])))", "(2)"),
        ("(eduction (map inc) (app/take-all))", "(<unrealized>)"),
        ("(atom (app/take-all))", ":val (<unrealized>)}]"),
        ("(java.util.Optional/of (app/take-all))", " [(<unrealized>)]]"),
        ("(ex-info \"failed\" {:items (app/take-all)})", ":data {:items (<unrealized>)}"),
        ("(app/->Printed (app/take-all))", "#printed …"),
        ("(app/->Printed [1])", "#printed [1]"),
        ("(app/->Described nil (app/take-all))", " …]"),
        ("(reify clojure.lang.IDeref (deref [_] (.take app/queue)))", " …]"),
        ("(proxy [java.util.AbstractList] [] (size [] 1) (get [_] (.take app/queue)))", " …]"),
        ("(app/->User 7 \"1234\")", "#user 7"),
    ] {
        assert_contains(&print_marked(client, code).await, expected);
    }
    client.eval_value("(tap> (app/take-all))").await;
    client.wait_until("(boolean (seq (:taps (__r/console))))").await;
    assert_contains(&client.eval_value("(__r/console)").await, ":taps [(<unrealized>)]");
    assert_value(client, "(count app/queue)", "1000").await;

    for code in [
        "{:password \"hunter2\"}",
        "{:db/API_KEY \"hunter2\"}",
        "{\"Authorization\" \"Bearer hunter2\"}",
        "{'accessToken (StringBuilder. \"hunter2\")}",
        "{:cookies {\"session\" {:value \"hunter2\"}}}",
        "(java.util.HashMap. {\"client-secret\" (char-array \"hunter2\")})",
        "(seq {:password \"hunter2\"})",
        "(app/->Described \"hunter2\" [1])",
        "(app/->Printed {:token \"hunter2\\\"\"})",
    ] {
        let printed = print_marked(client, code).await;
        assert_contains(&printed, "<secret>");
        assert_lacks(&printed, "hunter2");
    }
    let masked =
        client.eval("{:rows (app/mark [{:user \"ann\" :token-count 3 :token \"hunter2\"}])}").await;
    assert_contains(&masked.text, "{:rows [{:user \"ann\", :token-count 3, :token <secret>}]}");
    assert_contains(&masked.text, ";; masked — 1 secret");
    let selected = format!("(-> @(res {}) :rows first :token)", masked.get_id());
    assert_value(client, &selected, "\"hunter2\"").await;
    assert_value(client, "{:password \"hunter2\"}", "{:password \"hunter2\"}").await;

    // The value is longer than the prefix, so only its shape could show the last element.
    for element in [
        "(app/->User 1 \"hunter2\")",
        "(with-meta {:number \"hunter2\"} {:type :app/card})",
        "{:password \"hunter2\"}",
        "(assoc (zipmap (map str (range 70)) (repeat \"a\")) \"DB_PASSWORD\" \"hunter2\")",
    ] {
        let code = format!("(conj (vec (repeat 200 (.repeat \"x\" 200))) {element})");
        let text = client.eval(&code).await.text;
        assert_contains(&text, ";; shape\n{:is vector?, :count 201");
        assert_lacks(&text, "hunter2");
    }
    let users = client
        .eval_value("(vec (for [id (range 200)] (vec (repeat 100 (app/->User id \"hunter2\")))))")
        .await;
    assert_contains(&users, ":of {:is app.User}");
    assert_lacks(&users, "hunter2");

    let large_calls = "(defn handle [request] {:body request :status 200}) (__r/watch! #'handle)
                       (dotimes [_ 3] (handle (zipmap (map str (range 60)) (repeat (.repeat \"x\" 500)))))
                       (__r/calls #'handle)";
    let large_calls = client.eval_value(large_calls).await;
    assert_eq!(large_calls.matches(":status 200}").count(), 3, "{large_calls}");

    let small_argument = "(def index (zipmap (repeatedly 1000 random-uuid) (repeat (.repeat \"x\" 60))))
                          (defn record-visit [_] index) (__r/watch! #'record-visit)
                          (dotimes [_ 9] (record-visit {:path \"/quote\" :items [\"tea\"] :voucher nil :id (random-uuid) :visitor :last}))
                          (__r/calls #'record-visit)";
    assert_contains(&client.eval_value(small_argument).await, ":visitor :last}");
}
