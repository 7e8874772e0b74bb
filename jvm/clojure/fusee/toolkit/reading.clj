(ns fusee.toolkit.reading
  "Shows docstrings and source."
  (:require [clojure.repl]
            [fusee.impl.natives :as natives]
            [fusee.impl.output :as output]
            [fusee.toolkit.classpath :as classpath]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.sources :as sources])
  (:import (clojure.lang Var)))

(defn- print-doc [title {:keys [arglists forms macro doc deprecated]}]
  (output/print-line title (when macro " (macro)") (when deprecated " (deprecated)"))
  (some-> (or arglists forms) pr-str output/print-line)
  (output/print-line "  " (or doc "No docstring.")))

(defn doc [target]
  (let [sym (names/->symbol target)
        found-namespace (when-not (or (namespace sym) (var? (get (ns-map *ns*) sym))) (names/find-namespace sym))]
    (cond
      (special-symbol? sym) (print-doc (str sym " (special form)") (get @#'clojure.repl/special-doc-map sym))
      found-namespace (print-doc (ns-name found-namespace) (meta found-namespace))
      :else (let [found-var (names/->var (if (var? target) target sym))]
              (print-doc (symbol found-var) (meta found-var))))))

(defn- get-namespace-name
  "Returns the namespace that the code of `sym` is in. The frame of a method is qualified by its type."
  [sym]
  (when-let [qualifier (namespace sym)]
    (or (some-> (names/find-namespace (symbol qualifier)) ns-name)
        (some-> (names/find-type-constructor qualifier) symbol namespace symbol)
        (symbol qualifier))))

(defn- get-site-path [{:keys [sym file] :as site}]
  (if-let [ns-symbol (when-not (sources/indexed-site? site) (some-> sym names/->symbol get-namespace-name))]
    (sources/complete-path ns-symbol file)
    file))

(defn- locate-target
  "Returns {:sym :var :file :line :column :site?}. A site's own line wins over its var's, because the
  body of a method lies apart from its multimethod or protocol."
  [target]
  (let [sym (names/->symbol target)
        ^Var found-var (if (var? target) target (names/find-var-named sym))
        position (assoc (some-> found-var definitions/get-position) :var found-var :sym (if found-var (symbol found-var) sym))
        site-path (when (and (map? target) (:line target)) (get-site-path target))
        ns-symbol (get-namespace-name sym)]
    (cond
      (and site-path (or (sources/indexed-site? target) (not= [site-path (:line target)] [(:file position) (:line position)])))
      (assoc position :file site-path :line (:line target) :column nil :site? true)

      ;; A var that has lost its position is looked up by name in its namespace's file.
      found-var (update position :file #(or % (classpath/find-source-path (ns-name (.ns found-var)))))
      :else (if-some [path (when (and ns-symbol (not (names/loaded? ns-symbol))) (classpath/find-source-path ns-symbol))]
              {:sym sym :file path}
              (names/throw-unknown-var sym)))))

(defn- find-form
  "Returns the index's {:form :error :is-version-unknown} for the result of `locate-target`."
  [{:keys [sym file site?] found-var :var :as position} loaded-position?]
  (let [source-file (or (sources/find-file file) (sources/throw-missing-source sym file))
        query (fn [{:keys [line column]} site?]
                (natives/query-index :find-form {:file source-file
                                                 :is-loaded-position loaded-position?
                                                 :query {:name (name sym) :line line :column column :is-site site?}}))
        result (query position (boolean site?))
        var-position (some-> found-var definitions/get-position)]
    ;; Without the loaded text a line means little, but a function can be found by its name.
    (if (and site? (:is-version-unknown result) (= file (:file var-position))
             (= :function (:kind (definitions/describe-var found-var))))
      (query var-position false)
      result)))

(defn form [target]
  (let [{:keys [sym file line site?] found-var :var :as position} (locate-target target)
        {found :form :keys [error is-version-unknown]} (find-form position (not (and (map? target) (sources/indexed-site? target))))
        defined-var (when site? (some->> (:defines found) (symbol (str (get-namespace-name sym))) names/find-var-named))]
    (cond
      (and error (not found)) (names/throw-request-error "No form for " sym " precedes the syntax error at " error ".")
      (not found) (names/throw-request-error file " has no form for " sym (when line (str " at line " line ": it has changed since it was loaded")) ".")
      (:has-changed found) (output/print-remark "the file has changed since " sym " was loaded; this is its current text")
      is-version-unknown (output/print-remark "the file may have changed since " sym " was loaded; this is its current text"))
    (assoc (if-some [described (or defined-var found-var)] (definitions/describe-var described) {:sym sym :kind :form})
           :file file
           :line (:line found)
           :source (:source found))))

(defn source [target]
  (let [{:keys [file line source]} (form target)]
    (output/print-line ";; " file ":" line "\n" source)))

(defn- find-namespace-path [ns-symbol]
  (or (classpath/find-source-path ns-symbol)
      (->> (some-> (find-ns ns-symbol) names/list-interned-vars)
           (keep (comp :file meta))
           frequencies
           (sort-by val >)
           ffirst)
      (when (classpath/compiled? ns-symbol) (str (classpath/to-resource-stem ns-symbol) ".clj"))))

(defn file [target]
  (let [path (cond
               (and (string? target) (or (re-find #"\.cljc?$" target) (sources/eval-file? target))) target
               (or (namespace (names/->symbol target)) (and (map? target) (:line target))) (:file (locate-target target))
               :else (find-namespace-path (names/->ns-symbol target)))]
    (or (sources/read-lines path)
        (if (= path target)
          (names/throw-request-error "No file " path " on the classpath or on disk.")
          (sources/throw-missing-source (names/->symbol target) path)))))
