(ns fusee.impl.printer.secrets
  "Recognizes the keys and fields whose strings are masked in inspection results."
  (:import (java.util.regex Pattern)))

(def marker "Printed in place of a secret." "<secret>")

(def ^:private ^Pattern secret-name-pattern
  #"(?i)pass(?:word|wd|phrase)|secret|token|authorization|cookie|credential|(?:api|private)[-_. ]?key")

(def ^:private max-name-length 100)

(defn secret-name?
  "Returns true if `k`, a map key or the name of a field, marks its value as a secret."
  [k]
  (let [^String text (cond (string? k) k (keyword? k) (str k) (symbol? k) (name k))]
    (and (some? text)
         (<= (.length text) (long max-name-length))
         (.find (.matcher secret-name-pattern text)))))

(defn mask-text
  "Replaces each of the strings `secrets` in `text` with the marker, in raw and in escaped form."
  [text secrets]
  (->> (mapcat (fn [secret] [secret (apply str (map #(char-escape-string % %) secret))]) secrets)
       (sort-by (comp - count))
       (reduce (fn [^String text ^String secret] (.replace text secret ^String marker)) text)))
