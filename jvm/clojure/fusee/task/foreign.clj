(ns fusee.task.foreign
  "Adapts futures, completion stages and Quiescent's tasks to Fusee's tasks."
  (:require [fusee.impl.awaitable :as awaitable]
            [fusee.task.quiescent :as quiescent])
  (:import (fusee.jvm.task CompletionStages Task TaskOperations)
           (java.util.concurrent CompletableFuture CompletionStage ExecutionException Future)))

(defn- get-value [^Future future]
  (try (.get future)
       (catch ExecutionException failure
         (throw (or (.getCause failure) failure)))))

(defn follow
  "Returns a new task with the outcome of `x`, or nil if `x` is not a foreign future. It never cancels `x`."
  ^Task [x]
  (cond
    (instance? CompletionStage x) (CompletionStages/follow x (constantly x) nil)
    (instance? Future x) (cond (.isCancelled ^Future x) (recur (doto (CompletableFuture.) (.cancel false)))
                               (.isDone ^Future x) (TaskOperations/runInline #(get-value x) nil)
                               :else (TaskOperations/startTask #(get-value x) nil))
    (awaitable/quiescent-task? x) (quiescent/follow x false)))
