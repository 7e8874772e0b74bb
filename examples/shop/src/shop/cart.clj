(ns shop.cart
  "Carts, and what they cost."
  (:require [shop.catalog :as catalog]))

(defn lines
  "One line for each product, however often it was added."
  [codes]
  (for [[code quantity] (frequencies codes)]
    {:code code :quantity quantity :price (:price (catalog/product code))}))

(defn line-cost [{:keys [price quantity]}]
  (* price quantity))

(defn total
  "The cost of a cart's lines, in cents."
  [lines]
  (reduce + (into #{} (map line-cost) lines)))
