(ns fusee.task.runtime
  "Conversions between Clojure values and the task classes, for `fusee.task` and its macros."
  (:require [fusee.task.foreign :as foreign]
            [fusee.task.grounding :refer [ground]]
            [fusee.task.handle :as handle]
            [fusee.task.provenance :as provenance])
  (:import (clojure.lang Compiler RT Var)
           (fusee.jvm.evaluation Evaluation)
           (fusee.jvm.support RequestException)
           (fusee.jvm.task ConcurrencyLimiter Task Task$Handle TaskOperations TopLevelForm)
           (java.time Duration)
           (java.util.concurrent TimeUnit)))

(defn to-body
  "Returns `f` as the body of a task: it runs with the caller's bindings, and its value is grounded."
  ^Callable [f]
  (let [frame (Var/cloneThreadBindingFrame)]
    (fn []
      (let [previous (Var/getThreadBindingFrame)]
        (try (Var/resetThreadBindingFrame frame)
             (ground (f))
             (finally (Var/resetThreadBindingFrame previous)))))))

(defn start-task
  "Returns a task of calling `f` on `executor`: :inline, :thread, :cpu or a gate. `f` was compiled
  from `line` of `file`."
  [executor f file line]
  (let [site (StackTraceElement. (.getName (class f)) "invoke" ^String file (int line))]
    (handle/wrap
     (cond (identical? executor :inline) (TaskOperations/runInline #(ground (f)) site)
           (identical? executor :thread) (TaskOperations/startTask (to-body f) site)
           (identical? executor :cpu) (TaskOperations/startCpuTask (to-body f) site)
           (instance? ConcurrencyLimiter executor) (.submit ^ConcurrencyLimiter executor (to-body f) site)
           :else (throw (RequestException. "gate-task takes a gate first: (gate-task (q/gate 4) …)"))))))

(defn expand-start
  "Returns the code that starts a task of `forms` on `executor`, for the macro that is being expanded."
  [executor forms]
  `(start-task ~executor (fn* [] ~@forms) ~*source-path* ~(long @Compiler/LINE)))

(defn call-compelled [f]
  (TaskOperations/callCompelled f))

(defn call-as-form
  "Calls `f`, which evaluates the top-level `form`, as the parent of the tasks that it starts."
  [evaluation form-number form f]
  (let [namespace-name (ns-name *ns*)]
    (TaskOperations/callAsForm
     evaluation
     (TopLevelForm. (int form-number) *source-path* (long (RT/nextID))
                    #(provenance/list-own-function-classes namespace-name form)
                    #(boolean (provenance/self-contained? namespace-name form)))
     f)))

(defn- to-local-task ^Task [x]
  (let [grounded (if (instance? Task$Handle x) (.getTask ^Task$Handle x) (ground x))]
    (if (instance? Task grounded) grounded (Task/of grounded))))

(defn to-task
  "Returns the Task of a handle, of a foreign future, or of a value with or without tasks in it."
  ^Task [x]
  (or (foreign/follow x) (to-local-task x)))

(defn observe
  "Returns the Task that `f` makes of the Tasks of `values`. It never cancels those, but the
  adapters of foreign futures end with it."
  ^Task [values f]
  (let [adapters (mapv foreign/follow values)
        ^Task task (f (mapv #(or %1 (to-local-task %2)) adapters values))]
    (run! #(some->> % (.addInput task)) adapters)
    task))

(defn read-now
  "Returns `f` of the Task of `x`, and leaves no adapter of a foreign future running."
  [x f]
  (if-some [adapter (foreign/follow x)]
    (try (f adapter) (finally (.cancel adapter)))
    (f (to-local-task x))))

(defn to-millis
  "Returns the milliseconds of `duration`, a number or a java.time.Duration. `usage` is for the error."
  ^long [duration usage]
  (cond (number? duration) (long duration)
        (instance? Duration duration) (.convert TimeUnit/MILLISECONDS ^Duration duration)
        :else (throw (RequestException. (str "Expected milliseconds or a java.time.Duration as ms in " usage)))))

(defn take-outcome
  "Returns [value throwable] of a settled task. One of them is nil."
  [^Task task]
  (let [outcome (.take task (Evaluation/getCurrent))]
    (if (= :done (handle/get-state task)) [outcome nil] [nil outcome])))
