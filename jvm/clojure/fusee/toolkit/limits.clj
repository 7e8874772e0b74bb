(ns fusee.toolkit.limits
  "Keeps the results of the diagnostic functions short when printed, and whole as data."
  (:require [fusee.toolkit.names :as names]))

(def ^:private max-printed-length 3000)
(def ^:private default-max-pause-ms 1000)

(defn mark-inspection
  "Marks `collection` so that printing it realizes no lazy seq and masks secrets and takes 3,000 characters."
  [collection]
  (vary-meta collection assoc :fusee/inspection true :fusee/print-budget max-printed-length))

(defn limit-printing
  "Makes the vector `rows` print only as many of its rows as fit 3,000 characters, and at least one.
  The rows must be plain data."
  [rows]
  (let [lengths (reductions + (map #(inc (count (binding [*print-length* nil *print-level* nil] (pr-str %)))) rows))]
    (vary-meta rows assoc :fusee/print-length (max 1 (count (take-while #(<= (long %) (long max-printed-length)) lengths))))))

(defn get-max-pause-ms
  "Validates the `options` of a function that may pause the JVM, and returns its limit."
  ^long [options]
  (let [limit (when (or (nil? options) (map? options)) (:max-pause-ms options default-max-pause-ms))]
    (when-not (and (number? limit) (<= 0 (double limit) 1e9) (empty? (dissoc options :max-pause-ms)))
      (names/throw-request-error "Expected options such as {:max-pause-ms 5000}: that is the only key, and its value is from 0 to 1000000000."))
    (long limit)))
