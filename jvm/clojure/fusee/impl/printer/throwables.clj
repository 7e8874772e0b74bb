(ns fusee.impl.printer.throwables
  "Reads throwables without calling `toString`, which for an ExceptionInfo prints all of its data.")

(def ^:private max-cause-count 100)

(defn get-causes
  "Returns `thrown` and its causes, from the root cause outwards. The chain may be cyclic."
  [thrown]
  (reduce (fn [causes cause] (if (some #(identical? cause %) causes) (reduced causes) (conj causes cause)))
          () (take max-cause-count (take-while some? (iterate ex-cause thrown)))))

(defn ->map
  "Like Throwable->map, but it ends on a cyclic chain, and has :trace only if `with-trace?`."
  [thrown with-trace?]
  (let [[^Throwable root :as causes] (get-causes thrown)
        describe (fn [^Throwable cause]
                   (let [top-frame (first (.getStackTrace cause))]
                     (cond-> {:type (symbol (.getName (class cause)))}
                       (ex-message cause) (assoc :message (ex-message cause))
                       (ex-data cause) (assoc :data (ex-data cause))
                       top-frame (assoc :at (StackTraceElement->vec top-frame)))))]
    (cond-> {:cause (ex-message root)}
      (ex-data root) (assoc :data (ex-data root))
      true (assoc :via (mapv describe (reverse causes)))
      with-trace? (assoc :trace (mapv StackTraceElement->vec (.getStackTrace root))))))
