(ns fusee.task.symbols
  "Resolves the symbols of a form that was read. Unlike `ns-resolve`, it loads no class."
  (:import (clojure.lang Namespace Var)))

(defn find-mapping
  "Returns the var or the imported class that `sym` names in the namespace `context`, or nil."
  [^Namespace context sym]
  (if-some [qualifier (some-> (namespace sym) symbol)]
    (when-some [^Namespace target (or (.lookupAlias context qualifier) (find-ns qualifier))]
      (.findInternedVar target (symbol (name sym))))
    (.getMapping context sym)))

(defn get-var-symbol
  "Returns the qualified symbol of `mapping` if it is a var."
  [mapping]
  (when (var? mapping) (.toSymbol ^Var mapping)))

(defn find-operator
  "Returns the qualified symbol of the var that `form` calls, or nil if it is not such a call."
  [context form]
  (when (and (seq? form) (symbol? (first form)))
    (get-var-symbol (find-mapping context (first form)))))

(defn function-literal?
  "Returns true if `form` is a `fn` or a #(…) form."
  [form]
  (and (seq? form) (contains? '#{fn fn* clojure.core/fn} (first form))))
