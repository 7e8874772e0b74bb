(ns fusee.impl.agent-guard
  "Keeps the host's agents usable, whatever evals do and however they are stopped."
  (:import (clojure.lang Agent)
           (fusee.jvm.guard ExecutorGuard)
           (fusee.jvm.task Failures)))

(defn- wrap-shutdown-agents!
  "Returns the function that removes the wrapper."
  []
  (let [original @#'shutdown-agents
        wrapper (fn [] (ExecutorGuard/checkShutdown) (original))]
    (alter-var-root #'shutdown-agents (constantly wrapper))
    (fn [] (alter-var-root #'shutdown-agents #(if (identical? % wrapper) original %)))))

(defn protect-executors!
  "Refuses `shutdown-agents` in evals. It is called for each form, because the executor can be replaced."
  []
  (ExecutorGuard/protect Agent/soloExecutor wrap-shutdown-agents!))

(def ^:private handler-lock (Object.))

(defn- install-error-handler!
  "Installs, until the actions that `target` has now are over, a handler that ignores their stops."
  [^Agent target]
  (let [handler (.getErrorHandler target)
        mode (.getErrorMode target)
        restore! #(doto target (.setErrorHandler handler) (.setErrorMode mode))
        stopped-threads (atom #{})
        handle-error (fn [_ error]
                       (let [thread (Thread/currentThread)
                             [threads] (swap-vals! stopped-threads disj thread)]
                         ;; An agent reads its mode after its handler has returned.
                         (if (or (threads thread) (Failures/isCancellation error))
                           (.setErrorMode target :continue)
                           (do (restore!) (when handler (handler target error))))))]
    (.setErrorHandler target (with-meta handle-error {::stopped-threads stopped-threads}))
    (.dispatch target (fn [state] (restore!) state) nil Agent/soloExecutor)
    stopped-threads))

(defn tolerate-stop!
  "Keeps the agent `target` from failing when its action on `thread` is stopped. It keeps its state."
  [^Agent target thread]
  (locking handler-lock
    (when-not (.getError target)
      (swap! (or (::stopped-threads (meta (.getErrorHandler target))) (install-error-handler! target)) conj thread))))
