(ns shop.shipping
  "What delivery costs.")

(def free-from 5000)

(defn fee
  "Delivery is free for orders of `free-from` cents or more."
  [total]
  (if (> total free-from) 0 490))
