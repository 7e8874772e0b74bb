(ns fusee.toolkit.heap
  "What fills the heap, and what holds it."
  (:require [fusee.impl.output :as output]
            [fusee.impl.printer.realized :as realized]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.limits :as limits]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.reference-paths :as paths])
  (:import (clojure.lang Counted IPersistentCollection Keyword Namespace Var)
           (fusee.jvm.evaluation HeapUsage)
           (fusee.jvm.inspection ClassNames HeapAnalysis HeapAnalysis$Holder HeapAnalysis$Report HeapAnalysis$Vars
                                 Inspector ObjectFields ObjectFields$FieldValue)
           (fusee.jvm.support LiveThreads)
           (java.util.function Function)))

(def ^:private max-instance-count 100000)
(def ^:private max-class-count 8)
(def ^:private max-holder-count 20)

;; Measured on G1 with two cores. A census is a full collection and an iteration over the heap.
(def ^:private census-ms-per-object 2.0e-4)
(def ^:private census-ms-per-byte 2.0e-7)
(def ^:private stack-scan-ms-per-thread 0.05)
(def ^:private min-object-bytes 16)

(defn- list-vars ^HeapAnalysis$Vars []
  (let [scratch? #(.startsWith (name (ns-name %)) "fusee.")
        namespaces (group-by scratch? (sort-by ns-name (names/list-namespaces)))]
    (HeapAnalysis$Vars. (into [] (mapcat names/list-interned-vars) (namespaces false))
                        (into [] (mapcat names/list-interned-vars) (namespaces true))
                        (reify Function
                          (apply [_ target] (when (.hasRoot ^Var target) (.getRawRoot ^Var target))))
                        [Var Namespace Keyword])))

(defn- list-related-classes
  "Returns the loaded subclasses of `type`, and the classes of the same name that it replaced when it was reloaded."
  [^Class type]
  (filterv (fn [^Class other] (or (.isAssignableFrom type other) (= (.getName type) (.getName other))))
           (Inspector/listLoadedClasses)))

;;; Instances

(defn- estimate-census-ms ^double [object-count byte-count]
  (+ (* (double object-count) (double census-ms-per-object)) (* (double byte-count) (double census-ms-per-byte))))

(defn- check-census-pause
  "Throws if a census would pause the JVM for longer than `options` allow. The used heap includes
  garbage, which costs little, so a large heap's live objects are counted first."
  [options]
  (let [max-pause-ms (limits/get-max-pause-ms options)
        used-bytes (HeapUsage/getUsedBytes)]
    (when (< max-pause-ms (estimate-census-ms (quot used-bytes (long min-object-bytes)) used-bytes))
      (let [report (HeapAnalysis/countObjects (list-vars))
            object-count (if (.isComplete report) (.objectCount report) (quot used-bytes (long min-object-bytes)))
            estimate-ms (long (Math/ceil (estimate-census-ms object-count (.byteCount report))))]
        (when (< max-pause-ms estimate-ms)
          (names/throw-request-error "instances would pause the JVM for about " estimate-ms " ms (" object-count " live objects), and :max-pause-ms is "
                                     max-pause-ms ". Add the argument {:max-pause-ms " (* 2 estimate-ms) "} to allow it, or use (__r/find-largest-vars)"
                                     " or (__r/find-retainers class), which run beside the host."))))))

(defn- take-census
  "Returns :rows for those of `classes` that have instances, and up to `instance-limit` of the :objects."
  [classes instance-limit options]
  (check-census-pause options)
  (let [classes (object-array classes)
        counts (long-array (alength classes))
        sizes (long-array (alength classes))
        start-nanos (System/nanoTime)
        objects (Inspector/takeCensus classes counts sizes (int instance-limit))
        pause-ms (quot (- (System/nanoTime) start-nanos) 1000000)]
    (output/print-remark (reduce + counts) " live objects in " (reduce + sizes) " bytes, not counting what they refer to;"
                         " the JVM was paused for up to " pause-ms " ms")
    {:objects (filterv some? objects)
     :rows (for [index (range (alength classes))
                 :when (pos? (aget counts index))]
             {:class (symbol (.getTypeName ^Class (aget classes index)))
              :count (aget counts index)
              :bytes (aget sizes index)})}))

