(ns fusee.toolkit.refactoring
  "Renames in source files, and compares them with a git revision."
  (:require [fusee.impl.output :as output]
            [fusee.toolkit.classpath :as classpath]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.sources :as sources]))

(defn- expand-alias [sym]
  (if-some [found (some-> (namespace sym) symbol names/find-namespace)]
    (symbol (str found) (name sym))
    sym))

(defn- classify-target
  "Returns the kind of rename that `target` calls for, and its full name."
  [target]
  (let [sym (names/->symbol target)]
    (cond
      (keyword? target) [:keyword sym]
      (namespace sym) [:var (expand-alias sym)]
      (or (names/find-namespace sym) (classpath/find-source-path sym) (not (names/find-var-named sym)))
      [:namespace (names/->ns-symbol sym)]
      :else [:var (symbol (names/->var sym))])))

(defn- print-shadowing-remark
  "Prints a remark if a var named `new-symbol` in `ns-symbol` would shadow a var of clojure.core."
  [ns-symbol new-symbol]
  (let [simple-name (symbol (name new-symbol))
        referred (get (if-some [ns (find-ns ns-symbol)] (ns-refers ns) (ns-publics 'clojure.core)) simple-name)]
    (when (and referred (= "clojure.core" (namespace (symbol referred))))
      (output/print-remark simple-name " would shadow " (symbol referred) " in " ns-symbol " and wherever it is referred; add"
                           " (:refer-clojure :exclude [" simple-name "]) there, or choose another name"))))

(defn plan-rename [old new]
  (when-not (or (ident? new) (string? new))
    (names/throw-request-error "Expected the new name as a symbol, a keyword or a string, but got " (pr-str (class new)) "."))
  (let [[kind old-symbol] (classify-target old)
        given (if (keyword? new) (symbol new) (symbol (str new)))
        new-symbol (case kind
                     :keyword (symbol (or (namespace given) (namespace old-symbol)) (name given))
                     :var (expand-alias given)
                     given)
        _ (when (and (= :namespace kind) (names/on-classpath? new-symbol))
            (names/throw-request-error "Cannot rename " old-symbol " to " new-symbol ": that namespace is already on the classpath."))
        {:keys [edits unresolved files]}
        (:value (sources/print-problems (sources/query-project :plan-rename {:kind kind :old old-symbol :new new-symbol})))]
    (when (= :var kind) (print-shadowing-remark (symbol (namespace old-symbol)) new-symbol))
    {:edits (mapv sources/mark-indexed edits)
     :unresolved (mapv sources/mark-indexed unresolved)
     :files (mapv #(apply definitions/create-sparse-map (mapcat identity %)) files)}))

(defn apply-rename! [{:keys [edits unresolved files] :as plan}]
  (when-not (and (map? plan) (sequential? edits) (sequential? files))
    (names/throw-request-error "Expected a plan from plan-rename, with its :edits and :files."))
  (sources/query-project :apply-rename {:plan {:edits edits :files files}})
  (output/print-remark "the files are written; (__r/reload!) loads them"
                       (when (seq unresolved) (str ". The plan's " (count unresolved) " :unresolved matches were not edited")))
  {:edit-count (count edits)
   :written (mapv #(or (:move-to %) (:path %)) files)})

(defn list-changed-forms [revision]
  (let [{:keys [entries]} (sources/print-problems (sources/query-project :changed-forms {:revision (str revision)}))]
    (when (empty? entries)
      (output/print-remark "no top-level form differs from " revision))
    (mapv sources/entry->definition entries)))
