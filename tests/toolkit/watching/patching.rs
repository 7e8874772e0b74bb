use super::Expected::{Rejection, Text, Value};
use super::{check_cases, connect, launch_depot};
use crate::project::replace_in_file;
use crate::support::Launch;

#[tokio::test]
async fn a_redefinition_reaches_its_callers_and_is_reverted() {
    let host = launch_depot().jvm_option("-Dclojure.compiler.direct-linking=true").start().await;
    let client = &connect(&host).await;
    check_cases(client, REDEFINITIONS).await;
    check_cases(client, PATCHES).await;
    check_cases(client, OTHER_CHANGES).await;

    client.eval_value("(in-namespace depot.web (defn discount [amount] 0))").await;
    client.wait_until("(= [0 90] (:latest (:responses @web/traffic)))").await;
    client.eval_value("(__r/patch-var! 'web/discount)").await;
    client.wait_until("(= [0 0] (:latest (:responses @web/traffic)))").await;
    client.eval_value("(__r/revert-changes!)").await;
    client.wait_until("(= [90 90] (:latest (:responses @web/traffic)))").await;
    check_cases(client, &[("(:failures @web/traffic)", Value("0"))]).await;
}

#[tokio::test]
async fn a_reload_is_the_baseline_of_a_revert() {
    let source = "(ns app.tax) (defrecord Item [price]) (def mode :old)
                  (defn tax [x] (* x 2)) (defn fee [] 1)
                  (defmulti describe identity) (defmethod describe :a [_] :old)";
    let launch = Launch::new()
        .file("src/app/tax.clj", source)
        .file("src/app/other.clj", "(ns app.other) (defn unrelated [] :file)")
        .classpath("src")
        .jvm_option("-Dclojure.compiler.direct-linking=true")
        .before("(require 'app.tax 'app.other) (defn call-tax [] (app.tax/tax 1))");
    let host = launch.start().await;
    let client = &host.connect_client().await;
    client.eval_value("(in-ns 'app.other) (defn unrelated [] :eval)").await;
    client.eval_value("(in-ns 'app.tax) (def mode :new) (defn fee [] 5)").await;
    replace_in_file(&host, "src/app/tax.clj", "(* x 2)", "(* x 3)");
    replace_in_file(&host, "src/app/tax.clj", ":old", ":new");
    check_cases(client, RELOADS).await;

    // `require` is an eval's change, and reverting it leaves the code older than its file.
    replace_in_file(&host, "src/app/tax.clj", "(* x 3)", "(* x 4)");
    let cases = [
        ("(require 'app.tax :reload) (__r/revert-changes!) (user/call-tax)", Value("3")),
        ("[(:reloaded (__r/reload!)) (user/call-tax)]", Value("[[app.tax] 4]")),
    ];
    check_cases(client, &cases).await;
}

#[rustfmt::skip]
const RELOADS: &[(&str, super::Expected)] = &[
    ("(__r/reload!)", Text("patch each var, as in (__r/patch-var! 'app.tax/")),
    ("(__r/revert-changes!)", Value("[app.other/unrelated]")),
    ("[(#'app.tax/tax 1) (user/call-tax) (#'app.tax/fee) app.tax/mode (app.tax/describe :a) (#'app.other/unrelated)]",
     Value("[3 3 1 :new :new :file]")),
    ("(instance? app.tax.Item (#'app.tax/->Item 1))", Value("true")),
    // This caller is linked to the function from before the reload.
    ("(in-ns 'app.tax) (defn tax [x] 0) (user/call-tax)", Value("0")),
    ("[(__r/revert-changes!) (user/call-tax) (__r/list-changes)]", Value("[[app.tax/tax] 3 []]")),
];

