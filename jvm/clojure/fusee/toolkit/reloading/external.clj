(ns fusee.toolkit.reloading.external
  "Reloads through the host's tools.namespace or clj-reload.
  Each reloader returns {:via :reloaded}, and after a failure also :error, :failed and :pending."
  (:require [fusee.impl.natives :as natives]
            [fusee.impl.output :as output]
            [fusee.toolkit.names :as names]))

(defn find-host-var [sym]
  (when (find-ns (symbol (namespace sym))) (find-var sym)))

(def ^:private get-pending :clojure.tools.namespace.track/load)
(def ^:private get-error :clojure.tools.namespace.reload/error)

(defn- refreshed?
  "Until its first refresh, tools.namespace takes every file for changed, and a `scan` leaves them all
  pending. So if all are, it counts as refreshed only if `affected`, the namespaces that did change and
  their dependents, has every one that is loaded."
  [tracker affected]
  (let [pending (set (get-pending tracker))]
    (and (:clojure.tools.namespace.dir/time tracker)
         (or (get-error tracker)
             (not-every? pending (vals (:clojure.tools.namespace.file/filemap tracker)))
             (and (seq affected) (every? (set affected) (filter names/loaded? pending)))
             (empty? pending)))))

(defn- refresh! [tracker-var]
  (let [planned (volatile! nil)]
    ;; The last change to the tracker is the reload, so the state before it has the plan.
    (add-watch tracker-var ::plan (fn [_ _ before _] (vreset! planned (get-pending before))))
    (try
      ;; After a failure, `refresh` rewrites the aliases of the current namespace.
      (binding [*ns* (the-ns 'fusee.toolkit.reloading.external)]
        ((find-host-var 'clojure.tools.namespace.repl/refresh)))
      (finally (remove-watch tracker-var ::plan)))
    (let [pending (get-pending @tracker-var)]
      {:via :tools.namespace
       :reloaded (vec (remove (set pending) @planned))
       :error (get-error @tracker-var)
       :failed (first pending)
       :pending (vec pending)})))

(defn- call-clj-reload! [{:keys [steps problems]}]
  (let [{:keys [loaded unloaded failed exception]}
        (try ((find-host-var 'clj-reload.core/reload) {:throw false})
             ;; It throws this for a file that it cannot read, without naming the file.
             (catch NullPointerException thrown
               (if-some [problem (first problems)]
                 (names/throw-request-error "clj-reload cannot read " problem ".")
                 (throw thrown))))]
    ;; It compiles files itself, so their loads were not observed.
    (doseq [step steps
            :when (some #{(symbol (:name step))} loaded)
            path (:paths step)]
      (natives/query-index :begin-load {:path path})
      (natives/query-index :finish-load path))
    {:via :clj-reload
     :reloaded (vec loaded)
     :error exception
     :failed failed
     :pending (vec (remove (set loaded) (distinct (cons failed (reverse unloaded)))))}))

(defn find-reloader
  "Returns a function that reloads with the library that the host has been using, or nil."
  [plan]
  (let [tracker-var (find-host-var 'clojure.tools.namespace.repl/refresh-tracker)]
    (cond
      (and tracker-var (refreshed? @tracker-var (map symbol (:pending plan)))) #(refresh! tracker-var)
      ;; Its `init` sets :since.
      (:since (some-> (find-host-var 'clj-reload.core/*state) deref deref)) #(call-clj-reload! plan)
      tracker-var (output/print-remark "tools.namespace has not refreshed yet, and its first refresh would load"
                                       " every file; only what changed is loaded instead"))))
