(ns fusee.toolkit.reloading.differences
  "Finds the ways in which the JVM differs from a fresh one after a reload. Each is a site with a :kind."
  (:require [clojure.string :as str]
            [fusee.impl.output :as output]
            [fusee.toolkit.callers :as callers]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.reloading.external :as external]
            [fusee.toolkit.reloading.in-place :as in-place]
            [fusee.toolkit.sources :as sources]
            [fusee.toolkit.usages :as usages])
  (:import (clojure.lang IType IRecord Var)))

(def ^:private explanations
  {:missing-var "refers to :var, which no longer exists, so a fresh JVM fails there"
   :used-before-definition "is used above its definition, so a fresh JVM cannot load the file"
   :missing-require "is used without a require, so a fresh JVM may fail to load the file"
   :stale-instance "holds an instance of :class, whose type or protocol was replaced; create it again"
   :stale-function "holds the previous version of the function :var; create it again, or pass the var"
   :changed-defonce "keeps the value of its previous form; ns-unmap it and reload the file to replace it"
   :removed-side-effect "had a top-level form at this line whose side effects remain"
   :not-in-source "has a definition from an eval or a REPL, which is in no file"
   :not-reloaded "is older than its files, but the reloader skipped it; (require 'name :reload) loads it"})

(defn print-explanations [differences]
  (doseq [[kind [{:keys [sym]} :as group]] (group-by :kind differences)]
    (output/print-remark "differs from a fresh JVM, " kind ": " sym
                         (when (next group) (str " (and " (dec (count group)) " more)")) " " (explanations kind))))

(defn- find-missing-vars
  "Returns the references in source, loaded or not, to the vars `removed`."
  [removed]
  (when (seq removed)
    (for [{:keys [kind namespace text target is-certain] :as usage} (:value (sources/query-project :var-usages {:vars removed}))
          :when (and (not= "comment" kind)
                     (or is-certain (nil? (ns-resolve (or (find-ns (symbol namespace)) 'clojure.core) (symbol text)))))]
      (assoc (usages/usage->site usage) :kind :missing-var :var (symbol target)))))

(defn- find-repl-definitions [ns-symbols]
  (for [target (mapcat names/list-interned-vars (keep find-ns ns-symbols))
        :let [{:keys [file line]} (meta target)]
        :when (and (string? file) (str/starts-with? file "NO_SOURCE"))]
    {:sym (symbol target) :file file :line line}))

(defn- describe-stale-class
  "Returns part of a difference if instances of `type` are stale. `functions-by-class-name` has the changed functions."
  [functions-by-class-name ^Class type]
  (let [^Var function (functions-by-class-name (.getName type))]
    (cond
      function (when (and (not (identical? type (class (.getRawRoot function)))) (in-place/replaced-class? type))
                 {:kind :stale-function :var (symbol function)})
      (or (some in-place/replaced-class? (.getInterfaces type))
          (and (or (.isAssignableFrom IType type) (.isAssignableFrom IRecord type)) (in-place/replaced-class? type)))
      {:kind :stale-instance :class (symbol (.getName type))})))

(def ^:private max-search-rounds 20)

(defn- find-stale-objects
  "Searches the values of `vars`. One search returns only the nearest holder of each class, so it is repeated
  without the holders that it found."
  [vars changed-functions]
  (let [functions (into {} (comp (keep external/find-host-var) (map (juxt names/get-function-class-name identity))) changed-functions)
        describe (memoize #(describe-stale-class functions %))]
    (loop [vars (vec vars), differences [], round 1]
      (let [found (for [[type index] (.rootIndexByClass (callers/find-reachable-classes (mapv #(.getRawRoot ^Var %) vars)))
                        :let [description (describe type)]
                        :when description]
                    [(vars index) description])
            differences (into differences (map (fn [[holder description]]
                                                 (merge {:sym (symbol holder)} (select-keys (meta holder) [:file :line]) description)))
                              found)]
        (if (and (seq found) (< round (long max-search-rounds)))
          (recur (into [] (remove (set (map first found))) vars) differences (inc round))
          (sort-by :sym differences))))))

(defn find-differences
  "`outcome` is that of a reload with `plan`. `editable` has the namespaces whose source is a file, and
  `patches` the definitions by evals that remain."
  [plan editable patches {:keys [via reloaded removed error]}]
  (let [reloaded? (set reloaded)
        predicted (for [step (:steps plan)
                        :when (reloaded? (symbol (:name step)))
                        difference (:differences step)]
                    (-> difference (update :kind keyword) (update :sym symbol)))
        {changed-functions true others false} (group-by #(= :changed-function (:kind %)) predicted)
        library? #(and (not (editable %)) (names/on-classpath? %))
        skipped (remove reloaded? (map symbol (if error (:excluded plan) (concat (:excluded plan) (:pending plan)))))]
    (vec (concat (find-missing-vars (filter symbol? removed))
                 ;; tools.namespace removes each namespace, so `defonce` runs again.
                 (remove #(and (= :tools.namespace via) (= :changed-defonce (:kind %))) others)
                 (when (seq reloaded)
                   (find-stale-objects (mapcat names/list-interned-vars (remove (comp library? ns-name) (names/list-namespaces)))
                                       (map :sym changed-functions)))
                 (map #(assoc % :kind :not-in-source)
                      (concat (filter (comp editable symbol namespace :sym) patches) (find-repl-definitions reloaded)))
                 (for [ns-symbol skipped :when (find-ns ns-symbol)]
                   {:sym ns-symbol :kind :not-reloaded})))))
