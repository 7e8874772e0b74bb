(ns shop.vouchers
  "Vouchers, and what they take off an order."
  (:import (java.time LocalDate)))

(def vouchers
  {"SPRING" {:percent 10 :expires "2099-05-31"}
   "AUTUMN" {:percent 20 :expires "2099-11-1"}})

(defn parse-date [text]
  (LocalDate/parse text))

(defn valid? [voucher]
  (not (.isAfter (LocalDate/now) (parse-date (:expires voucher)))))

(defn discount
  "The cents that the voucher with this code takes off `total`."
  [code total]
  (try
    (let [voucher (vouchers code)]
      (if (and voucher (valid? voucher))
        (quot (* total (:percent voucher)) 100)
        0))
    (catch Exception _ 0)))
