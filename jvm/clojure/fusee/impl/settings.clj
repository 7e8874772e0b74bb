(ns fusee.impl.settings
  "The dynamic vars whose `set!` persists for the session. Uses arrays, because this runs for every eval."
  (:import (clojure.lang PersistentArrayMap Var)))

(def ^:private setting-vars
  (into [] (keep #(when (find-ns (symbol (namespace %))) (find-var %)))
        `[*warn-on-reflection* *unchecked-math* *math-context* *assert* *compile-path* *command-line-args*
          *print-length* *print-level* *print-meta* *print-namespace-maps* *data-readers*
          *default-data-reader-fn* clojure.spec.alpha/*explain-out*]))

(def ^:private bindings-template (object-array (interleave setting-vars (repeat nil))))

(defn push-bindings!
  "Binds each setting to its value in the session's `state`, or else to its current value.
  Returns the snapshot for `save-changes!`: an array of alternating vars and values."
  [state]
  (let [saved (:settings @state)
        snapshot (aclone ^objects bindings-template)]
    (loop [index 0]
      (when (< index (alength snapshot))
        (let [^Var setting (aget snapshot index)]
          (aset snapshot (inc index) (get saved setting (.deref setting)))
          (recur (+ index 2)))))
    (Var/pushThreadBindings (PersistentArrayMap. snapshot))
    snapshot))

(defn save-changes!
  "Stores each setting that differs from `snapshot` in the session's `state`, and updates `snapshot`."
  [state ^objects snapshot]
  (loop [index 0]
    (when (< index (alength snapshot))
      (let [^Var setting (aget snapshot index)
            value (.deref setting)]
        (when-not (identical? value (aget snapshot (inc index)))
          (aset snapshot (inc index) value)
          (swap! state assoc-in [:settings setting] value))
        (recur (+ index 2))))))
