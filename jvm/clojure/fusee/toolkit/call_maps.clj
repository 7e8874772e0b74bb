(ns fusee.toolkit.call-maps
  "Presents the records of a watch as the maps that `calls` returns and that a :when predicate gets."
  (:require [fusee.impl.exceptions :as exceptions]
            [fusee.impl.reflection :as reflection])
  (:import (clojure.lang ArraySeq ChunkedCons Compiler Cons Cycle IMapIterable IObj IRecord ISeq IType Iterate
                         LazilyPersistentVector LazySeq LongRange PersistentArrayMap PersistentHashMap PersistentVector
                         Range Repeat)
           (fusee.jvm.instrumentation Call Call$State HeldValues HeldValues$SeqInspector Observation)
           (java.util Date Iterator Map)))

(def collected
  "Stands for a value that the garbage collector has taken."
  :fusee/collected)

(defn- may-grow?
  "Returns true if holding `value` could retain cells that the host realizes later, or more than
  `max-cell-count` of them. Realizes nothing."
  [value ^long max-cell-count]
  (loop [cell value, remaining max-cell-count]
    (cond
      (not (instance? ISeq cell)) false
      (neg? remaining) true
      (instance? LazySeq cell) (or (reflection/pending? cell) (recur (reflection/get-realized-result cell) (dec remaining)))
      (instance? Cons cell) (recur (.more ^Cons cell) (dec remaining))
      (instance? ChunkedCons cell) (recur (.chunkedMore ^ChunkedCons cell) (dec remaining))
      ;; The rest arguments of a variadic function.
      (instance? ArraySeq cell) (or (may-grow? (.first ^ArraySeq cell) (quot remaining 2))
                                    (and (<= (.count ^ArraySeq cell) remaining) (recur (.next ^ArraySeq cell) (dec remaining))))
      (instance? LongRange cell) (< (* 32 remaining) (.count ^LongRange cell))
      :else (or (instance? Iterate cell) (instance? Cycle cell) (instance? Repeat cell) (instance? Range cell)))))

(defn- contains-growing-seq?
  "Returns true if `value` may grow, or is a map, record or vector with such a value among its first
  `width` elements. Each level of nesting gets a quarter of the width."
  [value ^long max-cell-count ^long width]
  (if (instance? ISeq value)
    (may-grow? value max-cell-count)
    (when-some [^Iterator elements (when (pos? width)
                                     (cond (or (instance? PersistentArrayMap value) (instance? PersistentHashMap value))
                                           (.valIterator ^IMapIterable value)

                                           (instance? PersistentVector value) (.iterator ^PersistentVector value)
                                           (instance? IRecord value) (.iterator (.values ^Map value))))]
      (loop [remaining width]
        (and (pos? remaining)
             (.hasNext elements)
             (or (contains-growing-seq? (.next elements) max-cell-count (quot width 4)) (recur (dec remaining))))))))

(def seq-inspector
  (reify HeldValues$SeqInspector
    (mayGrow [_ value max-cell-count]
      (try (boolean (contains-growing-seq? value max-cell-count 32))
           ;; A range that is too long to count throws.
           (catch ArithmeticException _ true)))))

(defn- get-held [held]
  (HeldValues/get held collected))

(defn- get-held-vector [^objects held]
  (let [values (aclone held)]
    (dotimes [index (alength values)]
      (aset values index (get-held (aget values index))))
    (LazilyPersistentVector/createOwning values)))

