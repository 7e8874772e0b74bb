;; A test double of Quiescent. As in the library: promises are not `task?`, nothing is a Future,
;; `cancel` reaches inputs and passes through `compel`, and operations cancel the futures they are given.
(ns co.multiply.quiescent.type)

(defprotocol ITaskable
  (taskable? [x])
  (groundable? [x])
  (as-task [x]))

(ns co.multiply.quiescent
  (:refer-clojure :exclude [promise])
  (:require [co.multiply.quiescent.type :as type])
  (:import (java.util.concurrent CompletableFuture)
           (java.util.function BiConsumer Function)))

(def strict (atom true))
(defn throw-on-platform-park! [enabled?] (reset! strict enabled?))

(defn- get-result [^CompletableFuture result]
  (when @strict (throw (IllegalStateException. "would park a platform thread")))
  (.get result))

(deftype Task [result inputs]
  clojure.lang.IDeref
  (deref [_] (get-result result)))

(deftype Promise [^CompletableFuture result]
  clojure.lang.IDeref
  (deref [_] (get-result result))
  clojure.lang.IFn
  (invoke [_ value] (.complete result value)))

(extend-protocol type/ITaskable
  Task (taskable? [_] true) (groundable? [_] true) (as-task [x] x)
  Promise (taskable? [_] true) (groundable? [_] true) (as-task [x] (Task. (.-result x) nil))
  CompletableFuture (taskable? [_] true) (groundable? [_] false) (as-task [x] (Task. x nil))
  Object (taskable? [_] false) (groundable? [_] false) (as-task [x] (Task. (CompletableFuture/completedFuture x) nil)))

(defn task? [x] (instance? Task x))
(defn as-cf [^Task t] (.copy ^CompletableFuture (.-result t)))
(defn cancelled? [^Task t] (.isCancelled ^CompletableFuture (.-result t)))
(defn promise [] (Promise. (CompletableFuture.)))
(defn done [value] (type/as-task value))
(defn pending [] (Task. (CompletableFuture.) nil))
(defn compel [t] t)

(defn cancel [^Task t]
  (.cancel ^CompletableFuture (.-result t) true)
  (run! cancel (.-inputs t)))

(defn then [t f]
  (let [^Task input (type/as-task t)]
    (Task. (.thenApply ^CompletableFuture (.-result input) (reify Function (apply [_ value] (f value)))) [input])))

(defn race [& ts]
  (let [inputs (mapv type/as-task ts)
        winner (CompletableFuture/anyOf (into-array CompletableFuture (map #(.-result ^Task %) inputs)))]
    (Task. (.whenComplete winner (reify BiConsumer (accept [_ _ _] (run! cancel inputs)))) inputs)))
