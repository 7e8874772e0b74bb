(ns fusee.impl.default-refers
  "The names that a scratch namespace has beyond clojure.core: the task macros, `res`, `evals` and `e17`."
  (:require [fusee.impl.session :as session])
  (:import (clojure.lang Namespace)))

(defn refer-once!
  "Adds `refers`, a map from symbol to var, to the namespace `scratch`, unless the session's `state`
  records that it has them. Existing mappings are kept."
  [^Namespace scratch state refers]
  (when-not (identical? scratch (:referred-namespace @state))
    (session/swap-mappings! scratch (fn [mappings]
                                      (reduce-kv #(if (contains? %1 %2) %1 (assoc %1 %2 %3)) mappings refers)))
    (swap! state assoc :referred-namespace scratch)))

(defn intern-evaluation-symbols!
  "Interns each unmapped symbol of `symbols`, such as `e17`, in `scratch`, with the value `(id->task 17)`."
  [^Namespace scratch symbols id->task]
  (doseq [sym symbols
          :when (nil? (.getMapping scratch sym))]
    (intern scratch
            (with-meta sym {:private true ::session/placeholder true})
            (id->task (Long/parseLong (subs (name sym) 1))))))
