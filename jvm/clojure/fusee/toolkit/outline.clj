(ns fusee.toolkit.outline
  "Lists the definitions of a namespace, loaded or not."
  (:require [clojure.string :as str]
            [fusee.impl.natives :as natives]
            [fusee.impl.output :as output]
            [fusee.toolkit.classpath :as classpath]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.sources :as sources])
  (:import (java.util ArrayList Comparator)))

(defn outline-source
  "Returns the definitions and methods in the file of `ns-symbol`, which need not be loaded."
  [ns-symbol]
  (let [path (or (classpath/find-source-path ns-symbol) (names/throw-unknown-namespace ns-symbol))
        {:keys [entries problems]} (natives/query-index :outline {:files [(sources/find-file path)] :only-methods false})]
    (when-some [error (first problems)]
      (names/throw-request-error "Syntax error at " error "."))
    (into [] (comp (remove (comp #{"namespace" "form"} :kind)) (map sources/entry->definition)) entries)))

(defn- list-methods [ns-symbol paths]
  (let [files (into [] (comp (remove sources/eval-file?) (keep sources/find-file)) paths)]
    (->> (:entries (sources/print-problems (natives/query-index :outline {:files files :only-methods true})))
         (filter #(#{(name ns-symbol) "user"} (:namespace %)))
         (map sources/entry->definition))))

(defn- sort-by-position
  "Sorts the [column definition] pairs of one file. A protocol precedes its methods, which share its position."
  [pairs]
  (let [get-key (fn [[column definition]]
                  (+ (bit-shift-left (long (:line definition 0)) 32)
                     (* 2 (long column))
                     (if (= :protocol-method (:kind definition)) 1 0)))
        keyed (ArrayList. ^java.util.Collection (mapv (fn [pair] [(get-key pair) (second pair)]) pairs))]
    (.sort keyed (reify Comparator (compare [_ left right] (Long/compare (long (nth left 0)) (long (nth right 0))))))
    (map second keyed)))

(defn- outline-loaded [ns-symbol vars]
  (let [pairs (mapv (fn [it] [(or (:column (meta it)) (:column (meta (:protocol (meta it)))) 0) (definitions/describe-var it)]) vars)
        main-path (classpath/find-source-path ns-symbol)
        main-file? #(some-> % (str/includes? (str (classpath/to-resource-stem ns-symbol) ".clj")))
        paths (into #{} (keep (comp :file second)) pairs)
        method-pairs (map #(vector 0 %) (list-methods ns-symbol (cond-> paths (and main-path (not-any? main-file? paths)) (conj main-path))))]
    (->> (group-by (comp :file second) (into pairs method-pairs))
         (sort-by (fn [[path]] [(not (main-file? path)) (str path)]))
         (into [] (mapcat (comp sort-by-position val))))))

(defn outline [target]
  (let [ns-symbol (names/->ns-symbol target)
        vars (some-> (find-ns ns-symbol) names/list-interned-vars)]
    (if (or (seq vars) (names/loaded? ns-symbol) (not (names/on-classpath? ns-symbol)))
      (outline-loaded ns-symbol vars)
      (let [definitions (outline-source ns-symbol)]
        (output/print-remark ns-symbol " is not loaded; this is read from its source")
        definitions))))
