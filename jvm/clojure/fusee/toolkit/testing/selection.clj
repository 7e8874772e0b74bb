(ns fusee.toolkit.testing.selection
  "Decides which tests the arguments of `run-tests` stand for, and which tests a change affects."
  (:require [clojure.string :as str]
            [fusee.impl.output :as output]
            [fusee.toolkit.classpath :as classpath]
            [fusee.toolkit.finding :as finding]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.sources :as sources])
  (:import (clojure.lang Namespace)
           (java.util.regex Pattern)))

(defn list-tests
  "Returns the test vars of the namespace `ns`, in source order."
  [ns]
  (->> (names/list-interned-vars ns)
       (filter (comp :test meta))
       (sort-by (juxt #(:line (meta %)) symbol))))

(defn find-hook [^Namespace ns]
  (.findInternedVar ns 'test-ns-hook))

(defn has-tests? [ns-symbol]
  (when-some [ns (find-ns ns-symbol)]
    (or (find-hook ns) (some (comp :test meta) (names/list-interned-vars ns)))))

(defn- find-jar-files [ns-symbols]
  (->> (keep classpath/find-source-path ns-symbols) (keep sources/find-file) (remove (comp :path :location))))

(defn- query-tests
  "Indexes the project and `ns-symbols`, with the libraries whose macros may define their tests."
  [ns-symbols seeds]
  (let [files (find-jar-files ns-symbols)
        libraries (:value (sources/query-project :top-level-libraries {:libraries files}))]
    (sources/query-project :tests {:libraries (concat files (find-jar-files (map symbol libraries))) :seeds seeds})))

(defn filter-by-source
  "Returns those of `ns-symbols` whose source defines a test, or has a syntax error that could hide one."
  [ns-symbols]
  (when (seq ns-symbols)
    (let [{:keys [value unreadable]} (query-tests ns-symbols [])
          defines-tests? (set (map symbol (:namespaces value)))]
      (filter #(or (defines-tests? %) (some #{(classpath/find-source-path %)} unreadable)) ns-symbols))))

(defn- print-namespaces [title ns-symbols]
  (when (seq ns-symbols)
    (output/print-remark title ": " (str/join ", " (take 8 ns-symbols))
                         (when (< 8 (count ns-symbols)) (str " and " (- (count ns-symbols) 8) " more")))))

(defn print-unloaded-test-namespaces []
  (print-namespaces "not run, because they are not loaded; name them or pass a regex"
                    (remove names/loaded? (map symbol (:namespaces (:value (query-tests [] [])))))))

(defn- select-by-pattern
  "A broad regex must not load every script on the classpath, so only the source can justify a load."
  [pattern]
  (let [matches (map :ns (finding/nses pattern))
        unloaded (remove names/loaded? matches)
        loadable? (into (set (filter-by-source unloaded))
                        (filter #(and (str/ends-with? % "-test") (sources/only-compiled? %)))
                        unloaded)]
    (print-namespaces "not loaded, because their source defines no test" (remove loadable? unloaded))
    (filter (some-fn names/loaded? loadable?) matches)))

(defn select
  "Returns symbols for `target`: unqualified for a namespace, and qualified for a var. Nothing is loaded."
  [target]
  (cond
    (instance? Pattern target) (select-by-pattern target)
    (and (coll? target) (not (map? target))) (mapcat select target)
    :else (let [sym (names/->symbol target)]
            (cond
              (namespace sym) [(symbol (str (names/->ns-symbol sym)) (name sym))]
              (or (names/find-namespace sym) (names/on-classpath? sym) (not (names/find-var-named sym))) [(names/->ns-symbol sym)]
              :else [(symbol (names/->var sym))]))))

(defn throw-no-tests [subject]
  (let [candidates (->> (finding/nses #"(^|[.-])tests?($|[.-])")
                        (map (comp str :ns))
                        (remove names/clojure-name?))]
    (names/throw-request-error "No tests found in " subject "."
                               (when (seq candidates)
                                 (str " Namespaces that may have some: "
                                      (str/join ", " (take 8 (distinct (concat (names/suggest-names (str subject "-test") candidates) candidates))))
                                      ".")))))

(defn- target->seed [target]
  (if (and (map? target) (or (:change target) (sources/indexed-site? target)))
    (cond-> (select-keys target [:sym :file :line])
      (or (= :removed (:change target)) (= :namespace (:kind target))) (dissoc :line))
    (let [[sym] (select (names/->symbol target))]
      (when (and (namespace sym) (names/loaded? (symbol (namespace sym))))
        (names/->var sym))
      {:sym sym})))

(defn find-affected-tests [targets]
  (let [targets (if (and (coll? targets) (not (map? targets))) targets [targets])
        tests (-> (query-tests [] (mapv target->seed targets)) sources/print-problems :value :affected)]
    (when (and (seq targets) (empty? tests))
      (output/print-remark "no test in the classpath's directories reaches these definitions"))
    (into [] (comp (map sources/entry->definition) (distinct)) tests)))
