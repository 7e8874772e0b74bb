(ns fusee.impl.printer.methods
  "Finds the implementation of `print-method` that applies to a value."
  (:import (clojure.lang MultiFn)))

(defn- find-method [dispatch-value]
  (.getMethod ^MultiFn print-method dispatch-value))

(defn- core-method? [method]
  (.startsWith (.getName (class method)) "clojure.core$"))

(defn own-method?
  "Returns true if `x` prints through a method that is not clojure.core's. Throws if the dispatch is ambiguous."
  [x]
  (let [tag (:type (meta x))]
    (or (and (keyword? tag) (not (core-method? (find-method tag))))
        (not (core-method? (find-method (class x)))))))

(defn may-have-own-method?
  "Like `own-method?`, but true if the dispatch is ambiguous."
  [x]
  (try (own-method? x)
       (catch IllegalArgumentException _ true)))

(defn object-method?
  "Returns true if `x` prints through the method for Object, which calls `toString`."
  [x]
  (identical? (find-method (class x)) (find-method Object)))
