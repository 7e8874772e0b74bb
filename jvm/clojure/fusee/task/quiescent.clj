(ns fusee.task.quiescent
  "Connects Fusee's tasks and those of Quiescent (co.multiply.quiescent), if the host has loaded it."
  (:require [fusee.impl.awaitable :as awaitable]
            [fusee.impl.session :as session]
            [fusee.task.handle]
            [fusee.task.symbols :as symbols])
  (:import (clojure.lang Var)
           (fusee.jvm.support HostChanges Threads)
           (fusee.jvm.task CompletionStages Task Task$Handle)
           (fusee.task.handle Handle)))

(defn- find-function [function-name]
  (session/find-bound-var (find-ns 'co.multiply.quiescent) function-name))

(defn- find-protocol-var
  "Returns ITaskable or one of its methods. Later releases moved them from `impl` to `type`."
  [var-name]
  (when-some [^Var protocol (some #(session/find-bound-var (find-ns %) 'ITaskable)
                                  '[co.multiply.quiescent.type co.multiply.quiescent.impl])]
    (session/find-bound-var (.-ns protocol) var-name)))

(defn- extend-protocol! [protocol-var]
  (extend Handle @protocol-var
          {:taskable? (constantly true)
           :groundable? (fn [^Task$Handle handle] (.isAwaitable handle))
           :as-task (fn [^Task$Handle handle]
                      ((find-protocol-var 'as-task) (CompletionStages/toCancellingFuture (.getTask handle))))}))

(defn- retract-protocol! [protocol-var]
  (-reset-methods (alter-var-root protocol-var update :impls dissoc Handle)))

(defn- park-check-on?
  "Quiescent has no getter for the setting, so this tests whether `@` throws on a platform thread."
  []
  (when-some [pending (some-> (find-function 'promise) (apply []))]
    (let [refused? (volatile! false)
          thread (Threads/startDaemon "fusee-quiescent" #(try @pending (catch Throwable _ (vreset! refused? true))))]
      (while (#{Thread$State/RUNNABLE Thread$State/BLOCKED} (.getState thread))
        (Thread/yield))
      (try @refused? (finally (deliver pending nil))))))

(defonce ^:private connected-library (atom nil))

(defn connect!
  "Extends ITaskable to Fusee's tasks, and lets `@` block on a platform thread, as an eval's is.
  It acts once for each load of Quiescent, so the host can turn the check on again."
  []
  (when-some [set-park-check! (some-> (find-function 'throw-on-platform-park!) deref)]
    (when-not (identical? set-park-check! (first (reset-vals! connected-library set-park-check!)))
      (when (park-check-on?)
        (HostChanges/registerPersistent "Quiescent's throw-on-platform-park! set to false"
                                        #(do (reset! connected-library nil) (set-park-check! true))))
      (set-park-check! false))
    (when-some [protocol-var (find-protocol-var 'ITaskable)]
      (when-not (contains? (:impls @protocol-var) Handle)
        (extend-protocol! protocol-var)
        (HostChanges/register "Quiescent's ITaskable extended to Fusee's tasks" #(retract-protocol! protocol-var))))))

(defn follow
  "Returns a task with the outcome of `x`, a task or promise of Quiescent. Cancelling it cancels `x`
  only if `owned?`."
  ^Task [x owned?]
  (CompletionStages/follow
   x
   #((find-function 'as-cf) (if ((find-function 'task?) x) x ((find-protocol-var 'as-task) x)))
   (when owned? #(do ((find-function 'cancel) x) nil))))

(defn- task-free?
  "Returns true if the argument `form` cannot evaluate to a task or to a collection of tasks."
  [context form]
  (if (symbol? form)
    (let [mapping (symbols/find-mapping context form)]
      (and (var? mapping) (some #(% @mapping) [fn? number? string? keyword?])))
    (or (not (coll? form)) (symbols/function-literal? form))))

(defn- creates-task?
  "Returns true if `form` evaluates to a new task whose inputs are all new. Quiescent's `cancel`
  reaches a task's inputs and passes through `compel`, so anything else may be the host's."
  [context form]
  (let [operator (symbols/find-operator context form)
        new? #(creates-task? context %)
        new-argument? (fn new-argument? [argument]
                        (or (task-free? context argument)
                            (new? argument)
                            (and (coll? argument) (not (seq? argument)) (every? new-argument? argument))))]
    (cond (not (seq? form)) false
          (or (= 'do (first form)) (`#{let reset! time} operator)) (new? (last (rest form)))
          (`#{-> ->>} operator) (new? (macroexpand-1 (cons operator (rest form))))
          (not= "co.multiply.quiescent" (some-> operator namespace)) false
          :else (case (name operator)
                  "compel" false
                  ("task" "cpu-task") true
                  "qfor" (new? (last form))
                  "qlet" (every? new-argument? (take-nth 2 (rest (second form))))
                  (every? new-argument? (rest form))))))

(defn await-form-value
  "Returns `value`, or its result if it is a Quiescent task. A cancel of the eval reaches that task
  only if `form`, which was evaluated in the namespace `context`, created it."
  [context form value]
  (if (awaitable/quiescent-task? value)
    (.join (follow value (creates-task? context form)))
    value))
