(defn run-calls [^long call-count]
  (loop [index 0, sum 0]
    (if (< index call-count)
      (recur (inc index) (unchecked-add sum (long (depot.web/get-price (if (even? index) :tea :mug)))))
      sum)))

(defn measure-call
  "Returns the median nanoseconds of one call, over 7 rounds of about 0.2 s after 1.5 s of warm-up."
  []
  (let [time-calls (fn [call-count]
                     (let [start (System/nanoTime)]
                       (run-calls call-count)
                       (/ (double (- (System/nanoTime) start)) call-count)))
        warm-up-end (+ (System/nanoTime) 1500000000)
        estimate (loop [estimate (time-calls 1000)]
                   (if (< (System/nanoTime) warm-up-end) (recur (time-calls (long (inc (/ 2e7 estimate))))) estimate))]
    (nth (sort (repeatedly 7 #(time-calls (long (inc (/ 2e8 estimate)))))) 3)))
