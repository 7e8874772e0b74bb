(ns fusee.toolkit.testing
  "Runs clojure.test tests, and returns their outcome as data."
  (:require [clojure.string :as str]
            [clojure.test :as test]
            [fusee.impl.output :as output]
            [fusee.toolkit.classpath :as classpath]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.reloading.state :as state]
            [fusee.toolkit.testing.reporting :as reporting]
            [fusee.toolkit.testing.selection :as selection]))

(def ^:private max-failure-count 50)

(defn- create-run
  "Returns the state of one call. :recorded-counts has the calls of :record-failure!, by :type."
  []
  (let [failures (atom [])
        recorded-counts (atom {:fail 0 :error 0})]
    {:counters (ref test/*initial-report-counters*)
     :failures failures
     :recorded-counts recorded-counts
     :record-failure! (fn [failure]
                        (swap! recorded-counts update (:type failure) inc)
                        (swap! failures #(cond-> % (< (count %) (long max-failure-count)) (conj failure))))}))

(defn- record-namespace-error! [{:keys [counters record-failure!]} ns-symbol details]
  (dosync (commute counters update :error inc))
  (record-failure! (merge {:sym ns-symbol :file (classpath/find-source-path ns-symbol) :line 1 :type :error} details)))

(defn- load-namespace!
  "Returns true if `ns-symbol` is loaded. A failure to load it counts as one error."
  [run ns-symbol]
  (or (names/loaded? ns-symbol)
      (try (binding [test/*load-tests* true]
             ;; After a failed load, Clojure may still list the lib as loaded.
             (require ns-symbol :reload))
           (some? (the-ns ns-symbol))
           (catch Throwable thrown
             (reporting/rethrow-cancellation thrown)
             (record-namespace-error! run ns-symbol (assoc (reporting/find-compiler-position thrown)
                                                           :message "The namespace failed to load."
                                                           :actual (reporting/describe-error thrown)))
             false))))

(defn- call-with-fixtures
  "Calls `f`, and returns true unless it throws. An exception counts as one error of `test-vars`."
  [test-vars f]
  (try (f)
       true
       (catch Throwable thrown
         (binding [test/*testing-vars* test-vars]
           (test/report {:type :error :message "A fixture threw." :actual thrown}))
         false)))

(defn- run-vars!
  "Like `clojure.test/test-vars`, but an :each fixture that throws costs only its own test. Returns the
  vars that a fixture skipped without an error."
  [ns test-vars]
  (let [once-fixture (test/join-fixtures (::test/once-fixtures (meta ns)))
        each-fixture (test/join-fixtures (::test/each-fixtures (meta ns)))
        reported (atom #{})
        run-var! (fn [test-var]
                   (when-not (call-with-fixtures (list test-var)
                                                 (fn [] (each-fixture #(do (swap! reported conj test-var) (test/test-var test-var)))))
                     (swap! reported conj test-var)))]
    (when (and (seq test-vars) (call-with-fixtures () (fn [] (once-fixture #(run! run-var! test-vars)))))
      (remove @reported test-vars))))

(defn- run-namespace!
  "Runs the tests of `ns-symbol` that `syms` select: all of them, if `ns-symbol` itself is among those."
  [run ns-symbol syms]
  (let [ns (the-ns ns-symbol)
        named-vars (map names/->var (filter namespace syms))
        whole? (some #{ns-symbol} syms)]
    (doseq [target named-vars :when (not (:test (meta target)))]
      (output/print-remark (symbol target) " is not a test"))
    (binding [test/report (reporting/create-reporter run ns-symbol)]
      (test/do-report {:type :begin-test-ns :ns ns})
      (if-some [hook (when whole? (selection/find-hook ns))]
        (call-with-fixtures () hook)
        (when-some [skipped (seq (run-vars! ns (if whole? (selection/list-tests ns) (filter (comp :test meta) named-vars))))]
          (record-namespace-error! run ns-symbol {:message "A fixture did not run these tests." :actual (mapv symbol skipped)})))
      (test/do-report {:type :end-test-ns :ns ns}))))

(defn- check-staleness!
  "Counts an error for each of `ns-symbols` whose tests are older than its files. Returns every namespace,
  among them and their dependencies, that is older than its files."
  [run ns-symbols]
  (let [stale (state/find-stale-namespaces ns-symbols)
        {with-tests true others false} (group-by (comp boolean selection/has-tests?) (filter (set ns-symbols) stale))]
    (doseq [ns-symbol (concat with-tests (selection/filter-by-source others))]
      (record-namespace-error! run ns-symbol {:message "Its file has changed since it was loaded. Call (__r/reload!) and run again."}))
    (when (seq stale)
      (output/print-remark "the code that ran is older than the files of " (str/join ", " (take 8 stale)) "; (__r/reload!) loads them"))
    stale))

(defn- check-omitted-tests!
  "Counts an error for each of `ns-symbols` whose tests were left out when it was compiled."
  [run ns-symbols]
  (when-not test/*load-tests*
    (doseq [ns-symbol (selection/filter-by-source (remove selection/has-tests? ns-symbols))]
      (record-namespace-error! run ns-symbol {:message "It was loaded without its tests, because clojure.test/*load-tests* is false."}))))

(defn run-tests [& targets]
  (when (and targets (every? #(and (coll? %) (empty? %)) targets))
    (names/throw-request-error "No test ran, because the list of tests is empty. If it came from find-affected-tests, "
                               "no test is affected by the changes. (__r/run-tests) runs every loaded test."))
  (let [selected (if targets
                   (distinct (mapcat selection/select targets))
                   (sort (filter names/loaded? (map ns-name (names/list-namespaces)))))
        get-namespace #(symbol (or (namespace %) (name %)))
        by-namespace (group-by get-namespace selected)
        {:keys [counters failures] :as run} (create-run)
        loaded (filterv #(load-namespace! run %) (distinct (map get-namespace selected)))
        stale (check-staleness! run loaded)]
    (check-omitted-tests! run loaded)
    (when-not targets (selection/print-unloaded-test-namespaces))
    (binding [test/*report-counters* counters
              test/*test-out* *out*
              *ns* *ns*]
      (doseq [ns-symbol loaded
              :when (or (some namespace (by-namespace ns-symbol)) (selection/has-tests? ns-symbol))]
        (run-namespace! run ns-symbol (by-namespace ns-symbol)))
      ((reporting/create-reporter run nil) (assoc @counters :type :summary)))
    (let [{:keys [pass fail error] test-count :test} @counters
          omitted-count (- (+ (long fail) (long error)) (count @failures))]
      (when (= 0 test-count pass fail error)
        (selection/throw-no-tests (cond (nil? targets) "the loaded namespaces"
                                        (seq selected) (str/join ", " (take 8 selected))
                                        :else (pr-str (vec targets)))))
      (when (pos? omitted-count)
        (output/print-remark "the first " (count @failures) " failures; " omitted-count " more left out"))
      (cond-> {:pass pass :fail fail :error error :failures @failures}
        (seq stale) (assoc :stale stale)))))
