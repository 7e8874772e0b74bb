(ns fusee.toolkit.watching
  "Starts and ends watches, and keeps their records."
  (:require [clojure.string :as str]
            [fusee.impl.exceptions :as exceptions]
            [fusee.impl.natives :as natives]
            [fusee.impl.output :as output]
            [fusee.toolkit.call-maps :as call-maps]
            [fusee.toolkit.changes :as changes]
            [fusee.toolkit.names :as names]
            [fusee.toolkit.probes :as probes]
            [fusee.toolkit.watch-options :as watch-options]
            [fusee.toolkit.watch-targets :as watch-targets])
  (:import (clojure.lang Var)
           (fusee.jvm.evaluation Evaluation)
           (fusee.jvm.instrumentation SourceLines Subscription Watch Watch$Options)
           (fusee.jvm.support HostChanges HostChanges$Change RequestException Threads)
           (java.util.concurrent Future TimeUnit)
           (java.util.function Predicate)))

(def ^:private max-watch-count 50)
(def ^:private retention-minutes "How long the records of an ended watch can be read." 10)
(def ^:private max-callee-count "In one call tree." 500)
(def ^:private max-kept-callee-count "In all the call trees of one watch." 100000)

(def ^:private watches
  "A map from symbol to {:watch :target :options :root :host-change :removal}. :root is the value that a
  var had when it was instrumented. It is changed only under its own monitor."
  (atom {}))

(defn- recording? [entry]
  (and entry (nil? (.getEnd ^Watch (:watch entry)))))

(defn- get-root [target]
  (some-> ^Var (:var target) .getRawRoot))

(defn- discard!
  "Ends `watch`, and drops its records if it is still the watch of `sym`."
  [sym ^Watch watch]
  (.end watch "its records were dropped")
  (locking watches
    (when-some [{:keys [host-change removal]} (when (identical? watch (:watch (@watches sym))) (@watches sym))]
      (.unregister ^HostChanges$Change host-change)
      (some-> ^Future removal (.cancel false))
      (swap! watches dissoc sym))))

