(ns fusee.toolkit.reloading
  "Brings the running code up to date with its files."
  (:require [clojure.string :as str]
            [fusee.impl.natives :as natives]
            [fusee.toolkit.changes :as changes]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.reloading.differences :as differences]
            [fusee.toolkit.reloading.external :as external]
            [fusee.toolkit.reloading.in-place :as in-place]
            [fusee.toolkit.reloading.state :as state]
            [fusee.toolkit.sources :as sources])
  (:import (clojure.lang MultiFn Var)
           (fusee.jvm.inspection Inspector)
           (java.util.concurrent.locks ReentrantLock)))

(defn- reload-in-place!
  "Loads the steps of `plan`. A step stays pending until it has loaded, so the next call resumes after a failure."
  [{:keys [steps deleted]}]
  (let [list-methods (if (or (seq steps) (seq deleted)) (in-place/index-methods) {})]
    (natives/query-index :set-pending (mapcat :paths steps))
    (run! #(in-place/unload-namespace! % (list-methods %)) (map symbol deleted))
    (reduce (fn [outcome step]
              (let [ns-symbol (symbol (:name step))]
                (try
                  (let [removed (in-place/reload-namespace! step (list-methods ns-symbol))]
                    (natives/query-index :settle-loads (:paths step))
                    (-> outcome (update :reloaded conj ns-symbol) (update :removed into removed)))
                  (catch Exception error
                    (reduced (assoc outcome :error error :failed ns-symbol
                                    :pending (mapv (comp symbol :name) (drop (count (:reloaded outcome)) steps))))))))
            {:via :require :reloaded [] :removed []}
            steps)))

(defn- find-eval-file
  "Returns the file name of the eval that compiled the function `value`, if one did."
  [value]
  (when (fn? value)
    (let [file (Inspector/getSourceFile (class value))]
      (when (sources/eval-file? file) (sources/get-source-name file)))))

(defn- list-patches
  "Returns what evals have put into the var `target`, or into its multimethod."
  [^Var target]
  (let [{:keys [file line]} (meta target)
        value (.getRawRoot target)
        site {:sym (symbol target)}]
    (cond
      (sources/eval-file? file) [(assoc site :file file :line line)]
      (instance? MultiFn value) (for [[dispatch method] (methods value)
                                      :let [file (find-eval-file method)]
                                      :when file]
                                  (assoc site :file file :dispatch dispatch))
      :else (when-let [file (find-eval-file value)] [(assoc site :file file)]))))

(defn- list-host-vars []
  (into [] (comp (remove #(str/starts-with? (ns-name %) "fusee.")) (mapcat names/list-interned-vars)) (all-ns)))

(defn- throw-failure [message data cause]
  (throw (doto ^Throwable (ex-info message data cause)
           (.setStackTrace (make-array StackTraceElement 0)))))

(defn- check-plan [{:keys [cycle errors pending]}]
  (when-some [reason (cond cycle (str "the requires form a cycle, " (str/join " -> " cycle))
                           (seq errors) (str "syntax error at " (str/join "; " errors)))]
    (throw-failure (str "Nothing was reloaded: " reason ". Fix it and reload! again.") {:pending (mapv symbol pending)} nil)))

(defn- throw-nothing-to-reload []
  (names/throw-request-error "Nothing can be reloaded: no loaded namespace has its source outside a jar."
                             (when (some #(sources/only-compiled? (ns-name %)) (names/list-namespaces))
                               (str " To change the application, redefine its functions in an eval: " sources/no-source-reason "."))))

(defn- reload-changed! []
  (let [loaded-state (state/describe-loaded-state)
        editable (into #{} (map :name) (:namespaces loaded-state))
        plan (doto (natives/query-index :plan-reload loaded-state) check-plan)
        vars (list-host-vars)
        patches (into [] (mapcat list-patches) vars)
        outcome (changes/reload-baseline!
                 (or (external/find-reloader plan)
                     (if (and (empty? editable) (empty? (:deleted plan))) (throw-nothing-to-reload) #(reload-in-place! plan))))
        unloaded (vec (sort (remove find-ns (concat editable (map symbol (:deleted plan))))))
        settled? (into (set (:reloaded outcome)) (remove (set (:pending outcome))) unloaded)
        missing (filter #(and (settled? (symbol (namespace %))) (not (external/find-host-var %))) (map symbol vars))
        outcome (update outcome :removed #(vec (distinct (concat % missing))))
        survives? #(some #{%} (some-> (external/find-host-var (:sym %)) list-patches))
        found-differences (differences/find-differences plan editable (filter survives? patches) outcome)
        result (into {:reloaded (:reloaded outcome) :overwrote (vec (remove survives? patches)) :via (:via outcome)}
                     (filter (comp seq second))
                     [[:pending (when (:error outcome) (:pending outcome))] [:unloaded unloaded]
                      [:removed (:removed outcome)] [:differences found-differences]])]
    (sources/print-problems plan)
    (differences/print-explanations found-differences)
    (if-some [error (:error outcome)]
      (throw-failure (str "Reloading stopped at " (:failed outcome) ". Fix it and reload! again.") result error)
      result)))

(defonce ^:private ^ReentrantLock reload-lock (ReentrantLock. true))

(defn reload! []
  (.lockInterruptibly reload-lock)
  (try (reload-changed!) (finally (.unlock reload-lock))))
