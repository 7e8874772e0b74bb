(ns fusee.impl.printer.realized
  "Traverses collections without realizing a lazy seq or running a library's code."
  (:require [fusee.impl.reflection :as reflection])
  (:import (clojure.lang APersistentMap$KeySeq APersistentMap$ValSeq IPersistentCollection IRecord ISeq LazySeq)
           (fusee.jvm.support JdkAccess)
           (java.lang.reflect Array Field)
           (java.util Collection Collections IdentityHashMap Iterator Map)))

(defonce ^{:doc "The last element of `iterate-seq` if the rest of the seq is not realized."} unrealized (Object.))

(defn standard-class?
  "Returns true if `type` is one of Clojure's or the JDK's collections, references or seqs, whose
  traversal runs no other code. A library's map may be a database query."
  [^Class type]
  (let [class-name (.getName type)]
    (if (.startsWith class-name "clojure.")
      (or (and (.startsWith class-name "clojure.lang.")
               (not (.endsWith class-name "IteratorSeq"))
               (not (.endsWith class-name "EnumerationSeq")))
          (.startsWith class-name "clojure.core.Vec")
          (.startsWith class-name "clojure.core$future_call$")
          (.startsWith class-name "clojure.core$promise$"))
      (.startsWith class-name "java."))))

(def ^:private ^Field key-seq-source (reflection/find-field APersistentMap$KeySeq "seq"))
(def ^:private ^Field val-seq-source (reflection/find-field APersistentMap$ValSeq "seq"))

(defn- unwrap-lazy-seq
  "Returns the seq that `lazy` has produced, or `unrealized`."
  [lazy]
  (let [result (reflection/get-realized-result lazy)]
    (cond (nil? result) ()
          (instance? ISeq result) result
          (and (coll? result) (standard-class? (class result))) (or (seq result) ())
          :else unrealized)))

;; ISeq.more does not realize the rest as `next` does, except in the seqs of `keys` and `vals`. For
;; those the iterator follows the wrapped seq, and `extract` maps its entries.
(deftype SeqIterator [^:unsynchronized-mutable remaining
                      ^:unsynchronized-mutable extract
                      ^:unsynchronized-mutable checked-class]
  Iterator
  (hasNext [this]
    (let [current remaining
          type (class current)]
      (cond
        (nil? current) false
        (identical? current unrealized) true
        (instance? LazySeq current) (do (set! remaining (unwrap-lazy-seq current)) (recur))
        (instance? APersistentMap$KeySeq current) (do (set! remaining (.get key-seq-source current))
                                                      (set! extract (comp extract key))
                                                      (recur))
        (instance? APersistentMap$ValSeq current) (do (set! remaining (.get val-seq-source current))
                                                      (set! extract (comp extract val))
                                                      (recur))
        (or (not (or (identical? type checked-class) (standard-class? type))) (reflection/pending? current))
        (do (set! remaining unrealized) true)

        :else (let [cell (.seq ^ISeq current)]
                (set! checked-class type)
                (set! remaining cell)
                (if (identical? cell current) true (recur))))))
  (next [_]
    (let [cell remaining]
      (if (identical? cell unrealized)
        (do (set! remaining nil) unrealized)
        (do (set! remaining (.more ^ISeq cell))
            (extract (.first ^ISeq cell)))))))

(defn iterate-seq
  "Returns an iterator over the realized elements of the seq `s`, followed by `unrealized` if there may
  be more. Each call of `next` must follow a call of `hasNext`."
  ^Iterator [s]
  (SeqIterator. s identity nil))

(defn iterate-array
  "Returns an iterator over `array`, of any component type."
  ^Iterator [array]
  (let [index (int-array 1)]
    (reify Iterator
      (hasNext [_] (< (aget index 0) (Array/getLength array)))
      (next [_] (let [current (aget index 0)]
                  (aset index 0 (unchecked-inc-int current))
                  (Array/get array current))))))

(defn iterate-map
  "Returns an iterator over the entries of `m`. A record's `entrySet` would copy them all."
  ^Iterator [^Map m]
  (if (instance? IPersistentCollection m) (.iterator ^Iterable m) (.iterator (.entrySet m))))

(def ^:private max-checked-seq-length 100000)

(defn- fully-realized? [s]
  (let [elements (iterate-seq s)]
    (loop [length 0]
      (cond (not (.hasNext elements)) true
            (or (identical? unrealized (.next elements)) (< (long max-checked-seq-length) length)) false
            :else (recur (inc length))))))

(defn- inert? [collection ^IdentityHashMap visited]
  (cond
    (instance? ISeq collection) (fully-realized? collection)
    (instance? IRecord collection) true
    (not (standard-class? (class collection))) false
    (instance? IPersistentCollection collection) true
    :else (let [^objects fields (JdkAccess/getCollectionFields (class collection))]
            (loop [index 0, visited visited]
              (if (< index (alength fields))
                (if-some [delegate (.get ^Field (aget fields index) collection)]
                  (let [^IdentityHashMap visited (or visited (IdentityHashMap. 4))]
                    (and (or (some? (.put visited delegate delegate)) (inert? delegate visited))
                         (recur (inc index) visited)))
                  (recur (inc index) visited))
                true)))))

(defn traversable?
  "Returns true if iterating and counting `collection`, a Collection or a Map, runs no user code. That
  is false for a JDK view, such as Collections/unmodifiableList, of a lazy seq or a library's collection."
  [collection]
  (inert? collection nil))

(defn iterate-collection
  "Returns an iterator over `collection` that runs no user code: over entries, if it is a Map. As in
  `iterate-seq`, `unrealized` stands for whatever cannot be read."
  ^Iterator [collection]
  (cond (instance? ISeq collection) (iterate-seq collection)
        (not (traversable? collection)) (.iterator (Collections/singleton unrealized))
        (instance? Map collection) (iterate-map collection)
        :else (.iterator ^Collection collection)))
