(ns fusee.toolkit.sources
  "Locates source files and queries the source index (src/runtime/sources), which evaluates nothing."
  (:require [clojure.edn :as edn]
            [clojure.java.io :as io]
            [clojure.string :as str]
            [fusee.impl.natives :as natives]
            [fusee.impl.output :as output]
            [fusee.toolkit.classpath :as classpath]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.names :as names])
  (:import (clojure.lang RT)
           (fusee.jvm.evaluation SourceFiles)))

(defn print-problems
  "Prints the syntax errors and unreadable files in the query result `result`, and returns it."
  [{:keys [problems] :as result}]
  (doseq [problem (take 10 problems)]
    (output/print-remark "not fully indexed: " problem))
  (when (< 10 (count problems))
    (output/print-remark (- (count problems) 10) " more files are not fully indexed"))
  result)

(defn query-project
  "Runs a query on the directories of the classpath."
  [query-name arguments]
  (natives/query-index query-name (assoc arguments :directories (classpath/list-directories))))

(defn eval-file?
  "Returns true if `path`, a :file value or a class's source file, names the code of an eval. A file that
  a client sent has its own name, unless the classpath has that name too."
  [path]
  (and (string? path)
       (or (str/starts-with? path "fusee-eval-")
           (and (some? (SourceFiles/findSource path)) (nil? (io/resource path (RT/baseLoader)))))))

(defn get-source-name
  "Returns the :file value for `file-name`, the source file of a class."
  [file-name]
  (some-> file-name SourceFiles/toSourceName))

(defn find-file
  "Returns {:name :location} for the :file value `path`, as queries take it, or nil if it has no source."
  [path]
  (when-some [location (if (eval-file? path)
                         (some->> (SourceFiles/findSource path) (hash-map :text))
                         (when-some [url (some-> path classpath/find-url)]
                           (if (= "file" (.getProtocol url))
                             {:path (.getCanonicalPath (io/as-file url))}
                             (or (classpath/find-jar-entry url) {:text (slurp url)}))))]
    {:name path :location location}))

(defn read-lines
  "Returns the lines of the :file value `path`, split where Clojure's reader splits them, or nil."
  [path]
  (some-> (if (eval-file? path) (SourceFiles/findSource path) (some-> path classpath/find-url slurp))
          (str/replace-first #"^\uFEFF" "")
          (str/split #"\r\n?|\n")))

(def no-source-reason "this deployment has no source for it, only compiled classes")

(defn throw-missing-source [subject path]
  (names/throw-request-error "No source for " subject ": "
                             (cond
                               (eval-file? path) "an eval's code is kept only while a var that it defined exists"
                               (or (nil? path) (str/starts-with? path "NO_SOURCE")) "it was not loaded from a file"
                               (str/ends-with? path ".java") "it is Java code"
                               (str/starts-with? path "/") (str path " no longer exists")
                               :else no-source-reason)
                             ". doc, outline, usages and watch! need none."))

(defn complete-path
  "Returns the classpath path of `file-name`, which a class or a stack frame of `ns-symbol` names without directories."
  [ns-symbol ^String file-name]
  (if (or (nil? file-name) (eval-file? file-name) (.contains file-name "/") (.startsWith file-name "NO_SOURCE"))
    (get-source-name file-name)
    (let [suffix (str "/" file-name)
          sibling (str/replace-first (classpath/to-resource-stem ns-symbol) #"[^/]*$" (str/re-quote-replacement file-name))
          var-files (keep (comp :file meta) (some-> (find-ns ns-symbol) names/list-interned-vars))]
      (or (some #{sibling} var-files)
          (first (filter #(str/ends-with? % suffix) var-files))
          (first (filter classpath/find-url [sibling file-name]))
          sibling))))

(defn only-compiled? [ns-symbol]
  (and (not (classpath/find-source-path ns-symbol)) (classpath/compiled? ns-symbol)))

(defonce ^:private declared-names-by-jar-path (atom {}))

(defn list-declared-namespaces
  "Returns the namespaces that `candidates`, from `listing/list-candidates`, declare. A file that
  another one loads has no ns form, and is not a namespace."
  [candidates]
  (let [cached @declared-names-by-jar-path
        unread (remove #(or (:proven %) (and (not (:project %)) (contains? cached (:path %)))) candidates)
        files (keep (comp find-file :path) unread)
        read-names (zipmap (map :name files) (when (seq files) (natives/query-index :namespace-names (map :location files))))]
    (swap! declared-names-by-jar-path merge (select-keys read-names (map :path (remove :project unread))))
    (for [{:keys [ns proven path]} candidates
          :let [declared (if proven ns (some-> (get read-names path (cached path)) symbol))]
          :when (and declared (= (classpath/to-resource-stem declared) (classpath/to-resource-stem ns)))]
      declared)))

(defn mark-indexed
  "Marks a site whose line is in the file's current text, which may not be the text that was loaded."
  [site]
  (vary-meta site assoc ::indexed true))

(defn indexed-site? [site]
  (::indexed (meta site)))

(defn- read-dispatch-value [text]
  ;; A dispatch value that is code, and not EDN, stays text.
  (try (edn/read-string text) (catch RuntimeException _ text)))

(defn- resolve-multimethod [ns-symbol sym]
  (if (namespace sym)
    sym
    (let [mapped (get (some-> (or (find-ns ns-symbol) (find-ns 'clojure.core)) ns-map) sym)]
      (if (var? mapped) (symbol mapped) sym))))

(defn entry->definition
  "Converts an entry of the index to a definition."
  [{:keys [sym kind namespace dispatch doc file line is-private change]}]
  (cond-> (definitions/create-sparse-map
           :sym (cond->> (symbol sym) dispatch (resolve-multimethod (symbol namespace)))
           :kind (keyword kind)
           :doc (definitions/summarize-doc doc)
           :file file
           :line line
           :private (when is-private true)
           :change (keyword change))
    dispatch (assoc :dispatch (read-dispatch-value dispatch))
    true mark-indexed))