// With direct linking on, an eval's own calls go through the var only as (#'f …).
#[rustfmt::skip]
const REDEFINITIONS: &[(&str, super::Expected)] = &[
    ("(def scratch *ns*) (def original-meta (meta #'p/price)) (__r/list-changes)", Value("[]")),
    ("(in-namespace depot.prices (defn price [code] 1))", Text("redefined — depot.prices/price: directly linked callers get the new")),
    ("[(web/get-price :tea) (web/quote-order [:tea]) (#'p/price-alias :tea)]", Value("[1 {:total 491} 650]")),
    ("(map (juxt :sym :kind (comp integer? :id) (comp string? :session) (comp inst? :at)) (__r/list-changes))",
     Value("([depot.prices/price :redefined true true true])")),
    ("(in-namespace depot.prices (defn price [code] 2)) (web/get-price :tea)", Value("2")),
    ("(map :value (record 'p/price #(web/get-price :tea)))", Value("(2)")),
    ("[(__r/revert-changes! 'p/price) (web/get-price :tea) (= original-meta (meta #'p/price)) (__r/list-changes)]",
     Value("[[depot.prices/price] 650 true []]")),
    ("(count-hook-calls #(web/get-price :tea))", Value("0")),
    // It takes effect within the form.
    ("(in-ns 'depot.prices) (let [] (defn price [code] 3) (depot.web/get-price :tea))", Value("3")),
    ("(in-ns (symbol (first (filter #(.startsWith % \"fusee.scratch\") (map str (all-ns)))))) (__r/revert-changes!)",
     Value("[depot.prices/price]")),
    // Wrappers, primitive hints and rest arguments.
    ("(alter-var-root #'p/scale (fn [old] (fn ([a] [(old a)]) ([a b] (+ 1 (old a b))))))
      (alter-var-root #'p/join (fn [old] (fn [& all] (str \"<\" (apply old all) \">\"))))
      [(web/scale-both) (web/join-words) ((:scale web/routes) 2 1.5) ((:join web/routes) \"-\" 1 2)]",
     Value("[[4.0 [:same]] [\"<a-b>\" \"<>\"] 3.0 \"1-2\"]")),
    ("(run! __r/patch-var! '[p/scale p/join])
      [(web/scale-both) (web/join-words) ((:scale web/routes) 2 1.5) ((:join web/routes) \"-\" 1 2)]",
     Value("[[4.0 [:same]] [\"<a-b>\" \"<>\"] 4.0 \"<1-2>\"]")),
    ("(in-namespace depot.prices (defn wrapped [x] :new)) (p/call-wrapped 1)", Value(":new")),
    ("(in-namespace depot.prices (defn consume [numbers] (reduce + numbers))) (web/sum-lazily 3)", Value("6")),
    ("(in-namespace depot.prices (defn total [codes extra] 0)) (try (web/quote-order []) (catch clojure.lang.ArityException _ :arity))",
     Value(":arity")),
    ("(in-namespace depot.prices (def price-alias (constantly 0)))", Text("its old function is also depot.prices/price")),
    ("(web/get-price :tea)", Value("650")),
    ("(require 'clojure.set) (in-namespace clojure.set (defn superset? [a b] :new))", Text("directly linked callers keep the old definition")),
    ("(__r/patch-var! 'clojure.set/superset?)", Rejection("does not redirect Clojure's own functions")),
    ("(count (__r/revert-changes!))", Value("7")),
    ("(defn helper [] 1) (defn caller [] (helper)) (defn helper [] 2) [(caller) (__r/list-changes)]", Value("[2 []]")),
    ("(binding [*compiler-options* {}] (__r/patch-var! 'caller))", Rejection("changes in a scratch namespace are not recorded")),
    ("(create-ns 'clojure.tools.example) (in-namespace clojure.tools.example (clojure.core/defn parse [] 1))
      (def parse (partial clojure.tools.example/parse)) (in-namespace clojure.tools.example (clojure.core/defn parse [] 2))
      (__r/patch-var! 'clojure.tools.example/parse) [(parse) (count (__r/revert-changes!))]", Value("[2 1]")),
];

#[rustfmt::skip]
const PATCHES: &[(&str, super::Expected)] = &[
    ("(__r/patch-var! 'p/total)", Rejection("Redefine it first")),
    ("(defn call-total [] [(:total (web/quote-order [:tea])) ((:total web/routes) [:tea]) (#'web/tea-total) (#'p/total [:tea])])
      (in-namespace depot.prices (let [old total] (defn total [codes] (inc (old codes)))))
      (call-total)", Value("[1141 1140 1140 1141]")),
    ("[(__r/patch-var! 'p/total) (call-total) (map :kind (__r/list-changes))]",
     Value("[{:sym depot.prices/total, :kind :patched} [1141 1141 1141 1141] (:patched)]")),
    // A second generation, which calls the first on another thread.
    ("(in-namespace depot.prices (let [old total] (defn total [codes] (* 2 @(future (old codes))))))", Text("all callers get the new")),
    ("(call-total)", Value("[2282 2282 2282 2282]")),
    ("(in-namespace depot.prices (def add-one (partial + 100))) (__r/patch-var! 'p/add-one)
      [((:add-one web/routes) 1) ((:add-one web/routes) 1 1 1 1) (#'p/add-two 1)]", Value("[101 104 3]")),
    ("(__r/revert-changes!) [(call-total) ((:add-one web/routes) 1) (count-hook-calls call-total)]",
     Value("[[1140 1140 1140 1140] 2 0]")),
    ("(__r/revert-changes! 'p/total)", Rejection("No eval has changed")),
];

#[rustfmt::skip]
const OTHER_CHANGES: &[(&str, super::Expected)] = &[
    ("(defmethod p/fee :wire [_] 9) (defmethod p/fee :cash [_] 0)
      (extend-protocol p/Weighed Long (weigh [n unit] n))
      (alter-var-root #'p/settings assoc :currency :usd)
      (in-namespace depot.prices (defn added []))
      (ns-unmap 'depot.prices 'produce)
      (map #(filterv some? ((juxt (comp symbol name :sym) :kind :dispatch) %)) (sort-by (comp str (juxt :sym :dispatch)) (__r/list-changes)))",
     Value("([Weighed :protocol] [added :added] [fee :method :cash] [fee :method :wire] [produce :removed] [settings :redefined])")),
    ("(__r/revert-changes!)
      [(p/fee {:kind :wire}) (get-method p/fee :cash) (satisfies? p/Weighed 1) (p/weigh \"a\" :g) p/settings
       (resolve 'p/added) (resolve 'p/produce) (__r/list-changes)]",
     Value("[2 nil false [1 :g] {:currency :eur} nil #'depot.prices/produce []]")),
    // Neither what a lib defines as it loads, nor data that the host changes, is an eval's change.
    ("(require 'clojure.pprint 'clojure.data)
      (def change-settings #(alter-var-root #'p/settings assoc :open? true))
      (change-settings)
      (__r/list-changes)", Value("[]")),
];
