(ns fusee.toolkit.var-index
  "Caches the names and docstrings of each namespace's vars as one string. A search then skips a
  namespace with one scan, instead of following several references for each var."
  (:require [fusee.toolkit.names :as names]
            [fusee.toolkit.var-snapshots :as var-snapshots])
  (:import (clojure.lang Namespace Var)
           (java.lang.ref SoftReference)
           (java.util IdentityHashMap Locale Map)))

(deftype Entry [mappings ^objects vars ^objects metadata ^String text])

(defonce ^:private latest-index
  ;; A soft reference to a map from namespace to Entry, which is not modified once published.
  (volatile! (SoftReference. nil)))

(defn- current?
  "Returns true if no var of `namespace` has been added, removed or given new metadata since `entry`."
  [^Entry entry ^Namespace namespace]
  (and (identical? (.-mappings entry) (.getMappings namespace))
       (let [^objects vars (.-vars entry)
             ^objects metadata (.-metadata entry)]
         (loop [index 0]
           (or (== index (alength vars))
               (and (identical? (.meta ^Var (aget vars index)) (aget metadata index))
                    (recur (inc index))))))))

(defn- create-entry [^Namespace namespace]
  (let [mappings (.getMappings namespace)
        vars (object-array (names/list-interned-vars namespace))
        ^objects metadata (amap vars index _ (.meta ^Var (aget vars index)))
        text (StringBuilder.)]
    (dotimes [index (alength vars)]
      (let [doc (:doc (aget metadata index))]
        (-> text (.append (.getName (.sym ^Var (aget vars index)))) (.append "\n")
            (.append (if (string? doc) ^String doc "")) (.append "\n"))))
    (Entry. mappings vars metadata (.toLowerCase (.toString text) Locale/ROOT))))

(defn find-namespaces
  "Returns the public namespaces for which `matches?` accepts the names and docstrings of their vars,
  as one string in lower case."
  [matches?]
  (let [^Map previous (or (.get ^SoftReference @latest-index) {})
        index (IdentityHashMap. (.size previous))
        found (filterv (fn [namespace]
                         (let [cached (.get previous namespace)
                               ^Entry entry (if (and cached (current? cached namespace)) cached (create-entry namespace))]
                           ;; An entry would retain the values of a session that has ended.
                           (when-not (var-snapshots/scratch-namespace? namespace)
                             (.put index namespace entry))
                           (matches? (.-text entry))))
                       (names/list-namespaces))]
    (vreset! latest-index (SoftReference. index))
    found))
