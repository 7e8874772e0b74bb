(ns fusee.impl.loader
  "Makes each load on an evaluation's thread atomic. Clojure marks a lib as loaded at its `ns` form,
  so a cancel would leave it marked but incomplete, and a parallel `require` would return early.
  Here the mark is published when the file has loaded, and each path has one loading thread."
  (:require [clojure.set :as set]
            [clojure.string :as string]
            [fusee.impl.load-history :as load-history])
  (:import (clojure.lang RT)
           (fusee.jvm.evaluation Evaluation)
           (fusee.jvm.support HostChanges)
           (fusee.jvm.task Failures StopError TaskContext)
           (java.util.concurrent ConcurrentHashMap TimeUnit)
           (java.util.concurrent.locks ReentrantLock)))

(defrecord PathLock [^Thread owner ^ReentrantLock mutex])

(defonce ^:private ^ConcurrentHashMap locks-by-path (ConcurrentHashMap.))
(defonce ^:private ^ConcurrentHashMap awaited-locks-by-thread (ConcurrentHashMap.))

(def ^:private deadlock-check-ms 100)

(defn- deadlock?
  "Whether waiting for `lock` would wait, through any chain of owners, for the calling thread.
  `requiring-resolve` holds RT/REQUIRE_LOCK while it loads, so that monitor can close a cycle."
  [lock]
  (let [owners (->> (iterate #(some->> % (.get awaited-locks-by-thread) :owner) (:owner lock))
                    (take (inc (.size awaited-locks-by-thread)))
                    (take-while some?))]
    (or (some #{(Thread/currentThread)} owners)
        (and (Thread/holdsLock RT/REQUIRE_LOCK)
             (= Thread$State/BLOCKED (.getState ^Thread (last owners)))))))

(defn- acquire-lock!
  "Waits, interruptibly, until `lock` is the lock of `path`, or until waiting would deadlock."
  [path lock]
  (try (loop []
         (when-some [other (.putIfAbsent locks-by-path path lock)]
           (.put awaited-locks-by-thread (Thread/currentThread) other)
           (when-not (deadlock? other)
             (let [^ReentrantLock mutex (:mutex other)]
               (when (.tryLock mutex (long deadlock-check-ms) TimeUnit/MILLISECONDS)
                 (.unlock mutex)))
             (recur))))
       (finally (.remove awaited-locks-by-thread (Thread/currentThread)))))

(defn- call-with-path-lock [path f]
  (let [mutex (doto (ReentrantLock.) .lock)
        lock (->PathLock (Thread/currentThread) mutex)]
    (try (acquire-lock! path lock)
         (f)
         (finally (.remove locks-by-path path lock)
                  (.unlock mutex)))))

(defn- get-lib-path [lib]
  (str "/" (-> (name lib) (.replace \- \_) (.replace \. \/))))

(defn- get-visible-libs
  "The ref of loaded libs that the calling thread sees."
  []
  @#'clojure.core/*loaded-libs*)

(defn- get-published-libs
  "The ref that other threads see in place of the ref `libs`."
  [libs]
  (::published (meta libs) libs))

(defn- update-libs! [libs added removed]
  (dosync (doseq [target (distinct [libs (get-published-libs libs)])]
            (commute target #(reduce disj (into % added) removed)))))

(defn- publish-changes! [libs before after]
  (let [added (set/difference after before)
        any-removed? (not= (count after) (+ (count before) (count added)))]
    (update-libs! libs added (when any-removed? (set/difference before after)))))

(defn- cancelled? [thrown]
  (if-some [execution (TaskContext/findExecution)] (.-isStopping execution) (Failures/isCancellation thrown)))

(defn- call-atomically
  "Calls `load!`, and publishes its changes to the loaded libs only if it returns. If a cancel ends
  a reload, the lib that `(find-lib loaded-libs)` returns is no longer marked as loaded."
  [find-lib load!]
  (let [outer (get-visible-libs)
        before @outer
        pending (ref before :meta {::published (get-published-libs outer)})]
    (with-bindings {#'clojure.core/*loaded-libs* pending}
      (try (let [result (load!)]
             (publish-changes! outer before @pending)
             result)
           (catch Throwable thrown
             (when-some [lib (when (cancelled? thrown) (find-lib before))]
               (update-libs! outer [] [lib]))
             (throw thrown))
           ;; A future that the file started shares this binding, and outlives it.
           (finally (var-set #'clojure.core/*loaded-libs* (get-published-libs outer)))))))

(defn- call-removing-new-namespace
  "Calls `load!`. If a cancel ends it, removes the namespace that the load of `path` created."
  [path load!]
  (let [lib (symbol (-> path (string/replace-first "/" "") (string/replace \/ \.) (string/replace \_ \-)))
        existed? (find-ns lib)]
    (try (load!)
         (catch Throwable thrown
           (when (and (not existed?) (cancelled? thrown)) (remove-ns lib))
           (throw thrown)))))

(defn- load-path [original path]
  (let [libs (get-visible-libs)
        before @libs
        find-lib (fn [candidates] (some #(when (= path (get-lib-path %)) %) candidates))]
    (try (call-with-path-lock
          (if (string/starts-with? path "/") path [(ns-name *ns*) path])
          (fn []
            ;; Another thread may have loaded the lib since this one found it missing.
            (when-not (find-lib (remove before @(get-published-libs libs)))
              (call-removing-new-namespace path (fn [] (call-atomically find-lib #(original path)))))))
         (catch Exception thrown
           ;; After an Exception, `require` removes the namespace, which another thread may now be loading.
           (throw (if (cancelled? thrown) (StopError.) thrown))))))

(defn- wrap-load [original]
  (let [load-and-record (fn [path] (load-history/record-resource-load path #(original path)))]
    (fn [& paths]
      (run! (if (Evaluation/getCurrent) #(load-path load-and-record %) load-and-record) paths))))

(defn call-as-load
  "Calls `load!`, which loads the source file at the path `file`, and returns its value. The libs
  that it defines are marked as loaded only if it returns. `require` and `load-file` do this already."
  [file load!]
  (let [stem (str "/" (string/replace (str file) #"\.cljc?$" ""))]
    (if (Evaluation/getCurrent)
      (call-atomically (fn [libs] (last (sort-by (comp count name) (filter #(string/ends-with? stem (get-lib-path %)) libs))))
                       load!)
      (load!))))

(defn- wrap-load-file [original]
  (fn [file] (call-as-load file (fn [] (load-history/record-file-load file #(original file))))))

(defonce ^:private wrapped-vars (atom {}))

(defn- uninstall!
  "Restores each wrapped function, unless other code has since replaced its wrapper."
  []
  (doseq [[target {:keys [original wrapper]}] (first (reset-vals! wrapped-vars {}))]
    (alter-var-root target #(if (identical? % wrapper) original %))))

(defn install!
  "Wraps `load` and `load-file`, if they are not wrapped yet. The host's loads are only recorded."
  []
  (when (empty? @wrapped-vars)
    (locking wrapped-vars
      (when (empty? @wrapped-vars)
        (HostChanges/register "the wrappers of load and load-file" uninstall!)
        (reset! wrapped-vars
                (into {} (for [[target wrap] {#'load wrap-load #'load-file wrap-load-file}
                               :let [original @target]]
                           [target {:original original :wrapper (alter-var-root target wrap)}])))))))
