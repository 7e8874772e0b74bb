(ns fusee.toolkit.profiling
  "CPU, allocation and lock profiles, and their flame graphs."
  (:require [clojure.string :as str]
            [fusee.impl.natives :as natives]
            [fusee.impl.output :as output]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.function-classes :as function-classes]
            [fusee.toolkit.limits :as limits]
            [fusee.toolkit.names :as names])
  (:import (clojure.lang Var)
           (fusee.jvm.profiling ProfileKind Profiler Profiler$Result)
           (java.io File)
           (java.nio.file Files Path)
           (java.nio.file.attribute FileAttribute)
           (java.time Duration)
           (java.util Map)))

(def ^:private min-reliable-sample-count 30)

(def ^:private max-unannounced-duration-ms
  "A longer duration may be the value of a call that was meant to be profiled."
  10000)

(def ^:private function-hint "To profile a call, wrap it in a function: #(f x).")

(def ^:private kinds
  {:cpu {:java-kind ProfileKind/CPU :title "CPU" :unit "samples"
         :empty-reason "no profiled thread ran Java code. Time that is spent waiting or in native code is not sampled; (__r/threads) shows it"}
   :allocations {:java-kind ProfileKind/ALLOCATIONS :title "Allocations" :unit "bytes" :total-key :bytes :detail-key :class
                 :empty-reason "too little was allocated: a thread is sampled about once a megabyte at most"}
   :locks {:java-kind ProfileKind/LOCKS :title "Lock waits" :unit "microseconds" :total-key :blocked-us :detail-key :lock
           :empty-reason "no thread waited 0.1 ms or longer for a monitor, a lock or a semaphore"}})

(defn- describe-type [value]
  (if (nil? value) "nil" (str "a " (.getName (class value)))))

(defn- parse-duration-ms ^long [duration]
  (let [millis (if (instance? Duration duration) (.toMillis ^Duration duration) duration)]
    (when-not (integer? millis)
      (names/throw-request-error "Expected an integer number of milliseconds, such as 5000, or a function of no arguments, but got "
                                 (describe-type duration) ". " function-hint))
    (when-not (<= 1.0 (double millis) (double Profiler/MAX_DURATION_MILLIS))
      (names/throw-request-error "The duration must be from 1 to " Profiler/MAX_DURATION_MILLIS " ms, but was " millis ". " function-hint))
    (when (< (long max-unannounced-duration-ms) (long millis))
      (output/print-remark "profiling the whole JVM for " millis " ms. " function-hint))
    (long millis)))

(defn- list-current-classes
  "Returns the classes of the functions that vars hold. A redefinition leaves several classes of one name."
  []
  (into [] (comp (mapcat names/list-interned-vars)
                 (map #(.getRawRoot ^Var %))
                 (filter fn?)
                 (map (comp class function-classes/unwrap-function)))
        (names/list-namespaces)))

(defn- record-profile ^Profiler$Result [java-kind duration-or-function]
  (let [function (when (or (fn? duration-or-function) (var? duration-or-function)) duration-or-function)
        duration-ms (long (if function 0 (parse-duration-ms duration-or-function)))
        profiler (Profiler. java-kind function (list-current-classes))]
    (try (.start profiler)
         (if function (function) (Thread/sleep duration-ms))
         (.finish profiler)
         (finally (.close profiler)))))

(defn- create-map
  "Like `definitions/create-sparse-map`, and also without the entries whose key is nil."
  [& keys-and-values]
  (apply definitions/create-sparse-map (apply concat (filter first (partition 2 keys-and-values)))))

(defn- convert-row [detail-key ^Map row]
  (create-map :sym (symbol (.get row "sym")) :file (.get row "file") :line (.get row "line")
              :self (.get row "self") :total (.get row "total")
              detail-key (some-> (.get row "detail") symbol)
              :library (when (.get row "library") true)))

(defn- convert-stack [detail-key symbols ^Map stack]
  (create-map :weight (.get stack "weight")
              detail-key (some-> (.get stack "detail") symbol)
              :frames (mapv symbols (.get stack "frames"))))

(defn profile
  "Records a profile of `kind`, which is :cpu, :allocations or :locks."
  [kind duration-or-function]
  (let [{:keys [java-kind total-key detail-key empty-reason]} (kinds kind)
        result (record-profile java-kind duration-or-function)
        ^Map aggregate (.profile result)
        symbols (mapv symbol (.get aggregate "symbols"))]
    (run! output/print-remark (.remarks result))
    (cond (zero? (.sampleCount result)) (output/print-remark "no samples in " (.durationMillis result) " ms: " empty-reason)
          (and (not= :locks kind) (< (.sampleCount result) (long min-reliable-sample-count)))
          (output/print-remark "only " (.sampleCount result) " samples, so the percentages are rough; profile for longer"))
    (create-map :top (limits/limit-printing (mapv #(convert-row detail-key %) (.get aggregate "top")))
                :samples (.sampleCount result)
                total-key (.get aggregate "weight")
                :ms (.durationMillis result)
                :kind kind
                :stacks (with-meta (mapv #(convert-stack detail-key symbols %) (.get aggregate "stacks"))
                                   {:fusee/print-length 0}))))

;;; Flame graphs

(defn- check-profile [profile]
  (when-not (and (map? profile) (kinds (:kind profile)) (sequential? (:stacks profile)))
    (names/throw-request-error "Expected the result of profile-cpu, profile-allocations or profile-locks, but got " (describe-type profile)
                               (when (map? profile) " without :kind and :stacks") "."))
  (when (empty? (:stacks profile))
    (names/throw-request-error "The profile has no stacks, so there is nothing to draw.")))

(defn- list-stacks
  "The allocated or locked class is drawn as the top frame."
  [{:keys [kind stacks]}]
  (for [stack stacks]
    {:weight (:weight stack)
     :frames (if-some [detail (get stack (:detail-key (kinds kind)))] (conj (vec (:frames stack)) detail) (:frames stack))}))

(defn- resolve-output-path
  "Requiring the extension keeps a mistaken `path` from overwriting one of the host's files."
  [path]
  (cond (nil? path) (str (Files/createTempFile "fusee-flame-graph-" ".svg" (make-array FileAttribute 0)))
        (not (or (string? path) (instance? File path) (instance? Path path))) (names/throw-request-error "Expected a path, but got " (describe-type path) ".")
        (str/ends-with? (str/lower-case (str path)) ".svg") (.getAbsolutePath (File. (str path)))
        :else (names/throw-request-error "The path must end in .svg, but was " (pr-str (str path)) ".")))

(defn- write-svg [baseline profile path]
  (check-profile profile)
  (when (and baseline (not= (:kind baseline) (:kind profile)))
    (names/throw-request-error "Both profiles must be of one kind, but were " (:kind baseline) " and " (:kind profile) "."))
  (let [output-path (resolve-output-path path)]
    (natives/query {:write-flame-graph (assoc (select-keys (kinds (:kind profile)) [:title :unit])
                                              :path output-path
                                              :stacks (list-stacks profile)
                                              :baseline (some-> baseline list-stacks))})
    output-path))

(defn write-flame-graph
  ([profile] (write-svg nil profile nil))
  ([profile path-or-profile]
   (if (map? path-or-profile)
     (write-flame-graph profile path-or-profile nil)
     (write-svg nil profile path-or-profile)))
  ([baseline profile path]
   (check-profile baseline)
   (write-svg baseline profile path)))
