(ns fusee.task.delegation
  "Finds the functions that a form passes to a future, an agent or an executor, and so makes the eval's work."
  (:require [fusee.task.symbols :as symbols])
  (:import (clojure.lang MultiFn Var)
           (fusee.jvm.evaluation Evaluation)
           (fusee.jvm.inspection Inspector)
           (fusee.jvm.support JdkAccess)
           (java.lang.reflect Field)
           (java.util.function Predicate)))

(def ^:private delegations-by-symbol
  "Maps each var that a delegating form has defined to that form's {:classes :files}. :files has the
  source file of each form that calls an executor."
  (atom {}))

(defn- list-arguments
  "Returns the subforms of `form`, except an operator."
  [form]
  (if (and (seq? form) (symbol? (first form))) (rest form) (seq form)))

(defn- find-vars [context forms]
  (into #{} (comp (filter symbol?) (map #(symbols/find-mapping context %)) (filter var?)) forms))

(defn- list-function-classes
  "Returns the classes of the functions that `form` uses as values. `apply` is left out, because it is
  on the stack of every future."
  [context form]
  (into #{} (comp (map #(.getRawRoot ^Var %))
                  (filter #(or (fn? %) (instance? MultiFn %)))
                  (map #(.getName (class %))))
        (disj (find-vars context (tree-seq coll? list-arguments form)) #'apply)))

(defn- create-body-test
  "Returns the test of whether `delegation` includes a task's body, which `partial` or `bound-fn` may have wrapped."
  ^Predicate [{:keys [classes files]}]
  (let [wrapper? #(.startsWith (.getName (class %)) "clojure.core$")
        list-wrapped (fn [wrapper] (filter fn? (map #(.get ^Field % wrapper) (JdkAccess/getReferenceFields (class wrapper)))))
        included? #(or (classes (.getName (class %))) (files (Inspector/getSourceFile (class %))))]
    (reify Predicate
      (test [_ body] (boolean (some included? (remove wrapper? (tree-seq wrapper? list-wrapped body))))))))

(defn record-form!
  "Records in `evaluation` what `form` delegates, itself or through a function that an earlier form defined.
  `findings` are those of `forms/analyze`, and `context` is the form's namespace."
  [^Evaluation evaluation context form {:keys [delegating-symbols calls-executor? defined-names]}]
  (when (or delegating-symbols calls-executor? (seq @delegations-by-symbol))
    (let [vars (find-vars context (tree-seq coll? seq form))
          own (when (or calls-executor? (some #(= "clojure.core" (namespace (symbol %))) (find-vars context delegating-symbols)))
                {:classes (list-function-classes context form) :files (if calls-executor? #{*source-path*} #{})})
          defined-symbols (map #(symbol (str context) (name %)) defined-names)
          inherited (keep (apply dissoc @delegations-by-symbol defined-symbols) (map symbol vars))
          delegation (apply merge-with into own inherited)]
      (doseq [sym defined-symbols]
        (swap! delegations-by-symbol #(if delegation (assoc % sym delegation) (dissoc % sym))))
      (when delegation
        (doto (.getOrCreateDelegation evaluation)
          (.addFunctions (:classes delegation))
          (cond-> (seq (:files delegation)) (.addExecutorUse (create-body-test delegation))))))))
