(ns shop.visits
  "Who has been here lately.")

(defrecord Visit [path at])

(defonce ^:private latest (atom {}))

(defn note!
  "Remembers each visitor's latest request."
  [request]
  (swap! latest assoc (:id request) (->Visit (:path request) (System/currentTimeMillis))))

(defn visitors []
  (count @latest))