(defn- application-row? [row]
  (and (ClassNames/isApplication (str (:class row))) (not (re-find #"^[a-z]+\[" (str (:class row))))))

(defn- list-largest-classes [options]
  (let [rows (sort-by :bytes > (:rows (take-census (Inspector/listLoadedClasses) 0 options)))
        application-rows (filter #(and (application-row? %) (< 1 (long (:count %)))) rows)
        shown (distinct (concat (take max-class-count rows) (take max-class-count application-rows)))]
    (output/print-remark "the largest " (count shown) " of " (count rows) " classes, the application's own among them")
    (vec shown)))

(defn- possibly-lazy?
  "A realized cell counts too, because its rest may be unrealized."
  [object]
  (and (seq? object) (not (counted? object))))

(defn- list-instances [target options]
  (let [{:keys [rows objects]} (take-census (list-related-classes (names/->class target)) max-instance-count options)
        omitted-count (- (long (transduce (map :count) + rows)) (count objects))
        realized (into [] (remove possibly-lazy?) objects)]
    (when (pos? omitted-count)
      (output/print-remark "returning " (count realized) " of them; " omitted-count " left out"))
    (when (< (count realized) (count objects))
      (output/print-remark (- (count objects) (count realized)) " seqs left out: printing them could run the host's lazy code"))
    (limits/mark-inspection realized)))

(defn instances
  ([] (list-largest-classes nil))
  ([target-or-options]
   (if (and (map? target-or-options) (not (record? target-or-options)) (not (sorted? target-or-options))
            (contains? target-or-options :max-pause-ms))
     (list-largest-classes target-or-options)
     (list-instances target-or-options nil)))
  ([target options] (list-instances target options)))

;;; Holders

(defn- scan-stacks?
  "Returns true if `options` allow the pause in which the threads' locals are read."
  [options]
  (let [max-pause-ms (limits/get-max-pause-ms options)
        estimate-ms (long (Math/ceil (* (count (LiveThreads/listAll)) (double stack-scan-ms-per-thread))))]
    (or (<= estimate-ms max-pause-ms)
        (do (output/print-remark "the locals of threads were not searched: that would pause the JVM for about " estimate-ms
                                 " ms, and :max-pause-ms is " max-pause-ms)
            false))))

(defn- print-summary [^HeapAnalysis$Report report]
  (output/print-remark "walked about " (.objectCount report) " objects in " (.byteCount report) " bytes"
                       (when-not (neg? (.pauseMillis report))
                         (str "; the JVM was paused for up to " (.pauseMillis report) " ms to read the threads' locals")))
  (when-not (.isComplete report)
    (output/print-remark "partial: the walk stopped at its memory limit, which is half of the free heap"))
  (when (< (count (.holders report)) (.holderCount report))
    (output/print-remark "returning the first " (count (.holders report)) " of " (.holderCount report) " roots")))

(defn- count-elements
  "Returns the size of a collection or an array, if finding it runs none of the application's code."
  [value]
  (cond (nil? value) nil
        (.isArray (class value)) (java.lang.reflect.Array/getLength value)
        (and (instance? IPersistentCollection value) (instance? Counted value) (realized/standard-class? (class value))) (count value)
        (re-matches #"java\.util\.(ArrayList|ArrayDeque|LinkedList|(Linked|Identity|concurrent\.Concurrent)?HashMap|(Linked)?HashSet|TreeMap|concurrent\.LinkedBlockingQueue)"
                    (.getName (class value))) (count value)))

(defn- describe-largest [^HeapAnalysis$Holder holder]
  (let [{:keys [path value]} (paths/describe-path (.value holder) (.path holder))
        {:keys [sym thread file line jni-global]} (paths/describe-root (.root holder))]
    (definitions/create-sparse-map :sym sym :thread thread :file file :line line :jni-global jni-global
                                   :bytes (.amount holder) :path path
                                   :class (some-> value paths/get-class-symbol) :count (count-elements value))))

(defn find-largest-vars [options]
  (let [report (HeapAnalysis/findLargest (list-vars) (boolean (scan-stacks? options)) max-holder-count)]
    (print-summary report)
    (limits/limit-printing (mapv describe-largest (.holders report)))))

(defn- describe-retainer [by-class? ^HeapAnalysis$Holder holder]
  (definitions/create-sparse-map :root (paths/describe-root (.root holder))
                                 :path (:path (paths/describe-path (.value holder) (.path holder)))
                                 :count (when (and by-class? (pos? (.amount holder))) (.amount holder))))

(defn- names-class? [target]
  (or (class? target) (symbol? target)
      (and (instance? clojure.lang.PersistentArrayMap target) (symbol? (:class target)) (:bytes target))))

(defn find-retainers [target options]
  (when (nil? target)
    (names/throw-request-error "Expected an object, a class or a class's quoted name, but got nil."))
  (let [by-class? (names-class? target)
        stacks? (boolean (scan-stacks? options))
        ^HeapAnalysis$Report report (if by-class?
                                      (HeapAnalysis/findRetainersOfClasses (list-vars) (list-related-classes (names/->class target)) stacks? max-holder-count)
                                      (HeapAnalysis/findRetainersOfObject (list-vars) target stacks? max-holder-count))]
    (print-summary report)
    (when (empty? (.holders report))
      (output/print-remark "no var, static field or thread strongly holds " (if by-class? "an instance" "this object")
                           ". Weak and soft references, class loaders' fields, vars' metadata and eval results are not searched"
                           (when (string? target) ". To name a class, pass a quoted symbol")))
    (limits/limit-printing (mapv #(describe-retainer by-class? %) (.holders report)))))

;;; Fields

(defn inspect-object [object]
  (when (or (nil? object) (.isArray (class object)))
    (names/throw-request-error "Expected an object that has fields, but got " (if object "an array. (vec array) has its elements." "nil.")))
  (let [fields (if (class? object) (ObjectFields/readStaticFields object) (ObjectFields/readInstanceFields object))
        add-field (fn [entries ^ObjectFields$FieldValue field]
                    (let [field-name (paths/get-field-name object (.field field))
                          hidden? (some #(= (keyword field-name) (first %)) entries)]
                      ;; A subclass's field hides its superclass's field of the same name.
                      (if (and (fn? object) (= "__methodImplCache" field-name))
                        entries
                        (conj entries [(keyword (when hidden? (.getName (.declaringClass (.field field)))) field-name) (.value field)]))))
        entries (reduce add-field [] fields)]
    (when (empty? entries)
      (output/print-remark (cond (class? object) "the class has no static fields, or has not been initialized"
                                 (fn? object) "the function captured no locals"
                                 :else "the object has no fields")))
    (limits/mark-inspection (apply array-map (apply concat entries)))))
