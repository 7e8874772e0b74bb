;; Generates test namespaces, and compares the counts of `run-tests` with those of clojure.test.

(require '[clojure.java.io :as io] '[clojure.string :as str] 'clojure.test)

(defn render-suite [^java.util.Random random ns-name]
  (let [pick #(nth % (.nextInt random (count %)))
        [libspec prefix] (pick [[":as t" "t/"] [":refer :all" ""] ["" "clojure.test/"]])
        assertion #(pick ["(§is true)" "(§is (= 1 2))" "(§is (/ 0))" "(/ 0)" "(§is *ready*)"
                          "(§are [x] (pos? x) 1 -1 2)" "(§testing \"context\" (§is (thrown? Exception nil)))"
                          "(§do-report {:type ::custom})" "(§is @(future (§is nil) true))"
                          "(§is (resolve 'nested))" "(nested)"
                          "(§is (= 1 (:fail (§run-test-var #'nested))))"
                          "(binding [§report (fn [_])] (§is false))"])
        test #(format (pick ["(§deftest %s %s)" "(§deftest- %s %s)" "(§with-test (defn %s []) %s)" "(defcheck %s %s)"
                             "(defn %s {:test (fn [] %s)} [])" "(def %s) (§set-test %1$s %s)"])
                      (str "test" %) (str (assertion) (assertion)))]
    (-> (str/join
         "\n"
         [(str "(ns " ns-name " (:require [clojure.test " libspec "]))")
          "(def ^:dynamic *ready* false)"
          "(defmacro defcheck [sym & body] `(§deftest ~sym ~@body))"
          (str "(defmethod §report ::custom [_] " (pick ["nil" "(§inc-report-counter :fail)" "(§report {:type :error})"]) ")")
          (pick ["" "(§use-fixtures :once (fn [run] (binding [*ready* true] (run))))" "(§use-fixtures :each (fn [run] (run) (§is false) (run)))"])
          "(§deftest nested (§is false))"
          (str/join "\n" (map test (range 3)))
          (pick ["" "" "(defn test-ns-hook [] (nested) (§test-var #'test0))"])])
        (str/replace "§" prefix))))

(defn check-random-suites [suite-count]
  (dotimes [seed suite-count]
    (let [ns-name (str "suite.s" seed)
          text (render-suite (java.util.Random. (* 7919 seed)) ns-name)
          file (io/file "suite" (str "s" seed ".clj"))
          get-counts (juxt :pass :fail :error)]
      (io/make-parents file)
      (spit file text)
      (let [actual (__r/run-tests (re-pattern (str ns-name "$")))
            expected (binding [clojure.test/*test-out* (java.io.StringWriter.)] (clojure.test/run-tests (symbol ns-name)))]
        (when-not (and (= (get-counts expected) (get-counts actual))
                       (= (count (:failures actual)) (+ (:fail expected) (:error expected))))
          (throw (ex-info text {:expected expected :actual (get-counts actual) :failure-count (count (:failures actual))})))))))
