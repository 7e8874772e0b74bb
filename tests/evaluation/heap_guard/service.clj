(ns service
  "A host that serves requests over TCP, and keeps the sum of two balances constant."
  (:import (java.net InetAddress ServerSocket)))

(def total 1000)
(def debited (atom total))
(def credited (atom 0))
(def scratch-space (volatile! nil))

(defn transfer!
  "Makes only garbage. A thread that is stopped in the middle breaks the invariant."
  []
  (locking debited
    (swap! debited dec)
    (vreset! scratch-space (byte-array 20000))
    (swap! credited inc)))

(defn consistent? []
  (locking debited (= total (+ @debited @credited))))

(defn- start-daemon [f]
  (doto (Thread. ^Runnable f) (.setDaemon true) .start))

(def ^ServerSocket server (ServerSocket. 0 50 (InetAddress/getLoopbackAddress)))

(start-daemon
 #(while true
    (with-open [socket (.accept server)]
      (transfer!)
      (let [size (count (vec (range 5000)))]
        (.write (.getOutputStream socket) (.getBytes (str (consistent?) " " size)))))))

(def uncaught-count (atom 0))

(Thread/setDefaultUncaughtExceptionHandler
 (reify Thread$UncaughtExceptionHandler
   (uncaughtException [_ _ _] (swap! uncaught-count inc))))

(defn create-block [_] (byte-array 50000))

(defn fill [& _] (vec (repeatedly #(byte-array 10000))))

(defn fill-later
  "Starts when the eval that delegated it has long returned."
  [& _]
  (Thread/sleep 1500)
  (fill))

(defn fill-on-thread [] (doto (Thread. ^Runnable fill) .start .join))

(defn fill-async [] (future (fill)))

(def cache (atom []))
(def cache-growing? (atom false))

(defn start-cache-growth!
  "Adds `megabytes` million bytes to the cache, in a worker that is the host's."
  [megabytes]
  (reset! cache-growing? true)
  (future
    (dotimes [_ megabytes]
      (swap! cache into (repeatedly 100 #(byte-array 10000)))
      (Thread/sleep 2))
    (reset! cache-growing? false))
  nil)

(defn allocate [size]
  (alength (byte-array size)))

(defn guard-idle? []
  (some (fn [^Thread thread] (and (= "fusee-guard" (.getName thread)) (= Thread$State/WAITING (.getState thread))))
        (keys (Thread/getAllStackTraces))))

(defn execute-when-idle!
  "Passes `task` to an executor of the host's once Fusee's guard thread is idle, and then prints :executed."
  [^Runnable task]
  (start-daemon #(let [executor (java.util.concurrent.Executors/newSingleThreadExecutor)]
                   (while (not (guard-idle?)) (Thread/sleep 50))
                   (.submit executor task)
                   (.shutdown executor)
                   (.awaitTermination executor 1 java.util.concurrent.TimeUnit/HOURS)
                   (println :executed)))
  nil)

(defn allocate-when-idle!
  "Prints the length of an array that the host allocates once Fusee's guard thread is idle."
  [size]
  (start-daemon #(do (while (not (guard-idle?)) (Thread/sleep 50))
                     (println (allocate size))))
  nil)
