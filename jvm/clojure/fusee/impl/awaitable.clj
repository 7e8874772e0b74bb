(ns fusee.impl.awaitable
  "Recognizes the values that grounding replaces by their results."
  (:import (clojure.lang IDeref)
           (fusee.jvm.task Task$Handle)))

(defn quiescent-task?
  "Returns true for a task or a promise of Quiescent. Its own `task?` is false for its promises."
  [x]
  (and (instance? IDeref x) (.startsWith (.getName (class x)) "co.multiply.quiescent")))

(defn awaitable?
  "Returns true if `x` is awaited when it is part of the value of a form or a task."
  [x]
  (if (instance? Task$Handle x) (.isAwaitable ^Task$Handle x) (quiescent-task? x)))
