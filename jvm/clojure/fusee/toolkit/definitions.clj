(ns fusee.toolkit.definitions
  "Builds a definition: the map that describes a var in results."
  (:require [fusee.impl.printer.realized :as realized])
  (:import (clojure.lang Agent Atom Counted IDeref IPersistentCollection MultiFn PersistentArrayMap
                         PersistentHashMap Ref Var Volatile)
           (java.util ArrayList)))

(defn protocol? [value]
  ;; Not any map: a sorted one would try to compare this key with its own.
  (and (or (instance? PersistentArrayMap value) (instance? PersistentHashMap value))
       (contains? value :on-interface)))

(defn- get-kind [metadata value]
  (cond
    (:macro metadata) :macro
    (protocol? value) :protocol
    (:protocol metadata) :protocol-method
    (instance? MultiFn value) :multimethod
    (and (:test metadata) (not (:arglists metadata))) :test
    (fn? value) :function
    (instance? Atom value) :atom
    (instance? Ref value) :ref
    (instance? Agent value) :agent
    :else :value))

(defn- count-elements
  "Returns the size of the collection in `value` if that takes constant time. It makes a leak visible in a listing."
  [value]
  (let [held (if (some #(instance? % value) [Atom Ref Agent Volatile]) (.deref ^IDeref value) value)]
    (when (and (instance? IPersistentCollection held) (instance? Counted held)
               (or (record? held) (realized/standard-class? (class held)))
               (not (seq? held)) (not (protocol? held)))
      (count held))))

(def ^:private ^:const max-summary-length 100)

(defn summarize-doc
  "Returns the first sentence of `doc` on one line, or nil. It is a loop because a listing calls it for every var."
  [doc]
  (when (string? doc)
    (let [^String text doc
          summary (StringBuilder.)]
      (loop [index 0, after-space? false]
        (when (and (< index (.length text)) (<= (.length summary) max-summary-length))
          (let [character (.charAt text index)
                length (.length summary)]
            (cond (not (Character/isWhitespace character))
                  (do (when after-space? (.append summary " "))
                      (.append summary character)
                      (recur (inc index) false))

                  (zero? length) (recur (inc index) false)
                  (not (== (int \.) (int (.charAt summary (dec length))))) (recur (inc index) true)))))
      (if (< max-summary-length (.length summary))
        (str (.substring summary 0 (dec max-summary-length)) "…")
        (.toString summary)))))

(defn- get-position-metadata
  "A protocol's method has no position, so it takes its protocol's."
  [metadata]
  (if (and (:protocol metadata) (not (:line metadata))) (meta (:protocol metadata)) metadata))

(defn get-position [^Var target]
  (select-keys (get-position-metadata (meta target)) [:file :line :column]))

(defn create-sparse-map
  "Returns a map in the order given, without the keys whose value is nil."
  [& keys-and-values]
  (let [kept (ArrayList.)]
    (loop [remaining keys-and-values]
      (when remaining
        (when-some [value (second remaining)] (doto kept (.add (first remaining)) (.add value)))
        (recur (nnext remaining))))
    (PersistentArrayMap. (.toArray kept))))

(defn describe-var [^Var target]
  (let [metadata (meta target)
        value (.getRawRoot target)
        {:keys [file line]} (get-position-metadata metadata)]
    (create-sparse-map :sym (symbol target)
                       :kind (get-kind metadata value)
                       :arglists (:arglists metadata)
                       :doc (summarize-doc (:doc metadata))
                       :file file
                       :line line
                       :private (when (:private metadata) true)
                       :count (when-not (fn? value) (count-elements value)))))
