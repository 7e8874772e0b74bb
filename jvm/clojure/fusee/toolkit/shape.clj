(ns fusee.toolkit.shape
  "Describes data by what is true of all of it. One traversal fills a tree that mirrors the data: a slot
  for each position, which holds a tally for each kind of value found there."
  (:require [fusee.impl.printer.methods :as methods]
            [fusee.impl.printer.realized :as realized]
            [fusee.impl.printer.secrets :as secrets]
            [fusee.impl.reflection :as reflection]
            [fusee.toolkit.shape.tallies :as tallies])
  (:import (clojure.lang Agent Atom Counted Delay IDeref IKVReduce IPersistentCollection IRecord ISeq Keyword Ref
                         Symbol Volatile)
           (fusee.toolkit.shape.tallies Limits Tally)
           (java.lang.reflect Array)
           (java.util Collection ConcurrentModificationException HashMap HashSet Iterator LinkedHashMap Map Map$Entry)))

(def ^:private ^:const max-depth 8)
(def ^:private ^:const max-keys 64)
(def ^:private ^:const max-string-keys 24)
(def ^:private ^:const max-kinds 12)

;; A `context` has the traversal's :budget, the :depth, and :automatic? if the user did not ask for the shape.

(declare create-slot)

(defn- report-slot [label ^Tally slot]
  (when (pos? (.getCount slot)) {label (.report slot)}))

(defn- add-elements!
  "Calls `add!` on `elements` while the budget lasts, and always on the first, so that every branch is
  described. Returns their number, as (- -1 n) if there may be more."
  ^long [^Iterator elements ^Limits budget add!]
  (loop [seen 0]
    (if (.hasNext elements)
      (let [element (.next elements)]
        (cond (identical? element realized/unrealized) (do (.markPartial budget :lazy) (- -1 seen))
              (or (.takeStep budget) (zero? seen)) (do (add! element) (recur (inc seen)))
              :else (do (.markPartial budget :size) (- -1 seen))))
      seen)))

