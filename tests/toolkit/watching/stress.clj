(import '(fusee.jvm.support RequestException))

(def expected-rejection #"is a macro|is inlined|holds no function|is native|is abstract|is an intrinsic|has no constructor")

(defn sweep
  "Watches `targets`, 40 at a time, while `workload` runs. Returns how many were watched and refused, and
  the problems: any other refusal, and any change in the result of `workload`."
  [targets get-options workload]
  (let [expected (workload)
        watch (fn [target]
                (try (with-out-str (__r/watch! target (get-options target)))
                     :watched
                     (catch RequestException error
                       (if (re-find expected-rejection (ex-message error)) :refused [target (ex-message error)]))))
        outcomes (mapcat (fn [batch]
                           (let [outcomes (mapv watch batch)
                                 while-watched (workload)]
                             (with-out-str (__r/unwatch!))
                             (cond-> outcomes (not= expected while-watched (workload)) (conj [batch :changed-result]))))
                         (partition-all 40 targets))]
    {:watched (count (filter #{:watched} outcomes))
     :refused (count (filter #{:refused} outcomes))
     :problems (filterv vector? outcomes)}))

(defn sweep-core
  "Every `step`th var of clojure.core. Each is watched at a line, which weaves the most code."
  [step]
  (let [vars (take-nth step (map val (sort-by key (ns-interns 'clojure.core))))
        get-options (fn [target]
                      (try (__r/watch! target {:line 65535})
                           (catch RequestException error
                             (when-some [[_ line] (re-find #"(\d+)\.$" (ex-message error))]
                               {:line (parse-long line) :limit 1}))))]
    (sweep vars get-options
           #(vector (->> (range 200) (map str) (group-by count) (sort-by key) (mapcat val) (partition-all 7) (mapv set))
                    (eval '(let [{:keys [a] :or {a 1}} {}] (for [x [a 2] :when (odd? x)] (format "%d" x))))
                    (with-out-str (prn (update-in {:a {:b 1}} [:a :b] + 2) (merge-with into {:a [1]} {:a [2]})))
                    (transduce (comp (filter even?) (dedupe) (take 5)) + (cycle [2 2 4 5]))))))

(defn sweep-library
  "The methods and constructors of every `step`th class in `jar`, which is Gson's."
  [jar step]
  (let [class-names (with-open [file (java.util.jar.JarFile. ^String jar)]
                      (sort (keep #(second (re-matches #"(com/[^-]*)\.class" (str %))) (enumeration-seq (.entries file)))))
        targets (for [class-name (take-nth step class-names)
                      :let [type (clojure.lang.RT/classForNameNonLoading (.replace ^String class-name \/ \.))]
                      method-name (distinct (cons "new" (for [^java.lang.reflect.Method method (.getDeclaredMethods type)
                                                              :when (not (.isSynthetic method))]
                                                          (.getName method))))]
                  (symbol (.getName type) method-name))
        workload (eval '(fn []
                          (let [gson (.create (.setPrettyPrinting (com.google.gson.GsonBuilder.)))]
                            [(.toJson gson (.fromJson gson "{\"a\": [1, 2.5, null, {\"b\": \"é\\n\"}], \"c\": true}" Object))
                             (str (com.google.gson.JsonParser/parseString "[{}, [], 1e3]"))
                             (try (.fromJson gson "{" Object) (catch Exception error (ex-message error)))])))]
    (sweep targets (constantly {:limit 1}) workload)))

(defn get-used-memory
  "Returns the bytes of heap and metaspace in use after a collection."
  []
  (System/gc)
  (transduce (comp (remove #(.startsWith (.getName ^java.lang.management.MemoryPoolMXBean %) "Code"))
                   (map #(.getUsed (.getUsage ^java.lang.management.MemoryPoolMXBean %))))
             + (java.lang.management.ManagementFactory/getMemoryPoolMXBeans)))

(defn run-cycle []
  (__r/watch! 'web/discount {:stack? true})
  (in-namespace depot.web (let [old discount] (defn discount [amount] (- (old amount) 10))))
  (__r/patch-var! 'web/discount)
  (assert (= 80 (web/handle 100)))
  (__r/revert-changes!)
  (assert (= 90 (web/handle 100)))
  (__r/unwatch!))
