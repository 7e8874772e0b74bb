(ns shop.search
  "Finds a product by a name that may be misspelled."
  (:require [shop.catalog :as catalog]))

(defn edit-distance
  "How many characters must be inserted, removed or replaced to turn `from` into `to`."
  [^String from ^String to]
  (if (or (.isEmpty from) (.isEmpty to))
    (+ (.length from) (.length to))
    (min (inc (edit-distance (subs from 1) to))
         (inc (edit-distance from (subs to 1)))
         (+ (edit-distance (subs from 1) (subs to 1))
            (if (= (.charAt from 0) (.charAt to 0)) 0 1)))))

(defn find-closest
  "The code of the product whose name is most like `text`."
  [text]
  (key (apply min-key #(edit-distance text (:name (val %))) catalog/products)))
