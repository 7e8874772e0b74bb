(ns fusee.toolkit.watch-options
  "Validates the options of `watch!`."
  (:require [clojure.string :as str]
            [fusee.toolkit.names :as names])
  (:import (java.util.regex Pattern)))

(def ^:private defaults {:limit 100 :ms 600000})

(def ^:private max-stack-count "A recorded stack takes up to 10 KB." 1000)

(def ^:private option-rules
  "For each option, a predicate of its value and a description of the valid values."
  (array-map
   :when [#(and (ifn? %) (not (symbol? %)) (not (coll? %))) "a function of the call map"]
   :limit [#(and (integer? %) (<= 1 % 10000)) "an integer from 1 to 10000"]
   :ms [#(and (number? %) (<= 1 % 86400000)) "a number of milliseconds from 1 to 86400000"]
   :stack? [boolean? "true or false"]
   :line [#(and (integer? %) (<= 1 % 65535)) "a line number"]
   :callees [#(or (instance? Pattern %) (string? %)) "a regex for the names of namespaces or classes"]))

(defn- describe-value [value]
  (if (or (number? value) (ident? value) (boolean? value) (and (string? value) (< (count value) 50)))
    (pr-str value)
    (str "a " (.getName (class value)))))

(defn parse-options
  "Returns the options of a watch on a target of `kind`, with defaults. `options` is a map, nil or the value of :ms."
  [options kind]
  (let [given (cond (number? options) {:ms options}
                    (or (map? options) (nil? options)) (into {} (remove (comp nil? val)) options)
                    :else (names/throw-request-error "Expected a map of options or a number of milliseconds, but got " (describe-value options) "."))]
    (doseq [[option value] given
            :let [[valid? description] (option-rules option)]]
      (cond
        (nil? valid?) (names/throw-request-error "Unknown option " (pr-str option) ". The options are " (str/join ", " (keys option-rules)) ".")
        (not (valid? value)) (names/throw-request-error option " must be " description ", not " (describe-value value) ".")
        (and (= :throwable kind) (#{:line :callees} option))
        (names/throw-request-error option " does not apply to a Throwable class. Its options are :when, :limit and :ms.")))
    (when (and (or (:stack? given) (= :throwable kind)) (< (long max-stack-count) (long (:limit given 0))))
      (names/throw-request-error ":limit must be at most " max-stack-count " for a watch that records stacks, not " (:limit given) "."))
    (cond-> (merge defaults given) (= :throwable kind) (assoc :stack? true))))
