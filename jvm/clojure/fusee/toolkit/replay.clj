(ns fusee.toolkit.replay
  "Repeats a recorded call against the current definition."
  (:require [fusee.toolkit.call-maps :as call-maps]
            [fusee.toolkit.names :as names])
  (:import (java.lang.reflect Constructor Executable InvocationTargetException Method)))

(defn- invoke-method [^Executable method receiver arguments]
  (when-not (.trySetAccessible method)
    (names/throw-request-error method " is not accessible from outside its module, so it cannot be replayed."))
  (try (if (instance? Constructor method)
         (.newInstance ^Constructor method (object-array arguments))
         (.invoke ^Method method receiver (object-array arguments)))
       (catch InvocationTargetException wrapper (throw (.getCause wrapper)))))

(defn- find-callable
  "Returns a function of the recorded arguments."
  [call]
  (let [{:keys [sym method style]} (call-maps/get-call-origin call)]
    (case style
      (:method :throwable) #(invoke-method method (:this call) %)
      ;; A callee is named after its type, and a watched protocol method after its var.
      :protocol (if (names/find-namespace (symbol (namespace sym)))
                  #(apply (names/->var sym) %)
                  #(invoke-method method (first %) (rest %)))
      (let [target (names/->var (or sym (:sym call)))]
        #(apply target %)))))

(defn- get-comparable [value]
  (if (instance? Throwable value) [(class value) (ex-message value) (ex-data value)] value))

(defn replay-call [call]
  (when-not (and (map? call) (sequential? (:args call)) (or (:sym call) (call-maps/get-call-origin call)))
    (names/throw-request-error "Expected one element of (__r/calls target), or a map with :sym and :args."))
  (when (some #(identical? call-maps/collected %) (cons (:this call) (when (vector? (:args call)) (:args call))))
    (names/throw-request-error "An argument of this call is " call-maps/collected ", so the call cannot be repeated."
                               " Supply it with (assoc call :args […])."))
  (let [callable (find-callable call)
        threw? (contains? call :error)
        before (if threw? (:error call) (:value call))
        [throws? after] (try [false (callable (:args call))]
                             (catch InterruptedException cancellation (throw cancellation))
                             (catch Exception error [true error])
                             (catch AssertionError error [true error]))]
    (with-meta {:before before
                :after after
                :same? (and (= threw? throws?) (or (= (get-comparable before) (get-comparable after))
                                                   (java.util.Objects/deepEquals before after)))}
      {:fusee/inspection true})))
