(ns trees
  "Builds a random tree of tasks, cancels parts of it in a random order, and checks what is left."
  (:require [fusee.task :as q]))

(def finally-count (atom 0))

(defn- build-tree [{:keys [tasks counters evaluations] :as context} seed depth]
  (let [random (java.util.SplittableRandom. seed)
        seeds (vec (repeatedly 3 #(.nextLong random)))
        child #(build-tree context (seeds %) (dec depth))
        millis (.nextInt random 3)
        task (if (zero? depth)
               (case (.nextInt random 6)
                 0 (q/q 1)
                 1 (q/sleep millis 2)
                 2 (q/task (throw (ex-info "leaf" {})))
                 3 (q/task (Thread/sleep 600000))
                 4 (q/sleep 600000)
                 5 (q/then (evaluations (mod millis 2)) identity))
               (case (.nextInt random 12)
                 0 (q/task [(child 0) {:k (child 1)}])
                 1 (q/task (child 0) @(child 1))
                 2 (q/then (child 0) (child 1) (fn [_ _] (child 2)))
                 3 (q/catch (child 0) (fn [_] (child 1)))
                 4 (q/race (child 0) (child 1) (evaluations 0))
                 5 (q/any-of (child 0) (child 1))
                 6 (q/timeout (child 0) millis :late)
                 7 (q/qfor [index (range 3)] (child index))
                 8 (let [gate (q/gate 1)] (q/qfor [index (range 2)] (q/gate-task gate (child index))))
                 (let [counter (atom 0)
                       task (q/finally (child 0) (fn [_ _ _] (swap! counter inc) (swap! finally-count inc)))]
                   (swap! counters conj counter)
                   task)))]
    (swap! tasks conj task)
    task))

(defn- wait-until [condition]
  (let [deadline (+ (System/currentTimeMillis) 30000)]
    (loop []
      (or (condition) (and (< (System/currentTimeMillis) deadline) (do (Thread/sleep 1) (recur)))))))

(defn find-violation [seed evaluations]
  (let [context {:tasks (atom []) :counters (atom []) :evaluations evaluations}
        random (java.util.Random. seed)
        root (q/task (build-tree context seed 4))]
    @(q/await root (.nextInt random 6))
    (doseq [task (doto (java.util.ArrayList. @(:tasks context)) (java.util.Collections/shuffle random))
            :when (zero? (.nextInt random 4))]
      (q/cancel task))
    (q/cancel root)
    (cond (not (wait-until #(every? realized? @(:tasks context)))) [seed :unsettled]
          (not (wait-until #(every? (comp pos? deref) @(:counters context)))) [seed :finally-missed]
          (some #(< 1 @%) @(:counters context)) [seed :finally-repeated]
          (some realized? evaluations) [seed :eval-cancelled])))
