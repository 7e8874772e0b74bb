use super::Expected::{Rejection, Text, Value};
use super::{check_cases, connect, depot, launch_depot};
use crate::support::get_jdk_version;

#[tokio::test]
async fn every_kind_of_target_is_recorded_beside_a_second_agent() {
    let agent = format!("-javaagent:{}/agent.jar", depot::CLASSES.display());
    let host = launch_depot().jvm_option(&agent).start().await;
    let client = &connect(&host).await;
    check_cases(client, FUNCTIONS).await;
    check_cases(client, JAVA_METHODS).await;
    check_cases(client, THROWABLES).await;
    check_cases(client, REJECTIONS).await;

    client.eval_value("(__r/watch! 'depot.web/discount)").await;
    client
        .wait_until("(boolean (some #(= \"traffic\" (:thread %)) (__r/calls 'web/discount)))")
        .await;
    check_cases(client, &[("(:failures @web/traffic)", Value("0"))]).await;

    let threads = match get_jdk_version() {
        17 => "(java.util.concurrent.Executors/newFixedThreadPool 8)",
        _ => "(java.util.concurrent.Executors/newVirtualThreadPerTaskExecutor)",
    };
    let concurrent = format!(
        "(__r/watch! 'p/total {{:limit 1000 :callees #\"depot\" :when (fn [_] (Thread/yield) true)}})
         (let [^java.util.concurrent.ExecutorService pool {threads}]
           (run! deref (.invokeAll pool (repeat 500 #(web/quote-order [:tea :mug]))))
           (.shutdown pool))
         (frequencies (map (juxt :value (comp count :calls)) (__r/calls 'p/total)))"
    );
    check_cases(client, &[(&concurrent, Value("{[2150 2] 500}"))]).await;
}

#[rustfmt::skip]
const FUNCTIONS: &[(&str, super::Expected)] = &[
    ("(summarize (record 'p/total #(do (p/total [:tea]) (web/quote-order [:mug]) ((:total web/routes) []) (web/tea-total))))",
     Value("[[[[:tea]] 1140] [[[:mug]] 1500] [[[]] 490] [[[:tea]] 1140]]")),
    ("(map (comp vec keys) (record 'p/price #(do (p/price :tea) (web/get-price :none))))",
     Value("([:args :value :ms :thread :at] [:args :error :ms :thread :at])")),
    ("(some #(when (= 'depot.prices/price (:sym %)) (:line %)) (__r/trace (:error (first (record 'p/price #(p/price :none))))))",
     Value("5")),
    ("(summarize (record #'p/scale web/scale-both))", Value("[[[2 1.5] 3.0] [[:same] :same]]")),
    ("(summarize (record p/join web/join-words))", Value("[[[\"-\" \"a\" \"b\"] \"a-b\"] [[\"-\"] \"\"]]")),
    ("(map :value (record 'p/factorial #(p/factorial 3)))", Value("(1 1 2 6)")),
    ("(summarize (record 'p/add-one #(do (p/add-one 1) (p/add-two 1) ((:add-one web/routes) 1 2 3 4))))",
     Value("[[[1] 2] [[1 2 3 4] 11]]")),
    ("(summarize (record 'p/cached-price #(do (p/cached-price :tea) (p/cached-total [:tea]))))", Value("[[[:tea] 650]]")),
    ("(summarize (record 'p/wrapped #(do (p/wrapped 1) (p/call-wrapped 5))))", Value("[[[1] 2] [[5] 6]]")),
    ("(def described (with-meta (fn [x] x) {:a 1})) (summarize (record 'described #(described 1)))", Value("[[[1] 1]]")),
    ("(map (juxt :value (comp count :caught))
           (record 'p/fee #(do (defmethod p/fee :cash [_] 0) (pr-str {}) (mapv p/fee [{:kind :wire} {:kind :cash} {:kind :card :parts 0}]))))",
     Value("([2 0] [0 0] [1 1])")),
    ("(map (juxt (comp peek :args) :value)
           (record 'p/weigh #(do (extend-protocol p/Weighed Long (weigh [n unit] [n unit]))
                                 (web/weigh-all [(p/->Parcel 5) \"abc\" (p/create-letter) 7])
                                 (apply p/weigh [(p/->Parcel 6) :kg]))))",
     Value("([:g [5 :g]] [:g [3 :g]] [:g [20 :g]] [:g [7 :g]] [:kg [6 :kg]])")),
    ("(map #(map ex-message (:caught %)) (record 'p/price-or-zero #(mapv p/price-or-zero [:tea :none])))",
     Value("(() (\"No such product\"))")),
    ("(map (juxt :value #(map ex-data (:caught %))) (record 'p/label #(p/label :none)))",
     Value("([\"none: unknown\" ({:code :none})])")),
    // Fusee itself calls these.
    ("(boolean (some #(= [{} :a 1] (:args %)) (record 'assoc {:when #(= :a (second (:args (assoc % :b 1))))} #(assoc {} :a 1))))",
     Value("true")),
    ("(def rows (map inc [1])) [(count (record 'identity {:when #(identical? rows (:value %))} #(identity rows))) (realized? rows)]",
     Value("[1 false]")),
    ("(__r/watch! 'p/total) [(count-hook-calls web/tea-total) (__r/unwatch!) (count-hook-calls web/tea-total)]",
     Value("[1 [depot.prices/total] 0]")),
    // A watch moves to a new definition, and ending it keeps that definition.
    ("(defn half [n] (/ n 2)) (__r/watch! 'half) (__r/calls 'half)", Text("no calls yet")),
    ("(half 4) (defn half [n] :new) (half 4) (__r/unwatch! 'half) [(map :value (__r/calls 'half)) (half 4)]",
     Value("[(2 :new) :new]")),
];

#[rustfmt::skip]
const JAVA_METHODS: &[(&str, super::Expected)] = &[
    ("(map (juxt :this :args :value) (record 'java.math.BigDecimal/divide #(.divide 6M 3M)))", Text("[6M [3M] 2M]")),
    ("(def ledger (depot.Ledger.))
      (map (juxt #(identical? ledger (:this %)) :args :value (comp count :caught))
           (record 'depot.Ledger/post #(do (.post ledger \"5\") (.post ledger \"x\"))))",
     Value("([true [5] 5 0] [true [\"5\"] 5 0] [true [\"x\"] -1 1])")),
    ("(map (juxt :args (comp class :this)) (record 'depot.Ledger/new #(depot.Ledger.)))", Value("([[0] depot.Ledger] [[] depot.Ledger])")),
    ("(count (record 'depot.Ledger. #(depot.Ledger. 1)))", Value("1")),
    ("(summarize (record 'depot.Ledger$Auditor/approves #(.approves (depot.Ledger$StrictAuditor.) 5)))", Value("[[[5] true]]")),
    ("(map (comp class :this) (record 'depot.Ledger$Branch/balance #(do (.balance ledger) (.balance (depot.Ledger$Branch.)))))",
     Value("(depot.Ledger$Branch)")),
    ("(count (record 'Ledger/compareTo #(compare ledger (depot.Ledger.))))", Value("1")),
    ("(def other-class (.loadClass (java.net.URLClassLoader. (into-array [(.. (class ledger) getProtectionDomain getCodeSource getLocation)]) nil)
                                   \"depot.Ledger\"))
      (map :value (record 'depot.Ledger/balance #(.balance (.newInstance other-class))))", Value("(0)")),
    ("(map :value (record 'java.util.HashMap/get {:when #(= [:probe] (:args %))} #(.get (java.util.HashMap. {:probe 1}) :probe)))",
     Value("(1)")),
    ("(map :value (record 'String/length {:when #(identical? \"probe\" (:this %))} #(.length \"probe\")))", Text("(5")),
    // The other agent's change stays, and its retransformation keeps the watch.
    ("(summarize (record 'depot.Ledger/describe
                         #(do (.retransformClasses depot.SecondAgent/instrumentation (into-array Class [depot.Ledger]))
                              (depot.Ledger/describe false \\!))))",
     Value("[[[false \\!] \"CLOSED\"]]")),
    ("(depot.Ledger/describe false \\!)", Value("\"CLOSED\"")),
];

#[rustfmt::skip]
const THROWABLES: &[(&str, super::Expected)] = &[
    ("(map (juxt (comp ex-data :error) #(map :sym (take 3 (:stack %)))) (record clojure.lang.ExceptionInfo #(p/price-or-zero :none)))",
     Value("([{:code :none} (clojure.core/ex-info depot.prices/price depot.prices/price-or-zero)])")),
    ("(map (comp class :error) (record 'IllegalArgumentException #(.post ledger \"x\")))", Value("(java.lang.NumberFormatException)")),
    ("(map (comp ex-message :error) (record Throwable {:when #(instance? ArithmeticException (:error %))} #(p/fee {:kind :card :parts 0})))",
     Value("(\"Divide by zero\")")),
];

#[rustfmt::skip]
const REJECTIONS: &[(&str, super::Expected)] = &[
    ("(__r/watch! 'p/twice)", Rejection("is a macro")),
    ("(__r/watch! 'p/settings)", Rejection("holds no function")),
    ("(__r/watch! 'inc)", Rejection("is inlined")),
    ("(__r/watch! 'Math/sqrt)", Rejection("is an intrinsic")),
    ("(__r/watch! 'System/nanoTime)", Rejection("is native")),
    ("(__r/watch! 'ThreadLocal/get)", Rejection("is part of the mechanism")),
    ("(__r/watch! 'Math/abs)", Rejection("is an intrinsic")),
    ("(__r/watch! 'Integer/toString) (__r/unwatch! 'Integer/toString)", Text("not watched: java.lang.Integer/toString(int) is an intrinsic")),
    ("(__r/watch! 'depot.Ledger/psot)", Rejection("new, balance, compareTo, describe, main, post")),
    ("(__r/watch! 'depot.Ledger)", Rejection("'depot.Ledger/new")),
    ("(__r/watch! 'depot.Legder/post)", Rejection("depot.Ledger")),
    ("(__r/watch! \"Ledger.post\")", Rejection("is written Class/method. (__r/watch! 'depot.Ledger/post")),
    ("(__r/source 'depot.Ledger/post)", Rejection("depot.Ledger/post is a Java method")),
    ("(__r/usages 'String/length)", Rejection("(__r/watch! 'java.lang.String/length {:stack? true})")),
    ("(__r/watch! 'p/totl)", Rejection("depot.prices/total")),
    ("(__r/calls 'p/produce)", Rejection("(__r/watch! 'depot.prices/produce)")),
    ("(def same-class (mapv constantly (range 51)))
      (dotimes [n 51] (__r/watch! (intern *ns* (symbol (str \"f\" n)) (same-class n))))", Rejection("50 targets are being watched")),
    ("(count (__r/unwatch!))", Value("50")),
];