(defn- schedule-removal!
  "Drops the records of the ended watch of `sym` after the retention time."
  [sym]
  (locking watches
    (let [{:keys [watch removal] :as entry} (@watches sym)
          ^Runnable remove! #(Threads/startDaemon "fusee-unwatch" (fn [] (discard! sym watch)))]
      (when (and entry (not (recording? entry)) (not removal))
        (swap! watches update sym assoc
               :root nil
               :removal (.schedule Threads/TIMER remove! (long retention-minutes) TimeUnit/MINUTES))))))

(defn- end! [sym reason]
  (.end ^Watch (:watch (@watches sym)) reason)
  (schedule-removal! sym))

(defn- evict-ended-watch!
  "Drops the records of an ended watch if the table is full."
  []
  (when (<= (long max-watch-count) (count @watches))
    (let [[sym entry] (first (remove (comp recording? val) @watches))]
      (output/print-remark "dropped the recorded calls of " sym ", to stay within " max-watch-count " watches")
      (discard! sym (:watch entry)))))

(defn- create-watch ^Watch [sym {:keys [limit stack? line callees] predicate :when}]
  (when stack?
    ;; The first trace compiles a form, which must not happen on the host's thread.
    (exceptions/get-trace (Throwable.)))
  (Watch. (Watch$Options. (int limit)
                          (when predicate
                            (reify Predicate
                              (test [_ observation] (boolean (predicate (call-maps/create-predicate-argument observation stack?))))))
                          (boolean stack?)
                          (int (or line 0))
                          (int (if callees (min (long max-callee-count) (quot (long max-kept-callee-count) (long limit))) 0)))
          call-maps/seq-inspector
          #(schedule-removal! sym)))

(defn- check-line! [sym line subscriptions]
  (let [lines (SourceLines/findLines (filterv #(pos? (.getLine ^Subscription %)) subscriptions))]
    (when-not (.contains lines (int line))
      (names/throw-request-error sym " has no bytecode marked with line " line ". "
                                 (if (.isEmpty lines)
                                   "It was compiled without line numbers."
                                   (str "Clojure does not mark a line that has only literals, locals or directly linked calls. Valid lines: "
                                        (str/join ", " (sort (take 60 (sort-by #(abs (- (long %) (long line))) lines)))) "."))))))

(defn- subscribe! [^Watch watch target {:keys [line callees]}]
  (let [subscriptions (mapv #(probes/create-subscription watch %) (probes/find-probes target callees))]
    (when line (check-line! (:sym target) line subscriptions))
    (.subscribe watch subscriptions)))

(defn- start! [{:keys [sym] :as target} options]
  (let [previous (@watches sym)
        watch (create-watch sym options)]
    (when (and (not previous) (<= (long max-watch-count) (count (filter recording? (vals @watches)))))
      (names/throw-request-error max-watch-count " targets are being watched, which is the limit. (__r/unwatch!) ends them all."))
    (subscribe! watch target options)
    (natives/query {:audit-watch [(or (some-> (Evaluation/getCurrent) .-id) 0) (str sym)]})
    (if previous (discard! sym (:watch previous)) (evict-ended-watch!))
    (swap! watches assoc sym {:watch watch :target target :options options :root (get-root target)
                              :host-change (HostChanges/register (str "watch of " sym)
                                                                 #(do (.end watch "the endpoint was closed") (schedule-removal! sym)))})))

(defn- follow-redefinitions!
  "Moves each watch of a var that has a new value to that value."
  []
  (locking watches
    (doseq [[sym {:keys [watch target options root] :as entry}] @watches
            :when (and (recording? entry) (not (identical? root (get-root target))))]
      (swap! watches assoc-in [sym :root] (get-root target))
      (if (and (:line options) (not (:protocol (meta (:var target)))))
        (end! sym "it was redefined, so its line numbers may have changed")
        (try (subscribe! watch target options)
             (catch RequestException error (end! sym (str "it was redefined. " (ex-message error)))))))))

(changes/set-redefinition-listener! follow-redefinitions!)

(defn watch! [given-target given-options]
  (let [{:keys [sym kind] :as target} (watch-targets/resolve-target given-target)
        options (watch-options/parse-options given-options kind)]
    (locking watches
      (follow-redefinitions!)
      (let [entry (@watches sym)]
        ;; Repeating a watch extends it, and keeps its records.
        (when-not (and (recording? entry) (= target (:target entry)) (= (dissoc options :ms) (dissoc (:options entry) :ms)))
          (start! target options)))
      (.expireAfter ^Watch (:watch (@watches sym)) (long (:ms options))))
    {:sym sym :expires-in-ms (:ms options)}))

(defn- find-entry
  "Returns [sym entry] for `target`, whose var may have been removed since the watch began."
  [target]
  (or (find @watches (names/->symbol target))
      (let [{:keys [sym]} (watch-targets/resolve-target target)]
        (or (find @watches sym)
            (names/throw-request-error sym " is not watched. (__r/watch! '" sym ") starts recording its calls.")))))

(defn- describe-end [^Watch watch]
  (when-some [end (.getEnd watch)]
    (str (.reason end) (some->> (.error end) exceptions/describe-briefly (str " ")))))

(defn calls [target]
  (follow-redefinitions!)
  (let [[sym {:keys [^Watch watch options] {watched-var :var} :target}] (find-entry target)
        snapshot (.takeSnapshot watch)
        call-maps (mapv #(call-maps/create-call-map % (:stack? options)) (.observations snapshot))
        seen (.seenCount snapshot)
        matched (.matchedCount snapshot)
        dropped (- matched (count call-maps))]
    (if-some [reason (describe-end watch)]
      (output/print-remark "no longer recording: " reason)
      (cond
        (and watched-var (not (identical? watched-var (names/find-var-named sym))))
        (output/print-remark sym " has been removed or reloaded as a new var; watch! it again")

        (zero? seen)
        (output/print-remark "no calls yet. A call is recorded when it " (if (:line options) "reaches the line" "ends")
                             ", if it began after watch!")))
    (output/print-remark seen " seen, " matched " matched, " dropped " dropped"
                         (when (pos? dropped) (str ": these are the last " (count call-maps) " of " matched " calls; :limit keeps more")))
    (with-meta call-maps {:fusee/inspection true :seen seen :matched matched :dropped dropped})))

(defn unwatch!
  ([] (locking watches
        (into [] (comp (filter (comp recording? val)) (map key) (mapcat unwatch!)) @watches)))
  ([target] (locking watches
              (let [[sym] (find-entry target)]
                (end! sym "unwatch! was called")
                [sym]))))
