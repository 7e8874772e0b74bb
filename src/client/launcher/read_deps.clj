;; Prints the `Content` of ./deps.edn as JSON. `pr-str` of a string is a JSON string.
(let [text (.replaceFirst (slurp "deps.edn") "^\uFEFF" "")
      reader (clojure.lang.LineNumberingPushbackReader. (java.io.StringReader. text))
      read-form #(clojure.edn/read {:eof %, :default tagged-literal} reader)
      tagged #(str "{\"" %1 "\":" (pr-str %2) "}")
      json (try
             (let [form (read-form {})
                   {:keys [deps paths] :or {paths ["src"]}} (when (map? form) form)]
               (cond
                 (or (not (map? form)) (not= ::eof (read-form ::eof)))
                 (tagged "syntax-error" "it must hold exactly one map")

                 (or (seq deps) (not-every? string? paths))
                 "\"needs-cli\""

                 :else
                 (tagged "paths" (clojure.string/join ":" (filter #(.exists (java.io.File. %)) paths)))))
             (catch clojure.lang.EdnReader$ReaderException error
               (tagged "syntax-error"
                       (str (ex-message (ex-cause error)) " (detected at line " (.getLineNumber reader) ")"))))]
  (doto System/out (.write (.getBytes ^String json "UTF-8")) .flush)
  nil)
