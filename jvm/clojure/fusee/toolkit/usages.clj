(ns fusee.toolkit.usages
  "Joins the usages in loaded classes with those that only the source shows."
  (:require [fusee.impl.output :as output]
            [fusee.toolkit.callers :as callers]
            [fusee.toolkit.classpath :as classpath]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.outline :as outline]
            [fusee.toolkit.sources :as sources])
  (:import (clojure.lang Namespace)))

(defn usage->site
  "Converts a usage of the index to a site. Outside a definition, its :sym is the namespace."
  [{:keys [owner namespace file line]}]
  (sources/mark-indexed {:sym (symbol (or owner namespace)) :file file :line line}))

(defn- find-loaded-var [text]
  (let [sym (symbol text)]
    (some-> ^Namespace (find-ns (symbol (namespace sym))) (.findInternedVar (symbol (name sym))))))

(defn- confirmed?
  "A loaded namespace resolves the symbols that are ambiguous in the index."
  [{:keys [is-certain namespace text target]}]
  (or is-certain
      (not (names/loaded? (symbol namespace)))
      (identical? (find-loaded-var target) (.getMapping (the-ns (symbol namespace)) (symbol text)))))

(defn- inlined?
  "Whether uses of the var leave no trace in compiled code."
  [target]
  (some (or (meta target) {}) [:macro :const :inline]))

(defn- find-source-sites
  "Returns the sites in source files that refer to `sym`, and that `compiled-sites` lacks."
  [sym inlined? compiled-sites]
  (let [{:keys [value edited]} (sources/print-problems (sources/query-project :var-usages {:vars [sym]}))
        edited? (set edited)
        compiled-by-file (group-by #(classpath/find-canonical-path (key %)) (group-by :file compiled-sites))
        list-compiled (memoize (fn [file] (mapcat val (compiled-by-file (classpath/find-canonical-path file)))))
        missing? (fn [{:keys [kind namespace file line owner is-in-extension] [first-line last-line] :form-lines}]
                   (let [running? (and (names/loaded? (symbol namespace)) (not (edited? file)))
                         replaced? (and running? owner (not is-in-extension)
                                        (let [owner-var (find-loaded-var owner)]
                                          (or (nil? owner-var) (sources/eval-file? (:file (definitions/get-position owner-var))))))
                         in-same-form? #(if (edited? file) (= owner (str (:sym %))) (<= first-line (:line %) last-line))]
                     (cond
                       (or replaced? (= "comment" kind) (some #(= line (:line %)) (list-compiled file))) false
                       (or inlined? (not= "compiled" kind)) true
                       ;; A running method that has no compiled site was replaced.
                       :else (not (or (and running? is-in-extension) (some in-same-form? (list-compiled file)))))))]
    (map usage->site (filter (every-pred confirmed? missing?) value))))

(defn- defined-in-source? [sym]
  (when-some [ns-symbol (some-> (namespace sym) symbol)]
    (and (not (names/loaded? ns-symbol))
         (classpath/find-source-path ns-symbol)
         (some #(= sym (:sym %)) (outline/outline-source ns-symbol)))))

(defn- find-var-sites [target]
  (let [sym (names/->symbol target)]
    (if (and (not (var? target)) (defined-in-source? sym))
      (find-source-sites sym true [])
      (let [found-var (names/->var target)
            compiled-sites (callers/find-compiled-sites found-var)]
        (output/print-remark
         (if (inlined? found-var)
           "this is a macro or is inlined, so its calls are seen only in source directories, not in jars"
           "not seen: computed names; and in jars, top-level forms, unloaded namespaces and functions that no var leads to"))
        (concat compiled-sites (find-source-sites (symbol found-var) (inlined? found-var) compiled-sites))))))

(defn- find-keyword-sites [target]
  (let [usages (:value (sources/print-problems (sources/query-project :keyword-usages {:keyword target})))]
    (when (empty? usages)
      (output/print-remark "no file in the classpath's directories uses the keyword " target))
    (map usage->site usages)))

(defn usages [target]
  (->> (if (qualified-keyword? target) (find-keyword-sites target) (find-var-sites target))
       distinct
       (sort-by (juxt :file :line))
       vec))
