(require '[depot.prices :as p] '[depot.web :as web])

(defn record
  "Returns the calls of `target` that this thread makes in `action`."
  ([target action] (record target nil action))
  ([target options action]
   (let [thread (.getName (Thread/currentThread))]
     (__r/watch! target options)
     (try (action) (catch Exception _ nil))
     (__r/unwatch! target)
     (filterv #(= thread (:thread %)) (__r/calls target)))))

(defn summarize [calls]
  (mapv (fn [call] [(:args call) (if (:error call) (ex-message (:error call)) (:value call))]) calls))

(defn count-hook-calls
  "Returns how often `action` runs woven code on this thread."
  [action]
  (let [field (.getField (Class/forName "java.lang.FuseeHook") "handlers")
        ^java.util.function.IntFunction handlers (.get field nil)
        thread (Thread/currentThread)
        counter (long-array 1)]
    (.set field nil (reify java.util.function.IntFunction
                      (apply [_ id]
                        (when (identical? thread (Thread/currentThread)) (aset counter 0 (inc (aget counter 0))))
                        (.apply handlers id))))
    (try (action) (finally (.set field nil handlers)))
    (aget counter 0)))

(defn await-end
  "Returns the remarks of `calls` once the watch of `target` has ended."
  [target]
  (let [remarks (with-out-str (__r/calls target))]
    (if (.contains remarks "no longer recording") remarks (do (Thread/sleep 10) (recur target)))))

(defmacro in-namespace [namespace & forms]
  `(binding [*ns* (the-ns '~namespace)] (eval '(do ~@forms))))