(defn- spread-rest-arguments [arguments]
  (let [more (peek arguments)]
    (cond (identical? collected more) arguments
          (may-grow? more 64) (reduce #(cons %2 %1) more (rseq (pop arguments)))
          :else (into (pop arguments) more))))

(defn- get-arguments [^Call call style]
  (let [arguments (get-held-vector (.-arguments call))]
    (case style
      :variadic (spread-rest-arguments arguments)
      :protocol (into [(get-held (.-receiver call))] arguments)
      arguments)))

(defn- get-milliseconds [^Call call]
  (/ (double (quot (.-durationNanos call) 1000)) 1000.0))

(declare create-callee-map)

(defn- add-details
  "Adds the keys that most calls lack."
  [call-map ^Call call style]
  (cond-> call-map
    (and (identical? :method style) (some? (.-receiver call))) (assoc :this (get-held (.-receiver call)))
    (pos? (alength (.-caught call))) (assoc :caught (get-held-vector (.-caught call)))
    (pos? (.-omittedCaughtCount call)) (assoc :omitted-caught (.-omittedCaughtCount call))
    (pos? (alength (.-callees call))) (assoc :calls (into [] (comp (remove nil?) (map create-callee-map)) (.-callees call)))
    (pos? (.-omittedCalleeCount call)) (assoc :omitted-calls (.-omittedCalleeCount call))))

(defn- add-outcome [call-map ^Call call]
  (if-some [state (.-state call)]
    (assoc call-map (if (identical? Call$State/THREW state) :error :value) (get-held (.-outcome call)) :ms (get-milliseconds call))
    call-map))

(defn- add-origin
  "Adds the metadata that `replay-call` and the printer read."
  [call-map probe]
  (with-meta call-map {::probe probe :fusee/inspection true}))

(defn- create-callee-map [^Call call]
  (let [{:keys [sym style] :as probe} (.-label (.-subscription call))]
    (-> {:sym sym :args (get-arguments call style)} (add-outcome call) (add-details call style) (add-origin probe))))

(defn- get-local-symbol
  "Returns the symbol for a local's name in bytecode, or nil for a local that a macro generated."
  [local-name]
  (if-some [[_ position] (re-matches #"(?:p(\d+)|rest)__\d+_SHARP_" local-name)]
    (symbol (str "%" (or position "&")))
    (when-not (re-find #"__\d+|^(seq|chunk|count|i)_\d+$" local-name)
      (symbol (Compiler/demunge local-name)))))

(defn- get-locals [^Observation observation]
  (let [type (.getDeclaringClass (.-method (.-subscription observation)))
        clojure? (some #(.isAssignableFrom ^Class % type) [IObj IType])]
    (into {}
          (keep (fn [[local-name held]]
                  (when-some [sym (if clojure? (get-local-symbol local-name) (symbol local-name))]
                    [sym (get-held held)])))
          (partition 2 (.-locals observation)))))

(defn- get-stack
  "Returns the callers of the observed method as sites, the innermost first."
  [^Observation observation style]
  (let [frames (.getStack observation)
        constructor? #(= "<init>" (.getMethodName ^StackTraceElement %))
        caller-frames (if (identical? :throwable style) (drop-while constructor? frames) frames)
        sites (exceptions/get-trace (doto (Throwable.) (.setStackTrace (into-array StackTraceElement caller-frames))))]
    (if (identical? :throwable style) sites (vec (rest sites)))))

(defn- create-base-map [^Observation observation]
  (let [call (.-call observation)
        style (when call (:style (.-label (.-subscription call))))
        thread (.-threadName observation)
        at (Date. (.-epochMillis observation))]
    (cond
      (nil? call) {:thread thread :at at}
      (identical? :throwable style) {:error (get-held (.-receiver call)) :args (get-arguments call style) :thread thread :at at}
      ;; A literal is much quicker to build, and a predicate pays for that on every call.
      (identical? Call$State/RETURNED (.-state call))
      (add-details {:args (get-arguments call style) :value (get-held (.-outcome call)) :ms (get-milliseconds call) :thread thread :at at}
                   call style)
      :else (-> {:args (get-arguments call style)} (add-outcome call) (assoc :thread thread :at at) (add-details call style)))))

(defn- get-probe [^Observation observation]
  (.-label (if-some [call (.-call observation)] (.-subscription call) (.-subscription observation))))

(defn create-predicate-argument
  "Returns the call map of `observation`, on the thread that made it. Its :stack is captured only if it is read."
  [^Observation observation stack?]
  (cond-> (create-base-map observation)
    (.-locals observation) (assoc :locals (get-locals observation))
    stack? (assoc :stack (lazy-seq (get-stack observation (:style (get-probe observation)))))))

(defn create-call-map
  "Returns the call map of a recorded `observation`."
  [^Observation observation stack?]
  (cond-> (add-origin (create-predicate-argument observation false) (get-probe observation))
    stack? (assoc :stack (get-stack observation (:style (get-probe observation))))
    (pos? (.-omittedFrameCount observation)) (assoc :omitted-frames (.-omittedFrameCount observation))))

(defn get-call-origin
  "Returns {:sym :method :style} of the function or method that `call-map` records, or nil."
  [call-map]
  (::probe (meta call-map)))
