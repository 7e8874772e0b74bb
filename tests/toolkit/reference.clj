;; Prints docs/reference/api.md. Evaluated by the test that keeps that page in step with the docstrings.
(require '[clojure.string :as str] 'fusee.task)

(defn render-entry [target]
  (let [{:keys [name arglists doc macro]} (meta target)]
    (str "### `" name "`" (when macro " (macro)") "\n\n"
         "```clojure\n" (str/join "\n" (map #(pr-str (cons name %)) arglists)) "\n```\n\n"
         (-> (or doc (throw (ex-info "A public var has no docstring" {:var target})))
             (str/replace #"\n +" "\n")
             ;; Outside code spans, Markdown would take these for emphasis and tags.
             (str/replace #"`[^`]*`|[*<]|__" #(if (str/starts-with? % "`") % (str/replace % #"." "\\\\$0"))))
         "\n")))

(defn render-section [ns-symbol alias]
  (cons (str "## `" ns-symbol "`, aliased `" alias "`\n")
        (->> (sort-by key (ns-publics ns-symbol))
             (map val)
             (remove (comp :no-doc meta))
             (map render-entry))))

(println
 (str/join "\n"
           (concat ["# API reference\n"
                    "Generated from the docstrings: `UPDATE_EXPECT=1 cargo test --test toolkit reference` rewrites it.\n"]
                   (render-section 'fusee.api '__r)
                   (render-section 'fusee.task 'q))))
