(ns shop.catalog
  "What the shop sells. Prices are in cents.")

(def products
  {"tea" {:name "Green tea" :price 650 :grams 120}
   "honey" {:name "Heather honey" :price 650 :grams 450}
   "mug" {:name "Stoneware mug" :price 1500 :grams 380}
   "kettle" {:name "Iron kettle" :price 5000 :grams 1600}})

(defn product
  "The product with this code."
  [code]
  (or (products code)
      (throw (ex-info "No such product" {:code code}))))