(defmacro ^:private catch-concurrent-modification [budget & body]
  `(try ~@body nil
        (catch ConcurrentModificationException _# (.markPartial ~budget :modified))))

(defn- create-sequence-tally [label {:keys [^Limits budget] :as context}]
  (let [^Tally element-slot (create-slot context)
        add! #(.add element-slot %)]
    (tallies/create-container-tally
     label
     (fn ^long [value]
       (cond
         (instance? ISeq value) (let [size (add-elements! (realized/iterate-seq value) budget add!)]
                                  (if (and (neg? size) (instance? Counted value))
                                    ;; `count` throws for a range that is too long.
                                    (try (long (count value)) (catch ArithmeticException _ size))
                                    size))
         (instance? Collection value) (do (catch-concurrent-modification budget
                                            (add-elements! (.iterator ^Collection value) budget add!))
                                          (long (.size ^Collection value)))
         :else (do (add-elements! (realized/iterate-array value) budget add!)
                   (long (Array/getLength value)))))
     (fn [_] (report-slot :of element-slot)))))

(defn- create-index-tally
  "Returns a tally for maps whose keys are data."
  [{:keys [^Limits budget automatic?] :as context}]
  (let [^Tally key-slot (create-slot context)
        ^Tally value-slot (create-slot context)
        add! (fn [^Map$Entry entry]
               (.add key-slot (.getKey entry))
               ;; The shape separates these values from their keys, so the printer could not mask them.
               (if (and automatic? (secrets/secret-name? (.getKey entry)))
                 (.markPartial budget :secret)
                 (.add value-slot (.getValue entry))))]
    (tallies/create-container-tally 'map?
                                    (fn ^long [^Map value]
                                      (catch-concurrent-modification budget (add-elements! (realized/iterate-map value) budget add!))
                                      (long (.size value)))
                                    (fn [_] (merge (report-slot :key key-slot) (report-slot :val value-slot))))))

(defn- field-name? [k]
  (or (instance? Keyword k) (instance? Symbol k) (and (string? k) (<= (count k) 40))))

(defn- report-fields [^Map slots map-count]
  (when-not (.isEmpty slots)
    {:sizeless? true
     :keys (apply array-map
                  (mapcat (fn [[k ^Tally slot]]
                            (let [missing-count (- (long map-count) (.getCount slot))]
                              [k (cond-> (.report slot) (pos? missing-count) (assoc :missing missing-count))]))
                          slots))}))

(defn- create-entity-tally
  "Returns a tally for maps whose keys name fields."
  [label {:keys [^Limits budget] :as context}]
  (let [slots (LinkedHashMap.)
        add! (fn [_ k value]
               (.takeStep budget)
               (if-let [^Tally slot (when (field-name? k)
                                      (or (.get slots k)
                                          (when (and (< (.size slots) max-keys) (.takeSlot budget))
                                            (let [created (create-slot context)] (.put slots k created) created))))]
                 (.add slot value)
                 (.markPartial budget :keys)))]
    (tallies/create-container-tally label
                                    (fn ^long [^Map value]
                                      (if (instance? IKVReduce value)
                                        (.kvreduce ^IKVReduce value add! nil)
                                        (catch-concurrent-modification budget
                                          (let [entries (realized/iterate-map value)]
                                            (while (.hasNext entries)
                                              (let [^Map$Entry entry (.next entries)]
                                                (add! nil (.getKey entry) (.getValue entry)))))))
                                      (long (.size value)))
                                    #(report-fields slots %))))

(defn- create-reference-tally [label {:keys [^Limits budget] :as context}]
  (let [^Tally value-slot (create-slot context)]
    (tallies/create-container-tally label
                                    (fn ^long [^IDeref reference]
                                      (if (reflection/pending? reference)
                                        (.markPartial budget :lazy)
                                        (.add value-slot (try (.deref reference) (catch Exception failure failure))))
                                      0)
                                    (fn [_] (assoc (report-slot :holds value-slot) :sizeless? true)))))

(defn- entity?
  "Returns true if the keys of `value` seem to name fields. Reads only the first, as it runs for every map."
  [^Map value]
  (let [size (.size value)]
    (or (zero? size)
        (and (<= size max-keys)
             (let [k (.getKey ^Map$Entry (.next (realized/iterate-map value)))]
               (and (field-name? k)
                    (or (not (string? k))
                        (and (<= size max-string-keys) (not (and (< 1 size) (every? map? (.values value))))))))))))

(def ^:private number-predicates
  {Long 'int? Integer 'int? Short 'int? Byte 'int? Double 'double? Float 'float? BigDecimal 'decimal?
   BigInteger 'integer? clojure.lang.BigInt 'integer? clojure.lang.Ratio 'ratio?})

(def ^:private enumerable-predicates
  {Keyword 'keyword? Symbol 'symbol? Boolean 'boolean? Character 'char?})

(defn- get-opaque-kind [value]
  [:opaque (cond (uuid? value) 'uuid? (inst? value) 'inst? (fn? value) 'fn? :else (symbol (.getTypeName (class value))))])

(defn- classify
  "Returns the kind of `value`, [tally-type label]. It depends only on the class."
  [value]
  (let [type (class value)
        class-name (symbol (.getTypeName type))]
    (cond
      (number-predicates type) [:number (number-predicates type)]
      (string? value) [:string]
      (enumerable-predicates type) [:enumerable (enumerable-predicates type)]
      (instance? IRecord value) [:entity class-name]
      (.isArray type) (if (.isPrimitive (.getComponentType type)) [:primitive-array class-name] [:sequence class-name])
      (some #(instance? % value) [Atom Ref Agent Volatile Delay]) [:reference class-name]
      (not (realized/standard-class? type)) (get-opaque-kind value)
      (instance? Map value) [:map]
      (instance? Collection value)
      [:sequence (cond (vector? value) 'vector? (set? value) 'set? (seq? value) 'seq? :else class-name)]

      :else (get-opaque-kind value))))

(defn- create-tally [[tally-type label] {:keys [^Limits budget] :as context}]
  (let [nested (update context :depth inc)]
    (case tally-type
      :number (tallies/create-number-tally label)
      :string (tallies/create-string-tally)
      :enumerable (tallies/create-enumerable-tally label)
      :opaque (tallies/create-opaque-tally label)
      :primitive-array (tallies/create-container-tally label (fn ^long [value] (long (Array/getLength value))) (constantly nil))
      (if (or (< max-depth (long (:depth nested))) (not (.takeSlot budget)))
        (do (.markPartial budget :depth)
            (tallies/create-opaque-tally label))
        (case tally-type
          :entity (create-entity-tally label nested)
          :index (create-index-tally nested)
          :reference (create-reference-tally label nested)
          :sequence (create-sequence-tally label nested))))))

(defn- refine-kind
  "Returns the kind of `value`, given `class-kind`, the kind of its class."
  [value class-kind ^Limits budget automatic?]
  (let [tally-type (nth class-kind 0)]
    (case tally-type
      (:map :sequence :entity :reference)
      (cond
        ;; A type's own print method may hide fields on purpose.
        (and automatic? (methods/may-have-own-method? value)) (get-opaque-kind value)

        (and (not (instance? IPersistentCollection value))
             (or (instance? Collection value) (instance? Map value))
             (not (realized/traversable? value)))
        (do (.markPartial budget :lazy) (get-opaque-kind value))

        (not (identical? :map tally-type)) class-kind
        (entity? value) '[:entity map?]
        :else '[:index map?])

      class-kind)))

;; Consecutive values mostly have one class, so the last kind and its tally are cached.
(deftype Slot [context budget automatic? ^LinkedHashMap tallies-by-kind ^HashMap kinds-by-class
               ^:unsynchronized-mutable ^long value-count ^:unsynchronized-mutable ^long nil-count
               ^:unsynchronized-mutable last-class ^:unsynchronized-mutable class-kind
               ^:unsynchronized-mutable last-kind ^:unsynchronized-mutable ^Tally last-tally]
  Tally
  (add [_ value]
    (set! value-count (inc value-count))
    (if (nil? value)
      (set! nil-count (inc nil-count))
      (let [type (.getClass ^Object value)]
        (when-not (identical? type last-class)
          (set! last-class type)
          (set! class-kind (or (.get kinds-by-class type)
                               (let [kind (classify value)] (.put kinds-by-class type kind) kind))))
        (let [kind (refine-kind value class-kind budget automatic?)]
          (when-not (identical? kind last-kind)
            (set! last-kind kind)
            (set! last-tally (or (.get tallies-by-kind kind)
                                 (let [kind (if (< (.size tallies-by-kind) max-kinds) kind '[:opaque some?])]
                                   (.putIfAbsent tallies-by-kind kind (create-tally kind context))
                                   (.get tallies-by-kind kind)))))
          (.add last-tally value)))))
  (getCount [_] value-count)
  (report [_]
    (let [found (vec (.values tallies-by-kind))]
      (cond-> (case (count found)
                0 {:is 'nil?}
                1 (.report ^Tally (first found))
                {:one-of (mapv (fn [^Tally tally] (assoc (.report tally) :times (.getCount tally))) found)})
        (and (pos? nil-count) (seq found)) (assoc :nils nil-count)))))

(defn- create-slot [{:keys [budget automatic?] :as context}]
  (Slot. context budget automatic? (LinkedHashMap.) (HashMap.) 0 0 nil nil nil nil))

(def ^:private partial-messages
  {:size "only the first elements were seen"
   :lazy "unrealized lazy values are not described"
   :depth "the deepest levels are not described"
   :keys "some keys are not described"
   :secret "values under secret keys are not described"
   :modified "a collection changed while it was read"})

(def ^:private untimed-step-count 2000)

(defn- describe [value {:keys [timeout-ms max-steps max-slots automatic?]}]
  (let [reasons (HashSet.)
        deadline (+ (System/nanoTime) (* 1000000 (long timeout-ms)))
        budget (tallies/->Budget deadline (- (long max-steps) (long untimed-step-count)) max-steps max-slots reasons)
        ^Tally root (create-slot {:budget budget :depth 0 :automatic? automatic?})]
    (.add root value)
    (cond-> (with-meta (.report root) {:fusee/inspection true})
      (seq reasons) (assoc :partial (apply str (interpose "; " (keep partial-messages (sort reasons))))))))

(defn get-automatic-shape
  "Returns the shape that a result shows beside the prefix of a large value."
  [value]
  (describe value {:timeout-ms 30 :max-steps 100000 :max-slots 60 :automatic? true}))

(defn get-shape [value]
  (describe value {:timeout-ms 10000 :max-steps 50000000 :max-slots 150}))
