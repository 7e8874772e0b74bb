(ns fusee.impl.forms
  "Finds, in one pass over a form that was read, what the evaluator must handle before evaluating it.")

(def ^:private defining-operators
  #{"def" "defn" "defn-" "defonce" "defmacro" "defmulti" "deftest" "declare"})

(def ^:private delegating-operators
  #{"future-call" "pcalls" "pmap" "send" "send-off" "send-via"})

(def ^:private executor-method?
  #{".execute" ".schedule" ".scheduleAtFixedRate" ".scheduleWithFixedDelay" ".submit"})

(defn- evaluation-symbol?
  "Returns true for a symbol such as `e17`, which stands for eval 17."
  [sym]
  (let [^String text (name sym)]
    (and (< 1 (.length text))
         (= \e (.charAt text 0))
         (Character/isDigit (.charAt text 1))
         (some? (re-matches #"e[1-9]\d{0,17}" text)))))

(defn- scan-symbol [findings sym quoted?]
  (cond (evaluation-symbol? sym) (update findings :evaluation-symbols (fnil conj #{}) (symbol (name sym)))
        quoted? findings
        (delegating-operators (name sym)) (update findings :delegating-symbols (fnil conj #{}) sym)
        (executor-method? (name sym)) (assoc findings :calls-executor? true)
        :else (case sym
                (*1 *2 *3 *e) (update findings :history-symbol #(or % sym))
                binding (assoc findings :binds-vars? true)
                findings)))

(defn- scan [findings form quoted?]
  (cond
    (symbol? form) (scan-symbol findings form quoted?)
    (not (coll? form)) findings
    :else (let [operator (when (and (seq? form) (symbol? (first form))) (first form))
                quoted? (or quoted? (contains? '#{quote var comment} operator))
                defines? (and operator (not quoted?) (defining-operators (name operator)) (simple-symbol? (second form)))]
            (reduce #(scan %1 %2 quoted?)
                    (cond-> findings defines? (update :defined-names (fnil conj #{}) (second form)))
                    form))))

(defn analyze
  "Returns nil for most forms, or a map with any of these keys:
    :evaluation-symbols  the set of symbols such as `e17`
    :defined-names       the set of names that a `def`-like form defines
    :history-symbol      the first of *1, *2, *3 and *e that is not quoted
    :binds-vars?         true if `form` uses `binding`
    :delegating-symbols  the set of symbols that are named like a function that starts a future or an action
    :calls-executor?     true if `form` has the name of an executor's method"
  [form]
  (scan nil form false))

(defn loads-libs?
  "Returns true if `form` is a top-level `require`, `use` or `ns`."
  [form]
  (and (seq? form) (symbol? (first form)) (contains? #{"require" "use" "ns"} (name (first form)))))
