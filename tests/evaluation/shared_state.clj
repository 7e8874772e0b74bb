(ns shared-state
  "Host code with shared state that an unchecked interrupt or stop would corrupt."
  (:import (java.nio ByteBuffer)
           (java.nio.channels FileChannel)
           (java.nio.file OpenOption Path StandardOpenOption)
           (java.util.concurrent LinkedBlockingQueue TimeUnit)))

(def open (atom false))
(defn open? [] @open)
(defn close! [] (reset! open false))

(def accounts (vec (repeatedly 4 #(ref 100))))
(def debits (atom 0))
(def credits (atom 0))
(def seqs (atom []))
(def core-seqs (atom []))
(def delays (atom []))
(def ^LinkedBlockingQueue queue (LinkedBlockingQueue.))
(def ^FileChannel channel
  (FileChannel/open (Path/of "ledger" (make-array String 0))
                    (into-array OpenOption [StandardOpenOption/CREATE StandardOpenOption/WRITE])))

(defn- work [] (reduce + (range 200)))

(defn- countdown [n]
  (lazy-seq (when (pos? n)
              (if (zero? (mod n 10)) (Thread/sleep 1) (work))
              (cons n (countdown (dec n))))))

(defn- create-core-seq
  "A seq of 6 elements whose thunks and element functions are all in clojure.core."
  [index]
  (if (even? index)
    (map deref (map future-call (repeat 6 #(Thread/sleep 1))))
    (pmap (fn [_] (Thread/sleep 1)) (range 6))))

(defn- require-lib
  "Requires a lib whose file waits between two definitions."
  [index]
  (require (symbol (str "lib" index))))

(def ^:private libs '[lib0 lib1 lib2 lib3])

(defn open! []
  (dosync (alter @#'clojure.core/*loaded-libs* #(apply disj % libs)))
  (run! remove-ns libs)
  (reset! core-seqs (mapv create-core-seq (range 12)))
  (reset! seqs (vec (repeatedly 12 #(countdown 20))))
  (reset! delays (vec (repeatedly 24 #(delay (Thread/sleep 1) (work)))))
  (reset! open true))

(defn operate [i]
  (case (int (mod i 9))
    0 (dosync (alter (accounts (mod i 4)) - 7) (work) (alter (accounts (mod (inc i) 4)) + 7))
    1 (do (swap! debits inc) (work) (swap! credits inc))
    2 (dorun (nth @seqs (mod (quot i 9) 12)))
    3 @(nth @delays (mod (quot i 9) 24))
    4 (do (.put queue i) (.poll queue 1 TimeUnit/MILLISECONDS) (.poll queue 200 TimeUnit/MICROSECONDS))
    5 (.write channel (ByteBuffer/wrap (byte-array 64)) 0)
    6 @(future (Thread/sleep 1))
    7 (dorun (nth @core-seqs (mod (quot i 9) 12)))
    8 (require-lib (mod (quot i 9) 4))))

(defn- satisfied? [check]
  (deref (future (try (check) (catch Throwable _ false))) 20000 false))

(defn find-corruptions []
  (into [] (keep (fn [[name check]] (when-not (satisfied? check) name)))
        {:refs #(= 400 (dosync (reduce + (map ensure accounts))))
         :atoms #(= @debits @credits)
         :seqs #(every? (fn [s] (= 20 (count s))) @seqs)
         :core-seqs #(every? (fn [s] (= 6 (count s))) @core-seqs)
         :libs #(every? (fn [lib] (or (not (contains? (loaded-libs) lib)) (ns-resolve lib 'last-definition))) libs)
         :delays #(every? (fn [d] (= (work) @d)) @delays)
         :queue #(do (.clear queue) (.put queue :probe) (and (= :probe (.take queue)) (zero? (.size queue))))
         :channel #(.isOpen channel)}))
