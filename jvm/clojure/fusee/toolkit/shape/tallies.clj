(ns fusee.toolkit.shape.tallies
  "The mutable accumulators from which a shape is reported, and the budget that bounds a traversal."
  (:import (java.util HashSet)))

(definterface Tally
  (^void add [value])
  (^long getCount [])
  (report []))

(definterface Limits
  (^boolean takeStep [])
  (^boolean takeSlot [])
  (^void markPartial [reason]))

;; The deadline applies only once fewer than `timed-steps` remain, so that a small value is always
;; described completely, however loaded the machine is.
(deftype Budget [^long deadline ^long timed-steps ^:unsynchronized-mutable ^long steps
                 ^:unsynchronized-mutable ^long slots ^HashSet partial-reasons]
  Limits
  (takeStep [_]
    (set! steps (dec steps))
    (when (and (zero? (bit-and steps 255)) (pos? steps) (< steps timed-steps) (< deadline (System/nanoTime)))
      (set! steps 0))
    (pos? steps))
  (takeSlot [_]
    (set! slots (dec slots))
    (<= 0 slots))
  (markPartial [_ reason] (.add partial-reasons reason)))

(def ^:private ^:const max-distinct-values 8)
(def ^:private ^:const max-listed-string-length 40)

(defn- to-number-or-range [low high]
  (if (== low high) low [low high]))

(defn- add-distinct! [^HashSet values value]
  (when (<= (.size values) max-distinct-values) (.add values value)))

(defn- to-small-set [^HashSet values]
  (when (<= 1 (.size values) max-distinct-values) (set values)))

(deftype NumberTally [predicate ^HashSet values ^:unsynchronized-mutable ^long value-count
                      ^:unsynchronized-mutable ^Number low ^:unsynchronized-mutable ^Number high]
  Tally
  (add [_ value]
    (set! value-count (inc value-count))
    (add-distinct! values value)
    (when (or (nil? low) (< value low) (Double/isNaN (.doubleValue low))) (set! low value))
    (when (or (nil? high) (> value high) (Double/isNaN (.doubleValue high))) (set! high value)))
  (getCount [_] value-count)
  (report [_]
    (let [narrowest (cond (not= 'int? predicate) predicate
                          (pos? low) 'pos-int?
                          (zero? low) 'nat-int?
                          (neg? high) 'neg-int?
                          :else 'int?)]
      (if-let [distinct-values (to-small-set values)]
        {:is narrowest :values distinct-values}
        {:is narrowest :min low :max high}))))

(defn create-number-tally [predicate]
  (NumberTally. predicate (HashSet.) 0 nil nil))

(deftype StringTally [^HashSet values ^:unsynchronized-mutable ^long value-count
                      ^:unsynchronized-mutable ^long min-length ^:unsynchronized-mutable ^long max-length]
  Tally
  (add [_ value]
    (let [length (long (.length ^String value))]
      (set! value-count (inc value-count))
      (set! min-length (Math/min min-length length))
      (set! max-length (Math/max max-length length))
      (when (<= max-length max-listed-string-length) (add-distinct! values value))))
  (getCount [_] value-count)
  (report [_]
    (if-let [distinct-values (when (<= max-length max-listed-string-length) (to-small-set values))]
      {:is 'string? :values distinct-values}
      {:is 'string? :length (to-number-or-range min-length max-length)})))

(defn create-string-tally []
  (StringTally. (HashSet.) 0 Long/MAX_VALUE 0))

(deftype ScalarTally [label ^HashSet values ^:unsynchronized-mutable ^long value-count]
  Tally
  (add [_ value]
    (set! value-count (inc value-count))
    (when values (add-distinct! values value)))
  (getCount [_] value-count)
  (report [_]
    (if-let [distinct-values (some-> values to-small-set)] {:is label :values distinct-values} {:is label})))

(defn create-enumerable-tally [label]
  (ScalarTally. label (HashSet.) 0))

(defn create-opaque-tally
  "Returns a tally that only counts, for objects that are not safe to hash or to print."
  [label]
  (ScalarTally. label nil 0))

(deftype ContainerTally [label add-contents report-contents ^:unsynchronized-mutable ^long value-count
                         ^:unsynchronized-mutable ^long min-size ^:unsynchronized-mutable ^long max-size
                         ^:unsynchronized-mutable lower-bound?]
  Tally
  (add [_ value]
    (set! value-count (inc value-count))
    (let [encoded-size (.invokePrim ^clojure.lang.IFn$OL add-contents value)
          size (if (neg? encoded-size) (- -1 encoded-size) encoded-size)]
      (when (neg? encoded-size) (set! lower-bound? true))
      (set! min-size (Math/min min-size size))
      (set! max-size (Math/max max-size size))))
  (getCount [_] value-count)
  (report [_]
    (let [contents (report-contents value-count)]
      (merge {:is label}
             (when-not (:sizeless? contents)
               {(if lower-bound? :at-least :count) (to-number-or-range min-size max-size)})
             (dissoc contents :sizeless?)))))

(defn create-container-tally
  "`add-contents` tallies the contents of one container and returns its size as a primitive long, or
  (- -1 n) if only the lower bound n is known. `report-contents` takes the number of containers and
  returns the entries for their contents, with :sizeless? to leave out the size."
  [label add-contents report-contents]
  (ContainerTally. label add-contents report-contents 0 Long/MAX_VALUE 0 false))
