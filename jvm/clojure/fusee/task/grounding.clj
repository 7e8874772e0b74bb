(ns fusee.task.grounding
  "Finds the tasks in a value, and builds the value in which their results replace them."
  (:require [fusee.impl.awaitable :as awaitable]
            [fusee.impl.reflection :as reflection]
            [fusee.task.foreign :as foreign])
  (:import (clojure.lang ArraySeq ChunkedCons Cons LazySeq MapEntry Repeat)
           (fusee.jvm.evaluation Evaluation)
           (fusee.jvm.task Task Task$Handle TaskOperations)
           (java.util ArrayList IdentityHashMap)))

(def ^:private max-depth
  "The search is recursive, so this limit prevents a stack overflow."
  500)

(def ^:private max-printed-elements
  "More elements than the print budget can hold."
  6000)

(deftype Search [^ArrayList tasks ^IdentityHashMap task-free ^longs budget realize-seqs?])

(defn- decrement-budget! [^Search search]
  (let [^longs budget (.-budget search)]
    (>= (aset budget 0 (dec (aget budget 0))) 0)))

(defn- get-task ^Task [x]
  (if (instance? Task$Handle x) (.getTask ^Task$Handle x) (foreign/follow x)))

(declare plan-value)

(defn- plan-map [m ^Search search depth]
  (let [parts (reduce (fn [parts [k v]]
                        (if (decrement-budget! search)
                          (let [key-plan (plan-value k search depth), value-plan (plan-value v search depth)]
                            (cond-> parts (or key-plan value-plan) (conj [k key-plan (or value-plan (constantly v))])))
                          (reduced parts)))
                      nil m)]
    (when parts
      #(reduce (fn [m [k key-plan value-plan]]
                 (if key-plan (assoc (dissoc m k) (key-plan) (value-plan)) (assoc m k (value-plan))))
               m parts))))

(defn- plan-vector [v ^Search search depth]
  (let [parts (loop [index 0, parts nil]
                (if (and (< index (count v)) (decrement-budget! search))
                  (let [part (plan-value (nth v index) search depth)]
                    (recur (inc index) (if part (conj parts (MapEntry. index part)) parts)))
                  parts))]
    (when parts
      #(reduce (fn [v part] (assoc v (key part) ((val part)))) v parts))))

(defn- plan-set [s ^Search search depth]
  (let [parts (reduce (fn [parts item]
                        (if (decrement-budget! search)
                          (if-some [part (plan-value item search depth)] (conj parts [item part]) parts)
                          (reduced parts)))
                      nil s)]
    (when parts
      #(reduce (fn [s [item part]] (conj (disj s item) (part))) s parts))))

(defn- realized-cell?
  "Returns true if reading the first element of `s` runs no code. Other seqs may be lazy or infinite."
  [s]
  (if (instance? LazySeq s)
    ;; On Clojure 1.11, one that is being realized can look empty. Neither holds a task.
    (and (not (reflection/pending? s)) (some? (reflection/get-realized-result s)))
    (or (some #(instance? % s) [Cons ChunkedCons ArraySeq])
        ;; The seqs of the persistent collections, several of which are not public.
        (some #(.startsWith (.getName (class s)) ^String %) ["clojure.lang.Persistent" "clojure.lang.APersistent"]))))

(defn- plan-seq [head ^Search search depth]
  (let [items (ArrayList.)
        cells (IdentityHashMap.)]
    (loop [s head, parts nil]
      (let [readable? (and (decrement-budget! search)
                       (or (realized-cell? s) (and (.-realize-seqs? search) (or parts (and (instance? Repeat s) (identical? s head)))))
                       ;; A lazy seq can be cyclic.
                       (not (and (instance? LazySeq s) (.put cells s s))))]
        (if-some [cell (when readable? (seq s))]
          (let [part (plan-value (first cell) search depth)
                index (.size items)]
            (.add items (first cell))
            (recur (rest cell) (if part (conj parts (MapEntry. index part)) parts)))
          (when parts
            (fn []
              (doseq [[index part] parts] (.set items (int index) (part)))
              (with-meta (into (if readable? () (lazy-seq s)) (rseq (vec items))) (meta head)))))))))

(defn- plan-value
  "Returns a function that rebuilds `x` once its tasks have values, or nil if it holds no task."
  [x ^Search search depth]
  (cond
    (awaitable/awaitable? x) (let [task (get-task x)]
                               (.add ^ArrayList (.-tasks search) task)
                               #(.take task (Evaluation/getCurrent)))
    (or (not (coll? x)) (>= (long depth) (long max-depth)) (.containsKey ^IdentityHashMap (.-task-free search) x)) nil
    :else (let [depth (inc (long depth))
                before (aget ^longs (.-budget search) 0)]
            (or (cond (map? x) (plan-map x search depth)
                      (vector? x) (plan-vector x search depth)
                      (set? x) (plan-set x search depth)
                      (seq? x) (plan-seq x search depth))
                ;; A large shared structure is searched once, however many paths lead to it.
                (do (when (> (- before (aget ^longs (.-budget search) 0)) 64)
                      (.put ^IdentityHashMap (.-task-free search) x x))
                    nil)))))

(defn ground
  "Returns `x` itself if it holds no task, or else a Task of `x` with each task replaced by its value.
  The search is complete only if the calling task may have made one. With `realize-seqs?`, a lazy seq
  whose realized part holds a task is realized to its end."
  ([x] (ground x false))
  ([x realize-seqs?]
   (cond
     (awaitable/awaitable? x) (get-task x)
     (not (coll? x)) x
     :else (let [complete? (or realize-seqs? (some-> (Task/getCurrent) .-mayHoldTasks))
                 tasks (ArrayList.)
                 search (Search. tasks (IdentityHashMap.) (long-array 1 (if complete? Long/MAX_VALUE max-printed-elements)) realize-seqs?)]
             (if-some [rebuild (plan-value x search 0)]
               (TaskOperations/startAfterValues tasks rebuild)
               x)))))
