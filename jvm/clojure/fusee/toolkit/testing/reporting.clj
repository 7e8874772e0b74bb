(ns fusee.toolkit.testing.reporting
  "Observes `clojure.test/report` without displacing the host's own report methods."
  (:require [clojure.string :as str]
            [clojure.test :as test]
            [fusee.impl.exceptions :as exceptions]
            [fusee.impl.output :as output]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.names :as names])
  (:import (clojure.lang MultiFn)
           (fusee.jvm.evaluation Evaluation)
           (fusee.jvm.task Failures Task Task$State)))

(defn- list-causes [thrown]
  (take 20 (take-while #(instance? Throwable %) (iterate ex-cause thrown))))

(defn rethrow-cancellation
  "clojure.test catches everything, so a cancelled run would otherwise go on to its next test.
  A test may also throw an InterruptedException of its own."
  [thrown]
  (when (and (instance? Throwable thrown)
             (Failures/isCancellation thrown)
             (or (some-> (Evaluation/getCurrent) .isOver)
                 (some-> (Task/getCurrent) .getState (not= Task$State/RUNNING))))
    (throw thrown)))

(defn describe-error
  "Returns the root cause of `thrown`, and the site at which the application threw it."
  [thrown]
  (let [root (last (list-causes thrown))
        application? #(not (or (names/jdk-name? (:sym %)) (names/clojure-name? (:sym %))))]
    (definitions/create-sparse-map
     :class (symbol (.getName (class root)))
     :message (ex-message root)
     :data (ex-data root)
     :at (first (filter application? (exceptions/get-trace thrown))))))

(defn find-compiler-position
  "Returns the {:file :line} that the innermost compiler error among the causes of `thrown` names."
  [thrown]
  (when-some [data (last (filter :clojure.error/line (map ex-data (list-causes thrown))))]
    {:file (:clojure.error/source data) :line (:clojure.error/line data)}))

(defn- describe-failure
  "Returns a site in the test: the assertion's line, or for an error the test's line nearest to the throw."
  [{:keys [expected actual message] :as event} type ns-symbol]
  (let [test-var (first test/*testing-vars*)
        {:keys [file line]} (meta test-var)
        in-test-file? #(and file (:file %) (str/ends-with? (str "/" file) (str "/" (:file %))))
        thrown? (and (= :error type) (instance? Throwable actual))]
    (definitions/create-sparse-map
     :sym (if test-var (symbol test-var) ns-symbol)
     :file file
     :line (:line (first (filter in-test-file? (if thrown? (exceptions/get-trace actual) [event]))) line)
     :type type
     :context (when (seq test/*testing-contexts*) (test/testing-contexts-str))
     :message message
     :expected expected
     :actual (if thrown? (describe-error actual) actual))))

(defn- builtin-method? [report event]
  (and (instance? MultiFn report)
       (some-> (get-method report (:type event)) class .getName (str/starts-with? "clojure.test$"))))

(defn- report-event
  "Passes `event` to `report`, except where clojure.test's own method would print it. The counters decide
  whether it was a failure, because they decide clojure.test's result."
  [report {:keys [counters recorded-counts record-failure!]} ns-symbol {:keys [type] :as event}]
  (when (= :error type) (rethrow-cancellation (:actual event)))
  (cond
    ;; A test runs other tests, whose results are its own business.
    (not (identical? counters test/*report-counters*)) (report event)
    (builtin-method? report event) (case type
                                     :pass (test/inc-report-counter type)
                                     (:fail :error) (do (test/inc-report-counter type)
                                                        (record-failure! (describe-failure event type ns-symbol)))
                                     (:begin-test-ns :summary) nil
                                     (report event))
    :else (let [count-unrecorded #(- (long (% @counters)) (long (% @recorded-counts)))
                before (zipmap [:fail :error] (map count-unrecorded [:fail :error]))]
            (report event)
            (doseq [[counter count-before] before
                    :when (< (long count-before) (long (count-unrecorded counter)))]
              (record-failure! (describe-failure event counter ns-symbol)))))
  (when (= :begin-test-var type)
    (output/print-line "testing " (symbol (:var event)))))

(defn create-reporter
  "Returns a value for `clojure.test/report` that records failures in `run`. It is a MultiFn with the
  methods of the current one, because code that a test loads may call `defmethod` on it."
  [run ns-symbol]
  (let [report test/report]
    (if (instance? MultiFn report)
      (proxy [MultiFn] ["report" :type :default #'clojure.core/global-hierarchy]
        (invoke [event] (report-event report run ns-symbol event))
        (addMethod [dispatch method] (.addMethod ^MultiFn report dispatch method))
        (removeMethod [dispatch] (remove-method report dispatch))
        (preferMethod [preferred other] (prefer-method report preferred other))
        (getMethod [dispatch] (get-method report dispatch))
        (getMethodTable [] (methods report))
        (getPreferTable [] (prefers report))
        (reset [] (remove-all-methods report)))
      #(report-event report run ns-symbol %))))
