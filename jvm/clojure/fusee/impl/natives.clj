(ns fusee.impl.natives
  "Queries to the native library. src/runtime/queries.rs defines them."
  (:import (fusee.jvm.natives Library)
           (java.util List Map)))

(defn- to-plain-data [value]
  (cond (keyword? value) (subs (str value) 1)
        (symbol? value) (str value)
        (map? value) (reduce-kv #(assoc %1 (to-plain-data %2) (to-plain-data %3)) {} value)
        (coll? value) (mapv to-plain-data value)
        :else value))

(defn- to-clojure-data [value]
  (cond (instance? Map value) (reduce (fn [result [k v]] (assoc result (keyword k) (to-clojure-data v))) {} value)
        (instance? List value) (mapv to-clojure-data value)
        (instance? Integer value) (long value)
        :else value))

(defn query
  "Executes `request`, a keyword or a map of one keyword to its arguments. Keywords and symbols are
  sent as strings. The keys of the returned maps are keywords."
  [request]
  (to-clojure-data (Library/query (to-plain-data request))))

(defn query-index
  "Executes the query `query-name` of the source index (src/runtime/sources)."
  [query-name arguments]
  (query {:source {query-name arguments}}))
