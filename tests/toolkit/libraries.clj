;; The steps of libraries.rs that run in the host.

(require '[clojure.string :as str])

(defn compare-index-with-vars
  "Loads `namespaces`, and returns a map from each var on which the index was wrong to the reason."
  [namespaces]
  (let [indexed (into {} (comp (mapcat __r/outline) (remove (comp #{:method :type} :kind)) (map (juxt :sym identity))) namespaces)
        _ (apply require namespaces)
        loaded (into {} (comp (mapcat (comp vals ns-interns)) (map (juxt symbol identity))) namespaces)
        ;; An outline has a type in place of its constructors. `proxy` caches its class in a var.
        generated? #(re-find #"^(map)?->[A-Z]|\.proxy\$" (name %))]
    (assert (< 50 (count loaded)))
    (into {}
          (keep (fn [sym]
                  (let [[definition var] [(indexed sym) (loaded sym)]]
                    (cond
                      (nil? var) [sym :not-loaded]
                      (nil? definition) (when (and (bound? var) (not (generated? sym))) [sym :not-indexed])
                      (not= (:line definition) (:line (__r/form var))) [sym :line]
                      (not= (:private definition) (:private (meta var))) [sym :private]))))
          (distinct (concat (keys indexed) (keys loaded))))))

(defn choose-renames
  "Returns [old new] pairs for `var-count` seeded vars, then the keyword, then the namespace."
  [namespaces var-count ns-symbol old-keyword]
  (let [syms (java.util.ArrayList. (sort (for [ns namespaces
                                               {:keys [sym kind]} (__r/outline ns)
                                               :when (and (not= :method kind) (not (str/includes? (name sym) "->")))]
                                           sym)))]
    (java.util.Collections/shuffle syms (java.util.Random. 7888))
    (concat (for [sym (take var-count syms)] [sym (symbol (namespace sym) (str "renamed-" (name sym)))])
            [[old-keyword (keyword (namespace old-keyword) "renamed")]
             [ns-symbol (symbol (str ns-symbol "-renamed"))]])))

(defn rename! [[old new]]
  (__r/apply-rename! (__r/plan-rename old new)))
