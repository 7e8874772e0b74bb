(ns fusee.toolkit.manual
  "The one-page manual for a model. It lists each function under the symptom that calls for it."
  (:require [clojure.string :as str]
            [fusee.impl.output :as output]
            [fusee.task]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.sources :as sources]))

(def ^:private introduction
  "Your code runs inside a live JVM, so its side effects are real.
Each eval has an id and continues after its call returns: if its status is `running`, use the await or cancel tool. @(__r/res 12) is the complete value of eval 12, however it was truncated; *1 and *e are not bound. A session retains about 20 results that you have read, so `def` what you will need.
You start in a scratch namespace. To redefine a function of the application, pass its namespace as the eval tool's `ns`. The functions below are in the alias __r, which every namespace gets; do not write it into source files.
They return plain data: narrow it with filter, map and take. A definition is {:sym :kind :arglists :doc :file :line}, and a site is {:sym :file :line}. For `sym`, pass a quoted symbol, a var, a definition or a site. (__r/doc '__r/watch!) prints a function's full documentation.")

(def ^:private sections
  "[symptom functions]. The functions are in the order in which to try them."
  '[["You do not know the system, or a name" [nses vars outline members]]
    ["You need to read code, or find its callers" [source doc form file usages]]
    ["A value is too large or opaque to read" [shape inspect-object]]
    ["An eval threw" [failure trace profile render]]
    ["The application returns a wrong value or swallows an exception" [console watch! calls replay-call unwatch!]]
    ["The application hangs, is slow or uses too much CPU"
     [threads profile-cpu profile-locks profile-allocations write-flame-graph]]
    ["Memory use grows" [find-largest-vars instances find-retainers]]
    ["You redefined a function, and callers still run the old one or you need it back"
     [patch-var! list-changes revert-changes!]]
    ["You edited source files" [reload! list-changed-forms find-affected-tests run-tests]]
    ["You need to rename something" [plan-rename apply-rename!]]
    ["You need an earlier eval's value, output or tasks" [res evals out log tasks sessions release! scoped-fn]]])

(def ^:private recipes
  "[purpose code]. The code runs unchanged in a scratch namespace."
  [["Set a timeout"
    "(q/timeout (task (Thread/sleep 60000)) 100 :too-slow)"]
   ["Clean up, even after a cancel"
    "(let [s (java.net.Socket.)] (q/finally (task (.isConnected s)) (fn [_ _ _] (.close s))))"]
   ["Run at most four tasks at a time"
    "(let [g (q/gate 4)] (qfor [n (range 8)] (gate-task g (* n n))))"]
   ["Keep a task running after its form ends, which would otherwise cancel it"
    "(def job (compel (task (Thread/sleep 100) :done)))"]
   ["Use a task outside scratch"
    "@(fusee.task/task 1)"]
   ["Call a private var"
    "(#'clojure.core/spread [1 [2 3]])"]
   ["Pass one result to the next function"
    "(-> (__r/vars \"clojure.string/blank?\") first __r/form :line)"]])

(defn- format-signature
  "Returns one call form for all of `arglists`, with ? after each optional parameter."
  [sym arglists]
  (let [required-count (long (apply min (map count arglists)))
        parameters (map-indexed (fn [index parameter] (str parameter (when (<= required-count (long index)) "?")))
                                (apply max-key count arglists))]
    (str "(" (str/join " " (cons sym parameters)) ")")))

(defn- format-sections [api-vars]
  (let [unlisted (sort (keys (apply dissoc api-vars 'manual (mapcat second sections))))]
    (for [[symptom symbols] (conj sections ["Other functions" unlisted])
          :let [lines (for [sym symbols
                            :let [{:keys [arglists doc]} (meta (api-vars sym))]
                            :when arglists]
                        (str (format-signature sym arglists) " " (definitions/summarize-doc doc)))]
          :when (seq lines)]
      (str/join "\n" (cons (str symptom ":") lines)))))

(defn- format-task-operations []
  (str "Concurrency: scratch aliases fusee.task as q, and refers its macros. An operation takes its task first. "
       "Tasks in a returned value are awaited and replaced by their values. Operations: "
       (->> (vals (ns-publics 'fusee.task))
            (filter #(and (:doc (meta %)) (not (:no-doc (meta %)))))
            (sort-by (comp :line meta))
            (map (comp name symbol))
            (str/join " "))))

(defn- describe-missing-source []
  (when-let [compiled (seq (sort (filter sources/only-compiled? (map ns-name (names/list-namespaces)))))]
    (str "This deployment has no source for " (count compiled) " of its namespaces, such as " (first compiled)
         ". source, form, file and reload! cannot read those; the other functions work on them.")))

(defn print-manual
  "Prints the manual for `api-vars`, a map from symbol to var."
  [api-vars]
  (output/print-line
   (str/join "\n\n" (concat [introduction]
                            (some-> (describe-missing-source) vector)
                            (format-sections api-vars)
                            [(format-task-operations)
                             (str/join "\n" (for [[purpose code] recipes] (str ";; " purpose "\n" code)))]))))
