use super::Expected::{Rejection, Text, Value};
use super::{check_cases, connect, launch_depot};

#[tokio::test]
async fn every_option_works_and_none_retains_a_lazy_seq() {
    let launch = launch_depot().jvm_option("-Xmx256m").jvm_option("-XX:+ExitOnOutOfMemoryError");
    let host = launch.start().await;
    let client = &connect(&host).await;
    check_cases(client, LIMITS).await;
    check_cases(client, PREDICATES).await;
    check_cases(client, DETAILS).await;
    check_cases(client, REJECTIONS).await;

    // 20 million realized elements take about twice the heap.
    for (target, options, function) in [
        ("consume", "{:when (constantly false)}", "sum-lazily"),
        (
            "consume",
            "{:when some? :limit 5 :ms 60000 :stack? true :callees #\"depot\"}",
            "sum-lazily",
        ),
        ("consume", "{:line 71}", "sum-lazily"),
        ("produce", "nil", "sum-lazily"),
        ("consume-rest", "nil", "sum-rest-lazily"),
        ("consume-entry", "nil", "sum-entry-lazily"),
    ] {
        let code = format!(
            "(__r/watch! 'p/{target} {options})
             [(web/{function} 20000000) (:seen (meta (__r/calls 'p/{target}))) (count (__r/unwatch!))]"
        );
        check_cases(client, &[(&code, Value("[200000010000000 1 1]"))]).await;
    }
    let short_seq =
        "(__r/watch! 'p/consume) (web/sum-lazily 3) (System/gc) (map :args (__r/calls 'p/consume))";
    check_cases(client, &[(short_seq, Value("([(1 2 3)])"))]).await;
}

#[rustfmt::skip]
const LIMITS: &[(&str, super::Expected)] = &[
    ("(__r/watch! 'p/sum-squares) (dorun (pmap p/sum-squares (range 500))) (__r/watch! 'p/sum-squares 60000) (p/sum-squares 3)
      ((juxt count (comp :value peek)) (__r/calls 'p/sum-squares))", Value("[100 5]")),
    ("(count (__r/calls 'p/sum-squares))", Text("501 seen, 501 matched, 401 dropped")),
    ("(map :value (record 'p/scale {:limit 2} #(dotimes [n 5] (p/scale n))))", Value("(3 4)")),
    ("(__r/watch! 'p/total {:ms 1}) (await-end 'p/total)", Text("it expired")),
    ("(while (pos? (count-hook-calls web/tea-total)) (Thread/sleep 10)) (__r/watch! 'p/total 5000)",
     Value("{:sym depot.prices/total, :expires-in-ms 5000}")),
    ("(count (__r/unwatch!))", Value("2")),
];

#[rustfmt::skip]
const PREDICATES: &[(&str, super::Expected)] = &[
    ("(summarize (record 'p/price {:when :error} #(mapv p/price-or-zero [:tea :none :mug])))", Value("[[[:none] \"No such product\"]]")),
    ("(select-keys (meta (__r/calls 'p/price)) [:seen :matched :dropped])", Value("{:seen 3, :matched 1, :dropped 0}")),
    ("(count (record 'p/price {:when #(= 650 (p/price (first (:args %))))} #(p/total [:tea :mug])))", Value("1")),
    ("(__r/watch! 'p/price {:when (fn [_] (throw (Error. \"bad predicate\")))}) (web/get-price :tea)", Value("650")),
    ("(await-end 'p/price)", Text(":when predicate threw java.lang.Error: bad predicate")),
    ("(__r/watch! 'p/price {:when (fn [_] @(promise))}) [(web/get-price :tea) (Thread/interrupted)]", Value("[650 false]")),
    ("(await-end 'p/price)", Text("ran for more than 500 ms")),
];

#[rustfmt::skip]
const DETAILS: &[(&str, super::Expected)] = &[
    ("(map #(take 1 (:stack %)) (record 'p/total {:stack? true} #(web/quote-order [])))",
     Value("(({:sym depot.web/quote-order, :file \"web.clj\", :line 5}))")),
    ("(map :args (record 'p/price {:stack? true :when #(= 'depot.web/get-price (:sym (first (:stack %))))}
                         #(do (p/price :tea) (web/get-price :mug))))", Value("([:mug])")),
    // Clojure has cleared `codes` and `prices` by this line.
    ("(map (juxt :locals :value) (record 'p/total {:line 11} web/tea-total))",
     Value("([{codes [:tea], prices [650], subtotal 650, fee 490} 1140])")),
    ("(map :locals (record 'p/sum-squares {:line 29} #(p/sum-squares 3)))",
     Value("({n 3, index 0, sum 0} {n 3, index 1, sum 0} {n 3, index 2, sum 1})")),
    ("(map :locals (record 'p/sum-squares {:line 29 :when #(= 5 ('index (:locals %)))} #(p/sum-squares 1000)))",
     Value("({n 1000, index 5, sum 30})")),
    ("(map :locals (record 'p/tag-all {:line 33} #(doall (p/tag-all :sale [:tea]))))", Text("{tag :sale, code :tea}")),
    ("(map :locals (record 'depot.Ledger/balance {:line 48} #(.post (depot.Ledger.) 7)))",
     Value("({sum 0, index 0, isCredit false} {sum 0, index 1, isCredit true})")),
    ("(defn tree [call] (into [(:sym call) (:args call) (:value call) (double? (:ms call))] (map tree) (:calls call)))
      (map tree (:calls (first (record 'web/quote-order {:callees #\"^depot\\.prices$\"} #(do (p/price :mug) (web/quote-order [:tea]))))))",
     Value("([depot.prices/total [[:tea]] 1140 true [depot.prices/price [:tea] 650 true]])")),
    ("(map :sym (:calls (first (record 'web/weigh-all {:callees #\"depot\"} #(web/weigh-all [(p/->Parcel 1) \"a\"])))))",
     Value("(depot.prices.Parcel/weigh depot.prices/weigh)")),
    ("(map tree (:calls (first (record 'depot.Ledger/post {:callees #\"Ledger\"} #(.post (depot.Ledger.) 7)))))",
     Value("([depot.Ledger/balance [] 7 true])")),
    ("((juxt (comp count :calls) :omitted-calls) (first (record 'p/total {:callees #\"depot\"} #(p/total (repeat 600 :tea)))))",
     Value("[500 100]")),
    ("(def recorded (record 'p/price #(mapv p/price-or-zero [:tea :none]))) (map (comp :same? __r/replay-call) recorded)",
     Value("(true true)")),
    ("(with-redefs [p/price (constantly 1)] (__r/replay-call (first recorded)))", Value("{:before 650, :after 1, :same? false}")),
    ("(__r/replay-call (last (record 'depot.Ledger/post #(.post (depot.Ledger.) 7))))", Value("{:before 7, :after 14, :same? false}")),
    ("(:same? (__r/replay-call (first (record 'p/weigh #(p/weigh (p/->Parcel 1) :g)))))", Value("true")),
    ("(__r/replay-call (assoc (first recorded) :args [:fusee/collected]))", Rejection("cannot be repeated")),
    ("(:after (__r/replay-call {:sym 'first :args [(map #(/ 1 %) (iterate dec 1))]}))", Value("1")),
    ("(__r/replay-call recorded)", Rejection("one element of")),
];

#[rustfmt::skip]
const REJECTIONS: &[(&str, super::Expected)] = &[
    ("(__r/watch! 'p/total \"soon\")", Rejection("a map of options or a number")),
    ("(__r/watch! 'p/total 0)", Rejection(":ms must be a number of milliseconds from 1")),
    ("(__r/watch! 'p/total {:stack true})", Rejection(":when, :limit, :ms, :stack?, :line, :callees")),
    ("(__r/watch! 'p/total {:when '(fn [_] true)})", Rejection(":when must be a function")),
    ("(__r/watch! 'p/total {:limit 10001})", Rejection("from 1 to 10000")),
    ("(__r/watch! 'p/total {:limit 1001 :stack? true})", Rejection("at most 1000")),
    ("(__r/watch! 'p/total {:line 3})", Rejection("Valid lines: 7, 10, 11.")),
    ("(__r/watch! 'p/total {:callees #\"no-such-namespace\"})", Rejection("matches no loaded namespace")),
    ("(__r/watch! 'p/total {:callees #\".\"})", Rejection("more than 2000 methods")),
    ("(__r/watch! Exception {:line 3})", Rejection("does not apply to a Throwable")),
    ("[(count-hook-calls web/tea-total) (__r/unwatch!)]", Value("[0 []]")),
];
