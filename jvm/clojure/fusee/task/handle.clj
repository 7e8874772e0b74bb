(ns fusee.task.handle
  "The Clojure value that stands for a task."
  (:require [fusee.impl.printer :as printer])
  (:import (clojure.lang AFn IBlockingDeref IDeref IFn ILookup IPending)
           (fusee.jvm.evaluation Evaluation)
           (fusee.jvm.support RequestException)
           (fusee.jvm.task Task Task$Handle Task$State)
           (java.io Writer)))

(defn get-state
  "Returns :running, :done, :failed or :cancelled."
  [^Task task]
  (nth [:running :done :failed :cancelled] (.ordinal (.getState task))))

(defn get-root-task
  "Returns the root task of eval `id`. The caller's value may now hold a task, so grounding must search it."
  ^Task [id]
  (when-some [current (Task/getCurrent)]
    (set! (.-mayHoldTasks current) true))
  (.getRootTask (Evaluation/getById (long id))))

;; `source` is a task, or the id of an eval to look up on each use. `deliver!` is nil except in a promise.
(deftype Handle [source awaitable? deliver!]
  Task$Handle
  (getTask [_] (if (instance? Task source) source (get-root-task source)))
  (isAwaitable [_] (boolean awaitable?))
  IDeref
  (deref [this] (.join (.getTask this)))
  IBlockingDeref
  (deref [this timeout-ms timeout-value]
    (let [task (.getTask this)]
      (if (.await task (Long/valueOf (long timeout-ms))) (.join task) timeout-value)))
  IPending
  (isRealized [this] (not= Task$State/RUNNING (.getState (.getTask this))))
  IFn
  (invoke [this value]
    (when-not deliver!
      (throw (RequestException. "Cannot call or deliver to a task that is not a q/promise. Take its value with @.")))
    (when (deliver! value) this))
  (applyTo [this arguments] (AFn/applyToHelper this arguments))
  ILookup
  (valAt [this key] (.valAt this key nil))
  (valAt [_ key _]
    (let [printed-key (printer/print-value key 200)]
      (throw (RequestException. (str "Cannot look up " printed-key " in a task. Take its value first, with @: (get @t "
                                     printed-key ")")))))
  Object
  (equals [this other] (and (instance? Task$Handle other) (identical? (.getTask this) (.getTask ^Task$Handle other))))
  (hashCode [this] (.hashCode (.getTask this))))

(defn wrap
  "Returns the handle of `source`, which is a task or the id of an eval."
  [source]
  (Handle. source true nil))

(defn wrap-reference
  "Returns a handle of `task` that grounding leaves in place, so that a listing does not wait for it."
  [task]
  (Handle. task false nil))

(defn wrap-promise
  "Returns a handle of `task` that passes its argument to `deliver!` when it is called."
  [task deliver!]
  (Handle. task true deliver!))

(defmethod print-method Handle [^Handle handle ^Writer out]
  (let [task (.getTask handle)]
    (.write out (str "#task[" (if (.isRoot task) (str "eval " (.getId (.-owner task))) (.-id task)) " " (get-state task) "]"))))
