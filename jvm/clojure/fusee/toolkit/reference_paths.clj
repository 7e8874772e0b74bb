(ns fusee.toolkit.reference-paths
  "Translates the field references of a heap path into the program's terms: keys, indexes and locals."
  (:require [clojure.string :as str]
            [fusee.toolkit.threads :as threads])
  (:import (clojure.lang AFunction Compiler IDeref IRecord PersistentArrayMap PersistentVector PersistentVector$Node Var)
           (fusee.jvm.inspection HeapAnalysis$Step HeapRoot$LiveThread HeapRoot$StackLocal HeapRoot$StaticField
                                 HeapRoot$Var Inspector ObjectFields ObjectFields$Field ObjectFields$FieldValue)
           (java.util ArrayList IdentityHashMap Map$Entry)
           (java.util.concurrent.atomic AtomicReference)))

(def ^:private max-key-length 60)
(def ^:private max-step-count 12)
(def ^:private vector-node-width 32)

(defn get-class-symbol [object]
  (symbol (.getTypeName (class object))))

(defn get-field-name
  "Returns the name that source code has for `field` of `object`."
  [object ^ObjectFields$Field field]
  (let [clojure? (threads/clojure-file? (Inspector/getSourceFile (.declaringClass field)))]
    (if (and (or clojure? (instance? AFunction object)) (not (str/starts-with? (.name field) "__")))
      (Compiler/demunge (.name field))
      (.name field))))

(defn- get-field-symbol [^Class declaring-class field-name]
  (symbol (.getName declaring-class) field-name))

(defn describe-root
  "Returns a map that names a HeapRoot. It has :sym unless the root is a thread or a JNI reference."
  [root]
  (condp instance? root
    HeapRoot$Var {:sym (symbol ^Var (.var ^HeapRoot$Var root))}
    HeapRoot$StaticField {:sym (get-field-symbol (.declaringClass ^HeapRoot$StaticField root) (.name ^HeapRoot$StaticField root))}
    HeapRoot$LiveThread {:thread (.getName (.thread ^HeapRoot$LiveThread root))}
    HeapRoot$StackLocal (assoc (first (threads/frames->sites [(.frame ^HeapRoot$StackLocal root)]))
                               :thread (.getName (.thread ^HeapRoot$StackLocal root)))
    {:jni-global true}))

(defn- describe-key
  "A key that is not a short scalar is named by its class: the key itself would keep the leak alive."
  [key]
  (cond (string? key) {:key (if (< (long max-key-length) (count key)) (str (subs key 0 max-key-length) "…") key)}
        (or (nil? key) (ident? key) (boolean? key) (int? key) (float? key) (char? key) (uuid? key)) {:key key}
        :else {:key-class (get-class-symbol key)}))

