(ns fusee.task.bindings
  "Expands `qlet`: orders its bindings by the names that each one uses.")

(defn- find-symbols [form]
  (set (filter simple-symbol? (tree-seq coll? seq form))))

(defn- bind-steps
  "Returns the code of a task that evaluates `form` once `steps` have their values, with their names bound in order."
  [steps form]
  `(fusee.task/then ~@(map :task steps)
                    (fn* ~(mapv :value steps)
                         (let ~(vec (mapcat :bindings steps)) ~form))))

(defn- add-step
  "Adds the binding of `pattern` to `expression`. A pattern is destructured once, into an array."
  [steps [pattern expression]]
  (let [value (gensym "value")
        destructuring (destructure [pattern value])
        names (distinct (take-nth 2 destructuring))
        ;; A pattern uses names too: in its :or defaults and its keys.
        used (find-symbols [expression (take-nth 2 (rest destructuring))])
        dependencies (filter #(some used (:names %)) steps)
        source `(fusee.task/as-task ~expression)]
    (conj steps
          {:task (gensym "task")
           :value value
           :names names
           :bindings (if (symbol? pattern) [pattern value] [(vec names) value])
           :form (bind-steps dependencies
                             (if (symbol? pattern)
                               source
                               `(fusee.task/then ~source (fn* [~value] (let* ~destructuring (object-array ~(vec names)))))))})))

(defn expand-qlet
  "Returns the expansion of (qlet bindings & body)."
  [bindings body]
  (let [steps (reduce add-step [] (partition 2 bindings))]
    `(fusee.task/q (let* ~(vec (mapcat (juxt :task :form) steps))
                     ~(bind-steps steps `(do ~@body))))))
