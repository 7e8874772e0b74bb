(ns fusee.impl.printer
  "Prints any value within a budget of characters. This namespace maps values to the nodes that
  fusee.jvm.printing.Printout lays out.

  Below a collection with the metadata {:fusee/inspection true}, it realizes no lazy seq, traverses
  no library's collection, and masks secrets. The metadata {:fusee/print-length n} limits one
  collection to n elements."
  (:require [fusee.impl.awaitable :as awaitable]
            [fusee.impl.printer.methods :as methods]
            [fusee.impl.printer.objects :as objects]
            [fusee.impl.printer.realized :as realized]
            [fusee.impl.printer.secrets :as secrets]
            [fusee.impl.printer.throwables :as throwables]
            [fusee.impl.reflection :as reflection])
  (:import (clojure.core Eduction)
           (clojure.lang Agent IDeref IPersistentCollection ISeq MapEntry RT TaggedLiteral)
           (fusee.jvm.printing ContainerNode ContainerNode$Source FutureFailure PairNode Printout TextNode)
           (fusee.jvm.task Task$Handle)
           (java.lang.reflect Array)
           (java.util Collection Collections List Map Map$Entry Optional RandomAccess Set)
           (java.util.concurrent.atomic AtomicReference)))

(def ^:private default-max-length 128)
(def ^:private default-max-depth 12)

(def ^:private inspection-max-depth
  "Shapes and call trees are deep by design."
  32)

(def ^:private depth-ceiling
  "Rendering is recursive, so *print-level* cannot raise the depth beyond this."
  500)

;; A `context` describes the position of a value: its :depth, and whether it is in an :inspection?
;; result or under a :secret? key. It also holds the limits :budget, :max-length and :max-depth.

(declare ->node)

(defn inspection?
  "Returns true if `x` is marked as an inspection result."
  [x]
  (and (instance? IPersistentCollection x) (true? (:fusee/inspection (meta x)))))

(defn- get-size
  "Returns the number of elements of `x`, or -1 if counting them could run user code."
  [x context]
  ;; `count` throws for a range that is too long.
  (cond (instance? ISeq x) (if (counted? x) (try (count x) (catch ArithmeticException _ -1)) -1)
        (.isArray (class x)) (Array/getLength x)
        (not (or (instance? Collection x) (instance? Map x) (counted? x))) -1
        (and (or (:inspection? context) (realized/standard-class? (class x))) (not (realized/traversable? x))) -1
        :else (count x)))

(defn- iterate-elements [x context]
  (cond (.isArray (class x)) (realized/iterate-array x)
        (:inspection? context) (realized/iterate-collection x)
        ;; A library's persistent collection may implement only `seq`.
        (or (instance? ISeq x) (and (coll? x) (not (realized/standard-class? (class x))))) (RT/iter (seq x))
        (instance? Map x) (realized/iterate-map x)
        :else (.iterator ^Iterable x)))

(defn- get-value-context [context k]
  (if (and (:inspection? context) (secrets/secret-name? k)) (assoc context :secret? true) context))

(defn- entry->node [entry context]
  (if (instance? Map$Entry entry)
    (let [k (.getKey ^Map$Entry entry)]
      (PairNode. ""
                 (->node (if (:unqualified-keys? context) ((if (keyword? k) keyword symbol) (name k)) k)
                         (cond-> context (:secret? context) (dissoc :secret?)))
                 (->node (.getValue ^Map$Entry entry) (get-value-context context k))))
    (->node entry context)))

(defn- get-max-length [x context]
  (let [requested (when (instance? IPersistentCollection x) (:fusee/print-length (meta x)))]
    (cond (nat-int? requested) requested
          ;; The elements of an inspection result are what was requested, so only the budget limits their number.
          (and (:inspection? context) (zero? (long (:depth context))) (nil? *print-length*)) Long/MAX_VALUE
          :else (:max-length context))))

(defn- create-container-node [x open close map? context]
  (let [depth (long (:depth context))
        child-context (assoc context :depth (inc depth))]
    (ContainerNode. open close (boolean map?) (long (get-max-length x context)) (>= depth (long (:max-depth context)))
                    (reify ContainerNode$Source
                      (iterate [_] (iterate-elements x context))
                      (toNode [_ element] (if map? (entry->node element child-context) (->node element child-context)))
                      (getSize [_] (long (get-size x context)))))))

(defn- get-common-namespace
  "Returns the namespace that all keys of `m` have, as in #:a{:b 1}, or nil."
  [m]
  (reduce (fn [common [k]]
            (let [key-namespace (when (qualified-ident? k) (namespace k))]
              (if (and key-namespace (= key-namespace (or common key-namespace))) key-namespace (reduced nil))))
          nil m))

(defn- create-map-node [m context]
  (if-some [common (when (and *print-namespace-maps* (map? m) (not (:inspection? context))) (get-common-namespace m))]
    (create-container-node m (str "#:" common "{") "}" true (assoc context :unqualified-keys? true))
    (create-container-node m "{" "}" true context)))

(defn- create-holder-node
  "Returns a node for `x`, which Clojure would print through `toString`, that shows `elements` instead."
  [x elements context]
  (create-container-node elements (str (objects/get-object-prefix x) "[") "]]" false context))

