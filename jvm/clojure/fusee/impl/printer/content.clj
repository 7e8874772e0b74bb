(ns fusee.impl.printer.content
  "Surveys the data that an object's `toString` or print method can reach, before the printer calls it."
  (:require [fusee.impl.printer.methods :as methods]
            [fusee.impl.printer.realized :as realized]
            [fusee.impl.printer.secrets :as secrets])
  (:import (clojure.core Eduction)
           (clojure.lang IDeref ISeq Keyword Namespace Symbol Var)
           (fusee.jvm.support JdkAccess)
           (fusee.jvm.printing ObjectText)
           (java.lang.reflect Array Field)
           (java.util ArrayDeque Collection ConcurrentModificationException HashSet IdentityHashMap Iterator Map Map$Entry)))

(def ^:private ^:const max-weight
  "About as many characters as a `toString` may build."
  1000000)

(def ^:private ^:const object-weight 50)

(defn- leaf?
  "Returns true if the text of `x` does not depend on the objects that it refers to."
  [x]
  (or (instance? Keyword x) (instance? Symbol x) (instance? Var x) (instance? Namespace x)
      (and (ObjectText/isIndependentOfContent (class x))
           (not (instance? IDeref x))
           (not (methods/may-have-own-method? x)))))

(defn- nested-in? [^Class type ^HashSet types]
  (let [nest-host (.getNestHost type)]
    (and (not (identical? nest-host type)) (.contains types nest-host))))

(defn- collection? [x]
  (or (instance? Collection x) (instance? Map x)))

(defn scan-content
  "Walks the fields and elements that are reachable from `root`, breadth first. Returns
    :large?   true if the walk stopped because their text could exceed a million characters
    :lazy?    true if they include a seq that is not realized
    :secrets  the strings under keys and fields whose names mark a secret"
  [root]
  (let [queue (ArrayDeque.)
        visited (IdentityHashMap.)
        visited-types (HashSet.)
        found-secrets (HashSet.)
        lazy? (volatile! false)
        weight (long-array 1)
        add-weight! (fn [amount] (aset weight 0 (+ (aget weight 0) (long amount))))
        within-limit? #(< (aget weight 0) max-weight)
        ;; The nodes of a library's collection have no `toString`, so `exhaustive?` disables `leaf?` inside one.
        add! (fn [x secret? exhaustive?]
               (add-weight! object-weight)
               (cond (nil? x) nil
                     (or (identical? x realized/unrealized) (instance? Eduction x)) (vreset! lazy? true)
                     (string? x) (do (add-weight! (.length ^String x))
                                     (when (and secret? (pos? (.length ^String x))) (.add found-secrets x)))
                     :else (.add queue [x secret? exhaustive?])))
        add-all! (fn [^Iterator elements map? secret? exhaustive?]
                   (while (and (within-limit?) (.hasNext elements))
                     (let [element (.next elements)]
                       (if (and map? (instance? Map$Entry element))
                         (let [k (.getKey ^Map$Entry element)]
                           (add! k false exhaustive?)
                           (add! (.getValue ^Map$Entry element) (or secret? (secrets/secret-name? k)) exhaustive?))
                         (add! element secret? exhaustive?)))))
        visit! (fn [x secret? exhaustive?]
                 (let [^Class type (class x)]
                   (cond
                     (.isArray type) (if (.isPrimitive (.getComponentType type))
                                       (add-weight! (Array/getLength x))
                                       (add-all! (realized/iterate-array x) false secret? exhaustive?))
                     (and (collection? x) (or (instance? ISeq x) (realized/traversable? x)))
                     (add-all! (realized/iterate-collection x) (instance? Map x) secret? exhaustive?)

                     (and (not (identical? x root))
                          ;; A `toString` can read the fields of its own nested classes, which have none.
                          (if (or exhaustive? (collection? x) (nested-in? type visited-types))
                            (ObjectText/isRuntimeStructure type)
                            (leaf? x)))
                     nil

                     ;; Collections and records are weighed once for each path, as their text repeats them.
                     (or (instance? java.lang.Record x) (nil? (.put visited x x)))
                     (do (when-not exhaustive? (.add visited-types type))
                         (doseq [^Field field (JdkAccess/getReferenceFields type)]
                           (add! (.get field x)
                                 (or secret? (secrets/secret-name? (.getName field)))
                                 (or exhaustive? (collection? x))))))))]
    (try (add! root false false)
         (while (and (within-limit?) (not (.isEmpty queue)))
           (let [[x secret? exhaustive?] (.poll queue)]
             (visit! x secret? exhaustive?)))
         ;; The size of a collection that is being modified is unknown.
         (catch ConcurrentModificationException _ (add-weight! max-weight)))
    {:large? (not (within-limit?)) :lazy? @lazy? :secrets found-secrets}))
