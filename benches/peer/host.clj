(ns host
  "The benchmark's JVM: nREPL beside Fusee, and the bare work that both are held against."
  (:require [clojure.string]
            [nrepl.server]
            [nrepl.transport]))

;; Fusee also captures inside the original System.out, so the bare side needs a copy of it.
(def untouched-stream
  (java.io.PrintStream. (java.io.BufferedOutputStream. (java.io.FileOutputStream. java.io.FileDescriptor/out) 8192) true))
(def untouched-out (java.io.OutputStreamWriter. untouched-stream))

(defn read-resident-kib []
  (let [status (java.nio.file.Files/readString (java.nio.file.Path/of "/proc/self/status" (make-array String 0)))]
    (parse-long (second (re-find #"VmRSS:\s*(\d+)" status)))))

(defn- measure-trimmed-kib
  "Resident memory, once malloc has returned what is free to the operating system."
  []
  (let [jcmd (str (System/getProperty "java.home") "/bin/jcmd")
        pid (str (.pid (java.lang.ProcessHandle/current)))]
    (assert (zero? (.waitFor (.start (ProcessBuilder. [jcmd pid "System.trim_native_heap"]))))))
  (read-resident-kib))

(defn measure-settled-kib
  "Returns a promise of the trimmed resident memory in 8 s, when the JIT compiler has freed its own."
  []
  (let [result (promise)]
    (.start (Thread. #(do (Thread/sleep 8000) (deliver result (measure-trimmed-kib)))))
    result))

(defn start-nrepl []
  ;; Without TCP_NODELAY, each of its replies waits 40 ms.
  (let [transport (fn [^java.net.Socket socket] (nrepl.transport/bencode (doto socket (.setTcpNoDelay true))))]
    (spit "nrepl-port" (:port (nrepl.server/start-server :bind "127.0.0.1" :transport-fn transport)))))

(def users (mapv (fn [id] {:id id :name (str "user" id) :admin (zero? (mod id 7))}) (range 500)))
(def million (vec (range 1000000)))
(def ^{:test (fn [])} passing-test nil)

(defn print-lines []
  (dotimes [line 30000] (println line)))

(defn- on-host-thread
  "The milliseconds that `work` takes on a thread that no eval owns."
  [work]
  (let [result (promise)]
    (.start (Thread. #(let [start (System/nanoTime)]
                        (work)
                        (deliver result (/ (- (System/nanoTime) start) 1e6)))))
    @result))

(defn time-lines [teed?]
  (let [out (if teed? (.getRawRoot #'*out*) untouched-out)]
    (on-host-thread #(binding [*out* out] (print-lines)))))

(defn time-stream [teed?]
  (let [^java.io.PrintStream out (if teed? System/out untouched-stream)]
    (on-host-thread #(dotimes [line 30000] (.println out (str "a line of the host's log: " line))))))

(defn time-bare
  "The median milliseconds to read, evaluate and print one of `codes`, with no server."
  [codes]
  (let [times (atom [])]
    (on-host-thread #(binding [*ns* (the-ns 'user)]
                       (doseq [code codes]
                         (let [start (System/nanoTime)]
                           (try (pr-str (eval (read-string code))) (catch Exception _ nil))
                           (swap! times conj (/ (- (System/nanoTime) start) 1e6))))))
    (nth (sort @times) (quot (count @times) 2))))

(defn unload-classes
  "Lets go of the classes of finished forms, which Clojure would cache for nREPL's evals."
  []
  (let [cache (.get (doto (.getDeclaredField clojure.lang.DynamicClassLoader "classCache") (.setAccessible true)) nil)]
    (run! #(.remove ^java.util.Map cache %) (filter #(.startsWith ^String % "user$eval") (keys cache))))
  (System/gc))

(def last-spin (volatile! 0))
(def may-spin (volatile! true))

(defn measure-footprint
  "Resident KiB before and after a trim, KiB of heap and of metaspace after a collection, threads, and JNI global references."
  []
  (System/gc)
  (let [pool (first (filter #(= "Metaspace" (.getName %)) (java.lang.management.ManagementFactory/getMemoryPoolMXBeans)))
        dump (.invoke (java.lang.management.ManagementFactory/getPlatformMBeanServer)
                      (javax.management.ObjectName. "com.sun.management:type=DiagnosticCommand")
                      "threadPrint" (object-array [nil]) (into-array ["[Ljava.lang.String;"]))]
    [(read-resident-kib)
     (measure-trimmed-kib)
     (quot (.getUsed (.getHeapMemoryUsage (java.lang.management.ManagementFactory/getMemoryMXBean))) 1024)
     (quot (.getUsed (.getUsage pool)) 1024)
     (count (.list (java.io.File. "/proc/self/task")))
     (parse-long (second (re-find #"JNI global refs: (\d+)" dump)))]))