(defn- collection-internal?
  "Returns true if the fields of `object` are an implementation detail of Clojure or of the JDK's collections."
  [object]
  (some? (re-find #"^(clojure\.lang\.|java\.util\.|java\.lang\.ThreadLocal\$)" (.getName (class object)))))

(defn- get-entry-key [entry]
  (if (instance? Map$Entry entry)
    (.getKey ^Map$Entry entry)
    (some (fn [^ObjectFields$FieldValue field] (when (= "key" (.name (.field field))) (.value field)))
          (ObjectFields/readInstanceFields entry))))

(defn- describe-internal-field [^HeapAnalysis$Step step field-name]
  (let [holder (.holder step)
        class-name (.getName (class holder))]
    (cond
      (= "java.lang.ThreadLocal$ThreadLocalMap$Entry" class-name) {:thread-local (some-> (.threadLocalRoot step) describe-root :sym)}
      (#{"_meta" "watches" "validator"} field-name) {:field (get-field-symbol (class holder) field-name)}
      (or (instance? IDeref holder) (= "clojure.lang.Ref$TVal" class-name)) (when-not (= "tvals" field-name) {:deref (get-class-symbol holder)})
      (instance? AtomicReference holder) nil
      (and (#{"value" "val" "_val"} field-name) (re-find #"Map" class-name)) (describe-key (get-entry-key holder))
      (#{"key" "_key" "_first" "item"} field-name) {:element (get-class-symbol (.value step))})))

(defn- describe-field [^HeapAnalysis$Step step]
  (let [holder (.holder step)
        field-name (get-field-name holder (.field step))]
    (cond
      (collection-internal? holder) (describe-internal-field step field-name)
      (instance? AFunction holder) (let [type (class holder)
                                         frame (StackTraceElement. (.getName type) "invoke" (Inspector/getSourceFile type) -1)]
                                     {:local (symbol field-name) :sym (:sym (first (threads/frames->sites [frame])))})
      (instance? IRecord holder) (when-not (= "__extmap" field-name) {:key (keyword field-name)})
      (and (instance? Thread holder) (re-find #"(?i)threadLocals|^holder$" field-name)) nil
      :else {:field (get-field-symbol (.declaringClass (.field step)) field-name)})))

(defn- get-vector-index
  "`steps` lead to an element of a persistent vector, the last step first."
  [[^HeapAnalysis$Step element & ancestors :as steps]]
  (let [owner (.holder ^HeapAnalysis$Step (first ancestors))]
    (if (instance? PersistentVector owner)
      (+ (- (count owner) (alength ^objects (.holder element))) (.index element))
      (->> steps
           (take-while (fn [^HeapAnalysis$Step step] (and (.holder step) (not (instance? PersistentVector (.holder step))))))
           (remove (fn [^HeapAnalysis$Step step] (.field step)))
           reverse
           (reduce (fn [index ^HeapAnalysis$Step step] (+ (* (long index) (long vector-node-width)) (.index step))) 0)))))

(defn- describe-element
  "`steps` lead to an element of an array, the last step first."
  [[^HeapAnalysis$Step step ^HeapAnalysis$Step previous :as steps]]
  (let [^objects array (.holder step)
        index (.index step)
        owner (some-> previous .holder)
        owner-name (some-> owner class .getName)]
    (cond
      (or (instance? PersistentArrayMap owner) (instance? IdentityHashMap owner)
          (#{"clojure.lang.PersistentHashMap$BitmapIndexedNode" "clojure.lang.PersistentHashMap$HashCollisionNode"} owner-name))
      (cond (even? index) {:element (get-class-symbol (.value step))}
            ;; In a hash map's node, a nil key marks a child node.
            (or (some? (aget array (dec index))) (instance? PersistentArrayMap owner)) (describe-key (aget array (dec index))))

      (or (instance? PersistentVector owner) (instance? PersistentVector$Node owner))
      (when-not (instance? PersistentVector$Node (.value step)) {:index (get-vector-index steps)})

      (or (nil? owner) (instance? ArrayList owner) (not (collection-internal? owner))) {:index index}
      (not (re-find #"Map|Hashtable" owner-name)) {:element (get-class-symbol (.value step))})))

(defn- collapse-repetitions [steps]
  (for [run (partition-by identity steps)]
    (cond-> (first run) (next run) (assoc :times (count run)))))

(defn- abbreviate-path [steps]
  (let [half (quot (long max-step-count) 2)]
    (if (<= (count steps) (inc (long max-step-count)))
      (vec steps)
      (vec (concat (take half steps) [{:omitted true}] (take-last half steps))))))

(defn describe-path
  "Returns {:path :value} for the HeapAnalysis steps that start at `root-value`. :value is the object
  that :path names, which skips any internal nodes that the last steps lead to."
  [root-value steps]
  (let [described (for [[^HeapAnalysis$Step step :as prefix] (rest (reductions conj () steps))
                        :let [description (cond (nil? (.holder step)) {:omitted true}
                                                (.field step) (describe-field step)
                                                :else (describe-element prefix))]
                        :when description]
                    [description (.value step)])
        value (if (seq described) (second (last described)) root-value)]
    {:path (abbreviate-path (collapse-repetitions (map first described)))
     ;; An atom's state is an AtomicReference.
     :value (if (instance? AtomicReference value) (.get ^AtomicReference value) value)}))
