(def ^:private latches (java.util.concurrent.ConcurrentHashMap.))

(defn- get-latch [key]
  (.putIfAbsent latches key (promise))
  (.get latches key))

(defn pause
  "Blocks an eval until the test calls `resume` with `label`."
  [label]
  (deliver (get-latch [:reached label]) true)
  @(get-latch [:released label])
  label)

(defn resume [label]
  (deliver (get-latch [:released label]) true)
  nil)

(defn list-evals []
  ((requiring-resolve 'fusee.api/evals)))

(defn wait-until-paused
  "Waits until an eval has paused at `label`, and returns its id."
  [label]
  @(get-latch [:reached label])
  (:id (last (filter #(.contains (:code %) (str "pause " label ")")) (list-evals)))))

(defn get-status [id]
  (name (or (some #(when (= id (:id %)) (:status %)) (list-evals)) :evicted)))

(defn print-line
  "Prints a line in one write, so that no progress message can split it."
  [line]
  (.print System/out (str line "\n")))

(defn print-large-output
  "Prints what JSON escapes sixfold, so that one message is more than the sockets can buffer."
  []
  (print (apply str (repeat 32000 (char 1))))
  (flush))

(def runs (atom {}))

(defn count-run [call]
  (swap! runs update call (fnil inc 0)))
