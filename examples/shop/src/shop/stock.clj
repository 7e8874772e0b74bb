(ns shop.stock
  "What is on the shelves."
  (:import (java.util.concurrent LinkedBlockingQueue)))

(def ^:private ledger (Object.))

(defonce shelves (atom {"tea" 40 "honey" 12 "mug" 7 "kettle" 2}))

(defonce deliveries (LinkedBlockingQueue.))

(defn reserve!
  "Takes these lines off the shelves, if all of them are there."
  [lines]
  (locking ledger
    (when (every? #(<= (:quantity %) (@shelves (:code %))) lines)
      (doseq [{:keys [code quantity]} lines]
        (swap! shelves update code - quantity))
      true)))

(defn restock!
  "Puts the supplier's next delivery on the shelves."
  []
  (locking ledger
    (swap! shelves #(merge-with + %2 %1) (.take ^LinkedBlockingQueue deliveries))))