(defn- read-reference
  "Returns [failed? value-or-throwable] for `x`, which is not pending."
  [^IDeref x]
  (if-some [failure (when (future? x) (FutureFailure/find x))]
    [true failure]
    (try [false (.deref x)] (catch Exception thrown [true thrown]))))

(defn- create-reference-node
  "Returns a node for an atom, a future or another IDeref, in Clojure's notation. It does not wait."
  [^IDeref x context]
  (if (and (:inspection? context) (not (realized/standard-class? (class x))))
    (objects/create-opaque-node x)
    (let [pending? (reflection/pending? x)
          [failed? value] (when-not pending? (read-reference x))
          status (cond (or failed? (and (instance? Agent x) (agent-error x))) :failed, pending? :pending, :else :ready)]
      (create-container-node {:status status :val value} (str (objects/get-object-prefix x) "{") "}]" true context))))

(defn- create-object-node [x context]
  (cond
    (or (instance? Collection x) (.isArray (class x))) (create-holder-node x x context)
    (instance? Optional x) (create-holder-node x (if (.isPresent ^Optional x) [(.get ^Optional x)] []) context)
    (instance? AtomicReference x) (create-holder-node x [(.get ^AtomicReference x)] context)
    (and (instance? Map$Entry x) (realized/standard-class? (class x)))
    (create-container-node (Collections/singletonMap (key x) (val x)) (str (objects/get-object-prefix x) "{") "}]" true context)

    :else (objects/create-to-string-node x context)))

(defn- library-collection? [x]
  (and (or (coll? x) (instance? Collection x) (instance? Map x))
       (not (seq? x))
       (not (realized/standard-class? (class x)))))

(defn- create-core-node
  "Returns a node for `x`, whose print method is clojure.core's."
  [x context]
  (cond
    (record? x) (create-container-node x (str "#" (.getName (class x)) "{") "}" true context)
    (and (:inspection? context) (library-collection? x)) (objects/create-opaque-node x)
    (map? x) (create-map-node x context)
    (and (:inspection? context) (instance? MapEntry x) (secrets/secret-name? (key x)))
    (create-container-node (Collections/singletonMap (key x) (val x)) "[" "]" true context)

    (vector? x) (create-container-node x "[" "]" false context)
    (or (seq? x) (instance? Eduction x)) (create-container-node x "(" ")" false context)
    (or (set? x) (instance? Set x)) (create-container-node x "#{" "}" false context)
    (instance? Map x) (create-map-node x context)
    (instance? List x) (if (instance? RandomAccess x)
                         (create-container-node x "[" "]" false context)
                         (create-container-node x "(" ")" false context))
    (instance? Throwable x) (create-container-node (throwables/->map x (not (:inspection? context))) "#error {" "}" true context)
    (and (instance? IDeref x) (not (var? x))) (create-reference-node x context)
    (instance? TaggedLiteral x) (create-container-node [(:form x)] (str "#" (:tag x) " ") "" false context)
    (methods/object-method? x) (create-object-node x context)
    (objects/huge-number? x) (objects/create-opaque-node x)
    :else (objects/create-print-method-node x (dissoc context :inspection?))))

(defn- dispatch-to-node [x context]
  (cond
    (methods/own-method? x) (objects/create-print-method-node x context)
    (and *print-meta* (coll? x) (seq (meta x)) (< (long (:depth context)) (long (:max-depth context))))
    (PairNode. "^" (->node (meta x) (update context :depth inc)) (create-core-node x context))

    :else (create-core-node x context)))

(defn- secret-text? [x]
  (or (instance? CharSequence x) (bytes? x) (identical? Character/TYPE (.getComponentType (class x)))))

(defn- ->node [x context]
  (cond
    (nil? x) (TextNode/ofToken "nil")
    (or (keyword? x) (instance? Long x) (boolean? x) (and (symbol? x) (nil? (meta x)))) (TextNode/ofToken (str x))
    (and (:secret? context) (secret-text? x)) (.withTag (TextNode/ofToken secrets/marker) :secret)
    (string? x) (TextNode/ofString x)
    (identical? x realized/unrealized) (.withTag (TextNode/ofToken "<unrealized>") :unrealized)
    (:unqualified-keys? context) (recur x (dissoc context :unqualified-keys?))
    ;; One value that fails to print must not hide the rest of an inspection result.
    (:inspection? context) (try (dispatch-to-node x context)
                                (catch RuntimeException _ (objects/create-opaque-node x)))
    (inspection? x) (recur x (assoc context :inspection? true
                                    :max-depth (if *print-level* (:max-depth context) inspection-max-depth)))
    (instance? Task$Handle x) (.withTag ^TextNode (objects/create-print-method-node x context) :task)
    (awaitable/quiescent-task? x) (.withTag ^TextNode (objects/create-opaque-node x) :task)
    :else (dispatch-to-node x context)))

(defn print-value
  "Returns the Printout of `x` in at most `budget` characters. Its tags count what it shows of each of
  :task, :secret, :unrealized and :opaque.

  The default limits are not bound to *print-length* and *print-level*, because realizing a lazy seq
  runs the eval's code, whose own printing they must not affect."
  ^Printout [x budget]
  (Printout. (->node x {:budget budget
                        :depth 0
                        :max-length (or *print-length* default-max-length)
                        :max-depth (min (long (or *print-level* default-max-depth)) (long depth-ceiling))})
             (int budget)))
