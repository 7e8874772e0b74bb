(ns fusee.toolkit.threads
  "A thread dump that is small enough to read, with the threads that matter first."
  (:require [clojure.string :as str]
            [fusee.impl.exceptions :as exceptions]
            [fusee.impl.output :as output]
            [fusee.toolkit.definitions :as definitions]
            [fusee.toolkit.limits :as limits]
            [fusee.toolkit.names :as names])
  (:import (fusee.jvm.inspection ThreadDump ThreadDump$ThreadState)))

(def ^:private cpu-interval-ms 100)
(def ^:private min-busy-percent 5)
(def ^:private max-name-count 5)
(def ^:private max-site-count 6)
(def ^:private min-clojure-site-count 3)

(defn frames->sites
  "Converts stack trace elements to sites, in the way that a failure's are."
  [frames]
  (exceptions/get-trace (doto (Throwable.) (.setStackTrace (into-array StackTraceElement frames)))))

(defn- capture-threads
  "Returns every thread but the calling one."
  []
  (let [own-id (.getId (Thread/currentThread))
        cpu-by-id (ThreadDump/measureCpu cpu-interval-ms)
        convert-frames (memoize frames->sites)]
    (for [^ThreadDump$ThreadState thread (ThreadDump/capture)
          :when (not= own-id (.id thread))]
      {:id (.id thread)
       :name (if (str/blank? (.name thread)) (str "#" (.id thread)) (.name thread))
       :virtual (when (.isVirtual thread) true)
       :state (keyword (str/replace (.toLowerCase (str (.state thread)) java.util.Locale/ROOT) "_" "-"))
       :cpu (get cpu-by-id (.id thread) 0.0)
       :sites (convert-frames (vec (.stack thread)))
       :lock (.lock thread)
       :owner (when-not (== ThreadDump/NO_OWNER (.ownerId thread)) (.ownerId thread))})))

(defn- deadlocked?
  "Returns true if following the owners of locks leads back to this thread."
  [threads-by-id {:keys [id owner]}]
  (loop [current owner, visited #{}]
    (cond
      (or (nil? current) (visited current)) false
      (= current id) true
      :else (recur (:owner (threads-by-id current)) (conj visited current)))))

(defn- application-site? [{:keys [sym]}]
  (not (or (names/jdk-name? sym) (re-find #"^clojure\.(lang\.|(core|core\.protocols|main|java\.io)/)" (str sym)))))

(defn clojure-file?
  "Returns true if a class whose source file is `file-name` was compiled from Clojure."
  [file-name]
  (some? (re-find #"\.clj|^fusee-eval-|^NO_SOURCE" (str file-name))))

(defn- clojure-site? [site]
  (clojure-file? (:file site)))

(defn- abbreviate-stack
  "Keeps the top site, which says how a thread waits, and the nearest application sites, which say why.
  Clojure sites keep their share however many frames of Java libraries are above them."
  [[top & callers :as sites]]
  (let [candidates (->> (cons top (filter application-site? callers)) (partition-by :sym) (map first) rest vec)
        indexes (range (count candidates))
        reserved (take min-clojure-site-count (filter (comp clojure-site? candidates) indexes))
        selected (take (dec (long max-site-count)) (distinct (concat reserved indexes)))]
    (if (empty? sites) [] (into [top] (map candidates) (sort selected)))))

(defn- list-names [threads]
  (mapv :name (take max-name-count (sort-by (juxt #(- (Math/round (double (:cpu %)))) :name) threads))))

(defn- sum-cpu [threads]
  (Math/round (double (transduce (map :cpu) + threads))))

(defn- describe-group [[{:keys [state virtual sites stack lock owner deadlock holds]} :as group] threads-by-id]
  (let [elided-count (- (count sites) (count stack))]
    (definitions/create-sparse-map
     :threads (list-names group)
     :count (when (next group) (count group))
     :state state
     :cpu (when (pos? (long (sum-cpu group))) (sum-cpu group))
     :virtual virtual
     :deadlock deadlock
     :wants (when (or owner (= :blocked state)) lock)
     :owner (when owner (:name (threads-by-id owner) (str "#" owner)))
     :holds holds
     :stack stack
     :elided (when (pos? elided-count) elided-count))))

(def ^:private idle-rank 6)

(defn- rank-group
  "A platform thread that waits in a system call is runnable too, so CPU time decides which are busy."
  ^long [[{:keys [deadlock holds owner state virtual sites]} :as group]]
  (cond deadlock 0
        holds 1
        (or owner (= :blocked state)) 2
        (or (<= (long min-busy-percent) (long (sum-cpu group))) (and virtual (= :runnable state))) 3
        (some #(and (application-site? %) (clojure-site? %)) sites) 4
        (some application-site? sites) 5
        :else idle-rank))

(defn- group-threads
  "Groups the `selected` threads that differ only in name, the most urgent group first.
  `select-sites` chooses the part of a stack that is shown and compared."
  [selected threads-by-id select-sites]
  (let [waiters-by-owner (group-by :owner (vals threads-by-id))]
    (->> selected
         (map #(assoc % :stack (select-sites (:sites %))
                      :deadlock (when (deadlocked? threads-by-id %) true)
                      :holds (some->> (waiters-by-owner (:id %)) (map :lock) distinct vec)))
         (group-by (juxt :state :virtual :stack :owner :holds #(when (:owner %) (:lock %))))
         vals
         (map (fn [group] [[(rank-group group) (- (long (sum-cpu group))) (- (count group)) (:name (first group))] group]))
         (sort-by first)
         (map second))))

(defn- index-threads []
  (let [threads (capture-threads)]
    (when (and (not (ThreadDump/knowsMonitors)) (some #(= :blocked (:state %)) threads))
      (output/print-remark "before JDK 25, naming a monitor and its owner needs the module java.management, which this JVM lacks"))
    (into {} (map (juxt :id identity)) threads)))

(defn threads
  ([]
   (let [threads-by-id (index-threads)
         groups (group-threads (vals threads-by-id) threads-by-id abbreviate-stack)
         [active idle] (split-with #(< (rank-group %) (long idle-rank)) groups)
         idle (apply concat idle)]
     (limits/limit-printing
      (cond-> (mapv #(describe-group % threads-by-id) active)
        (seq idle) (conj {:threads (list-names idle) :count (count idle) :state :in-the-jdk})))))
  ([match]
   (let [matches? (names/create-matcher match)
         threads-by-id (index-threads)
         groups (group-threads (filter (comp matches? :name) (vals threads-by-id)) threads-by-id vec)]
     (when (empty? groups)
       (output/print-remark "no thread matches " (pr-str match) "."
                            (names/format-suggestions (names/suggest-names match (map :name (vals threads-by-id))))))
     (mapv #(describe-group % threads-by-id) groups))))
